"""The HAD loop as a sequence of small pieces of work: a step, or one pose of a round. It has no thread."""

import time
from copy import deepcopy
from dataclasses import dataclass, replace

import torch

from had_app.config import Config
from had_app.errors import UserError
from had_app.multiview.query import Queries
from had_app.scene.camera import Camera
from had_app.scene.load import Scene
from had_app.splats.optimiser import Optimiser
from had_app.threads import THREADS, torch_threads
from had_app.training.edits import Edit, Removal
from had_app.training.fit import Fit, Target
from had_app.training.generator import ViewGenerator
from had_app.training.messages import Outline
from had_app.training.novel import NovelView
from had_app.training.planner import plan_round
from had_app.training.poses import Pose, novel_targets
from had_app.training.schedule import round_steps
from had_app.training.state import Record, State

_STEPS_PER_POSE = 15
"""About what a pose costs, for estimating the time left before one has been timed."""
_THUMBNAIL_SIDE, _EARLIER_SIDE, _EARLIER_VIEWS = 128, 200, 4
_HEALTH_STEPS = 50


@dataclass(frozen=True)
class _BeforeRound:
    step: int
    optimiser: Optimiser
    poses: dict[int, Pose]
    views: dict[int, NovelView]
    earlier: dict[int, tuple[NovelView, ...]]
    edits: list[Edit]


