"""Streaming renders of the splats to each tab.

One thread draws a snapshot of the splats, so the view keeps moving during a round or a pause. The newest
camera always wins: frames are small while it moves, and sharp once it stops. With no tab open, nothing runs.
"""

import time
import warnings
from concurrent.futures import Future
from dataclasses import dataclass, replace
from threading import Event, Thread
from typing import Any

import numpy as np
import torch
import viser

from had_app.studio.board import Board
from had_app.studio.handles import camera_of
from had_app.studio.inbox import telling
from had_app.studio.painting import Look, Painter
from had_app.threads import torch_threads
from had_app.training.messages import Snapshot

_MOVING_FRAME_SECONDS = 0.028
_SETTLE_SECONDS = 0.12
_REFRESH_SECONDS = 0.3
_IDLE_SHARE = 0.04
"""Of the time, at most, goes into showing training's progress to a camera that stands still."""
_SMALLEST_SIDE = 240


@dataclass
class _Tab:
    """What a tab shows now."""

    pose: tuple[float, ...] = ()
    moved_at: float = 0.0
    sharp: tuple[Snapshot, Look] | None = None
    moving_side: float = 480


class Viewport:
    def __init__(self, board: Board) -> None:
        self.look = Look()
        self.snapshot: Snapshot | None = None
        self._board, self._server, self._painter = board, board.server, Painter(board.trainer)
        self._sharp_side = 1920 if board.trainer.device.type == "cuda" else 1024
        self._tabs: dict[int, _Tab] = {}
        self._request: Future[Snapshot] | None = None
        self._refresh_at, self._seeded = 0.0, False
        self._wake, self._stopping = Event(), False
        self._thread = Thread(target=self._work, name="had-viewport", daemon=True)

        @self._server.on_client_connect
        def _(client: viser.ClientHandle) -> None:
            client.camera.on_update(self._moved)
            self._wake.set()

    def show(self, **changes: Any) -> None:
        """Change fields of the `Look`."""
        self.look = replace(self.look, **changes)
        self._wake.set()

    def start(self) -> None:
        # A tab may close while a message for it is being made.
        warnings.filterwarnings("ignore", r"Queued a \w+ on a closed connection")
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join()

    async def _moved(self, _: object) -> None:
        self._wake.set()

    def _work(self) -> None:
        with torch_threads(1), torch.no_grad():
            while not self._stopping:
                self._wake.clear()
                clients, served = self._server.get_clients(), False
                self._tabs = {key: self._tabs.get(key) or _Tab() for key in clients}
                with telling(self._server, "The view could not be drawn"):
                    if clients:
                        self._refresh_snapshot()
                    for key, client in clients.items():
                        self._serve(client, self._tabs[key])
                    served = True
                time.sleep(0 if served else _REFRESH_SECONDS)
                self._wake.wait(0.05 if clients else None)

    def _refresh_snapshot(self) -> None:
        if self._request is None:
            board, snapshot, progress = self._board, self.snapshot, self._board.progress
            seeded = progress is not None and progress.phase != "matching photos"
            edited = snapshot is None or snapshot.edits != board.outline.edits or seeded != self._seeded
            trained = snapshot is not None and progress is not None and snapshot.step != progress.step
            resting = progress is not None and progress.phase not in ("training", "generating")
            if edited or (trained and (resting or time.monotonic() >= self._refresh_at)):
                self._request, self._seeded = board.trainer.snapshot(), seeded
        elif self._request.done():
            request, self._request = self._request, None
            self.snapshot = request.result()
            self._refresh_at = time.monotonic() + _REFRESH_SECONDS

    def _serve(self, client: viser.ClientHandle, tab: _Tab) -> None:
        view, snapshot, look, now = client.camera, self.snapshot, self.look, time.monotonic()
        if snapshot is None or min(view.image_width, view.image_height) < 1:
            return
        pose = (*view.wxyz, *view.position, view.fov, view.image_width, view.image_height)
        outdated = tab.sharp != (snapshot, look) or self._painter.is_behind(snapshot.splats, look)
        if pose != tab.pose:
            tab.pose, tab.moved_at, tab.sharp = pose, now, None
            seconds = self._draw(client, snapshot, look, round(tab.moving_side), quality=70)
            tab.moving_side *= np.clip(_MOVING_FRAME_SECONDS / seconds, 0.5, 1.5) ** 0.5
            tab.moving_side = float(np.clip(tab.moving_side, _SMALLEST_SIDE, self._sharp_side))
        elif outdated and now - tab.moved_at > _SETTLE_SECONDS:
            seconds = self._draw(client, snapshot, look, self._sharp_side, quality=90)
            tab.sharp = snapshot, look
            self._refresh_at = max(self._refresh_at, now + min(len(self._tabs) * seconds / _IDLE_SHARE, 4.0))

    def _draw(
        self, client: viser.ClientHandle, snapshot: Snapshot, look: Look, side: int, quality: int
    ) -> float:
        """Send one frame, and return the seconds that it took."""
        started = time.perf_counter()
        pixels = self._painter.paint(snapshot, look, camera_of(client).shrunk_to(side))
        image = np.stack(list(pixels.numpy()), axis=-1)
        client.scene.set_background_image(image, format="jpeg", jpeg_quality=quality)
        return time.perf_counter() - started
