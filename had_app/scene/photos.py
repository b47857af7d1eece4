"""Photos in memory, and pixels as bytes, floats and Pillow images."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from PIL import Image
from torch import Tensor

from had_app.scene.camera import Camera

MIN_SIDE = 16
"""SSIM's window and the networks' levels need this many pixels."""


@dataclass(frozen=True, eq=False)
class Photo:
    name: str
    camera: Camera
    pixels: UInt8[Tensor, "3 h w"]
    path: Path | None = None
    keep: Bool[Tensor, "h w"] | None = None
    """The pixels that count, if the photo is masked. The others are filled in from them."""
    alpha: UInt8[Tensor, "h w"] | None = None
    """Where transparency means empty space. The pixels are over black."""

    @property
    def image(self) -> Float[Tensor, "3 h w"]:
        return from_bytes(self.pixels)

    def shrunk_to(self, max_side: int) -> "Photo":
        camera = self.camera.shrunk_to(max_side)
        image = to_image(self.pixels).resize((camera.width, camera.height), Image.Resampling.LANCZOS)
        keep = None if self.keep is None else resized(self.keep[None, None].float(), camera)[0, 0] > 0.97
        alpha = None if self.alpha is None else to_bytes(resized(self.alpha[None, None] / 255, camera))[0, 0]
        return Photo(self.name, camera, from_image(image), self.path, keep, alpha)

    def to(self, device: torch.device) -> "Photo":
        keep, alpha = (None if layer is None else layer.to(device) for layer in (self.keep, self.alpha))
        return Photo(self.name, self.camera, self.pixels.to(device), self.path, keep, alpha)

    def shows_scene(self, pixels: Float[np.ndarray, "*n 2"]) -> Bool[np.ndarray, "*n"]:
        """Which of these places are neither masked nor empty."""
        columns, rows = np.moveaxis(pixels.astype(int), -1, 0)
        shown = np.ones(rows.shape, dtype=bool) if self.keep is None else self.keep.numpy()[rows, columns]
        return shown if self.alpha is None else shown & (self.alpha.numpy()[rows, columns] > 127)

    def colors_at(self, pixels: Float[np.ndarray, "n 2"]) -> Float[np.ndarray, "n 3"]:
        columns, rows = pixels.astype(int).T
        return self.pixels.numpy()[:, rows, columns].T / 255


def from_bytes(pixels: UInt8[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    return pixels.float().div_(255)


def to_bytes(image: Float[Tensor, "*shape"]) -> UInt8[Tensor, "*shape"]:
    return image.clamp(0, 1).mul(255).round_().to(torch.uint8)


def to_image(pixels: UInt8[Tensor, "3 h w"]) -> Image.Image:
    return Image.fromarray(np.stack(list(pixels.cpu().numpy()), axis=-1))


def from_image(image: Image.Image) -> UInt8[Tensor, "3 h w"]:
    return torch.from_numpy(np.array(image.convert("RGB"))).permute(2, 0, 1).contiguous()


def resized(images: Float[Tensor, "k c old_h old_w"], camera: Camera) -> Float[Tensor, "k c h w"]:
    """At the camera's size. Values are in 0..1."""
    size = (camera.height, camera.width)
    if images.shape[2:] == size:
        return images
    return torch.nn.functional.interpolate(images, size, mode="bicubic", antialias=True).clamp(0, 1)
