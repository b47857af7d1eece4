"""Scores on held-out photos: the render over black, clamped, against the undistorted photo."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import fmean

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.config import SsimPadding
from had_app.scene.camera import Camera
from had_app.scene.photos import Photo
from had_app.training.lpips import Lpips
from had_app.training.ssim import ssim


@dataclass(frozen=True)
class Quality:
    psnr: float
    ssim: float
    lpips: float | None = None

    @staticmethod
    def mean(qualities: Iterable["Quality"]) -> "Quality":
        psnrs, ssims, distances = zip(
            *((each.psnr, each.ssim, each.lpips) for each in qualities), strict=True
        )
        return Quality(fmean(psnrs), fmean(ssims), None if None in distances else fmean(distances))


@dataclass(frozen=True)
class Evaluation:
    mean: Quality
    photos: dict[str, Quality]

    @staticmethod
    def of(photos: dict[str, Quality]) -> "Evaluation":
        return Evaluation(Quality.mean(photos.values()), photos)


@torch.no_grad()
def evaluate(
    draw: Callable[[Camera], Float[Tensor, "3 h w"]],
    photos: Iterable[Photo],
    padding: SsimPadding = "zero",
    lpips: Lpips | None = None,
) -> Evaluation:
    scores = {}
    for photo in photos:
        image = draw(photo.camera)
        photo = photo.to(image.device)
        truth, share = photo.image, 1.0
        if photo.keep is not None:  # Masked pixels are made to agree, and are then taken out of each mean.
            image, share = torch.where(photo.keep, image, truth), photo.keep.float().mean().item()
        psnr = -10 * ((image - truth).square().mean() / share).clamp_min(1e-10).log10().item()
        similarity = 1 - (1 - ssim(image, truth, padding).item()) / share
        scores[photo.name] = Quality(psnr, similarity, lpips(image, truth) / share if lpips else None)
    return Evaluation.of(scores)
