"""Generating one novel view: render, repair K times, score."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from had_app.config import Config
from had_app.errors import UserError
from had_app.multiview.query import Queries, Query, Reference
from had_app.priors.interface import build_prior
from had_app.published.memory import LargeModel
from had_app.scene.camera import Camera
from had_app.scene.photos import from_bytes, to_bytes
from had_app.scorers.interface import Scorer, build_scorer
from had_app.training.novel import NovelView

_MIN_COVERAGE = 0.05
"""A pose with less of its picture covered by splats faces nothing that could be repaired."""


class ViewGenerator:
    def __init__(self, config: Config, device: torch.device) -> None:
        self.config = config
        self._prior = build_prior(config, device)
        self._scorer = build_scorer(config, device) if self._prior else None

    @property
    def enabled(self) -> bool:
        return self._prior is not None

    def generate(
        self, queries: Queries, step: int, camera: Camera, names: Sequence[str] = ()
    ) -> NovelView | None:
        """The view at `camera`, or None if it faces nothing. `names` picks the reference photos."""
        models: tuple[object, ...] = self._prior, self._scorer
        large = [model for model in models if isinstance(model, LargeModel)]
        try:
            return self._generate(queries, step, camera, names)
        except torch.OutOfMemoryError:
            if all(model.frugal for model in large):
                raise
        # Outside the handler, because its traceback keeps the failed attempt's tensors alive.
        for model in large:
            model.become_frugal()
        return self._generate(queries, step, camera, names)

    @torch.no_grad()
    def _generate(
        self, queries: Queries, step: int, camera: Camera, names: Sequence[str]
    ) -> NovelView | None:
        assert self._prior is not None
        count = self.config.candidates if self._scorer else 1
        query = queries.at(camera, 2 * count if self.config.rounds.references == "sampled" else count)
        if query.alpha.mean() < _MIN_COVERAGE:
            return None
        references = queries.named(names[: None if self._scorer else 1]) or self._choose(query, count, step)
        repairs = self._prior.repair(query, references)
        shape = (len(references), 3, camera.height, camera.width)
        candidates = to_bytes(_checked(repairs, shape, f"prior {self.config.prior}"))
        scores = checked_scores(self._scorer, self.config.scorer, query, candidates) if self._scorer else None
        used = tuple(reference.photo.name for reference in references)
        render, alpha = to_bytes(query.color).cpu(), to_bytes(query.alpha).cpu()
        return NovelView(camera, step, used, render, alpha, candidates.cpu(), scores)

    def _choose(self, query: Query, count: int, step: int) -> Sequence[Reference]:
        if self.config.rounds.references == "nearest":
            return query.references[:count]
        pool = query.references[: 2 * count]
        random = np.random.default_rng([self.config.seed, step, *query.camera.to_array().view(np.uint32)])
        return [pool[index] for index in sorted(random.permutation(len(pool))[:count])]


def checked_scores(
    scorer: Scorer, name: str, query: Query, candidates: UInt8[Tensor, "k 3 h w"]
) -> Float[Tensor, "k h w"]:
    """As they are stored: in half precision, on the CPU."""
    scores = scorer.score(query, from_bytes(candidates))
    return _checked(scores, candidates[:, 0].shape, f"scorer {name}").clamp(0, 1).half().cpu()


def _checked(values: Float[Tensor, "..."], shape: tuple[int, ...], source: str) -> Float[Tensor, "..."]:
    if values.shape != shape:
        raise UserError(
            f"The {source} returned the shape {tuple(values.shape)}. It must return {tuple(shape)}."
        )
    if not values.isfinite().all():
        raise UserError(f"The {source} returned values that are not finite. Mend it or choose another.")
    return values
