"""A novel pose with the user's choices for it, and what its view then teaches."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated

import torch
from jaxtyping import Float
from msgspec import Meta
from torch import Tensor

from had_app.config import Config, Share
from had_app.scene.camera import Camera
from had_app.training.fit import Target
from had_app.training.novel import NovelView


@dataclass(frozen=True)
class Region:
    """A rectangle that is masked or kept whatever its scores. Edges are shares of the picture's sides."""

    left: Share
    top: Share
    right: Share
    bottom: Share
    keep: bool


@dataclass(frozen=True, eq=False)
class Pose:
    camera: Camera
    pinned: bool = False
    """The planner leaves it alone. Moving or adding a pose pins it."""
    enabled: bool = True
    threshold: Share | None = None
    """In place of the run's."""
    references: Annotated[tuple[str, ...], Meta(max_length=8)] = ()
    """Names of photos, in place of the nearest."""
    regions: tuple[Region, ...] = ()

    def threshold_in(self, config: Config) -> float:
        return config.threshold if self.threshold is None else self.threshold

    def keep(self, view: NovelView, config: Config) -> Float[Tensor, "h w"]:
        """The view's mask: how much each of its pixels supervises the splats."""
        keep, (height, width) = view.keep(self.threshold_in(config), config.mask), view.alpha.shape
        for each in self.regions:
            rows = slice(round(each.top * height), round(each.bottom * height))
            keep[rows, round(each.left * width) : round(each.right * width)] = each.keep
        return keep


def novel_targets(
    poses: Mapping[int, Pose], views: Mapping[int, NovelView], config: Config, device: torch.device
) -> list[Target]:
    """The fused views with today's masks. One that is masked everywhere has nothing to teach."""
    targets = []
    for number, view in sorted(views.items()):
        if poses[number].enabled and (keep := poses[number].keep(view, config)).any():
            targets.append(Target(view.camera, view.fused(config.mask).pixels.to(device), keep.to(device)))
    return targets
