"""Streaming renders of the splats to each tab.

One thread draws a snapshot of the splats, so the view keeps moving during a round or a pause. The newest
camera always wins: frames are small while it moves, and sharp once it stops. With no tab open, nothing runs.
"""

import time
import warnings
from concurrent.futures import Future
from dataclasses import dataclass
from threading import Event, Thread

import numpy as np
import torch
import viser
from nerfview import CameraState

from had_app.raster.render import render
from had_app.scene.camera import Camera
from had_app.scene.photos import to_bytes
from had_app.studio.inbox import notify
from had_app.studio.poses import posed_like
from had_app.threads import torch_threads
from had_app.training.messages import Snapshot
from had_app.training.trainer import Trainer

_MOVING_FRAME_SECONDS = 0.028
_SETTLE_SECONDS = 0.15
_REFRESH_SECONDS = 0.3
_IDLE_SHARE = 0.08
"""Of the time, at most, goes into showing training's progress to a camera that stands still."""
_SMALLEST_SIDE = 240


@dataclass
class _Tab:
    """What a tab shows now."""

    pose: tuple[float, ...] = ()
    moved_at: float = 0.0
    step: int = -1
    sharp: bool = False
    moving_side: float = 480


class Viewport:
    def __init__(self, server: viser.ViserServer, trainer: Trainer) -> None:
        self.latest_step = 0
        """How far training is known to have come."""
        self._server, self._trainer = server, trainer
        self._sharp_side = 1920 if trainer.device.type == "cuda" else 1024
        self._tabs: dict[int, _Tab] = {}
        self._snapshot: Snapshot | None = None
        self._request: Future[Snapshot] | None = None
        self._refresh_at = 0.0
        self._complaint = ""
        self._wake, self._stopping = Event(), False
        self._thread = Thread(target=self._work, name="had-viewport", daemon=True)

        @server.on_client_connect
        def _(client: viser.ClientHandle) -> None:
            client.camera.on_update(lambda _: self._wake.set())
            self._wake.set()

    def start(self) -> None:
        # A tab may close while its frame is being drawn.
        warnings.filterwarnings("ignore", "Queued a BackgroundImageMessage on a closed connection")
        self._thread.start()

    def stop(self) -> None:
        self._stopping = True
        self._wake.set()
        self._thread.join()

    def _work(self) -> None:
        with torch_threads(1), torch.no_grad():
            while not self._stopping:
                self._wake.clear()
                clients = self._server.get_clients()
                self._tabs = {key: self._tabs.get(key) or _Tab() for key in clients}
                try:
                    if clients:
                        self._refresh_snapshot()
                    for key, client in clients.items():
                        self._serve(client, self._tabs[key])
                except Exception as error:
                    if repr(error) != self._complaint:
                        self._complaint = repr(error)
                        notify(self._server, "The view could not be drawn", f"{error!r}. Training goes on.")
                    time.sleep(_REFRESH_SECONDS)
                self._wake.wait(0.05 if clients else None)

    def _refresh_snapshot(self) -> None:
        if self._request is None:
            stale = self._snapshot is None or self._snapshot.step < self.latest_step
            if stale and time.monotonic() >= self._refresh_at:
                self._request = self._trainer.snapshot()
        elif self._request.done():
            request, self._request = self._request, None
            self._snapshot = request.result()
            self._refresh_at = time.monotonic() + _REFRESH_SECONDS

    def _serve(self, client: viser.ClientHandle, tab: _Tab) -> None:
        view, snapshot, now = client.camera, self._snapshot, time.monotonic()
        if snapshot is None or min(view.image_width, view.image_height) < 1:
            return
        pose = (*view.wxyz, *view.position, view.fov, view.image_width, view.image_height)
        if pose != tab.pose:
            tab.pose, tab.moved_at, tab.sharp = pose, now, False
            seconds = self._draw(client, snapshot, round(tab.moving_side), quality=70)
            tab.moving_side *= np.clip(_MOVING_FRAME_SECONDS / seconds, 0.5, 1.5) ** 0.5
            tab.moving_side = float(np.clip(tab.moving_side, _SMALLEST_SIDE, self._sharp_side))
        elif now - tab.moved_at > _SETTLE_SECONDS and not (tab.sharp and tab.step == snapshot.step):
            seconds = self._draw(client, snapshot, self._sharp_side, quality=90)
            tab.step, tab.sharp = snapshot.step, True
            self._refresh_at += min(seconds / _IDLE_SHARE, 2.0)

    def _draw(self, client: viser.ClientHandle, snapshot: Snapshot, max_side: int, quality: int) -> float:
        """Send one frame, and return the seconds that it took."""
        started, view = time.perf_counter(), client.camera
        width, height = view.image_width, view.image_height
        (fx, _, cx), (_, fy, cy), _ = CameraState(view.fov, view.aspect, np.eye(4)).get_K((width, height))
        camera = posed_like(Camera(np.eye(4), fx, fy, cx, cy, width, height), view).shrunk_to(max_side)
        pixels = to_bytes(render(snapshot.splats, camera, depth=False).color).cpu().numpy()
        client.scene.set_background_image(
            np.stack(list(pixels), axis=-1), format="jpeg", jpeg_quality=quality
        )
        return time.perf_counter() - started
