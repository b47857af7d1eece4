"""Photos and novel poses as frustums, the choice of one pose, and the gizmo that drags it."""

from collections.abc import Callable
from typing import Any

import numpy as np
import viser

from had_app.scene.photos import Photo, to_image
from had_app.studio.inbox import Inbox
from had_app.studio.poses import add_frustum, place, posed_like, stand_behind
from had_app.training.messages import MovePose, PoseChanged
from had_app.training.trainer import Trainer

_PHOTO_COLOR, _POSE_COLOR, _SELECTED_COLOR = (225, 225, 225), (80, 170, 255), (255, 170, 40)


class CamerasPanel:
    def __init__(self, server: viser.ViserServer, trainer: Trainer, inbox: Inbox) -> None:
        self._server, self._trainer, self._inbox = server, trainer, inbox
        self._poses: dict[int, PoseChanged] = {}
        self._frustums: dict[int, viser.CameraFrustumHandle] = {}
        self._selected: int | None = None
        self._dragger: int | None = None

        root = server.scene.add_frame("/cameras", show_axes=False)
        for index, photo in enumerate(trainer.scene.photos):
            add_frustum(server, f"/cameras/photo{index}", photo.camera, _PHOTO_COLOR, image=_thumbnail(photo))
        self._gizmo = server.scene.add_transform_controls(
            "/cameras/gizmo", scale=70, fixed=True, line_width=4, depth_test=False, visible=False
        )
        self._gizmo.on_update(inbox.callback(self._drag))
        with server.gui.add_folder("Cameras"):
            self._choice = server.gui.add_dropdown(
                "Novel pose",
                [str(pose + 1) for pose in range(len(trainer.poses))] or ["none"],
                disabled=not trainer.poses,
                hint="The pose to inspect and drag. You can also click a blue frustum.",
            )
            visit = server.gui.add_button(
                "Go to pose", disabled=not trainer.poses, hint="Look over the selected pose's shoulder."
            )
            shown = server.gui.add_checkbox("Show", True, hint="Photos are white and novel poses blue.")
        self._choice.on_update(inbox.callback(lambda _: self.select(int(self._choice.value) - 1)))
        visit.on_click(inbox.callback(self._visit))
        shown.on_update(inbox.callback(lambda _: setattr(root, "visible", shown.value)))

    @property
    def selected(self) -> PoseChanged | None:
        return None if self._selected is None else self._poses.get(self._selected)

    def update(self, change: PoseChanged) -> None:
        pose = change.pose
        self._poses[pose] = change
        if pose not in self._frustums:
            self._frustums[pose] = add_frustum(
                self._server, f"/cameras/pose{pose}", change.camera, _POSE_COLOR
            )
            self._frustums[pose].on_click(self._inbox.callback(self._selector(pose)))
        if pose != self._selected:
            place(self._frustums[pose], change.camera)
        elif self._dragger not in self._server.get_clients():
            # A view that arrives in mid-drag must not pull the gizmo out of the user's hand.
            self.select(pose)

    def select(self, pose: int) -> None:
        if self._selected in self._frustums and self._selected != pose:
            self._frustums[self._selected].color = _POSE_COLOR
        self._selected, self._choice.value = pose, str(pose + 1)  # type: ignore[misc]
        if pose in self._poses:
            self._frustums[pose].color, self._gizmo.visible = _SELECTED_COLOR, True
            place(self._frustums[pose], self._poses[pose].camera)
            place(self._gizmo, self._poses[pose].camera)

    def _selector(self, pose: int) -> Callable[[Any], None]:
        return lambda _: self.select(pose)

    def _drag(self, event: viser.TransformControlsEvent) -> None:
        if (current := self.selected) is None:
            return
        camera = posed_like(current.camera, self._gizmo)
        place(self._frustums[current.pose], camera)
        self._dragger = None if event.phase == "end" else event.client_id
        if event.phase == "end" and not np.allclose(camera.to_array(), current.camera.to_array(), atol=1e-5):
            self._poses[current.pose] = PoseChanged(current.pose, camera, None, waiting=True)
            self._trainer.send(MovePose(current.pose, camera))

    def _visit(self, event: viser.GuiEvent[Any]) -> None:
        if event.client is not None and self.selected is not None:
            with event.client.atomic():
                stand_behind(event.client.camera, self.selected.camera)


def _thumbnail(photo: Photo) -> np.ndarray:
    image = to_image(photo.pixels)
    image.thumbnail((128, 128))
    return np.asarray(image)
