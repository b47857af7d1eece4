"""The HAD loop as a sequence of small pieces of work: a step, or one pose of a round. It has no thread."""

import math
import time
from dataclasses import replace

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.config import Config
from had_app.scene.camera import Camera
from had_app.scene.load import Scene
from had_app.threads import THREADS, torch_threads
from had_app.training.checkpoint import Record, State
from had_app.training.fit import Fit, Target
from had_app.training.generator import ViewGenerator
from had_app.training.planner import plan_poses

_STEPS_PER_POSE = 15
"""About what a pose costs, for estimating the time left before one has been timed."""


class Session:
    def __init__(self, scene: Scene, config: Config, device: torch.device, saved: State | None) -> None:
        photos = [photo.to(device) for photo in scene.photos]
        self.config = config
        self._device = device
        self._photos = [Target(photo.camera, photo.pixels) for photo in photos]
        self._generator = ViewGenerator(config, photos, device)
        self._fit = (
            Fit(config, saved.optimiser, saved.record.step) if saved else Fit.start(scene, config, device)
        )
        self.state = saved or State(Record(scene.fingerprint(), scene.frame), self._fit.optimiser, [], {})
        if not self._generator.enabled:
            record = replace(self.state.record, waiting=[], moved=[])
            self.state = State(record, self._fit.optimiser, [], {})
        elif not self.state.poses:
            cameras = [photo.camera for photo in photos]
            self.state.poses = plan_poses(
                cameras, config.rounds.poses, spread=config.rounds.spread, seed=config.seed
            )
        self.round_steps = sorted(
            {math.floor(share * config.steps) for share in config.rounds.at} - {config.steps}
        )
        self.loss: Float[Tensor, ""] | None = None
        self._novel: list[Target] | None = None
        self._step_seconds, self._pose_seconds = _Average(0.01), _Average(0.2)
        self._start_round_if_due()

    @property
    def done(self) -> bool:
        return self.state.record.step >= self.config.steps

    def take_step(self) -> None:
        started = time.perf_counter()
        if self._novel is None:
            self._novel = self._novel_targets()
        self.loss = self._fit.advance(self._photos, self._novel)
        self.state.record.step = self._fit.step
        self._start_round_if_due()
        self.state.record.seconds += self._step_seconds.add(time.perf_counter() - started)

    def generate(self, pose: int) -> None:
        """Replace the pose's view. If this raises, nothing has changed."""
        started, state = time.perf_counter(), self.state
        with torch_threads(THREADS):
            view = self._generator.generate(self._fit.splats, self._fit.step, state.poses[pose])
        self._drop_view(pose)
        if view is not None:
            state.views[pose] = view
        state.record.seconds += self._pose_seconds.add(time.perf_counter() - started)

    def move_pose(self, pose: int, camera: Camera) -> None:
        self.state.poses[pose] = camera
        self._drop_view(pose)
        self.state.record.moved.append(pose)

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

    def _start_round_if_due(self) -> None:
        record = self.state.record
        if record.step in self.round_steps and record.round_step != record.step:
            record.round_step, record.waiting = record.step, list(range(len(self.state.poses)))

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
            keep = view.keep(self.config.threshold)
            if keep.any():
                targets.append(Target(view.camera, view.fused.to(self._device), keep.to(self._device)))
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
