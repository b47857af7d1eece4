"""The optimisation of the splats, one step at a time, on either device.

All randomness is derived from the seed and the step number, so there is no random state to save.
"""

import dataclasses
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self
from weakref import WeakKeyDictionary

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from had_app.config import Config
from had_app.multiview.backdrop import backdrop_pixels, make_backdrop
from had_app.multiview.query import Queries
from had_app.raster.render import render
from had_app.raster.weights import render_haze
from had_app.scene.camera import Camera, usual_gap
from had_app.scene.load import Scene
from had_app.scene.photos import Photo
from had_app.splats import mcmc
from had_app.splats.optimiser import Optimiser
from had_app.splats.splats import Splats
from had_app.threads import torch_threads
from had_app.training.first_splats import first_splats
from had_app.training.loss import photometric_loss
from had_app.training.schedule import ambiguity, novel_share, stage_steps

_ALPHA_WEIGHT = 0.3
_SOLID_FROM = 0.6
"""The share of the run after which the backdrop must not show through what the photos see."""
_HAZE_EVERY, _HAZE_SHRINK = 4, 2
"""Haze needs a render of its own, so that is small and not at every step."""
_MAX_HAZE = 0.2
"""More than this is a fine thing before a distant one, and pressing on it would wear that thing away."""
_INIT_MEANS_RATE = 0.1
"""Splats that were trained elsewhere are already near their places."""


@dataclass(frozen=True, eq=False)
class Target:
    """A picture that the splats should reproduce."""

    camera: Camera
    pixels: UInt8[Tensor, "3 h w"]
    keep: Float[Tensor, "h w"] | None = None
    alpha: UInt8[Tensor, "h w"] | None = None

    @staticmethod
    def of(photo: Photo) -> "Target":
        return Target(
            photo.camera, photo.pixels, None if photo.keep is None else photo.keep.float(), photo.alpha
        )

    def mean(self, values: Float[Tensor, "h w"]) -> Float[Tensor, ""]:
        """Masked pixels count as zero."""
        return (values if self.keep is None else values * self.keep).mean()


class _Term(NamedTuple):
    target: Target
    weight: float
    ssim_share: float


