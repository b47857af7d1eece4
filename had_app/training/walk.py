"""The authors' novel poses: each round, a step from the known poses towards the capture's other cameras."""

from collections.abc import Sequence

import numpy as np

from had_app.scene.camera import Camera, nearest_first, pose_distance, turned_towards


def walk(anchors: Sequence[Camera], targets: Sequence[Camera], stride: float) -> list[Camera]:
    """One pose per target, with the intrinsics of the anchor that it starts from."""
    return [_step(anchors[nearest_first(target, anchors)[0]], target, stride) for target in targets]


def _step(anchor: Camera, target: Camera, stride: float) -> Camera:
    offset = target.position - anchor.position
    length = float(np.linalg.norm(offset))
    if pose_distance(anchor, target) <= stride or length <= 1e-6:
        return anchor.posed(target.rotation, target.position)
    # The position snaps to the target a step early, so the rotation can lag behind it.
    position = target.position if length <= 2 * stride else anchor.position + stride / length * offset
    return anchor.posed(turned_towards(anchor, target, min(stride / length, 1.0)), position)
