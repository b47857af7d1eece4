"""GLB files: splats by the KHR_gaussian_splatting extension, and cameras with points for any 3D tool."""

import json
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from had_app.exports.packing import quantised, rgba
from had_app.raster.turning import turned
from had_app.scene.camera import Camera
from had_app.splats.splats import Splats

_EXTENSION = "KHR_gaussian_splatting"
_LUF_FROM_RDF = np.diag([-1.0, -1.0, 1.0])
_FLOAT, _POINTS, _VERTEX_BUFFER = 5126, 0, 34962


def encode_glb(splats: Splats) -> bytes:
    splats = turned(splats, _LUF_FROM_RDF)
    colors = rgba(splats)
    own = {
        "ROTATION": splats.wxyz[:, [1, 2, 3, 0]],
        "SCALE": splats.log_scales.exp(),
        "OPACITY": colors[:, 3:],
    }
    for index, coefficients in enumerate([splats.sh_dc, *splats.sh_rest.unbind(1)]):
        degree = int(index**0.5)
        own[f"SH_DEGREE_{degree}_COEF_{index - degree**2}"] = coefficients
    # Viewers without the extension draw coloured points.
    named = {"POSITION": splats.means, "COLOR_0": _linear(colors)} | {
        f"{_EXTENSION}:{k}": v for k, v in own.items()
    }
    arrays = [np.ascontiguousarray(values, dtype="<f4") for values in named.values()]
    starts = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
    accessors: list[dict[str, Any]] = [
        {
            "bufferView": index,
            "componentType": _FLOAT,
            "count": len(array),
            "type": f"VEC{array.shape[1]}".replace("VEC1", "SCALAR"),
        }
        for index, array in enumerate(arrays)
    ]
    accessors[0] |= {"min": arrays[0].min(axis=0).tolist(), "max": arrays[0].max(axis=0).tolist()}
    primitive = {
        "mode": _POINTS,
        "attributes": {name: index for index, name in enumerate(named)},
        "extensions": {_EXTENSION: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
    }
    document = {
        "asset": {"version": "2.0", "generator": "HAD Studio"},
        "extensionsUsed": [_EXTENSION],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [primitive]}],
        "accessors": accessors,
        "bufferViews": [
            {"buffer": 0, "byteOffset": start, "byteLength": array.nbytes, "target": _VERTEX_BUFFER}
            for start, array in zip(starts, arrays, strict=False)
        ],
        "buffers": [{"byteLength": starts[-1]}],
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    header = struct.pack("<4sIII4s", b"glTF", 2, 28 + len(text) + starts[-1], len(text), b"JSON")
    return b"".join(
        [header, text, struct.pack("<I4s", starts[-1], b"BIN\0"), *(array.data for array in arrays)]
    )


def encode_cameras(splats: Splats, groups: dict[str, Sequence[Camera]], depth: float) -> bytes:
    """The splats' centres, and each group of cameras as frustums that are `depth` long."""
    import trimesh

    splats = splats.rows(splats.opacity_logits >= min(0, splats.opacity_logits.median().item()))
    colors = quantised(_linear(rgba(splats)), 8)[:, :3].astype(np.uint8)
    scene = trimesh.Scene()
    scene.add_geometry(trimesh.PointCloud(splats.means.numpy() @ _LUF_FROM_RDF, colors), geom_name="points")
    for name, cameras in groups.items():
        if cameras:
            lines = np.concatenate([_frustum(camera, depth) for camera in cameras]) @ _LUF_FROM_RDF
            entities = [trimesh.path.entities.Line(pair) for pair in np.arange(len(lines)).reshape(-1, 2)]
            scene.add_geometry(trimesh.path.Path3D(entities, lines, process=False), geom_name=name)
    return trimesh.exchange.gltf.export_glb(scene)


def _frustum(camera: Camera, depth: float) -> Float[np.ndarray, "16 3"]:
    """The ends of eight lines."""
    pixels = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * (camera.width, camera.height)
    corners = camera.unproject(pixels, np.full(4, depth))
    return np.array([(camera.position, corners[i], corners[i], corners[i - 1]) for i in range(4)]).reshape(
        -1, 3
    )


def _linear(colors: Float[np.ndarray, "n 4"]) -> Float[np.ndarray, "n 4"]:
    """glTF's vertex colours are not gamma-encoded."""
    return colors.clip(0, 1) ** np.array([2.2, 2.2, 2.2, 1], np.float32)
