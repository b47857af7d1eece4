"""The tab that tests the method: scores against true errors, and the same run without the prior."""

import itertools
from contextlib import ExitStack

from had_app.errors import UserError
from had_app.presets import changed, differences
from had_app.scene.develop import load_photo
from had_app.scene.photos import from_bytes
from had_app.studio import pictures
from had_app.studio.board import Board
from had_app.studio.viewport import Viewport
from had_app.training import messages as m
from had_app.training.layers import heatmap
from had_app.training.run import Run
from had_app.training.trainer import Trainer


class TrueError:
    def __init__(self, board: Board) -> None:
        self._board, self._shots = board, {shot.name: shot for shot in board.scene.held_out}
        if not self._shots or board.config.scorer == "none":
            board.gui.add_html(
                pictures.paragraph("With a scorer and --train-views N, true errors show here.")
            )
            return
        self._choice = board.gui.add_dropdown("Held-out photo", list(self._shots), hint="It never trains.")
        self._choice.on_update(board.callback(self._probe))
        board.button("Show the true error", "Generate a view at this photo's pose, and compare.", self._probe)
        self._html = board.gui.add_html("")

    def _probe(self, _: object) -> None:
        board, config = self._board, self._board.config
        photo = load_photo(self._shots[self._choice.value], board.scene.max_side)
        board.send(probe := m.Probe(photo.camera))

        def show() -> None:
            if (view := probe.reply.result()) is None or (fused := view.fused(config.mask)).scores is None:
                raise UserError(f"No splats are in view from {photo.name}.")
            errors = (from_bytes(fused.pixels) - photo.image).abs().mean(dim=0)
            errors = errors if photo.keep is None else errors * photo.keep
            cells = [
                pictures.figure(fused.pixels, "Generated", f"at step {view.step:,}"),
                pictures.figure(photo.pixels, "Held-out photo", photo.name),
                pictures.figure(
                    heatmap(fused.scores), "Predicted error", f"mean {fused.scores.float().mean():.3f}"
                ),
                pictures.figure(heatmap(errors), "True error", f"mean {errors.mean():.3f}"),
            ]
            self._html.content = pictures.grid(cells, 2) + pictures.legend(1 - config.threshold)

        board.inbox.in_background(show, "There is no true error to show")


class Baseline:
    """A second trainer, in a folder inside the run."""

    def __init__(self, board: Board, viewport: Viewport) -> None:
        self._board, self._viewport, self._stack = board, viewport, ExitStack()
        hint = "Train this scene again with the same settings and no novel views, and show both results."
        self._button = board.button("Compare with no prior", hint, self._start)
        self._html = board.gui.add_html("")
        self._latest: m.Progress | m.Finished | m.Failed | None = None
        board.inbox.redraws.append(self._redraw)

    def stop(self) -> None:
        self._stack.close()

    def _start(self, _: object) -> None:
        board, config = self._board, changed(self._board.config, prior="none", scorer="none")
        self.stop()
        runs = (Run(board.trainer.run.folder / f"no-prior-{number}") for number in itertools.count(1))
        run = next(
            run
            for run in runs
            if not run.folder.is_symlink() and not (run.exists() and differences(run.config(), config))
        )
        trainer = Trainer(board.scene, config, run)
        trainer.subscribe(lambda event: board.inbox.post(self._hear, trainer, event))
        self._stack.enter_context(trainer)

    def _hear(self, trainer: Trainer, event: m.Event) -> None:
        if isinstance(event, m.Finished):
            self._viewport.show(baseline=trainer.snapshot().result().splats, mode="Without prior | with")
        running = isinstance(event, m.Progress) and event.phase in ("matching photos", "training")
        if isinstance(event, m.Finished | m.Failed) or (running and isinstance(event, m.Progress)):
            self._latest = event

    def _redraw(self) -> None:
        self._button.disabled = isinstance(self._latest, m.Progress)
        if self._latest is None:
            return
        own, other = self._board.outcome or self._board.progress, self._latest
        html = pictures.table([("With the prior", str(own)), ("Without", str(other))])
        if (
            isinstance(own, m.Finished)
            and isinstance(other, m.Finished)
            and own.evaluation
            and other.evaluation
            and not own.edited
        ):
            gain = own.evaluation.mean.psnr - other.evaluation.mean.psnr
            html += pictures.paragraph(
                f"Here the prior {'gains' if gain >= 0 else 'loses'} {abs(gain):.2f} dB."
            )
        self._html.content = html
