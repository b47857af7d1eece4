"""Placing novel poses, from the training cameras and their points alone.

Neighbouring cameras are joined by paths, and poses are spread along those. A path swings around the point
that both its cameras look at, so it follows an orbit; between parallel cameras it is straight. Every
round has new poses, so the splats cannot learn a few views by heart.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float
from numpy.random import Generator
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from had_app.config import Config
from had_app.errors import UserError
from had_app.scene.camera import Camera, meeting_depth, pose_distances, turned_towards, usual_gap
from had_app.scene.load import Scene
from had_app.training.schedule import ambiguity, round_steps
from had_app.training.walk import walk

_MARGIN = 0.15
"""Of a path, at each end, is too near a photo to need a pose."""
_FEWEST = 6
_CLEARANCE = 0.5
_MAX_POINTS = 20_000
_NEIGHBOURS = 2
_MAX_PIVOT = 3.0
"""In working units: axes that meet further away than this are as good as parallel."""


def plan_round(scene: Scene, config: Config, index: int, before: Mapping[int, Camera]) -> dict[int, Camera]:
    """Where the planner's poses stand in round number `index`, from 0, by their numbers."""
    settings = config.rounds
    if settings.planner == "fixed" and index:
        return {}
    if settings.planner != "walk":
        # Early splats are only right near the photos, so poses start there and move outward.
        outward = 1 if settings.planner == "fixed" else 0.5 + index / max(len(round_steps(config)) - 1, 1)
        random = np.random.default_rng([config.seed, index, 2])
        poses = plan_poses(
            scene.cameras, _count(scene.cameras, config), settings.spread * outward, random, scene.points
        )
        return dict(enumerate(poses, 1))
    if not scene.targets:
        raise UserError(
            f"{scene.path} has no spare cameras for novel poses to walk towards. "
            "Pass --rounds.planner between, or fewer --train-views."
        )
    stride = settings.stride if len(round_steps(config)) > 1 else float("inf")
    return dict(enumerate(walk(list(before.values()) or scene.cameras, scene.targets, stride), 1))


def _count(cameras: Sequence[Camera], config: Config) -> int:
    """Where photos are so close that few steps go to novel views, most views would be made in vain."""
    most = config.rounds.poses
    return min(most, max(_FEWEST, round(most * ambiguity(config.loss, usual_gap(cameras)))))


def plan_poses(
    cameras: Sequence[Camera],
    count: int,
    spread: float,
    random: Generator,
    surfaces: Float[np.ndarray, "n 3"],
) -> list[Camera]:
    """`spread` is how far poses stray from a path, and past the capture's ends, relative to its length."""
    paths, lengths = _paths(cameras)
    # Long paths are the worst covered by photos, so they get more poses, though not in full proportion.
    ends = np.cumsum(np.sqrt(lengths))
    chosen = np.searchsorted(ends, (np.arange(count) + random.random()) / max(count, 1) * ends[-1])
    outermost, tree, poses = _outermost(cameras), KDTree(surfaces[:: len(surfaces) // _MAX_POINTS + 1]), []

    def clearance(camera: Camera) -> float:
        """From the third nearest point, since one or two may be strays."""
        return float(tree.query(camera.position, k=[3])[0][0])

    for path in (paths[index] for index in chosen):
        a, b = (cameras[index] for index in path)
        first, last = (-spread if index in outermost else _MARGIN for index in path)
        along, angle = random.uniform(first, 1 - last), random.uniform(0, 2 * np.pi)
        aside = spread * np.array([np.cos(angle), np.sin(angle), 0.0])
        # A path may cut through a wall or a table. Then the pose draws back towards the nearer photo.
        for share in (1, 0.6, 0.3, 0.1):
            pose = between(a, b, share * along + (1 - share) * (along > 0.5), share * aside)
            if clearance(pose) >= _CLEARANCE * min(clearance(a), clearance(b)):
                break
        poses.append(pose)
    return poses


def _outermost(cameras: Sequence[Camera]) -> set[int]:
    """The cameras whose two nearest neighbours lie to one side, as at the end of an arc or a walk."""
    positions = np.array([camera.position for camera in cameras])
    nearest = np.argsort(distance_graph(cameras))[:, [1, min(2, len(cameras) - 1)]]
    one, other = (positions[nearest] - positions[:, None]).swapaxes(0, 1)
    aligned = (one * other).sum(axis=1) > 0.7 * np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return set(np.flatnonzero(aligned).tolist())


def distance_graph(cameras: Sequence[Camera]) -> Float[np.ndarray, "n n"]:
    """Pose distances as a graph, in which 0 means no edge, so even identical cameras are a little apart."""
    distances = pose_distances(cameras, cameras) + 1e-6
    np.fill_diagonal(distances, 0)
    return distances


def _paths(cameras: Sequence[Camera]) -> tuple[list[tuple[int, int]], Float[np.ndarray, " paths"]]:
    """Each camera's nearest neighbours, and a spanning tree so that clusters of photos are joined too."""
    distances = distance_graph(cameras)
    pairs = set(zip(*minimum_spanning_tree(distances).nonzero(), strict=True))
    pairs |= {(a, b) for a, row in enumerate(distances) for b in np.argsort(row)[1 : 1 + _NEIGHBOURS]}
    paths = sorted({(int(min(pair)), int(max(pair))) for pair in pairs})
    return paths, np.array([distances[path] for path in paths])


def between(a: Camera, b: Camera, along: float, aside: Float[np.ndarray, "3"]) -> Camera:
    """The pose `along` the way from a to b, moved `aside` in its own axes by a share of their distance."""
    baseline, turn = b.position - a.position, b.forward - a.forward
    pivot = float(np.clip(meeting_depth([a, b]), 0, _MAX_PIVOT))
    rotation = Rotation.from_matrix(turned_towards(a, b, along))
    target = a.position + along * baseline + pivot * (a.forward + along * turn)
    position = target - pivot * rotation.apply((0, 0, 1))

    # Step aside while still facing what lies at the scene's typical depth.
    offset = aside * min(float(np.linalg.norm(baseline)), 1.0)
    facing = Rotation.align_vectors([np.array([0.0, 0.0, 1.0]) - offset], [(0, 0, 1)])[0]
    lens = a if along <= 0.5 else b
    return lens.posed((rotation * facing).as_matrix(), position + rotation.apply(offset))
