"""The gsplat back end."""

import gsplat
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from had_app.errors import UserError
from had_app.raster.rules import BLUR, NEAR
from had_app.scene.camera import Camera
from had_app.splats.splats import Splats, splats_from_points


def rasterise(
    splats: Splats, camera: Camera, sh_degree: int
) -> tuple[Float[Tensor, "3 h w"], Float[Tensor, "h w"], Float[Tensor, "h w"]]:
    """Colour, alpha and composited depth."""
    layers, alpha, _ = gsplat.rasterization(
        means=splats.means,
        quats=splats.wxyz,
        scales=splats.log_scales.exp(),
        opacities=splats.opacity_logits.sigmoid(),
        colors=torch.cat([splats.sh_dc[:, None], splats.sh_rest], dim=1),
        viewmats=splats.means.new_tensor(camera.camera_from_world)[None],
        Ks=splats.means.new_tensor(camera.intrinsics)[None],
        width=camera.width,
        height=camera.height,
        near_plane=NEAR,
        eps2d=BLUR,
        sh_degree=sh_degree,
        packed=False,
        render_mode="RGB+D",
    )
    return layers[0, :, :, :3].permute(2, 0, 1), alpha[0, :, :, 0], layers[0, :, :, 3]


def probe(device: torch.device) -> None:
    """Draw a few splats. gsplat compiles on first use, and its own errors do not say that this failed."""
    splats = splats_from_points(np.eye(3), np.eye(3), sh_degree=0, opacity=0.5, scale=1.0).to(device)
    try:
        rasterise(splats, Camera(np.eye(4), 16, 16, 8, 8, 16, 16), 0)
    except Exception as error:
        raise UserError(
            f"gsplat could not build its kernels ({error}). It needs a C++ compiler and the CUDA "
            f"{torch.version.cuda} toolkit, with nvcc on the PATH. Install them, or pass --device cpu."
        ) from error
