"""Between our cameras and viser's, which share OpenCV's axes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import viser
from jaxtyping import Float
from viser.transforms import SO3

from had_app.scene.camera import Camera


def place(handle: Any, camera: Camera) -> None:
    """Put a scene node at the camera's pose."""
    handle.wxyz, handle.position = SO3.from_matrix(camera.rotation).wxyz, camera.position


def posed_like(camera: Camera, handle: Any) -> Camera:
    """The camera, moved to a scene node's or a tab's pose."""
    return camera.posed(SO3(np.array(handle.wxyz)).normalize().as_matrix(), np.array(handle.position))


def add_frustum(
    server: viser.ViserServer, name: str, camera: Camera, color: tuple[int, int, int], **options: Any
) -> viser.CameraFrustumHandle:
    aspect = camera.width / camera.height
    frustum = server.scene.add_camera_frustum(
        name,
        camera.vertical_fov,
        aspect,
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


def up_direction(cameras: Sequence[Camera]) -> Float[np.ndarray, "3"]:
    """The photos' mean up, or the first one's if they cancel out, as on a survey flight."""
    mean = -np.mean([camera.rotation[:, 1] for camera in cameras], axis=0)
    length = np.linalg.norm(mean)
    return mean / length if length > 0.3 else -cameras[0].rotation[:, 1]


def stand_behind(viewer: Any, camera: Camera) -> None:
    """Aim a viser camera over this camera's shoulder, so that both it and what it sees are in view."""
    viewer.position = camera.position - 0.3 * camera.forward - 0.11 * camera.rotation[:, 1]
    viewer.look_at = camera.position + camera.forward
