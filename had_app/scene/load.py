"""From a folder to a scene that is ready to train."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from jaxtyping import Float

from had_app.config import Config, DataConfig
from had_app.errors import UserError
from had_app.scene.camera import Camera
from had_app.scene.capture import Capture, Lens, Shot
from had_app.scene.colmap import find_models, read_colmap
from had_app.scene.frame import Frame
from had_app.scene.photos import Photo, load_photo
from had_app.scene.points import first_points
from had_app.scene.splits import Split, choose_split
from had_app.scene.transforms import read_transforms
from had_app.threads import THREADS

_SCENE_LAYOUT = "a COLMAP model (sparse/0/ beside images/) or a transforms.json"


@dataclass(frozen=True, eq=False)
class Scene:
    """Cameras and points are in the working frame."""

    folder: Path
    frame: Frame
    photos: tuple[Photo, ...]
    """The training photos."""
    held_out: tuple[Shot, ...]
    """The test views. They are never opened for training."""
    unused: tuple[Shot, ...]
    """Every photo that does not train, test view or not."""
    targets: tuple[Camera, ...]
    """The cameras that the authors' novel poses walk towards."""
    camera_radius: float
    points: Float[np.ndarray, "n 3"]
    colors: Float[np.ndarray, "n 3"]
    max_side: int
    notes: tuple[str, ...] = ()
    """What the user should know about how the scene was read."""

    def held_out_photos(self) -> Iterator[Photo]:
        return (load_photo(shot, self.max_side) for shot in self.held_out)

    def fingerprint(self) -> str:
        """Changes when a training photo or its pose does."""
        digest = hashlib.sha256()
        for photo in self.photos:
            digest.update(photo.name.encode(errors="surrogateescape"))
            digest.update((photo.camera.to_array().round(4) + 0.0).tobytes())
            # The file's bytes, since another version of a decoder may give slightly different pixels.
            digest.update(photo.path.read_bytes() if photo.path else photo.pixels.numpy().tobytes())
        return digest.hexdigest()


def open_scene(folder: Path, config: Config) -> Scene:
    """The scene as a run with these settings sees it."""
    return load_scene(folder, max_side=config.max_side, train_views=config.train_views, data=config.data)


def load_scene(
    folder: Path, *, max_side: int, train_views: int | None = None, data: DataConfig | None = None
) -> Scene:
    data = data or DataConfig()
    capture = read_capture(folder, data.photo_folder)
    return make_scene(
        folder, capture, choose_split(folder, len(capture.shots), train_views, data.split), max_side, data
    )


def make_scene(folder: Path, capture: Capture, split: Split, max_side: int, data: DataConfig) -> Scene:
    shots, photos, notes = _open_photos([capture.shots[index] for index in split.train_ids], max_side)
    _check_photos(photos, capture.source, notes)
    points, colors, depth = first_points(
        capture, [shot.point_ids for shot in shots], photos, whole_capture=data.whole_capture
    )
    frame = Frame.around(points, depth) if data.normalise else Frame()
    radius = _radius([shot.camera for shot in (capture.shots if data.whole_capture else shots)])
    unused = {
        index: replace(shot, camera=frame.camera_from_input(shot.camera))
        for index, shot in enumerate(capture.shots)
        if index not in split.train_ids and shot.path.is_file()
    }
    notes = [f"{note} It is left out." for note in notes]
    missing = [capture.shots[index].path for index in split.test_ids if index not in unused]
    notes += [f"The held-out photo {path} is missing. It is left out." for path in missing]
    return Scene(
        folder=folder.resolve(),
        frame=frame,
        photos=tuple(replace(photo, camera=frame.camera_from_input(photo.camera)) for photo in photos),
        held_out=tuple(unused[index] for index in split.test_ids if index in unused),
        unused=tuple(unused.values()),
        targets=tuple(frame.camera_from_input(capture.shots[index].camera) for index in split.target_ids),
        camera_radius=radius / frame.unit,
        points=frame.points_from_input(points),
        colors=colors,
        max_side=max_side,
        notes=tuple(notes),
    )


