"""The controls that hand results over: splat files, inspection sheets, and videos along a camera path."""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from threading import Lock

import numpy as np
import viser
from torch import Tensor

from had_app.errors import UserError
from had_app.exports.export import Export
from had_app.exports.formats import SUFFIXES, Format
from had_app.files import png_bytes
from had_app.scene.camera import Camera
from had_app.studio.board import Board
from had_app.studio.handles import add_frustum, camera_of, move_to
from had_app.studio.pictures import paragraph
from had_app.training import messages as m
from had_app.training.drawing import plain
from had_app.training.edits import SetUpright, in_force
from had_app.training.layers import sheet
from had_app.training.paths import plan_path
from had_app.training.poses import novel_targets
from had_app.training.video import write_frames

FORMATS: dict[str, Format] = {
    "PLY": "ply",
    "Compressed PLY": "compressed-ply",
    "SPZ": "spz",
    "SOG": "sog",
    ".splat": "splat",
    "GLB": "glb",
    "Web page": "html",
    "Cameras and points": "cameras",
    "nerfstudio dataset": "dataset",
}
_PATHS = {"Orbit": "orbit", "Through the photos": "tour", "Keyframes": "keyframes"}
_PATH_COLOR, _FPS = (120, 255, 140), 30


class Downloads:
    def __init__(self, board: Board) -> None:
        self._board = board
        self._format: viser.GuiDropdownHandle[str] | None = None
        self._upright: bool | None = None
        hint = "The splats as they are now, with your edits. Other formats are under Export."
        self._button = board.button("Download PLY", hint, self._download, icon=viser.Icon.DOWNLOAD)

    def add_choices(self) -> None:
        board = self._board
        self._format = choice = board.gui.add_dropdown(
            "Format", list(FORMATS), hint="What the Download button gives."
        )
        choice.on_update(board.callback(lambda _: setattr(self._button, "label", f"Download {choice.value}")))
        board.bind(
            board.gui.add_checkbox(
                "Upright", False, hint="Level, centre and rescale. Otherwise the input's coordinates."
            ),
            lambda: (
                in_force(board.outline.edits, SetUpright) is not None
                if self._upright is None
                else self._upright
            ),
            lambda value: setattr(self, "_upright", value),
        )
        board.button(
            "Download the inspection sheet", "Every layer of the selected view, as one PNG.", self._sheet
        )

    def _download(self, client: viser.ClientHandle) -> None:
        board, outline, upright = self._board, self._board.outline, self._upright
        format, reply = FORMATS[self._format.value if self._format else "PLY"], board.trainer.snapshot()

        def work() -> None:
            snapshot = reply.result()
            novel = novel_targets(outline.poses, outline.views, outline.config, snapshot.splats.device)
            export = Export(board.scene, snapshot, novel, upright)
            name = f"{board.scene.path.stem}-{snapshot.step}{SUFFIXES[format]}"
            client.send_file_download(name, export.encode(format), save_immediately=True)
            if note := export.note(format):
                client.add_notification("Note", note)

        board.inbox.in_background(work, "Nothing was exported")

    def _sheet(self, client: viser.ClientHandle) -> None:
        board, view, pose = self._board, self._board.view, self._board.pose
        if view is None or pose is None:
            raise UserError("The selected pose has no view yet.")
        page = sheet(view, pose, board.config, {name: photo.pixels for name, photo in board.photos.items()})
        name = f"{board.scene.path.stem}-pose-{board.selected}.png"
        client.send_file_download(name, png_bytes(page), save_immediately=True)


