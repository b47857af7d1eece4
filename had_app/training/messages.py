"""Everything that passes between the trainer and whoever drives it. Cameras are in the working frame."""

from collections.abc import Mapping
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, Literal

from had_app.config import Config
from had_app.errors import UserError
from had_app.scene.camera import Camera
from had_app.splats.splats import Splats
from had_app.training.edits import Edit
from had_app.training.metrics import Evaluation
from had_app.training.novel import NovelView
from had_app.training.poses import Pose

# Commands are applied in order, between two steps or two poses. So is each `Edit`.


@dataclass(frozen=True)
class Pause:
    """Hold training and scheduled rounds. Views that the user asks for are still generated."""


@dataclass(frozen=True)
class Resume:
    until: int | None = None
    """Pause again on reaching this step."""


class Configure:
    """Change settings, as in `Configure(threshold=0.8, mask={"fusion": "argmin"})`."""

    def __init__(self, **settings: Any) -> None:
        self.settings = settings


@dataclass(frozen=True)
class AddPose:
    camera: Camera


class ChangePose:
    """Replace fields of a `Pose`. With a new camera or references, its view is dropped and made anew."""

    def __init__(self, pose: int, **fields: Any) -> None:
        self.pose, self.fields = pose, fields


@dataclass(frozen=True)
class DeletePose:
    pose: int


@dataclass(frozen=True)
class RunRound:
    """Generate every enabled pose's view again."""


@dataclass(frozen=True)
class UndoRound:
    """Return the splats, the step and the views to where they were before the latest round."""


@dataclass(frozen=True)
class Undo:
    """The latest edit."""


@dataclass(frozen=True)
class Redo:
    pass


@dataclass(frozen=True)
class SetKeyframes:
    cameras: tuple[Camera, ...]


@dataclass(frozen=True, eq=False)
class Snapshot:
    step: int
    splats: Splats
    """A copy, with the edits applied."""
    edits: tuple[Edit, ...]
    backdrop: int
    """How many of the last splats are the backdrop's."""

    @property
    def without_backdrop(self) -> Splats:
        return self.splats.map(lambda tensor: tensor[: len(tensor) - self.backdrop])


@dataclass(frozen=True)
class TakeSnapshot:
    reply: Future[Snapshot] = field(default_factory=Future)


@dataclass(frozen=True)
class Probe:
    """Generate a view that supervises nothing."""

    camera: Camera
    reply: Future[NovelView | None] = field(default_factory=Future)


@dataclass(frozen=True)
class Stop:
    """Save and end the thread."""


Steering = (
    Configure | AddPose | ChangePose | DeletePose | RunRound | UndoRound | Edit | Undo | Redo | SetKeyframes
)
Command = Pause | Resume | Steering | TakeSnapshot | Probe | Stop

# Events.

Phase = Literal["matching photos", "training", "generating", "paused", "finished", "failed", "stopped"]


@dataclass(frozen=True)
class Progress:
    """Sent a few times a second, and whenever the phase changes."""

    phase: Phase
    held: bool
    """Whether training waits for `Resume`."""
    step: int
    steps: int
    splats: int
    loss: float | None
    """The photometric loss, averaged over the latest steps on photos."""
    poses_waiting: int
    steps_per_second: float | None
    seconds_left: float | None

    def __str__(self) -> str:
        parts = [f"Step {self.step:,} of {self.steps:,}", f"{self.splats:,} splats"]
        if self.loss is not None:
            parts.append(f"loss {self.loss:.4f}")
        return ", ".join([*parts, self.activity])

    @property
    def activity(self) -> str:
        doing = f"generating ({self.poses_waiting} to go)" if self.phase == "generating" else self.phase
        if self.phase not in ("training", "generating") or not self.seconds_left:
            return doing
        return "{}, {}:{:02} left".format(doing, *divmod(round(self.seconds_left), 60))


@dataclass(frozen=True, eq=False)
class Outline:
    """The run apart from its splats. Sent at the start, and whenever any of it changes."""

    config: Config
    poses: Mapping[int, Pose]
    views: Mapping[int, NovelView]
    earlier: Mapping[int, tuple[NovelView, ...]]
    urgent: frozenset[int]
    """Poses whose views are about to be generated."""
    edits: tuple[Edit, ...]
    undoable_round: int | None
    """The step that `UndoRound` would return to."""
    keyframes: tuple[Camera, ...]
    cause: Steering | None = None
    """The command that has just been obeyed, if one has."""


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Finished:
    evaluation: Evaluation | None
    """None if no photos are held out."""
    edited: bool = False
    """Whether edits hide some splats, which the evaluation then lacks too."""

    def __str__(self) -> str:
        if self.evaluation is None:
            return "Finished."
        mean = self.evaluation.mean
        text = f"Finished, with PSNR {mean.psnr:.2f} dB and SSIM {mean.ssim:.3f} on held-out photos"
        return f"{text}, which also show what you removed." if self.edited else f"{text}."


@dataclass(frozen=True)
class Failed:
    """Training is on hold; `Resume` tries again."""

    error: Exception

    def __str__(self) -> str:
        return f"Training is on hold: {self.error if isinstance(self.error, UserError) else repr(self.error)}"


Event = Progress | Outline | Notice | Finished | Failed
