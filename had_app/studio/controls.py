"""The controls that are always in view: progress, pause and the threshold."""

import viser

from had_app.studio.board import Board
from had_app.studio.pictures import paragraph
from had_app.training import messages as m


class Controls:
    def __init__(self, board: Board) -> None:
        self._board, gui, config = board, board.gui, board.config
        self._status, self._bar, self._outcome = gui.add_html(""), gui.add_progress_bar(0), gui.add_html("")
        if board.scene.notes:
            with gui.add_folder("About this scene"):
                gui.add_html("".join(map(paragraph, board.scene.notes)))
        self._pause = board.button(
            "Pause", "Hold or continue training.", self._toggle, "P", icon=viser.Icon.PLAYER_PAUSE
        )
        self._reading = gui.add_html("")
        hint = "Higher trusts fewer generated pixels. Masked pixels do not train."
        self._scored = "none" not in (config.prior, config.scorer)
        board.bind(
            gui.add_slider(
                "Threshold", 0.0, 1.0, 0.01, config.threshold, marks=(), disabled=not self._scored, hint=hint
            ),
            lambda: board.config.threshold,
            lambda value: board.send(m.Configure(threshold=value)),
        )
        board.inbox.redraws.append(self._redraw)

    def _toggle(self, _: object) -> None:
        self._board.send(m.Resume() if self._board.progress and self._board.progress.held else m.Pause())

    def _redraw(self) -> None:
        progress = self._board.progress
        outcome = self._board.outcome
        threshold = self._board.config.threshold
        reading = f"Keep confidence above {threshold:.2f} (mask error of {1 - threshold:.2f} or more)"
        self._reading.content = paragraph(
            reading if self._scored else "There is no scorer, so nothing is masked."
        )
        self._outcome.content = paragraph(str(outcome)) if outcome else ""
        self._status.content = paragraph(str(progress or "Starting. The first run compiles its kernels."))
        if progress is not None:
            self._bar.value = round(100 * min(1, progress.step / progress.steps), 1)  # type: ignore[misc]
            if self._pause.label != (label := "Resume" if progress.held else "Pause"):
                self._pause.label = label
                self._pause.icon = viser.Icon.PLAYER_PLAY if progress.held else viser.Icon.PLAYER_PAUSE
            self._pause.disabled = progress.phase == "finished"
