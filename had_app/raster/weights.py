"""Questions about splats that the rasteriser can answer by drawing other values in place of colours."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from had_app.raster.render import Render, render
from had_app.scene.camera import Camera
from had_app.splats.splats import SH_DC, Splats


def render_values(splats: Splats, values: Float[Tensor, "n 3"], camera: Camera) -> Render:
    """Composite three numbers per splat, which must not be negative."""
    none = splats.sh_rest[:, :0].detach()  # Or the backward pass would fill and add a whole array of zeros.
    return render(replace(splats, sh_dc=(values - 0.5) / SH_DC, sh_rest=none), camera)


def render_haze(
    splats: Splats, camera: Camera, values: Float[Tensor, "n 2"] | None = None
) -> tuple[Float[Tensor, "h w"], Float[Tensor, "2 h w"]]:
    """How far each pixel's splats are spread out in depth, relative to that depth. Two more `values` per
    splat can be composited in the same pass."""
    position, forward = splats.means.new_tensor(np.array([camera.position, camera.forward]))
    nearness = 1 / (splats.means @ forward - position @ forward).clamp_min(2e-2)[:, None]
    rest = nearness.new_zeros(len(splats), 2) if values is None else values
    drawn = render_values(splats, torch.cat([nearness, rest], dim=1), camera)
    # The mean depth times the mean inverse depth is 1 for a thin surface, and more for a haze.
    excess = (drawn.color[0] * drawn.depth_sum - drawn.alpha**2) / (drawn.alpha + 1e-2) ** 2
    return (excess.clamp_min(0) + 1e-4).sqrt(), drawn.color[1:]


@torch.enable_grad()
def contributions(
    splats: Splats, camera: Camera, keep: Float[Tensor, "h w"] | None = None
) -> Float[Tensor, " n"]:
    """The share of the picture that each splat paints, counting only the pixels in `keep`."""
    values = torch.ones_like(splats.sh_dc, requires_grad=True)
    painted = render_values(splats, values, camera).color[0]
    return torch.autograd.grad((painted if keep is None else painted * keep).mean(), values)[0][:, 0]
