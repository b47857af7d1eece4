"""Opening photos: undistorted, shrunk, and paired with the pinhole camera that then fits them."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float, UInt8
from PIL import Image, ImageOps
from torch import Tensor

from had_app.errors import UserError
from had_app.scene.camera import Camera
from had_app.scene.capture import Lens, Shot

MIN_SIDE = 16
"""SSIM's window and the networks' three levels need this many pixels."""
_ASPECT_TOLERANCE = 0.02


@dataclass(frozen=True, eq=False)
class Photo:
    name: str
    camera: Camera
    pixels: UInt8[Tensor, "3 h w"]
    path: Path | None = None

    @property
    def image(self) -> Float[Tensor, "3 h w"]:
        return from_bytes(self.pixels)

    def shrunk_to(self, max_side: int) -> "Photo":
        camera = self.camera.shrunk_to(max_side)
        image = to_image(self.pixels).resize((camera.width, camera.height), Image.Resampling.LANCZOS)
        return replace(self, camera=camera, pixels=from_image(image))

    def to(self, device: torch.device) -> "Photo":
        return replace(self, pixels=self.pixels.to(device))


def from_bytes(pixels: UInt8[Tensor, "*shape"]) -> Float[Tensor, "*shape"]:
    return pixels.float().div_(255)


def to_bytes(image: Float[Tensor, "*shape"]) -> UInt8[Tensor, "*shape"]:
    return image.clamp(0, 1).mul(255).round_().to(torch.uint8)


def to_image(pixels: UInt8[Tensor, "3 h w"]) -> Image.Image:
    return Image.fromarray(np.stack(list(pixels.cpu().numpy()), axis=-1))


def from_image(image: Image.Image) -> UInt8[Tensor, "3 h w"]:
    return torch.from_numpy(np.array(_to_rgb(image))).permute(2, 0, 1).contiguous()


def resized(images: Float[Tensor, "k c old_h old_w"], camera: Camera) -> Float[Tensor, "k c h w"]:
    """At the camera's size. Values are in 0..1."""
    size = (camera.height, camera.width)
    if images.shape[2:] == size:
        return images
    return torch.nn.functional.interpolate(images, size, mode="bicubic", antialias=True).clamp(0, 1)


def load_photo(shot: Shot, max_side: int) -> Photo:
    # Undistortion blurs a little, so it runs at twice the final size where the file has that much.
    image = _open(shot, 2 * max_side)
    camera = shot.camera.resized(*image.size)
    if shot.lens is not None:
        image, camera = _undistort(shot, shot.lens, image)
    photo = Photo(shot.name, camera, from_image(image), shot.path).shrunk_to(max_side)
    camera = photo.camera
    if min(camera.width, camera.height) < MIN_SIDE:
        raise UserError(
            f"{shot.path} would be only {camera.width} x {camera.height} pixels, and both sides must be at "
            f"least {MIN_SIDE}. Use larger photos or raise --max-side."
        )
    return photo


def _open(shot: Shot, max_side: int) -> Image.Image:
    try:
        with Image.open(shot.path) as file:
            size = file.size
            scale = min(1.0, max_side / max(size))
            file.draft("RGB", (max(1, round(size[0] * scale)), max(1, round(size[1] * scale))))
            # Poses may have been solved with or without the EXIF rotation. The camera's shape tells which.
            image = file.copy() if fits(size, shot.camera) else ImageOps.exif_transpose(file)
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"Cannot read the photo {shot.path} ({cause}). Restore the file.") from error
    if not fits(image.size, shot.camera):
        raise UserError(
            f"{shot.path} is {size[0]} x {size[1]} but its camera is {shot.camera.width} x "
            f"{shot.camera.height}. Use the uncropped photos that the poses were solved from."
        )
    image = _to_rgb(image)
    image.thumbnail((max_side, max_side), Image.Resampling.LANCZOS, reducing_gap=None)
    return image


def fits(size: tuple[int, int], camera: Camera) -> bool:
    return abs(size[0] * camera.height / (size[1] * camera.width) - 1) < _ASPECT_TOLERANCE + 1 / min(size)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey to white.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:  # Transparent pixels count as black.
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image.convert("RGBA"))
    return image.convert("RGB")


def _undistort(shot: Shot, lens: Lens, image: Image.Image) -> tuple[Image.Image, Camera]:
    """Straighten the photo and crop it to the pixels that it really has."""
    from had_app.scene.native import pycolmap

    bent = pycolmap.Camera(
        model=lens.model, width=shot.camera.width, height=shot.camera.height, params=lens.params
    )
    bent.rescale(*image.size)
    bitmap = pycolmap.Bitmap.from_array(np.array(image))
    try:
        bitmap, straight = pycolmap.undistort_image(pycolmap.UndistortCameraOptions(), bitmap, bent)
    except (ValueError, RuntimeError) as error:
        raise UserError(f"Cannot undistort {shot.path} ({error}). Calibrate its camera again.") from error
    fx, fy, cx, cy = straight.params.tolist()
    camera = Camera(shot.camera.world_from_camera, fx, fy, cx, cy, straight.width, straight.height)
    return Image.fromarray(bitmap.to_array()), camera
