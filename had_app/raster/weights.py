"""Questions about splats that the rasteriser can answer by drawing other values in place of colours."""

from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.raster.render import Render, render
from had_app.scene.camera import Camera
from had_app.splats.splats import SH_DC, Splats


def render_values(splats: Splats, values: Float[Tensor, "n 3"], camera: Camera) -> Render:
    """Composite three numbers per splat, which must not be negative."""
    return render(replace(splats, sh_dc=(values - 0.5) / SH_DC, sh_rest=splats.sh_rest[:, :0]), camera)


@torch.enable_grad()
def contributions(
    splats: Splats, camera: Camera, keep: Float[Tensor, "h w"] | None = None
) -> Float[Tensor, " n"]:
    """The share of the picture that each splat paints, counting only the pixels in `keep`."""
    values = torch.ones_like(splats.sh_dc, requires_grad=True)
    painted = render_values(splats, values, camera).color[0]
    return torch.autograd.grad((painted if keep is None else painted * keep).mean(), values)[0][:, 0]
