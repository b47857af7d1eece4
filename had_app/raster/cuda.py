"""The gsplat back end."""

import gsplat
import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from had_app.errors import UserError
from had_app.raster.rules import BLUR, NEAR
from had_app.scene.camera import Camera
from had_app.splats.splats import Splats, splats_from_points


def rasterise(
    splats: Splats, camera: Camera, sh_degree: int, background: UInt8[Tensor, "3 h w"] | None, depth: bool
) -> tuple[Float[Tensor, "3 h w"], Float[Tensor, "h w"], Float[Tensor, "h w"]]:
    """Colour, alpha and composited depth."""
    # From pinned memory the copy does not wait for the work that is already queued.
    matrices = torch.tensor([*camera.camera_from_world.flat, *camera.intrinsics.flat], dtype=torch.float32)
    matrices = matrices.pin_memory().to(splats.device, non_blocking=True)
    layers, alpha, _ = gsplat.rasterization(
        means=splats.means,
        quats=splats.wxyz,
        scales=splats.log_scales.exp(),
        opacities=splats.opacity_logits.sigmoid(),
        colors=torch.cat([splats.sh_dc[:, None], splats.sh_rest], dim=1),
        viewmats=matrices[:16].view(1, 4, 4),
        Ks=matrices[16:].view(1, 3, 3),
        width=camera.width,
        height=camera.height,
        near_plane=NEAR,
        eps2d=BLUR,
        sh_degree=sh_degree,
        packed=False,
        render_mode="RGB+D" if depth else "RGB",
    )
    color, alpha = layers[0, :, :, :3].permute(2, 0, 1), alpha[0, :, :, 0]
    if background is not None:
        color = color.addcmul(background, 1 - alpha, value=1 / 255)
    return color, alpha, layers[0, :, :, 3] if depth else torch.zeros_like(alpha)


def probe(device: torch.device) -> None:
    """Draw a few splats. gsplat compiles on first use, and its own errors do not say that this failed."""
    splats = splats_from_points(np.eye(3), np.eye(3), sh_degree=0, opacity=0.5, scale=1.0).to(device)
    try:
        rasterise(splats, Camera(np.eye(4), 16, 16, 8, 8, 16, 16), 0, None, True)
    except Exception as error:
        raise UserError(
            f"gsplat could not build its kernels ({error}). It needs a C++ compiler and the CUDA "
            f"{torch.version.cuda} toolkit, with nvcc on the PATH. Install them, or pass --device cpu."
        ) from error
