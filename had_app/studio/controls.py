"""The main controls: progress, pause, the threshold and the download."""

from typing import Any

import viser

from had_app.splats.ply import encode_ply
from had_app.studio.inbox import Inbox
from had_app.studio.pictures import paragraph
from had_app.training import messages as m
from had_app.training.trainer import Trainer


class ControlsPanel:
    def __init__(self, server: viser.ViserServer, trainer: Trainer, inbox: Inbox) -> None:
        self._trainer = trainer
        self._held = False
        gui = server.gui
        self._status = gui.add_html(paragraph("Starting. The first run compiles its kernels."))
        self._bar = gui.add_progress_bar(0)
        self._outcome = gui.add_html("")
        self._pause = gui.add_button("Pause", icon=viser.Icon.PLAYER_PAUSE, hint="Hold or continue training.")
        self._pause.on_click(inbox.callback(lambda _: trainer.send(m.Resume() if self._held else m.Pause())))
        download = gui.add_button(
            "Download PLY", icon=viser.Icon.DOWNLOAD, hint="The splats as they are now."
        )
        download.on_click(self._download)
        with gui.add_folder("Mask"):
            self._reading = gui.add_html("")
            self._threshold = gui.add_slider(
                "Threshold",
                min=0.0,
                max=1.0,
                step=0.01,
                initial_value=trainer.config.threshold,
                marks=(),
                disabled="none" in (trainer.config.prior, trainer.config.scorer),
                hint="Higher trusts fewer generated pixels. The mask's black pixels do not train.",
            )
        self._threshold.on_update(inbox.callback(self._threshold_moved))
        self._describe_threshold()

    @property
    def threshold(self) -> float:
        return min(max(float(self._threshold.value), 0.0), 1.0)

    def show_progress(self, progress: m.Progress) -> None:
        self._status.content = paragraph(str(progress))
        self._bar.value = 100 * min(1, progress.step / progress.steps)  # type: ignore[misc]
        if progress.phase == "training":
            self._outcome.content = ""
        self._held = progress.held
        self._pause.label = "Resume" if self._held else "Pause"
        self._pause.icon = viser.Icon.PLAYER_PLAY if self._held else viser.Icon.PLAYER_PAUSE
        self._pause.disabled = progress.step >= progress.steps and progress.phase != "failed"

    def show_outcome(self, outcome: m.Finished | m.Failed) -> None:
        self._outcome.content = paragraph(str(outcome))

    def _threshold_moved(self, _: object) -> None:
        self._trainer.send(m.SetThreshold(self.threshold))
        self._describe_threshold()

    def _describe_threshold(self) -> None:
        text = f"Keep confidence above {self.threshold:.2f} (mask error of {1 - self.threshold:.2f} or more)"
        self._reading.content = paragraph(
            "There is no scorer, so nothing is masked." if self._threshold.disabled else text
        )

    def _download(self, event: viser.GuiEvent[Any]) -> None:
        """Runs in viser's pool, because it waits for the trainer."""
        if event.client is not None:
            snapshot, scene = self._trainer.snapshot().result(), self._trainer.scene
            data = encode_ply(snapshot.splats, scene.frame)
            event.client.send_file_download(
                f"{scene.folder.name}-{snapshot.step}.ply", data, save_immediately=True
            )
