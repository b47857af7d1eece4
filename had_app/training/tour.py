"""A camera path that visits every training photo."""

from collections.abc import Sequence

import numpy as np
from scipy.sparse.csgraph import depth_first_order, minimum_spanning_tree, shortest_path

from had_app.scene.camera import Camera
from had_app.training.planner import between, distance_graph


def tour(cameras: Sequence[Camera], frames: int) -> list[Camera]:
    """At an even pace, from one end of the capture to the other, with the first photo's intrinsics."""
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
