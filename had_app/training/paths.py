"""Camera paths for videos. Each has the first camera's intrinsics."""

import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from scipy.interpolate import CubicSpline
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree, shortest_path
from scipy.spatial.transform import Rotation, RotationSpline

from had_app.errors import UserError
from had_app.scene.camera import Camera, meeting_depth, pose_distance, pose_distances
from had_app.training.edits import Edit, up_of
from had_app.training.planner import between, distance_graph

_FULL_CIRCLE = np.radians(100)
"""If no gap between photos is wider than this, they go all the way round."""
_NARROW = np.radians(30)


def plan_path(
    kind: str,
    cameras: Sequence[Camera],
    keyframes: Sequence[Camera],
    edits: Sequence[Edit],
    frames: int,
    side: int,
) -> list[Camera]:
    """keyframes, orbit, tour, or auto, with `side` pixels on the longer side."""
    if kind == "keyframes" or (kind == "auto" and len(keyframes) > 1):
        path = through(keyframes, frames)
    else:
        path = tour(cameras, frames) if kind == "tour" else orbit(cameras, up_of(edits, cameras), frames)
    return [camera.with_side(side) for camera in path]


def tour(cameras: Sequence[Camera], frames: int) -> list[Camera]:
    """Through every camera at an even pace, from one end of the capture to the other."""
    distances = distance_graph(cameras)
    tree = minimum_spanning_tree(distances)
    end = shortest_path(tree, directed=False).max(axis=1).argmax()
    order = depth_first_order(tree, end, directed=False, return_predecessors=False)
    milestones = np.concatenate([[0], distances[order[:-1], order[1:]].cumsum()])
    path = []
    for place in np.interp(np.linspace(0, milestones[-1], frames), milestones, np.arange(len(order))):
        leg = min(int(place), len(order) - 2)
        pose = between(cameras[order[leg]], cameras[order[leg + 1]], place - leg, np.zeros(3))
        path.append(cameras[0].posed(pose.rotation, pose.position))
    return path


def through(keyframes: Sequence[Camera], frames: int) -> list[Camera]:
    """A smooth curve that passes each keyframe in turn."""
    if len(keyframes) < 2:
        raise UserError("A path needs two keyframes. Add them in the studio, under Export.")
    # By the root of the distance, so that the curve does not loop where keyframes are close.
    times = np.cumsum([0, *(pose_distance(a, b) ** 0.5 + 1e-3 for a, b in itertools.pairwise(keyframes))])
    moments = np.linspace(0, times[-1], frames)
    positions = CubicSpline(times, [camera.position for camera in keyframes], bc_type="natural")(moments)
    turns = RotationSpline(times, Rotation.from_matrix([camera.rotation for camera in keyframes]))(moments)
    return list(map(keyframes[0].posed, turns.as_matrix(), positions))


def orbit(cameras: Sequence[Camera], up: Float[np.ndarray, "3"], frames: int) -> list[Camera]:
    """A loop that stays where the photos were taken: all the way round the subject if they are, to and fro
    if they cover an arc, and in a small circle if they all face one way."""
    positions = np.array([camera.position for camera in cameras])
    middle = cameras[int(pose_distances(cameras, cameras).sum(axis=1).argmin())]
    depth = meeting_depth(cameras)
    centre = np.mean([c.position + (depth if 0.2 < depth < 3 else 1) * c.forward for c in cameras], axis=0)
    heights = (positions - centre) @ up
    outward = positions - centre - heights[:, None] * up
    start = middle.position - centre - ((middle.position - centre) @ up) * up
    angles = np.sort(np.arctan2(np.cross(start, outward) @ up, outward @ start))
    phases = 2 * np.pi * np.arange(frames) / frames
    if not 0.2 < depth < 3 or np.ptp(angles) < _NARROW:
        reach = ((positions - middle.position) @ middle.rotation[:, :2]).std(axis=0)
        eyes = (
            middle.position
            + np.column_stack([np.cos(phases), np.sin(phases)]) * reach @ middle.rotation[:, :2].T
        )
        centre, up = middle.position + middle.forward, -middle.rotation[:, 1]
    else:
        closed = np.diff([*angles, angles[0] + 2 * np.pi]).max() < _FULL_CIRCLE
        swings = phases if closed else (angles[0] + angles[-1] + np.ptp(angles) * np.sin(phases)) / 2
        radius = np.median(np.linalg.norm(outward, axis=1)) / max(np.linalg.norm(start).item(), 1e-9)
        eyes = (
            centre
            + np.median(heights) * up
            + Rotation.from_rotvec(swings[:, None] * up).apply(radius * start)
        )
    aims = (
        Rotation.align_vectors([centre - eye, -up], [(0, 0, 1), (0, 1, 0)], (np.inf, 1))[0] for eye in eyes
    )
    return [cameras[0].posed(aim.as_matrix(), eye) for aim, eye in zip(aims, eyes, strict=True)]
