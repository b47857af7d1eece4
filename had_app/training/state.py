"""Everything that a run has learnt or been told."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from jaxtyping import Bool
from torch import Tensor

from had_app.multiview.backdrop import joined
from had_app.multiview.query import Queries
from had_app.scene.camera import Camera
from had_app.scene.frame import Frame
from had_app.scene.photos import Photo
from had_app.splats.optimiser import Optimiser
from had_app.splats.splats import Splats
from had_app.training.edits import Crop, Edit, in_force
from had_app.training.messages import Snapshot
from had_app.training.novel import NovelView
from had_app.training.poses import Pose


@dataclass
class Record:
    """The part of the state that is plain data."""

    fingerprint: str
    """Of the training photos and their poses."""
    frame: Frame
    seeded: bool = False
    """Whether stereo has added its first points yet."""
    step: int = 0
    round_step: int = -1
    """The step at which the latest scheduled round began."""
    poses: dict[int, Pose] = field(default_factory=dict)
    """By number, from 1. A deleted pose's number is not used again."""
    last_number: int = 0
    waiting: list[int] = field(default_factory=list)
    """The poses that this round has yet to generate."""
    urgent: list[int] = field(default_factory=list)
    """Poses that the user asked for. They go first, and even during a pause."""
    edits: list[Edit] = field(default_factory=list)
    undone: list[Edit] = field(default_factory=list)
    """The next to redo is last."""
    keyframes: list[Camera] = field(default_factory=list)
    seconds: float = 0.0
    """Spent in steps and rounds."""


@dataclass
class State:
    record: Record
    optimiser: Optimiser
    backdrop: Splats | None
    thumbnails: tuple[Photo, ...]
    """Of the training photos, so that the run can be shown and exported without its scene."""
    views: dict[int, NovelView] = field(default_factory=dict)
    earlier: dict[int, tuple[NovelView, ...]] = field(default_factory=dict)
    """Small copies of each pose's former views, oldest first."""

    @property
    def count(self) -> int:
        return len(self.optimiser.splats) + len(self.backdrop or ())

    def hidden(self) -> Bool[Tensor, " n"]:
        """Which of the optimiser's splats an edit has removed. A crop goes by position instead."""
        marks = self.optimiser.marks
        return (marks > 0) & (marks <= len(self.record.edits))

    def snapshot(self) -> Snapshot:
        """A copy of what is shown and exported."""
        splats, record = self.optimiser.splats, self.record
        splats = self._cropped(splats.rows(~self.hidden())) if record.edits else splats
        backdrop = self.backdrop and self._cropped(self.backdrop)
        return Snapshot(record.step, joined(splats, backdrop), tuple(record.edits), len(backdrop or ()))

    def _cropped(self, splats: Splats) -> Splats:
        crop = in_force(self.record.edits, Crop)
        return splats.rows(crop.contains(splats)) if crop else splats

    def queries(self, photos: Sequence[Photo]) -> Queries:
        splats = self.optimiser.splats
        return Queries(splats, [photo.to(splats.device) for photo in photos], self.backdrop)
