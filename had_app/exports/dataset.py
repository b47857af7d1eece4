"""The photos and the generated views with their masks, as a scene that nerfstudio can train on."""

import json
from collections.abc import Sequence

import torch
from PIL import Image

from had_app.exports.packing import quantised, rgba
from had_app.files import png_bytes
from had_app.scene.photos import to_image
from had_app.scene.transforms import describe_frame
from had_app.splats.splats import Splats
from had_app.training.fit import Target


def dataset_files(groups: dict[str, Sequence[Target]], splats: Splats) -> dict[str, bytes]:
    """By their paths. nerfstudio wants a mask for every picture or for none."""
    import trimesh

    files, frames = {}, []
    for group, targets in groups.items():
        for index, target in enumerate(targets, start=1):
            name = f"{group}_{index:04}.png"
            keep = torch.ones(target.pixels.shape[1:]) if target.keep is None else target.keep.cpu()
            files[f"images/{name}"] = png_bytes(to_image(target.pixels))
            files[f"masks/{name}"] = png_bytes(Image.fromarray(255 * (keep > 0.5).byte().numpy()))
            frames.append(describe_frame(f"images/{name}", target.camera) | {"mask_path": f"masks/{name}"})
    cloud = trimesh.PointCloud(splats.means.numpy(), quantised(rgba(splats)[:, :3], 8).astype("uint8"))
    document = {"camera_model": "OPENCV", "ply_file_path": "points.ply", "frames": frames}
    return files | {
        "points.ply": trimesh.exchange.ply.export_ply(cloud),
        "transforms.json": json.dumps(document, indent=1).encode(),
    }
