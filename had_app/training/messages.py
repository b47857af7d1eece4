"""Everything that passes between the trainer and whoever drives it."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Literal

from had_app.errors import UserError
from had_app.scene.camera import Camera
from had_app.splats.splats import Splats
from had_app.training.metrics import Evaluation
from had_app.training.novel import NovelView

# Commands are applied in order, between two steps or two poses.


@dataclass(frozen=True)
class Pause:
    """Hold training and rounds. A moved pose is still generated."""


@dataclass(frozen=True)
class Resume:
    until: int | None = None
    """Pause again on reaching this step."""


@dataclass(frozen=True)
class SetThreshold:
    threshold: float

    def __post_init__(self) -> None:
        if not 0 <= self.threshold <= 1:
            raise ValueError(f"The threshold must be between 0 and 1, not {self.threshold}.")


@dataclass(frozen=True)
class MovePose:
    """Drop the pose's view at once, and generate a new one at `camera` before anything else."""

    pose: int
    camera: Camera


@dataclass(frozen=True)
class Snapshot:
    step: int
    splats: Splats
    """A copy, in the working frame."""


@dataclass(frozen=True)
class TakeSnapshot:
    reply: Future[Snapshot]


@dataclass(frozen=True)
class Stop:
    """Save and end the thread."""


Command = Pause | Resume | SetThreshold | MovePose | TakeSnapshot | Stop

# Events.

Phase = Literal["matching photos", "training", "generating", "paused", "finished", "failed", "stopped"]


@dataclass(frozen=True)
class Progress:
    """Sent a few times a second, and whenever the phase changes."""

    phase: Phase
    held: bool
    """Whether training waits for `Resume`. A moved pose may be generated meanwhile."""
    step: int
    steps: int
    splats: int
    loss: float | None
    """The latest step's photometric loss."""
    poses_waiting: int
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


@dataclass(frozen=True)
class PoseChanged:
    """Also sent once for each pose at the start."""

    pose: int
    camera: Camera
    view: NovelView | None
    waiting: bool
    """Whether a view is about to be generated."""


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Finished:
    evaluation: Evaluation | None
    """None if no photos are held out."""

    def __str__(self) -> str:
        if self.evaluation is None:
            return "Finished."
        mean = self.evaluation.mean
        return f"Finished, with PSNR {mean.psnr:.2f} dB and SSIM {mean.ssim:.3f} on held-out photos."


@dataclass(frozen=True)
class Failed:
    """Training is on hold; `Resume` tries again."""

    error: Exception

    def __str__(self) -> str:
        return f"Training is on hold: {self.error if isinstance(self.error, UserError) else repr(self.error)}"


Event = Progress | PoseChanged | Notice | Finished | Failed
