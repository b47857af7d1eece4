"""The photometric loss, for photos and for masked novel views."""

from jaxtyping import Bool, Float
from torch import Tensor

from had_app.training.loss_kernels import FusedLoss
from had_app.training.ssim import ssim


def photometric_loss(
    image: Float[Tensor, "3 h w"],
    target: Float[Tensor, "3 h w"],
    *,
    ssim_share: float,
    keep: Bool[Tensor, "h w"] | None = None,
) -> Float[Tensor, ""]:
    """L1 blended with D-SSIM. Pixels outside `keep` get no gradient and have no say in their neighbours'.

    The mean is over all pixels, so a view that is mostly masked weighs less.
    """
    if keep is not None:
        weights = keep.to(image.dtype)
        image, target = image * weights, target * weights
    if image.is_cuda:
        return (1 - ssim_share) * (image - target).abs().mean() + ssim_share * (1 - ssim(image, target))
    return FusedLoss.apply(image, target, ssim_share)