class VideoPanel:
    def __init__(self, board: Board) -> None:
        self._board, gui = board, board.gui
        actions = {
            "Add": self._add,
            "Back": lambda _: self._set(board.outline.keyframes[:-1]),
            "Clear": lambda _: self._set(()),
        }
        board.buttons("Keyframes", "Add your viewpoint (key K), remove the last, or remove all.", actions)
        board.hotkey("Add a keyframe", "K", self._add)
        self._count = gui.add_html("")
        self._path = gui.add_dropdown(
            "Path", list(_PATHS), hint="The orbit stays where the photos were taken."
        )
        self._path.on_update(board.callback(lambda _: None))
        preview = gui.add_slider("Preview", 0.0, 1.0, 0.01, 0.0, marks=(), hint="Move along the path.")
        preview.on_update(
            board.callback(
                lambda event: move_to(event.client, self._cameras(101)[round(100 * preview.value)])
            )
        )
        self._seconds = gui.add_slider("Seconds", 1, 60, 1, 5, marks=(), hint="The video's length.")
        self._side = gui.add_dropdown(
            "Video size",
            ["480", "960", "1280", "1920"],
            initial_value="960",
            hint="The longer side, in pixels.",
        )
        self._button = board.button(
            "Render the video", "Download it as an MP4.", self._render, icon=viser.Icon.MOVIE
        )
        self._bar = gui.add_progress_bar(0, visible=False)
        self._busy = Lock()
        self._shown: tuple[Camera, ...] | None = None
        self._nodes: list[viser.SceneNodeHandle] = []
        board.inbox.redraws.append(self._redraw)

    def _cameras(self, frames: int) -> list[Camera]:
        outline, kind = self._board.outline, _PATHS[self._path.value]
        return plan_path(
            kind, self._board.scene.cameras, outline.keyframes, outline.edits, frames, int(self._side.value)
        )

    def _add(self, client: viser.ClientHandle) -> None:
        """Videos are 16:9, with the view's height."""
        tab = camera_of(client)
        width = round(tab.height * 16 / 9)
        self._set((*self._board.outline.keyframes, replace(tab, width=width, cx=width / 2)))

    def _set(self, keyframes: tuple[Camera, ...]) -> None:
        self._board.send(m.SetKeyframes(keyframes))

    def _redraw(self) -> None:
        keyframes, server = self._board.outline.keyframes, self._board.server
        if self._shown == keyframes:
            return
        self._shown = keyframes
        self._path.value = "Keyframes" if len(keyframes) > 1 else "Orbit"  # type: ignore[misc]
        self._count.content = paragraph(f"Keyframes: {len(keyframes)}.")
        while self._nodes:
            self._nodes.pop().remove()
        self._nodes += [
            add_frustum(server, f"/cameras/key{i}", camera, _PATH_COLOR) for i, camera in enumerate(keyframes)
        ]
        if len(keyframes) > 1:
            points = np.array([camera.position for camera in self._cameras(20 * len(keyframes))])
            segments = np.stack([points[:-1], points[1:]], axis=1)
            self._nodes.append(
                server.scene.add_line_segments(
                    "/cameras/path", segments, _PATH_COLOR, thickness=2, thickness_units="screen"
                )
            )

    def _render(self, client: viser.ClientHandle) -> None:
        cameras, board = self._cameras(_FPS * min(max(int(self._seconds.value), 1), 60)), self._board
        if not self._busy.acquire(blocking=False):
            return
        self._button.disabled = self._bar.visible = True

        def frames(snapshot: m.Snapshot) -> Iterator[Tensor]:
            for index, camera in enumerate(cameras):
                if board.inbox.stopping:
                    raise UserError("The studio is closing.")
                self._bar.value = 100 * index // len(cameras)  # type: ignore[misc]
                yield plain(snapshot.splats)(camera)

        def work() -> None:
            try:
                with tempfile.TemporaryDirectory() as folder:
                    write_frames(
                        frames(board.trainer.snapshot().result()), path := Path(folder) / "a.mp4", _FPS
                    )
                    client.send_file_download(
                        f"{board.scene.path.stem}.mp4", path.read_bytes(), save_immediately=True
                    )
            finally:
                self._button.disabled = self._bar.visible = False
                self._busy.release()

        board.inbox.in_background(work, "The video was not rendered")
