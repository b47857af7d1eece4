"""From a path to a scene that is ready to train."""

import hashlib
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Float

from had_app.config import Config, DataConfig
from had_app.errors import UserError
from had_app.isolation import Report
from had_app.scene.camera import Camera
from had_app.scene.capture import Capture, Shot
from had_app.scene.develop import load_photo
from had_app.scene.frame import Frame
from had_app.scene.layouts import Unposed, read_posed, recognise
from had_app.scene.locate import is_file
from had_app.scene.photos import Photo
from had_app.scene.points import first_points
from had_app.scene.solution import solved
from had_app.scene.splits import Split, choose_split
from had_app.threads import THREADS, torch_threads

_MAX_NOTES = 12


@dataclass(frozen=True, eq=False)
class Scene:
    """Cameras and points are in the working frame."""

    path: Path
    frame: Frame
    photos: tuple[Photo, ...]
    """The training photos."""
    points: Float[np.ndarray, "n 3"]
    colors: Float[np.ndarray, "n 3"]
    max_side: int
    camera_radius: float = 1.0
    held_out: tuple[Shot, ...] = ()
    """The test views. They never take part in training."""
    unused: tuple[Shot, ...] = ()
    """Every photo that does not train, test view or not."""
    targets: tuple[Camera, ...] = ()
    """The cameras that the authors' novel poses walk towards."""
    notes: tuple[str, ...] = ()
    """What the user should know about how the scene was read."""
    absent: bool = False
    """The scene itself is gone, and these photos are a run's thumbnails, which must not train."""

    @property
    def cameras(self) -> list[Camera]:
        return [photo.camera for photo in self.photos]

    def held_out_photos(self) -> Iterator[Photo]:
        return (load_photo(shot, self.max_side) for shot in self.held_out)

    @cached_property
    def fingerprint(self) -> str:
        """Changes when a training photo, its mask or its pose does."""
        digest = hashlib.sha256()
        for photo in self.photos:
            digest.update(photo.name.encode(errors="surrogateescape"))
            digest.update((photo.camera.to_array().round(4) + 0.0).tobytes())
            # The file's bytes, since another version of a decoder may give slightly different pixels.
            digest.update(photo.path.read_bytes() if photo.path else photo.pixels.numpy().tobytes())
            digest.update(b"" if photo.keep is None else photo.keep.numpy().tobytes())
        return digest.hexdigest()


def open_scene(path: Path, config: Config) -> Scene:
    """A scene with poses, as a new run with these settings sees it."""
    return load_scene(path, max_side=config.max_side, train_views=config.train_views, data=config.data)


def load_scene(
    path: Path,
    *,
    max_side: int,
    train_views: int | None = None,
    data: DataConfig | None = None,
    poses: Path | None = None,
    frame: Frame | None = None,
    report: Report | None = None,
) -> Scene:
    """Plain photos and videos need the folder `poses` to be solved into. A run brings its own `frame`."""
    data = data or DataConfig()
    capture = read_capture(path, data.photo_folder, poses, report)
    split = choose_split(path, [shot.for_testing for shot in capture.shots], train_views, data.split)
    return make_scene(path, capture, split, max_side, data, frame, report)


def read_capture(
    path: Path, photo_folder: str, poses: Path | None = None, report: Report | None = None
) -> Capture:
    """The cameras, sorted by photo name."""
    found = recognise(path)
    if not isinstance(found, Unposed):
        return read_posed(found, photo_folder)
    if poses is None:
        raise UserError(f"{path} has no poses. `had-studio` and `had-studio train` solve them.")
    return solved(found, poses, report)


