"""Photos and novel poses in the scene, and the gizmo that drags the selected pose."""

import numpy as np
import torch
import viser

from had_app.scene.camera import Camera
from had_app.scene.photos import to_image
from had_app.studio.board import Board
from had_app.studio.handles import add_frustum, add_gizmo, place, posed_like
from had_app.training.layers import colored
from had_app.training.messages import ChangePose

MASKED_SCALE, MASKED_MAX = "cool", 0.25
"""The colours of novel poses, and the masked share at the top of that scale."""
_PHOTO_COLOR, _DISABLED_COLOR, _SELECTED_COLOR = (225, 225, 225), (90, 90, 90), (255, 170, 40)
_MAX_THUMBNAILS = 100


class Frustums:
    def __init__(self, board: Board) -> None:
        self._board, server = board, board.server
        self.root = server.scene.add_frame("/cameras", show_axes=False)
        for index, photo in enumerate(photos := board.scene.photos):
            image = (
                np.asarray(to_image(photo.shrunk_to(96).pixels)) if len(photos) <= _MAX_THUMBNAILS else None
            )
            add_frustum(server, f"/cameras/photo{index}", photo.camera, _PHOTO_COLOR, image=image)
        self._frustums: dict[int, viser.CameraFrustumHandle] = {}
        self._cameras: dict[int, Camera] = {}
        self._shares: dict[int, float] = {}
        self._gizmo = add_gizmo(server, "/cameras/gizmo")
        self._gizmo.on_update(board.callback(self._drag))
        self._dragger: int | None = None
        self._redrawn: tuple[object, ...] = ()
        board.inbox.redraws.append(self._redraw)
        board.inbox.slow_redraws.append(self._recolor)

    def _recolor(self) -> None:
        self._shares = self._board.masked_shares()
        self._redraw()

    def _redraw(self) -> None:
        board, poses = self._board, self._board.outline.poses
        if self._redrawn == (state := (poses, board.selected, self._shares, self._dragger)):
            return
        self._redrawn = state
        for number in self._frustums.keys() - poses.keys():
            self._frustums.pop(number).remove()
            del self._cameras[number]
        for number, pose in poses.items():
            if number not in self._frustums:
                self._frustums[number] = add_frustum(
                    board.server, f"/cameras/pose{number}", pose.camera, _PHOTO_COLOR
                )
                self._frustums[number].on_click(board.callback(lambda _, n=number: board.select(n)))  # type: ignore[misc]
            elif self._cameras[number] is not pose.camera:
                place(self._frustums[number], pose.camera)
            self._cameras[number] = pose.camera
            color = tuple(
                colored(torch.tensor([self._shares.get(number, 0) / MASKED_MAX]), MASKED_SCALE)[:, 0].tolist()
            )
            self._frustums[number].color = (
                _SELECTED_COLOR if number == board.selected else color if pose.enabled else _DISABLED_COLOR
            )
        self._gizmo.visible = board.pose is not None and board.generates
        # A round that begins in mid-drag must not pull the gizmo out of the user's hand.
        if board.pose and self._dragger not in board.server.get_clients():
            place(self._gizmo, board.pose.camera)

    def _drag(self, event: viser.TransformControlsEvent) -> None:
        board = self._board
        if board.pose is None or board.selected not in self._frustums:
            return
        camera = posed_like(board.pose.camera, self._gizmo)
        place(self._frustums[board.selected], camera)
        self._dragger = None if event.phase == "end" else event.client_id
        if event.phase == "end" and not np.allclose(
            camera.to_array(), board.pose.camera.to_array(), atol=1e-5
        ):
            board.rounds_back = 0
            board.send(ChangePose(board.selected, camera=camera))
