"""The studio: a viser page wired to a trainer's commands and events."""

import contextlib
import io
from typing import Self

from had_app.scene.camera import pose_distances
from had_app.studio.cameras import CamerasPanel
from had_app.studio.controls import ControlsPanel
from had_app.studio.guard import open_server
from had_app.studio.inbox import Inbox, notify
from had_app.studio.inspector import Inspector
from had_app.studio.pictures import paragraph
from had_app.studio.poses import stand_behind, up_direction
from had_app.studio.viewport import Viewport
from had_app.training import messages as m
from had_app.training.trainer import Trainer

_SMALLEST_FOV = 0.9


class StudioApp:
    """Create it before the trainer starts, so that it sees every event."""

    def __init__(self, trainer: Trainer, *, host: str = "127.0.0.1", port: int = 8080) -> None:
        self.server, self.url = open_server(host, port)
        server, photos = self.server, [photo.camera for photo in trainer.scene.photos]
        server.gui.configure_theme(dark_mode=True, show_logo=False, show_share_button=False)
        server.gui.main_panel.dock_right()
        server.scene.set_up_direction(up_direction(photos))
        server.scene.configure_environment_map(None)

        self._inbox = Inbox(server, self._redraw)
        self._viewport = Viewport(server, trainer)
        self._controls = ControlsPanel(server, trainer, self._inbox)
        self._cameras = CamerasPanel(server, trainer, self._inbox)
        with server.gui.add_folder("Run"):
            server.gui.add_html(
                paragraph(f"{trainer.description}.") + paragraph(f"Saved in {trainer.run.folder}")
            )
            server.gui.add_html("".join(map(paragraph, trainer.scene.notes)))

        # Start behind the most central pose, which is the one that the photos cover best.
        poses = trainer.poses
        start = (poses or photos)[pose_distances(poses or photos, photos).sum(axis=1).argmin()]
        stand_behind(server.initial_camera, start)
        server.initial_camera.up = up_direction(photos)
        server.initial_camera.fov = max(start.vertical_fov, _SMALLEST_FOV)
        server.initial_camera.near = 0.02
        self._inspector = (
            Inspector(server, trainer.config.mask, trainer.round_steps, start.height > start.width)
            if poses
            else None
        )
        if poses:
            self._cameras.select(poses.index(start))
        trainer.subscribe(lambda event: self._inbox.post(self._handle, event))

    def __enter__(self) -> Self:
        self._inbox.start()
        self._viewport.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._viewport.stop()
        self._inbox.stop()
        with contextlib.redirect_stdout(io.StringIO()):
            self.server.stop()

    def _handle(self, event: m.Event) -> None:
        match event:
            case m.Progress():
                self._viewport.latest_step = event.step
                self._controls.show_progress(event)
            case m.PoseChanged():
                self._cameras.update(event)
            case m.Notice(text):
                notify(self.server, "Note", text)
            case m.Finished() | m.Failed():
                self._controls.show_outcome(event)

    def _redraw(self) -> None:
        if self._inspector is not None and (pose := self._cameras.selected) is not None:
            self._inspector.show(pose, self._controls.threshold, self._viewport.latest_step)
