"""The photometric loss, for photos and for masked novel views."""

from jaxtyping import Float, Real
from torch import Tensor

from had_app.compiling import fused_on_gpu
from had_app.config import SsimPadding
from had_app.training.loss_kernels import FusedLoss
from had_app.training.ssim import RADIUS, ssim


def photometric_loss(
    image: Float[Tensor, "3 h w"],
    target: Real[Tensor, "3 h w"],
    *,
    ssim_share: float,
    padding: SsimPadding = "zero",
    keep: Float[Tensor, "h w"] | None = None,
) -> Float[Tensor, ""]:
    """L1 blended with D-SSIM, against a target in 0..1 or in bytes.

    Pixels where `keep` is 0 get no gradient, and no say in their neighbours'. The mean is over all pixels,
    so a view that is mostly masked weighs less.
    """
    if image.is_cuda:
        return loss_formula(image, target, keep, ssim_share, padding)
    return FusedLoss.apply(image, target, keep, ssim_share, 0 if padding == "zero" else RADIUS)


@fused_on_gpu
def loss_formula(
    image: Float[Tensor, "3 h w"],
    target: Real[Tensor, "3 h w"],
    keep: Float[Tensor, "h w"] | None,
    ssim_share: float,
    padding: SsimPadding,
) -> Float[Tensor, ""]:
    target = target if target.is_floating_point() else target / 255
    if keep is not None:
        image, target = image * keep, target * keep
    return (1 - ssim_share) * (image - target).abs().mean() + ssim_share * (1 - ssim(image, target, padding))
