"""Densification from "3D Gaussian Splatting as Markov Chain Monte Carlo" (Kheradmand et al., 2024).

Plain torch, so the same code runs on either device.
"""

import math

import torch
from jaxtyping import Float, Int
from torch import Tensor

from had_app.compiling import fused_on_gpu
from had_app.splats.optimiser import Optimiser
from had_app.splats.splats import Splats, rotate

_MAX_COPIES = 51
"""Beyond this the alternating sum in `split` loses its precision, and its result hardly changes."""


def refine(optimiser: Optimiser, count: int, min_opacity: float, generator: torch.Generator) -> None:
    """Replace faint and non-finite splats, and grow to `count`, by splitting splats drawn by opacity."""
    splats = optimiser.splats
    opacities = splats.opacity_logits.sigmoid()
    alive = ((opacities > min_opacity) & splats.is_finite()).nonzero()[:, 0]
    if not 0 < len(alive) < count:
        return
    drawn = torch.multinomial(opacities[alive], count - len(alive), replacement=True, generator=generator)
    sources, draws = alive[drawn].unique(return_counts=True)
    opacity, shrink = split(opacities[sources], draws + 1)
    splats.opacity_logits[sources] = opacity.clamp(min_opacity, 1 - 1e-6).logit()
    splats.log_scales[sources] += shrink.log()[:, None]
    # Originals keep their momentum and copies start afresh, which helps them to part.
    optimiser.select(torch.cat([alive, alive[drawn]]))
    optimiser.forget(torch.arange(len(alive), count, device=splats.device))


def split(
    opacities: Float[Tensor, " n"], copies: Int[Tensor, " n"]
) -> tuple[Float[Tensor, " n"], Float[Tensor, " n"]]:
    """The opacity and scale factor with which `copies` splats in one place look like the one they replace."""
    copies = copies.clamp_max(_MAX_COPIES)
    whole = opacities.double().clamp_max(1 - 1e-7)
    each = 1 - (1 - whole) ** (1 / copies.double())
    # The paper's double sum (equation 9), with the outer sum done: sum over i of C(i-1, k) is C(n, k+1).
    term, total = -torch.ones_like(each), torch.zeros_like(each)
    for k in range(1, int(copies.max()) + 1):
        term = -term * each * (copies - k + 1) / k
        total += term / math.sqrt(k)
    return each.float(), (whole / total).float()


def add_penalties(
    splats: Splats, gradients: Splats, weight: float | Float[Tensor, " n"], opacity: float, scale: float
) -> None:
    """Add the gradients of the weighted mean opacity and mean scale, which let unneeded splats die."""
    opacities, scales = splats.opacity_logits.sigmoid(), splats.log_scales.exp()
    gradients.opacity_logits.addcmul_(opacities, (1 - opacities).mul_(weight), value=opacity / len(splats))
    gradients.log_scales.add_(scales.T.mul_(weight).T, alpha=scale / (3 * len(splats)))


def add_noise(splats: Splats, strength: float, min_opacity: float, generator: torch.Generator) -> None:
    """Move each nearly invisible splat by its covariance times a random vector."""
    noise = torch.empty_like(splats.means).normal_(std=strength, generator=generator)
    splats.means.add_(_shaped(noise, splats.wxyz, splats.log_scales, splats.opacity_logits, min_opacity))


@fused_on_gpu
def _shaped(
    noise: Float[Tensor, "n 3"],
    wxyz: Float[Tensor, "n 4"],
    log_scales: Float[Tensor, "n 3"],
    opacity_logits: Float[Tensor, " n"],
    min_opacity: float,
) -> Float[Tensor, "n 3"]:
    gate = torch.sigmoid(100 * (min_opacity - opacity_logits.sigmoid()))
    # The noise is isotropic, so R S^2 R^T noise and R S^2 noise have one distribution.
    return rotate(torch.nn.functional.normalize(wxyz, dim=1), noise * (2 * log_scales).exp()) * gate[:, None]
