"""The one interface to both rasterisers. The splats' device picks the back end."""

from dataclasses import dataclass

import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from had_app.scene.camera import Camera
from had_app.splats.splats import Splats


@dataclass(frozen=True, eq=False)
class Render:
    """All three are differentiable with respect to the splats."""

    color: Float[Tensor, "3 h w"]
    """Over the background or black, and not clamped from above."""
    alpha: Float[Tensor, "h w"]
    depth_sum: Float[Tensor, "h w"]
    """The splats' camera z, composited like a colour."""

    @property
    def depth(self) -> Float[Tensor, "h w"]:
        """The expected camera z, or 0 where nothing is drawn."""
        return self.depth_sum / self.alpha.clamp_min(1e-6)


def render(
    splats: Splats,
    camera: Camera,
    *,
    sh_degree: int | None = None,
    background: UInt8[Tensor, "3 h w"] | None = None,
    depth: bool = True,
) -> Render:
    """Draw the splats, with spherical harmonics up to `sh_degree` (by default, all they have).

    Without `depth` that layer is zero, and drawing is a little faster.
    """
    if background is not None and background.shape != (3, camera.height, camera.width):
        raise ValueError(f"A background of shape {tuple(background.shape)} does not fit the camera.")
    if splats.means.is_cuda:
        from had_app.raster.cuda import rasterise
    else:
        from had_app.raster.cpu.function import rasterise

    degree = splats.sh_degree if sh_degree is None else min(sh_degree, splats.sh_degree)
    return Render(*rasterise(splats, camera, degree, background, depth))


def backend_name(device: torch.device) -> str:
    return "gsplat" if device.type == "cuda" else "Numba"


def check_backend(device: torch.device) -> None:
    """Fail early, with a remedy, if this device's rasteriser cannot run."""
    if device.type == "cuda":
        from had_app.raster.cuda import probe

        probe(device)
