"""Scoring, fusing and masking pictures that were generated elsewhere."""

import io
import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float
from PIL import Image
from torch import Tensor

from had_app.config import Config
from had_app.errors import UserError
from had_app.files import write_atomically, write_png
from had_app.multiview.query import Queries
from had_app.scene.camera import Camera, nearest_first
from had_app.scene.capture import Capture, check_camera
from had_app.scene.develop import load_photo
from had_app.scene.images import fits, read_image, turned
from had_app.scene.load import Scene
from had_app.scene.npz import Generated
from had_app.scene.photos import from_bytes, from_image, resized, to_bytes, to_image
from had_app.scene.transforms import read_camera
from had_app.scorers.interface import build_scorer
from had_app.scorers.lvsm.scorer import LvsmScorer
from had_app.training.fit import Fit
from had_app.training.generator import checked_scores
from had_app.training.layers import heatmap
from had_app.training.novel import fuse, keep_weights

_LARGEST_SIDE = 8192


def find_pose(pose: str, capture: Capture, max_side: int) -> Camera:
    """In the input's coordinates: that of the photo with this name, or of a JSON file with one frame."""
    if shots := [shot for shot in capture.shots if shot.name == pose]:
        return load_photo(shots[0], max_side).camera
    path = Path(pose)
    if path.suffix.lower() != ".json":
        raise UserError(
            f"--pose {pose} is neither a JSON file nor one of the photos, such as {capture.shots[0].name}."
        )
    lens = load_photo(capture.shots[0], max_side).camera
    try:
        frame = dict(json.loads(path.read_bytes()))
        if "w" not in frame:
            frame = (
                dict(zip(("fl_x", "fl_y", "cx", "cy", "w", "h"), lens.to_array()[16:], strict=True)) | frame
            )
        camera = read_camera(frame)
    except (OSError, ValueError, TypeError, KeyError, ArithmeticError) as error:
        raise UserError(
            f"Cannot read the pose {path} ({error!r}). It needs a transform_matrix, as in transforms.json."
        ) from error
    check_camera(camera, "the pose", path)
    return camera


def read_generated(paths: Sequence[Path], camera: Camera) -> Generated:
    """At the size of the first picture."""
    images = []
    for path in paths:
        images.append(turned(*read_image(path, _LARGEST_SIDE)))
        if not fits(images[-1].size, (camera.width, camera.height)):
            raise UserError(
                f"{path} is {images[-1].width} x {images[-1].height}, but the pose's camera has the shape "
                f"{camera.width} x {camera.height}. Give --pose a JSON file with its own intrinsics."
            )
    pictures = [from_image(image.resize(images[0].size, Image.Resampling.LANCZOS)) for image in images]
    return Generated(camera.resized(*images[0].size), torch.stack(pictures))


class Judge:
    """Cameras are in the working frame. Without `queries`, splats are fitted if the scorer needs them."""

    def __init__(
        self, scene: Scene, config: Config, device: torch.device, queries: Queries | None = None
    ) -> None:
        scorer = build_scorer(config, device)
        if scorer is None:
            raise UserError("There is nothing to score with. Pass --scorer builtin or --scorer lvsm.")
        self._scorer, self._scene, self._config, self._device = scorer, scene, config, device
        self._photos = [photo.to(device) for photo in scene.photos]
        self._queries = queries

    def scores(self, generated: Generated) -> Float[Tensor, "k h w"]:
        """Computed at the photos' size, and returned at the pictures'."""
        camera = generated.camera.shrunk_to(self._scene.max_side)
        pictures = resized(from_bytes(generated.pictures.to(self._device)), camera)
        renders = (
            None
            if generated.renders is None
            else resized(from_bytes(generated.renders.to(self._device)), camera)
        )
        if isinstance(self._scorer, LvsmScorer) and self._queries is None:
            nearest = nearest_first(camera, [photo.camera for photo in self._photos])
            photos = [self._photos[index] for index in nearest]
            scores = self._scorer.score_against(
                camera, photos, pictures, pictures if renders is None else renders
            )
        else:
            query = self._fitted().at(camera)
            query = query if renders is None else replace(query, color=renders[0])
            scores = checked_scores(self._scorer, self._config.scorer, query, to_bytes(pictures))
        return resized(scores[:, None].float().cpu(), generated.camera)[:, 0]

    def write(self, generated: Generated, folder: Path) -> float:
        """Write heatmaps, scores, the fused picture and its mask. Return the share that is masked."""
        scores = self.scores(generated)
        fusion = fuse(generated.pictures, scores, self._config.mask)
        keep = keep_weights(fusion, self._config.threshold, self._config.mask)
        for number, each in enumerate(scores, start=1):
            write_png(folder / f"heatmap-{number}.png", to_image(heatmap(each)))
        write_png(folder / "fused.png", to_image(fusion.pixels))
        write_png(folder / "mask.png", Image.fromarray(to_bytes(keep).numpy()))
        np.save(buffer := io.BytesIO(), scores.numpy())
        write_atomically(folder / "scores.npy", buffer.getvalue())
        return 1 - keep.mean().item()

    def _fitted(self) -> Queries:
        if self._queries is None:
            fit = Fit.start(self._scene, self._config, self._device)
            fit.advance_to(self._config.steps)
            self._queries = fit.queries()
        return self._queries
