"""Generating one novel view: render, repair K times, score."""

from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.config import Config
from had_app.errors import UserError
from had_app.multiview.query import Queries
from had_app.priors.interface import build_prior
from had_app.scene.camera import Camera
from had_app.scene.photos import Photo, from_bytes, to_bytes
from had_app.scorers.interface import build_scorer
from had_app.splats.splats import Splats
from had_app.training.novel import NovelView

_MIN_COVERAGE = 0.05
"""A pose with less of its picture covered by splats faces nothing that could be repaired."""


class ViewGenerator:
    def __init__(self, config: Config, photos: Sequence[Photo], device: torch.device) -> None:
        self._config = config
        self._photos = photos
        self._prior = build_prior(config.prior, device)
        self._scorer = build_scorer(config.scorer, device) if self._prior else None
        self._queries: tuple[int, Queries] | None = None

    @property
    def enabled(self) -> bool:
        return self._prior is not None

    @torch.no_grad()
    def generate(self, splats: Splats, step: int, camera: Camera) -> NovelView | None:
        """The view at `camera`, or None if it faces nothing. `splats` may only change when `step` does."""
        assert self._prior is not None
        if self._queries is None or self._queries[0] != step:
            self._queries = step, Queries(splats, self._photos)
        count = self._config.candidates if self._scorer else 1
        query = self._queries[1].at(camera, count)
        if query.alpha.mean() < _MIN_COVERAGE:
            return None
        references = query.references[:count]
        size = (camera.height, camera.width)
        repairs = self._prior.repair(query, references)
        candidates = to_bytes(_checked(repairs, (len(references), 3, *size), f"prior {self._config.prior}"))
        scores = None
        if self._scorer:
            scores = self._scorer.score(query, from_bytes(candidates))
            scores = _checked(scores, (len(references), *size), f"scorer {self._config.scorer}")
            scores = scores.clamp(0, 1).half().cpu()
        names = tuple(reference.photo.name for reference in references)
        return NovelView(camera, step, names, to_bytes(query.color).cpu(), candidates.cpu(), scores)


def _checked(values: Float[Tensor, "..."], shape: tuple[int, ...], source: str) -> Float[Tensor, "..."]:
    if values.shape != shape:
        raise UserError(f"The {source} returned the shape {tuple(values.shape)}. It must return {shape}.")
    if not values.isfinite().all():
        raise UserError(f"The {source} returned values that are not finite. Mend it or choose another.")
    return values
