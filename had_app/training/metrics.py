"""Scores on held-out photos: the render over black, clamped, against the undistorted photo."""

from collections.abc import Iterable
from dataclasses import dataclass
from statistics import fmean

import torch

from had_app.raster.render import render
from had_app.scene.photos import Photo
from had_app.splats.splats import Splats
from had_app.training.ssim import ssim


@dataclass(frozen=True)
class Quality:
    psnr: float
    ssim: float


@dataclass(frozen=True)
class Evaluation:
    mean: Quality
    photos: dict[str, Quality]


@torch.no_grad()
def evaluate(splats: Splats, photos: Iterable[Photo]) -> Evaluation:
    scores = {}
    for photo in photos:
        image, truth = render(splats, photo.camera).color.clamp(0, 1), photo.to(splats.device).image
        squared_error = (image - truth).square().mean().clamp_min(1e-10)
        scores[photo.name] = Quality(-10 * squared_error.log10().item(), ssim(image, truth).item())
    mean = Quality(fmean(each.psnr for each in scores.values()), fmean(each.ssim for each in scores.values()))
    return Evaluation(mean, scores)
