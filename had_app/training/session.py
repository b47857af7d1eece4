"""The HAD loop as a sequence of small pieces of work: a step, or one pose of a round. It has no thread."""

import time
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.config import Config
from had_app.errors import UserError
from had_app.multiview.query import Queries
from had_app.scene.camera import Camera
from had_app.scene.load import Scene
from had_app.threads import THREADS, torch_threads
from had_app.training.checkpoint import Record, State
from had_app.training.fit import Fit, Target
from had_app.training.generator import ViewGenerator
from had_app.training.planner import plan_poses
from had_app.training.schedule import round_steps
from had_app.training.walk import walk

_STEPS_PER_POSE = 15
"""About what a pose costs, for estimating the time left before one has been timed."""


class Session:
    def __init__(self, scene: Scene, config: Config, device: torch.device, saved: State | None) -> None:
        self.config, self.round_steps = config, round_steps(config)
        self._scene, self._device = scene, device
        self._generator = ViewGenerator(config, device)
        if saved is None:
            self._fit = Fit.start(scene, config, device, stereo=False)
            saved = State(Record(scene.fingerprint(), scene.frame), self._fit.optimiser, self._fit.backdrop)
        else:
            self._fit = Fit(scene, config, saved.optimiser, saved.backdrop, saved.record.step)
        self.state = saved
        if not self._generator.enabled:
            record = replace(saved.record, waiting=[], moved=[], pinned=[])
            self.state = State(record, saved.optimiser, saved.backdrop)
        elif not self.state.poses:
            self.state.poses = self._first_poses()
        self.loss: Float[Tensor, ""] | None = None
        self._novel: list[Target] | None = None
        self._queries: Queries | None = None
        self._step_seconds, self._pose_seconds = _Average(0.01), _Average(0.2)
        self._start_round_if_due()

    @property
    def done(self) -> bool:
        return self.state.record.step >= self.config.steps

    def seed(self) -> None:
        """Stereo takes a second or two, so until this first piece of work the scene's own points stand in."""
        started = time.perf_counter()
        self._fit = Fit.start(self._scene, self.config, self._device)
        self.state.optimiser, self.state.record.seeded = self._fit.optimiser, True
        self.state.record.seconds += time.perf_counter() - started

    def take_step(self) -> None:
        started = time.perf_counter()
        if self._novel is None:
            self._novel = self._novel_targets()
        self.loss, self._queries = self._fit.advance(self._novel), None
        self.state.record.step = self._fit.step
        self._start_round_if_due()
        self.state.record.seconds += self._step_seconds.add(time.perf_counter() - started)

    def generate(self, pose: int) -> None:
        """Replace the pose's view. If this raises, nothing has changed."""
        started, state = time.perf_counter(), self.state
        self._queries = self._queries or self._fit.queries()
        with torch_threads(THREADS):
            view = self._generator.generate(self._queries, self._fit.step, state.poses[pose])
        self._drop_view(pose)
        if view is not None:
            state.views[pose] = view
        state.record.seconds += self._pose_seconds.add(time.perf_counter() - started)

    def move_pose(self, pose: int, camera: Camera) -> None:
        self.state.poses[pose] = camera
        self._drop_view(pose)
        self.state.record.moved.append(pose)
        self.state.record.pinned = sorted({*self.state.record.pinned, pose})

    def set_threshold(self, threshold: float) -> None:
        self.config = replace(self.config, threshold=threshold)
        self._novel = None

    def seconds_left(self) -> float | None:
        record, step_seconds = self.state.record, self._step_seconds.value
        if step_seconds is None:
            return None
        poses = len(record.waiting) + len(self.state.poses) * sum(
            step > record.step for step in self.round_steps
        )
        pose_seconds = self._pose_seconds.value or _STEPS_PER_POSE * step_seconds
        return max(0, self.config.steps - record.step) * step_seconds + poses * pose_seconds

    def _first_poses(self) -> list[Camera]:
        settings, cameras = self.config.rounds, [photo.camera for photo in self._scene.photos]
        if settings.planner == "between":
            return plan_poses(cameras, settings.poses, spread=settings.spread, seed=self.config.seed)
        if not self._scene.targets:
            raise UserError(
                f"{self._scene.folder} has no spare cameras for novel poses to walk towards. "
                "Pass --rounds.planner between, or fewer --train-views."
            )
        return walk(
            cameras, self._scene.targets, settings.stride if len(self.round_steps) > 1 else float("inf")
        )

    def _start_round_if_due(self) -> None:
        state, record, settings = self.state, self.state.record, self.config.rounds
        if record.step not in self.round_steps or record.round_step == record.step or not state.poses:
            return
        if settings.planner == "walk" and record.round_step >= 0:
            for pose, camera in enumerate(
                walk(state.poses, self._scene.targets[: len(state.poses)], settings.stride)
            ):
                if pose not in record.pinned:
                    state.poses[pose] = camera
                    self._drop_view(pose)
        record.round_step, record.waiting = record.step, list(range(len(state.poses)))

    def _drop_view(self, pose: int) -> None:
        self.state.views.pop(pose, None)
        self._novel = None
        for queue in (self.state.record.waiting, self.state.record.moved):
            if pose in queue:
                queue.remove(pose)

    def _novel_targets(self) -> list[Target]:
        """The fused views with today's masks. One that is masked everywhere has nothing to teach."""
        targets = []
        for _, view in sorted(self.state.views.items()):
            keep = view.keep(self.config.threshold, self.config.mask)
            if keep.any():
                pixels = view.fused(self.config.mask).pixels
                targets.append(Target(view.camera, pixels.to(self._device), keep.to(self._device)))
        return targets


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