def scene_of_photos(source: Path, photos: Sequence[Photo], max_side: int) -> Scene:
    """From posed photos that are already in memory. They have no points, so some are scattered."""
    _check_photos(photos, source)
    photos = [photo.shrunk_to(max_side) for photo in photos]
    empty = Capture(source, (), np.empty((0, 3)))
    points, colors, depth = first_points(empty, [None] * len(photos), photos, whole_capture=False)
    frame = Frame.around(points, depth)
    moved = tuple(replace(photo, camera=frame.camera_from_input(photo.camera)) for photo in photos)
    radius = _radius([photo.camera for photo in moved])
    return Scene(source, frame, moved, (), (), (), radius, frame.points_from_input(points), colors, max_side)


def _radius(cameras: Sequence[Camera]) -> float:
    positions = np.array([camera.position for camera in cameras])
    return 1.1 * float(np.linalg.norm(positions - positions.mean(axis=0), axis=1).max())


def read_capture(folder: Path, photo_folder: str) -> Capture:
    """Recognise the format and read the cameras, sorted by photo name."""
    if not folder.exists():
        raise UserError(f"{folder} does not exist. Give a folder that holds {_SCENE_LAYOUT}.")
    if not folder.is_dir():
        raise UserError(f"{folder} is a file. Give the folder that holds {_SCENE_LAYOUT}.")
    models, transforms = find_models(folder), folder / "transforms.json"
    # With both at hand prefer COLMAP, which records what each photo sees, unless it cannot find the photos.
    capture = read_colmap(folder, models, photo_folder) if models else None
    if transforms.is_file() and not (capture and any(shot.path.is_file() for shot in capture.shots)):
        capture = read_transforms(transforms)
    if capture is None:
        state = "has no poses that can be read" if any(folder.iterdir()) else "is empty"
        raise UserError(f"{folder} {state}. A scene needs {_SCENE_LAYOUT}; COLMAP makes one from photos.")
    for shot in capture.shots:
        check_camera(shot.camera, shot.name, capture.source, shot.lens)
    return replace(capture, shots=tuple(sorted(capture.shots, key=lambda shot: shot.name)))


def check_camera(camera: Camera, name: str, source: Path, lens: Lens | None = None) -> None:
    if not (
        np.isfinite([*camera.to_array(), *(lens.params if lens else ())]).all()
        and min(camera.fx, camera.fy, camera.width, camera.height) > 0
        and np.allclose(camera.rotation.T @ camera.rotation, np.eye(3), atol=1e-2)
        and np.linalg.det(camera.rotation) > 0
    ):
        raise UserError(
            f"The camera of {name} in {source} is not valid: it needs finite numbers, a positive size "
            "and focal length, and a pure rotation. Remove that photo's entry or solve the poses again."
        )


def _open_photos(shots: Sequence[Shot], max_side: int) -> tuple[list[Shot], list[Photo], list[str]]:
    """The shots that open, their photos, and a note for each that does not."""
    if any(shot.lens for shot in shots):
        import had_app.scene.native  # noqa: F401 (only the main thread can undo its signal handler)
    opened, photos, notes = [], [], []
    with ThreadPoolExecutor(THREADS) as pool:
        for shot, job in [(shot, pool.submit(load_photo, shot, max_side)) for shot in shots]:
            try:
                photos.append(job.result())
                opened.append(shot)
            except UserError as error:
                notes.append(str(error))
    return opened, photos, notes


def _check_photos(photos: Sequence[Photo], source: Path, notes: Sequence[str] = ()) -> None:
    if len(photos) < 2:
        cause = notes[0] if notes else "Add more photos and solve their poses."
        raise UserError(f"{source} gives {len(photos)} usable photos, and 2 are needed. {cause}")
    if not np.ptp([photo.camera.position for photo in photos], axis=0).any():
        raise UserError(
            f"All cameras in {source} stand at one point, so depth cannot be recovered. "
            "Move between photos, and solve the poses again."
        )
