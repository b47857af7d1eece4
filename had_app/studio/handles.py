"""Between our cameras and viser's, which share OpenCV's axes."""

from typing import Any

import numpy as np
import viser
from jaxtyping import Float
from nerfview import CameraState
from viser.transforms import SO3

from had_app.scene.camera import Camera

NEAR = 0.1
"""Beyond a frustum's end, so that whoever stands at a camera does not see its thumbnail."""


def place(handle: Any, camera: Camera) -> None:
    """Put a scene node at the camera's pose."""
    handle.wxyz, handle.position = SO3.from_matrix(camera.rotation).wxyz, camera.position


def posed_like(camera: Camera, handle: Any) -> Camera:
    """The camera, moved to a scene node's or a tab's pose."""
    return camera.posed(SO3(np.array(handle.wxyz)).normalize().as_matrix(), np.array(handle.position))


def camera_of(client: viser.ClientHandle) -> Camera:
    view = client.camera
    width, height = max(view.image_width, 1), max(view.image_height, 1)
    (fx, _, cx), (_, fy, cy), _ = (
        CameraState(view.fov, width / height, np.eye(4)).get_K((width, height)).tolist()
    )
    return posed_like(Camera(np.eye(4), fx, fy, cx, cy, width, height), view)


def stands_at(viewer: Camera, camera: Camera) -> bool:
    return bool(np.linalg.norm(viewer.position - camera.position) < 2e-3)


def move_to(client: viser.ClientHandle, camera: Camera, up: Float[np.ndarray, "3"] | None = None) -> None:
    """Look through the camera, with all of its picture in view, or else levelled by `up`."""
    tab, view = camera_of(client), client.camera
    widthwise = camera.width / camera.fx * tab.height / tab.width if up is None else 0
    half = max(camera.height / camera.fy, widthwise) / 2
    with client.atomic():
        view.up_direction = -camera.rotation[:, 1] if up is None else level_up(camera, up)
        view.position = camera.position
        view.look_at = camera.position + camera.forward
        view.fov, view.near = 2 * float(np.arctan(half)), NEAR


def level_up(camera: Camera, up: Float[np.ndarray, "3"]) -> Float[np.ndarray, "3"]:
    """A camera that looks straight down, as on a survey flight, keeps its own."""
    return up if abs(camera.forward @ up) < 0.97 else -camera.rotation[:, 1]


def behind(camera: Camera) -> Camera:
    """Over the camera's shoulder, so that both it and what it sees are in view."""
    turn = SO3.from_x_radians(-0.055).as_matrix()
    return camera.posed(
        camera.rotation @ turn, camera.position - 0.3 * camera.forward - 0.07 * camera.rotation[:, 1]
    )


def add_frustum(
    server: viser.ViserServer, name: str, camera: Camera, color: tuple[int, int, int], **options: Any
) -> viser.CameraFrustumHandle:
    frustum = server.scene.add_camera_frustum(
        name,
        camera.vertical_fov,
        camera.width / camera.height,
        scale=0.012,
        thickness=2.0,
        thickness_units="screen",
        color=color,
        cast_shadow=False,
        receive_shadow=False,
        **options,
    )
    place(frustum, camera)
    return frustum


def add_gizmo(server: viser.ViserServer, name: str) -> viser.TransformControlsHandle:
    return server.scene.add_transform_controls(
        name, scale=70, fixed=True, line_width=4, depth_test=False, visible=False
    )