class Session:
    def __init__(self, scene: Scene, config: Config, device: torch.device, saved: State | None) -> None:
        self.scene, self.config, self._device = scene, config, device
        self._generator = ViewGenerator(replace(config, prior="none") if scene.absent else config, device)
        if saved is None:
            self._fit = Fit.start(scene, config, device, stereo=False)
            record = Record(scene.fingerprint, scene.frame, seeded=config.init is not None)
            thumbnails = tuple(photo.shrunk_to(_THUMBNAIL_SIDE) for photo in scene.photos)
            saved = State(record, self._fit.optimiser, self._fit.backdrop, thumbnails)
        else:
            self._fit = Fit(scene, config, saved.optimiser, saved.backdrop, saved.record.step)
        self.state, record = saved, saved.record
        if self.generates and not record.last_number:
            record.poses = {
                number: Pose(camera) for number, camera in plan_round(scene, config, 0, {}).items()
            }
            record.last_number = len(record.poses)
        self.notes: list[str] = []
        """For the user. Whoever passes them on empties the list."""
        self._targets: list[Target] | None = None
        self._queries: Queries | None = None
        self._before_round: _BeforeRound | None = None
        self._step_seconds, self._pose_seconds = _Average(0.01), _Average(0.2)
        self._start_round_if_due()

    @property
    def generates(self) -> bool:
        return self._generator.enabled

    @property
    def done(self) -> bool:
        return self.state.record.step >= self.config.steps or self.scene.absent

    @property
    def loss(self) -> float | None:
        return self._fit.photo_loss

    @property
    def steps_per_second(self) -> float | None:
        return self._step_seconds.value and 1 / self._step_seconds.value

    def next_pose(self, paused: bool) -> int | None:
        record = self.state.record
        return (
            next(iter(record.urgent if paused else record.urgent + record.waiting), None)
            if self.generates
            else None
        )

    def outline(self) -> Outline:
        state, record = self.state, self.state.record
        return Outline(
            config=self.config,
            poses=dict(record.poses),
            views=dict(state.views),
            earlier=dict(state.earlier),
            urgent=frozenset(record.urgent),
            edits=tuple(record.edits),
            undoable_round=self._before_round.step if self._before_round else None,
            keyframes=tuple(record.keyframes),
        )

    def seed(self) -> None:
        """Stereo takes a second or two, so until this first piece of work the scene's own points stand in."""
        started, record = time.perf_counter(), self.state.record
        self._fit.seed(self.scene)
        self.state.optimiser, record.seeded, self._queries = self._fit.optimiser, True, None
        if self._before_round:
            self._remember_before_round()
        record.seconds += time.perf_counter() - started

    def take_step(self) -> bool:
        """Return whether a round has become due."""
        started = time.perf_counter()
        self._fit.advance(self.targets() if self.generates else ())
        self.state.record.step, self._queries = self._fit.step, None
        due = self._start_round_if_due()
        self.state.record.seconds += self._step_seconds.add(time.perf_counter() - started)
        if self._fit.step % _HEALTH_STEPS == 0:
            self.check_health()
        return due

    def check_health(self) -> None:
        """A few non-finite splats are replaced like faint ones. Many mean that training has diverged."""
        finite = self.state.optimiser.splats.is_finite()
        if 2 * (broken := int((~finite).sum())) > len(finite):
            raise UserError(
                f"{broken:,} of {len(finite):,} splats are no longer finite, so nothing more is saved. Open "
                "the run again to continue from its last checkpoint, with lower --rates if this recurs."
            )
        if broken:
            self.state.optimiser.select(finite.nonzero()[:, 0])
            self.notes.append(f"{broken:,} splats were no longer finite, and have been dropped.")
            self._queries = None

    def probe(self, camera: Camera, references: tuple[str, ...] = ()) -> NovelView | None:
        if not self.generates:
            return None
        self._queries = self._queries or self._fit.queries()
        with torch_threads(THREADS):
            return self._generator.generate(self._queries, self._fit.step, camera, references)

    def generate(self, number: int) -> None:
        """Replace the pose's view. If this raises, nothing has changed."""
        started, state, pose = time.perf_counter(), self.state, self.state.record.poses[number]
        view = self.probe(pose.camera, pose.references) if pose.enabled else None
        self.drop_view(number)
        if view is not None:
            state.views[number] = view
        elif pose.enabled:
            self.notes.append(f"Novel pose {number} faces no splats, so it is skipped.")
        state.record.seconds += self._pose_seconds.add(time.perf_counter() - started)

    def regenerate(self, number: int) -> None:
        self.drop_view(number)
        self.state.record.urgent.append(number)

    def drop_view(self, number: int) -> None:
        state = self.state
        if view := state.views.pop(number, None):
            earlier = (*state.earlier.get(number, ()), view.shrunk_to(_EARLIER_SIDE))
            state.earlier[number] = earlier[-_EARLIER_VIEWS:]
        self.forget_targets()
        self._dequeue(number)

    def configure(self, config: Config) -> None:
        self.config = self._fit.config = self._generator.config = config
        self.forget_targets()

    def targets(self) -> list[Target]:
        if self._targets is None:
            poses, views = self.state.record.poses, self.state.views
            self._targets = novel_targets(poses, views, self.config, self._device)
            if not self._targets and any(poses[number].enabled for number in views):
                self.notes.append(
                    "Every generated pixel is masked, so only photos train. Lower the threshold."
                )
        return self._targets

    def forget_targets(self) -> None:
        self._targets = None

    def start_round(self, queue: list[int]) -> None:
        self._remember_before_round()
        queue += [
            number for number, pose in self.state.record.poses.items() if pose.enabled and number not in queue
        ]

    def undo_round(self) -> str:
        state, record, before = self.state, self.state.record, self._before_round
        if before is None:
            return "There is no round to undo."
        shared = sum(old is new for old, new in zip(before.edits, record.edits, strict=False))
        if any(isinstance(edit, Removal) for edit in record.edits[shared:]):
            return "Splats were removed after that round. Undo those edits first."
        before.optimiser.marks *= before.optimiser.marks <= shared
        record.undone.clear()
        self._fit.optimiser = state.optimiser = before.optimiser
        self._fit.step = record.step = before.step
        record.round_step, record.waiting = before.step, []
        for number, pose in record.poses.items():
            if number in before.poses and (not pose.pinned or pose.camera is before.poses[number].camera):
                state.views.pop(number, None)
                self._dequeue(number)
                record.poses[number] = replace(pose, camera=before.poses[number].camera)
                state.earlier[number] = before.earlier.get(number, ())
                state.views |= {number: before.views[number]} if number in before.views else {}
        self._before_round = self._queries = self._targets = None
        return f"Back at step {before.step:,}, without that round."

    def seconds_left(self) -> float | None:
        record, step_seconds = self.state.record, self._step_seconds.value
        if step_seconds is None:
            return None
        rounds = sum(step > record.step for step in round_steps(self.config)) if self.generates else 0
        poses = len(record.waiting) + rounds * sum(pose.enabled for pose in record.poses.values())
        pose_seconds = self._pose_seconds.value or _STEPS_PER_POSE * step_seconds
        return max(0, self.config.steps - record.step) * step_seconds + poses * pose_seconds

    def _dequeue(self, number: int) -> None:
        for queue in (self.state.record.waiting, self.state.record.urgent):
            if number in queue:
                queue.remove(number)

    def _remember_before_round(self) -> None:
        state, record = self.state, self.state.record
        copies = dict(record.poses), dict(state.views), dict(state.earlier), list(record.edits)
        self._before_round = _BeforeRound(record.step, deepcopy(state.optimiser), *copies)

    def _start_round_if_due(self) -> bool:
        record, steps = self.state.record, round_steps(self.config)
        if record.step not in steps or record.round_step == record.step or not self.generates:
            return False
        self.start_round(record.waiting)
        record.round_step, cameras = record.step, {n: pose.camera for n, pose in record.poses.items()}
        if index := steps.index(record.step):
            # Each view has its own camera, so it can stay on show until its successor is ready.
            for number, camera in plan_round(self.scene, self.config, index, cameras).items():
                if number in record.waiting and not record.poses[number].pinned:
                    record.poses[number] = replace(record.poses[number], camera=camera)
        return True


class _Average:
    """A running mean that forgets. It ignores the first sample, which includes compiling and warming up."""

    def __init__(self, rate: float) -> None:
        self.value: float | None = None
        self._rate, self._count = rate, -1

    def add(self, sample: float) -> float:
        self._count += 1
        if self._count:
            self.value = (self.value or 0) + max(self._rate, 1 / self._count) * (sample - (self.value or 0))
        return sample
