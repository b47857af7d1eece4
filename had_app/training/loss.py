"""The photometric loss, for photos and for masked novel views."""

from jaxtyping import Float
from torch import Tensor

from had_app.config import SsimPadding
from had_app.training.loss_kernels import FusedLoss
from had_app.training.ssim import RADIUS, ssim


def photometric_loss(
    image: Float[Tensor, "3 h w"],
    target: Float[Tensor, "3 h w"],
    *,
    ssim_share: float,
    padding: SsimPadding = "zero",
    keep: Float[Tensor, "h w"] | None = None,
) -> Float[Tensor, ""]:
    """L1 blended with D-SSIM. Pixels where `keep` is 0 get no gradient, and no say in their neighbours'.

    The mean is over all pixels, so a view that is mostly masked weighs less.
    """
    if keep is not None:
        image, target = image * keep, target * keep
    if image.is_cuda:
        return (1 - ssim_share) * (image - target).abs().mean() + ssim_share * (
            1 - ssim(image, target, padding)
        )
    return FusedLoss.apply(image, target, ssim_share, 0 if padding == "zero" else RADIUS)