def make_scene(
    path: Path,
    capture: Capture,
    split: Split,
    max_side: int,
    data: DataConfig,
    frame: Frame | None = None,
    report: Report | None = None,
) -> Scene:
    every = list(capture.shots)
    if data.transparent != "auto":
        every = [replace(shot, transparent_is_empty=data.transparent == "empty") for shot in every]
    shots, photos, faults = _open_photos([every[index] for index in split.train_ids], max_side, report)
    _check_photos(photos, capture.source, [*faults, *capture.notes])
    first = first_points(capture, [shot.point_ids for shot in shots], photos, data.whole_capture, report)
    frame = frame or (Frame.around(first.points, first.depth) if data.normalise else Frame())
    unused = {
        index: replace(every[index], camera=frame.camera_from_input(every[index].camera))
        for index in sorted(set(range(len(every))) - set(split.train_ids))
        if is_file(every[index].path)
    }
    faults += [f"The held-out photo {every[i].path} is missing." for i in split.test_ids if i not in unused]
    notes = [f"{fault} It is left out." for fault in faults]
    if len(notes) > _MAX_NOTES:
        notes[_MAX_NOTES:] = [f"So are {len(notes) - _MAX_NOTES} more photos."]
    return Scene(
        path=path.resolve(),
        frame=frame,
        photos=tuple(replace(photo, camera=frame.camera_from_input(photo.camera)) for photo in photos),
        points=frame.points_from_input(first.points),
        colors=first.colors,
        max_side=max_side,
        camera_radius=_radius([shot.camera for shot in (every if data.whole_capture else shots)])
        / frame.unit,
        held_out=tuple(unused[index] for index in split.test_ids if index in unused),
        unused=tuple(unused.values()),
        targets=tuple(frame.camera_from_input(every[index].camera) for index in split.target_ids),
        notes=(*capture.notes, *notes, *_describe_masks(shots, photos)),
    )


def scene_of_photos(source: Path, photos: Sequence[Photo], max_side: int) -> Scene:
    """From posed photos that are already in memory."""
    _check_photos(photos, source)
    photos = [photo.shrunk_to(max_side) for photo in photos]
    points, colors, depth = first_points(Capture(source, ()), [None] * len(photos), photos, False, None)
    frame = Frame.around(points, depth)
    moved = tuple(replace(photo, camera=frame.camera_from_input(photo.camera)) for photo in photos)
    radius = _radius([photo.camera for photo in moved])
    return Scene(source, frame, moved, frame.points_from_input(points), colors, max_side, radius)


def _radius(cameras: Sequence[Camera]) -> float:
    positions = np.array([camera.position for camera in cameras])
    return 1.1 * float(np.linalg.norm(positions - positions.mean(axis=0), axis=1).max())


def _open_photos(
    shots: Sequence[Shot], max_side: int, report: Report | None
) -> tuple[list[Shot], list[Photo], list[str]]:
    """The shots that open, their photos, and a note for each that does not."""
    opened: list[Shot] = []
    photos: list[Photo] = []
    faults: list[str] = []
    pool = ThreadPoolExecutor(THREADS)
    try:
        with torch_threads(1):
            for shot, job in [(shot, pool.submit(load_photo, shot, max_side)) for shot in shots]:
                if report:
                    report(f"Loading photos: {len(photos) + len(faults)} of {len(shots)}")
                try:
                    photos.append(job.result())
                    opened.append(shot)
                except UserError as error:
                    faults.append(str(error))
    finally:
        pool.shutdown(cancel_futures=True)
    return opened, photos, faults


def _check_photos(photos: Sequence[Photo], source: Path, faults: Sequence[str] = ()) -> None:
    if len(photos) < 2:
        cause = faults[0] if faults else "Add more photos and solve their poses."
        raise UserError(f"{source} gives {len(photos)} usable photos, and 2 are needed. {cause}")
    if not np.ptp([photo.camera.position for photo in photos], axis=0).any():
        raise UserError(
            f"All cameras in {source} stand at one point, so depth cannot be recovered. "
            "Move between photos, and solve the poses again."
        )


def _describe_masks(shots: Sequence[Shot], photos: Sequence[Photo]) -> Iterator[str]:
    if count := sum(shot.mask is not None for shot in shots):
        yield f"{count} of {len(shots)} photos have masks. What is black in a mask is ignored."
    if any(photo.alpha is not None for photo in photos):
        yield "Transparent pixels count as empty space. To ignore them, pass --data.transparent ignore."
    if any(photo.keep is not None and not shot.mask for shot, photo in zip(shots, photos, strict=True)):
        yield "Transparent pixels are ignored. If they are empty space, pass --data.transparent empty."