class Fit:
    def __init__(
        self, scene: Scene, config: Config, optimiser: Optimiser, backdrop: Splats | None, step: int = 0
    ) -> None:
        self.config = config
        self.optimiser = optimiser
        self.backdrop = backdrop
        self.step = step
        """Steps taken so far."""
        self.photos = [photo.to(optimiser.splats.device) for photo in scene.photos]
        self._targets = [Target.of(photo) for photo in self.photos]
        self._gap = usual_gap(scene.cameras)
        self._haze_every = round(_HAZE_EVERY / ambiguity(config.loss, self._gap))
        self._rates = dataclasses.asdict(config.rates)
        if config.rates.means_unit == "camera_radius":
            self._rates["means"] *= scene.camera_radius
        if config.init:
            self._rates["means"] *= _INIT_MEANS_RATE
        self._photo_loss: Float[Tensor, ""] | None = None
        self._behind: WeakKeyDictionary[Camera, UInt8[Tensor, "3 h w"] | None] = WeakKeyDictionary()
        self._generator = torch.Generator(optimiser.splats.device)

    @classmethod
    def start(cls, scene: Scene, config: Config, device: torch.device, *, stereo: bool = True) -> Self:
        backdrop = make_backdrop(scene, config, device)
        splats = first_splats(scene, config, config.max_splats - len(backdrop or ()), stereo=stereo)
        return cls(scene, config, Optimiser.start(splats.to(device)), backdrop)

    def seed(self, scene: Scene) -> None:
        """Start again, with stereo."""
        splats = first_splats(scene, self.config, self._budget, stereo=True)
        self.optimiser = Optimiser.start(splats.to(self.splats.device))

    @property
    def photo_loss(self) -> float | None:
        """Averaged over the latest steps."""
        return None if self._photo_loss is None else self._photo_loss.item()

    @property
    def _budget(self) -> int:
        return self.config.max_splats - len(self.backdrop or ())

    @property
    def splats(self) -> Splats:
        """The live parameters, which the next step changes."""
        return self.optimiser.splats

    def queries(self) -> Queries:
        """Valid until the next step."""
        return Queries(self.splats, self.photos, self.backdrop)

    def advance_to(self, step: int) -> None:
        """Train on the photos alone."""
        with torch_threads(1):
            while self.step < step:
                self.advance()

    def advance(self, novel: Sequence[Target] = ()) -> Float[Tensor, ""]:
        """Take one step, and return its photometric loss, unweighted."""
        config, settings = self.config, self.config.loss
        random = np.random.default_rng([config.seed, self.step])
        self._generator.manual_seed(int(random.integers(2**62)))
        terms = [_Term(self._next_of(self._targets), settings.photo_weight, settings.ssim_share)]
        share = novel_share(settings, len(novel), len(self._targets), self._gap)
        if novel and (settings.pairing == "sum" or random.random() < share):
            term = _Term(self._next_of(novel), settings.novel_weight, settings.novel_ssim_share)
            terms = [*terms, term] if settings.pairing == "sum" else [term]

        # Only novel views keep splats that must be opaque from swelling past the photos' edges.
        solid = bool(novel and self.backdrop) and self.step >= _SOLID_FROM * config.steps
        losses, gradients = self._differentiate(terms, solid)
        if terms[0].target in self._targets:
            self._photo_loss = (
                losses[0] if self._photo_loss is None else self._photo_loss.lerp(losses[0], 0.05)
            )
        stage = stage_steps(config, self.step)
        decay = config.rates.means_decay ** ((self.step - stage.start) / len(stage))
        means_rate = self._rates["means"] * decay
        self.step += 1
        self.optimiser.update(gradients, self._rates | {"means": means_rate}, self.step)
        self._densify(stage, means_rate)
        return losses.sum()

    def _next_of(self, targets: Sequence[Target]) -> Target:
        epoch, place = divmod(self.step, len(targets))
        return targets[np.random.default_rng([self.config.seed, epoch, 1]).permutation(len(targets))[place]]

    def _differentiate(self, terms: Sequence[_Term], solid: bool) -> tuple[Float[Tensor, " terms"], Splats]:
        config, settings = self.config, self.config.loss
        splats = self.splats.map(lambda tensor: tensor.detach().requires_grad_())
        degree = 3 if config.init else int(self.step / max(1.0, config.splats.sh_every * config.steps))
        losses = []
        for target, _, share in terms:
            if target.camera not in self._behind:
                self._behind[target.camera] = backdrop_pixels(self.backdrop, target.camera)
            behind, padding = self._behind[target.camera], settings.ssim_padding
            drawn = render(splats, target.camera, sh_degree=degree, background=behind, depth=False)
            loss = photometric_loss(
                drawn.color, target.pixels, ssim_share=share, padding=padding, keep=target.keep
            )
            if target.alpha is not None:
                loss = loss + _ALPHA_WEIGHT * target.mean((drawn.alpha - target.alpha / 255).abs())
            elif solid and target in self._targets:
                loss = loss + settings.see_through_penalty * target.mean(1 - drawn.alpha)
            losses.append(loss)
        weighted = [term.weight * loss for term, loss in zip(terms, losses, strict=True)]
        if settings.haze_penalty and self.step % self._haze_every == 0:
            camera = terms[0].target.camera
            haze = render_haze(splats, camera.shrunk_to(max(camera.width, camera.height) // _HAZE_SHRINK))[0]
            weighted.append(
                terms[0].weight * _HAZE_EVERY * settings.haze_penalty * haze.clamp_max(_MAX_HAZE).mean()
            )
        gradients = Splats(
            *torch.autograd.grad(weighted, list(splats.tensors().values()), materialize_grads=True)
        )
        # The penalties would in time erase whatever part of a given scene these photos do not show.
        weight = terms[0].weight * (gradients.opacity_logits != 0) if config.init else terms[0].weight
        mcmc.add_penalties(self.splats, gradients, weight, settings.opacity_penalty, settings.scale_penalty)
        return torch.stack(losses).detach(), gradients

    def _densify(self, stage: range, means_rate: float) -> None:
        settings, progress = self.config.mcmc, (self.step - stage.start) / len(stage)
        most = max(self._budget, len(self.splats))
        if self.step % settings.every == 0 and settings.start < progress < settings.stop:
            refinements = max(1.0, (settings.full_by - progress) * len(stage) / settings.every + 1)
            growth = max(settings.growth, (most / len(self.splats)) ** (1 / refinements))
            count = min(most, math.ceil(len(self.splats) * growth))
            mcmc.refine(self.optimiser, count, settings.min_opacity, self._generator)
        if self.step % settings.noise_every == 0 and not self.config.init:
            strength = settings.noise * means_rate * math.sqrt(settings.noise_every)
            mcmc.add_noise(self.splats, strength, settings.min_opacity, self._generator)
