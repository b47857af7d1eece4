"""The optimisation of the splats, one step at a time, on either device.

All randomness is derived from the seed and the step number, so there is no random state to save.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from jaxtyping import Bool, Float, UInt8
from torch import Tensor

from had_app.config import Config
from had_app.raster.render import render
from had_app.scene.camera import Camera
from had_app.scene.load import Scene
from had_app.scene.photos import from_bytes
from had_app.splats import mcmc
from had_app.splats.optimiser import Optimiser
from had_app.splats.splats import Splats, splats_from_points
from had_app.training.loss import photometric_loss


@dataclass(frozen=True, eq=False)
class Target:
    """A picture that the splats should reproduce."""

    camera: Camera
    pixels: UInt8[Tensor, "3 h w"]
    keep: Bool[Tensor, "h w"] | None = None


class Fit:
    def __init__(self, config: Config, optimiser: Optimiser, step: int = 0) -> None:
        self.config = config
        self.optimiser = optimiser
        self.step = step
        """Steps taken so far."""
        self._generator = torch.Generator(optimiser.splats.device)

    @classmethod
    def start(cls, scene: Scene, config: Config, device: torch.device) -> Self:
        rows = np.sort(np.random.default_rng(config.seed).permutation(len(scene.points))[: config.max_splats])
        splats = splats_from_points(
            scene.points[rows],
            scene.colors[rows],
            sh_degree=config.splats.sh_degree,
            opacity=config.splats.first_opacity,
            scale=config.splats.first_scale,
        )
        return cls(config, Optimiser.start(splats.to(device)))

    @property
    def splats(self) -> Splats:
        """The live parameters, which the next step changes."""
        return self.optimiser.splats

    def advance(self, photos: Sequence[Target], novel: Sequence[Target] = ()) -> Float[Tensor, ""]:
        """Take one step on a photo or a novel view, and return its photometric loss."""
        config = self.config
        random = np.random.default_rng([config.seed, self.step])
        self._generator.manual_seed(int(random.integers(2**62)))
        is_novel = bool(novel) and random.random() < config.loss.novel_share
        targets, weight = (novel, config.loss.novel_weight) if is_novel else (photos, 1.0)
        epoch, place = divmod(self.step, len(targets))
        target = targets[np.random.default_rng([config.seed, epoch, 1]).permutation(len(targets))[place]]

        loss, gradients = self._differentiate(target, weight)
        rates = dataclasses.asdict(config.rates)
        rates["means"] *= config.rates.means_decay ** (self.step / config.steps)
        self.step += 1
        self.optimiser.update(gradients, rates, self.step)
        self._densify(rates["means"])
        return loss

    def _differentiate(self, target: Target, weight: float) -> tuple[Float[Tensor, ""], Splats]:
        config = self.config
        splats = self.splats.map(lambda tensor: tensor.detach().requires_grad_())
        degree = int(self.step / max(1.0, config.splats.sh_every * config.steps))
        image = render(splats, target.camera, sh_degree=degree).color
        loss = photometric_loss(
            image, from_bytes(target.pixels), ssim_share=config.loss.ssim_share, keep=target.keep
        )
        penalty = config.loss.opacity_penalty * splats.opacity_logits.sigmoid().mean()
        penalty = penalty + config.loss.scale_penalty * splats.log_scales.exp().mean()
        gradients = torch.autograd.grad(weight * (loss + penalty), list(splats.tensors().values()))
        return loss.detach(), Splats(*gradients)

    def _densify(self, means_rate: float) -> None:
        settings, progress = self.config.mcmc, self.step / self.config.steps
        if self.step % settings.every == 0 and settings.start < progress < settings.stop:
            refinements = max(1.0, (settings.full_by - progress) * self.config.steps / settings.every + 1)
            growth = max(settings.growth, (self.config.max_splats / len(self.splats)) ** (1 / refinements))
            count = min(self.config.max_splats, math.ceil(len(self.splats) * growth))
            mcmc.refine(self.optimiser, count, settings.min_opacity, self._generator)
        if self.step % settings.noise_every == 0:
            strength = settings.noise * means_rate * math.sqrt(settings.noise_every)
            mcmc.add_noise(self.splats, strength, settings.min_opacity, self._generator)
