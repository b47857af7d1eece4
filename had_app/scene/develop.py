"""From a file to a photo: upright, undistorted, shrunk, masked, with the pinhole camera that then fits."""

from dataclasses import replace

import numpy as np
import torch
from PIL import Image
from torch.nn.functional import grid_sample

from had_app.errors import UserError
from had_app.pyramid import filled
from had_app.scene.camera import Camera
from had_app.scene.capture import Lens, Shot
from had_app.scene.images import fits, read_image, turned
from had_app.scene.photos import MIN_SIDE, Photo, from_bytes, to_bytes

_SOLID = 247
"""Of 255. A resized pixel that has more than a trace of what is masked is masked too."""


def load_photo(shot: Shot, max_side: int) -> Photo:
    # Undistortion blurs a little, so it runs at twice the final size where the file has that much.
    image, turns = read_image(shot.path, 2 * max_side)
    camera = shot.camera
    shape = shot.lens.shape if shot.lens else (camera.width, camera.height)
    # Poses may have been solved with or without the EXIF rotation. The camera's shape tells which.
    if shot.upright or not fits(image.size, shape):
        image, turns = turned(image, turns), 0
    if not fits(image.size, shape):
        raise UserError(
            f"{shot.path} has the shape {image.width} x {image.height}, but its camera {shape[0]} x "
            f"{shape[1]}. Use the uncropped photos that the poses were solved from."
        )
    fullest = camera.with_side(round(max(camera.width, camera.height) * max(image.size) / max(shape)))
    camera = camera.with_side(min(max_side, max(fullest.width, fullest.height)))
    if min(camera.width, camera.height) < MIN_SIDE:
        raise UserError(
            f"{shot.path} would be only {camera.width} x {camera.height} pixels, and both sides must be at "
            f"least {MIN_SIDE}. Use larger photos or raise --max-side."
        )

    def developed(layer: Image.Image) -> torch.Tensor:
        layer = _undistorted(layer, shot.lens, fullest) if shot.lens else layer
        layer = turned(layer.resize((camera.width, camera.height), Image.Resampling.LANCZOS), turns)
        return torch.from_numpy(np.atleast_3d(np.array(layer))).permute(2, 0, 1).contiguous()

    alpha: torch.Tensor | None = None
    keep: torch.Tensor | None = None
    if image.mode == "RGBA":
        alpha = developed(image.getchannel("A"))[0] if image.getchannel("A").getextrema()[0] != 255 else None
        image = Image.alpha_composite(Image.new("RGBA", image.size, "black"), image).convert("RGB")
    if alpha is not None and not shot.transparent_is_empty:
        keep = alpha > _SOLID
        alpha = None
    if shot.mask:
        marked = developed(_read_mask(shot, shape, turns, 2 * max_side))[0] > _SOLID
        keep = marked if keep is None else keep & marked
    pixels, upright = developed(image), camera
    for _ in range(turns):
        upright = _quarter_turned(upright)
    if keep is not None:
        if keep.sum() < MIN_SIDE**2:
            raise UserError(
                f"{shot.mask or shot.path} masks nearly the whole photo. Make what matters white."
            )
        # Whatever reads the photo without heeding the mask must still not see what it hides.
        pixels = to_bytes(filled(from_bytes(pixels) * keep, keep.float(), 0.5))
    return Photo(shot.name, upright, pixels, shot.path, keep, alpha)


def _read_mask(shot: Shot, shape: tuple[int, int], turns: int, side: int) -> Image.Image:
    """White where the photo counts, and turned as the photo was when it was calibrated."""
    assert shot.mask is not None
    mask = read_image(shot.mask, side)[0]
    mask = mask if fits(mask.size, shape) else turned(mask, -turns)  # It was drawn over the upright photo.
    if not fits(mask.size, shape):
        raise UserError(f"The mask {shot.mask} is not the shape of its photo. Save it at the photo's size.")
    levels = np.asarray(mask.convert("L"))
    if mask.mode == "RGBA":
        levels = np.minimum(levels, np.asarray(mask.getchannel("A")))
    # Some tools write 0 and 1, and JPEG blurs 0 and 255.
    return Image.fromarray(np.uint8(255) * (levels > levels.max() // 2))


def _undistorted(image: Image.Image, lens: Lens, camera: Camera) -> Image.Image:
    knots = torch.from_numpy(lens.grid).permute(2, 0, 1)
    grid = _spread(len(lens.grid), camera.height).T @ knots @ _spread(len(lens.grid), camera.width)
    layers = torch.from_numpy(np.atleast_3d(np.array(image))).permute(2, 0, 1).float()
    straight = grid_sample(
        layers[None], grid.permute(1, 2, 0)[None], padding_mode="border", align_corners=False
    )
    return Image.fromarray(straight[0].round_().byte().permute(1, 2, 0).squeeze(2).numpy())


def _spread(knots: int, pixels: int) -> torch.Tensor:
    """The weights that interpolate from knots at a picture's edges to its pixels' centres."""
    places = (torch.arange(pixels) + 0.5) * ((knots - 1) / pixels)
    return (1 - (places - torch.arange(knots)[:, None]).abs()).clamp_min(0)


def _quarter_turned(c: Camera) -> Camera:
    """The camera of the picture turned anticlockwise."""
    rotation = c.rotation[:, [1, 0, 2]] * (1, -1, 1)
    lens = replace(c, fx=c.fy, fy=c.fx, cx=c.cy, cy=c.width - c.cx, width=c.height, height=c.width)
    return lens.posed(rotation, c.position)
