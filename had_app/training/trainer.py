"""The trainer: a background thread that takes commands and publishes events.

The command line, the studio, tests and Python users all drive this one interface. Only the thread touches
the live splats, so there is no lock: everyone else gets copies.
"""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from queue import Empty, SimpleQueue
from threading import Condition, Thread
from typing import Any, Self

import torch

from had_app.config import Config
from had_app.devices import resolve_device
from had_app.presets import changed
from had_app.published.catalogue import settle_models
from had_app.raster.render import backend_name
from had_app.scene.load import Scene
from had_app.threads import torch_threads
from had_app.training import messages as m
from had_app.training.drawing import plain
from had_app.training.metrics import Evaluation, Quality, evaluate
from had_app.training.run import Run
from had_app.training.session import Session
from had_app.training.steering import check, steer

AUTOSAVE_SECONDS = 45.0
_PROGRESS_SECONDS = 0.2
_SETTLE_SECONDS = 0.5
"""Commands come in bursts, as from a slider, so an idle trainer waits this long before it saves."""


class Trainer:
    """Trains `scene` into `run`, continuing from its checkpoint if it has one.

    As a context manager it starts the thread, and on leaving saves and stops it.
    """

    def __init__(self, scene: Scene, config: Config, run: Run, *, paused: bool = False) -> None:
        self.scene, self.run, config = scene, run, settle_models(changed(config))
        self.device = resolve_device(config.device)
        saved = run.state_to_continue(self.device, scene, config) if run.has_checkpoint() else None
        self._session = Session(scene, config, self.device, saved)
        self.outline = self._session.outline()
        """The latest."""
        self._lock = run.claim(scene.path)
        self._listeners: list[Callable[[m.Event], None]] = []
        self._commands: SimpleQueue[m.Command] = SimpleQueue()
        self._thread = Thread(target=self._work, name="had-trainer", daemon=True)
        self._pause_at: int | None = 0 if paused else None
        self._finished = self._stopping = self._steered = False
        self._finishing: Iterator[None] | None = None
        self._error: Exception | None = None
        self._saved_at, self._unsaved = time.monotonic(), False
        self._progress: m.Progress | None = None
        self._reported_at = 0.0
        self._rest = Condition()
        self._resting = self._ended = False

    @property
    def config(self) -> Config:
        return self.outline.config

    @property
    def description(self) -> str:
        """Which rasteriser and models are running."""
        models = (
            "no prior"
            if self.config.prior == "none"
            else f"prior {self.config.prior}, scorer {self.config.scorer}"
        )
        return f"{backend_name(self.device)} rasteriser on {self.device.type.upper()}, {models}"

    def subscribe(self, listener: Callable[[m.Event], None]) -> None:
        """Call `listener` with every later event. It runs on the trainer's thread, so keep it short."""
        self._listeners.append(listener)

    def send(self, command: m.Command) -> None:
        """Queue a command, from any thread. One that is not valid raises at once."""
        check(command, self.outline, self.scene)
        with self._rest:
            if not self._ended:
                self._resting = False
                self._commands.put(command)
            elif isinstance(command, m.TakeSnapshot):
                self._obey(command)
            elif isinstance(command, m.Probe):
                command.reply.cancel()

    def snapshot(self) -> Future[m.Snapshot]:
        """A copy of the splats, taken after the step or pose that is under way."""
        self.send(command := m.TakeSnapshot())
        return command.reply

    def wait(self) -> m.Progress:
        """Block until the trainer has obeyed every command and is paused or finished; raise if it failed."""
        with self._rest:
            while not self._resting:
                self._rest.wait(0.2)  # Without a timeout, Ctrl-C would not get through on Windows.
            if self._error is not None:
                raise self._error
            assert self._progress is not None
            return self._progress

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.send(m.Stop())
        self._thread.join()
        self._lock.release()
        if self._unsaved and self._error is not None:
            raise self._error

    @property
    def _paused(self) -> bool:
        return self._pause_at is not None and self._session.state.record.step >= self._pause_at

    def _work(self) -> None:
        stream = torch.cuda.Stream(self.device) if self.device.type == "cuda" else None
        if stream is not None:
            stream.wait_stream(torch.cuda.default_stream(self.device))
        with torch.cuda.stream(stream), torch_threads(1):
            self._attempt(self._introduce)
            while not self._stopping:
                self._attempt(self._turn)
            self._attempt(self._save_changes)
            self._attempt(lambda: self._report("stopped"))
            with self._rest:
                self._ended = self._resting = True
                self._rest.notify_all()
                while not self._commands.empty():
                    self.send(self._commands.get())

    def _attempt(self, work: Callable[[], None]) -> None:
        try:
            work()
        except Exception as error:
            already_failed, self._error = self._error is not None, error
            if not already_failed or self._stopping:
                self._attempt_to_tell(m.Failed(error))

    def _attempt_to_tell(self, event: m.Failed) -> None:
        try:
            self._publish(event)
        except Exception as error:  # A broken listener must not end the thread, or nothing would be saved.
            event.error.add_note(f"A listener also failed: {error!r}")

    def _introduce(self) -> None:
        for note in self.scene.notes:
            self._publish(m.Notice(note))
        self._announce()
        self._unsaved = not self.run.has_checkpoint()
        if not (self._unsaved or self.scene.absent):
            self.run.save_settings(self.config, self.scene.path)  # The scene may have moved.
        self._save_changes()

    def _turn(self) -> None:
        """Obey one command or do one piece of work."""
        session, record = self._session, self._session.state.record
        if not self._commands.empty():
            self._obey(self._commands.get())
        elif self._error is not None:
            self._idle("failed")
        elif not (record.seeded or self.scene.absent):
            self._report("matching photos")
            session.seed()
            self._unsaved = True
        elif (pose := session.next_pose(self._paused)) is not None:
            self._report("generating")
            session.generate(pose)
            self._unsaved = True
            self._announce()
        elif self._steered and (session.done or self._paused):
            self._steered = False
            with suppress(Empty):
                self._obey(self._commands.get(timeout=_SETTLE_SECONDS))
        elif session.done and not self._finished:
            self._finishing = self._finishing or self._finish()
            next(self._finishing, None)
        elif session.done or self._paused:
            self._save_changes()
            self._idle("finished" if session.done else "paused")
        else:
            self._report("training")
            self._unsaved, self._finished = True, False
            if session.take_step():
                self._announce()
        while session.notes:
            self._publish(m.Notice(session.notes.pop(0)))
        if self._error is None and time.monotonic() - self._saved_at > AUTOSAVE_SECONDS:
            self._save_changes()

    def _obey(self, command: m.Command) -> None:
        session = self._session
        match command:
            case m.Pause():
                self._pause_at = 0
            case m.Resume(until):
                self._pause_at, self._error, self._finishing = until, None, None
            case m.TakeSnapshot(reply):
                _answer(reply, self._take_snapshot)
            case m.Probe(camera, reply):
                _answer(reply, lambda: session.probe(camera))
            case m.Stop():
                self._stopping = True
            case _:
                note = steer(session, command)
                self._unsaved = self._steered = True
                self._finishing = None
                self._finished &= tuple(session.state.record.edits) == self.outline.edits
                self._announce(command)
                if note:
                    self._publish(m.Notice(note))

    def _take_snapshot(self) -> m.Snapshot:
        snapshot = self._session.state.snapshot()
        if self.device.type == "cuda":  # Its reader uses another stream.
            torch.cuda.current_stream().synchronize()
        return snapshot

    def _finish(self) -> Iterator[None]:
        """A held-out photo at a time, so that the next edit does not wait for them all."""
        self._save_changes()
        state, scores = self._session.state, dict[str, Quality]()
        splats = state.snapshot().splats
        for photo in self.scene.held_out_photos():
            yield
            scores |= evaluate(plain(splats), [photo], self.config.loss.ssim_padding).photos
        evaluation = Evaluation.of(scores) if scores else None
        if not self.scene.absent:
            self.run.save_metrics(state.record, len(splats), evaluation)
        self._finished = True
        self._publish(m.Finished(evaluation, edited=len(splats) < state.count))

    def _save_changes(self) -> None:
        if self._unsaved:
            self._session.check_health()
            self.run.save(self._session.state, self.config, self.scene.path)
        self._saved_at, self._unsaved = time.monotonic(), False

    def _idle(self, phase: m.Phase) -> None:
        """Sleep until a command arrives."""
        try:
            self._report(phase, always=True)
        finally:
            with self._rest:
                self._resting = self._commands.empty()
                self._rest.notify_all()
            self._obey(self._commands.get())

    def _announce(self, cause: m.Steering | None = None) -> None:
        self.outline = replace(self._session.outline(), cause=cause)
        self._publish(self.outline)

    def _report(self, phase: m.Phase, *, always: bool = False) -> None:
        now, session, record = time.monotonic(), self._session, self._session.state.record
        recent = now - self._reported_at < _PROGRESS_SECONDS
        if recent and not always and self._progress is not None and self._progress.phase == phase:
            return
        self._reported_at = now
        self._progress = m.Progress(
            phase=phase,
            held=self._paused or self._error is not None,
            step=record.step,
            steps=session.config.steps,
            splats=session.state.count,
            loss=session.loss,
            poses_waiting=len({*record.waiting, *record.urgent}),
            steps_per_second=session.steps_per_second,
            seconds_left=session.seconds_left(),
        )
        self._publish(self._progress)

    def _publish(self, event: m.Event) -> None:
        for listener in self._listeners:
            listener(event)


def _answer(reply: Future[Any], work: Callable[[], Any]) -> None:
    """A failure is the asker's to handle, and does not hold training."""
    try:
        reply.set_result(work())
    except Exception as error:
        reply.set_exception(error)
