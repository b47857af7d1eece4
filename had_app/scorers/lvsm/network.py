"""HAD's whole scorer, with the keys of the authors' checkpoint, and its loader."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.published.weights import bad_weights, fill, read_tensors, take
from had_app.scene.camera import Camera
from had_app.scene.photos import Photo, resized
from had_app.scorers.lvsm.backbone import PATCH, Backbone, PixelHead, Size
from had_app.scorers.lvsm.rays import normalised, plucker
from had_app.scorers.lvsm.unet import ScoringUNet

MAX_PIXELS = 960 * 540
"""Larger views are shrunk to about the size that the authors trained at. Attention's cost is quadratic."""


class LvsmNetwork(Backbone):
    def __init__(self, size: Size) -> None:
        super().__init__(size)
        self.multi_feature_adpator = PixelHead(size.width, 6)  # Spelt as in the checkpoint.
        self.image_conf_decoder = PixelHead(size.width, 1)
        self.difix3d_conf_decoder = ScoringUNet()

    def encode(self, camera: Camera, photos: Sequence[Photo]) -> Float[Tensor, "rows columns width"]:
        """What the photos say about the view from `camera`. No candidate enters into it."""
        device = photos[0].pixels.device
        *sources, target = normalised(
            [working_size(each) for each in (*(photo.camera for photo in photos), camera)]
        )
        views = [
            torch.cat([2 * resized(photo.image[None], source)[0] - 1, plucker(source, device)])
            for photo, source in zip(photos, sources, strict=True)
        ]
        return self.target_tokens(views, plucker(target, device))


def working_size(camera: Camera) -> Camera:
    """The view in whole patches, keeping its shape."""
    scale = min(1.0, math.sqrt(MAX_PIXELS / (camera.width * camera.height)))
    return camera.resized(
        *(max(2, int(side * scale) // PATCH) * PATCH for side in (camera.width, camera.height))
    )


def size_of(path: Path, tensors: Mapping[str, Tensor]) -> Size:
    width = len(take(path, tensors, "image_tokenizer.1.weight", (None, 9 * PATCH * PATCH)))
    head_width = len(take(path, tensors, "transformer_blocks.0.attn.q_norm.weight", (None,)))
    if not 0 < head_width <= width or width % head_width:
        raise bad_weights(path, f"has attention heads of width {head_width} in a model of width {width}")
    depth = len({key.split(".")[1] for key in tensors if key.startswith("transformer_blocks.")})
    # A model of the published width must have every published block.
    return Size(width, head_width, max(depth, Size.depth) if width == Size.width else depth)


def load_lvsm(path: Path) -> LvsmNetwork:
    """From the authors' checkpoint, or one that `train-scorer` wrote. In float32, on the CPU."""
    if path.is_dir():
        path = max(path.glob("ckpt_*.pt"), default=path / "ckpt_*.pt")
    tensors = read_tensors(path)
    with torch.device("meta"):
        network = LvsmNetwork(size_of(path, tensors))
    fill(network, path, tensors)
    return network.eval().requires_grad_(False)
