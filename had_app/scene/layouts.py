"""Recognising what a path holds."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from had_app.errors import UserError
from had_app.scene import limits
from had_app.scene.capture import Capture, check_camera
from had_app.scene.colmap import find_models, read_colmap
from had_app.scene.llff import LLFF_FILE, read_llff
from had_app.scene.locate import find_mask, is_file, photo_folders, photos_in, subfolders
from had_app.scene.transforms import find_transforms, read_transforms

_VIDEOS = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm", ".mts")
_WANTED = (
    "Give a folder of photos, a video, or a scene with a COLMAP model, transforms.json or poses_bounds.npy."
)


@dataclass(frozen=True)
class Unposed:
    """Photos or a video whose poses have yet to be solved."""

    path: Path
    files: tuple[Path, ...]
    is_video: bool = False


def recognise(path: Path) -> Path | Unposed:
    """The folder or file that holds the poses, if there are any. This is quick, and opens nothing."""
    if not path.exists():
        raise UserError(f"{path} does not exist. {_WANTED}")
    if path.is_file():
        if path.suffix.lower() in _VIDEOS:
            return Unposed(path, (path,), is_video=True)
        if path.suffix.lower() in (".json", ".npy"):
            return path
        raise UserError(f"{path} is a single file. {_WANTED}")
    if _has_poses(path):
        return path
    if photos := _several(photos_in(path)):
        return _unposed(path, photos)
    for depth in (1, 2):
        scenes = list(filter(_has_poses, subfolders(path, depth)))
        if len(scenes := [scene for scene in scenes if scene.name == "nerfstudio"] or scenes) > 1:
            raise UserError(f"{path} holds {len(scenes)} scenes. Give one of them, such as {scenes[0]}.")
        if scenes:
            return scenes[0]
    root = next(iter(photo_folders(path)), path)
    if photos := _several([photo for place in (root, *subfolders(root, 1)) for photo in photos_in(place)]):
        return _unposed(path, photos)
    videos = [file for file in sorted(path.glob("[!.]*")) if file.suffix.lower() in _VIDEOS]
    if len(videos) == 1:
        return Unposed(path, (videos[0],), is_video=True)
    if videos:
        raise UserError(f"{path} holds {len(videos)} videos. Give one of them, such as {videos[0]}.")
    state = "has no poses, and fewer than two photos" if any(path.iterdir()) else "is empty"
    raise UserError(f"{path} {state}. {_WANTED}")


def read_posed(path: Path, photo_folder: str) -> Capture:
    if path.is_file():
        capture = read_llff(path, photo_folder) if path.suffix.lower() == ".npy" else read_transforms([path])
        return completed(capture, path.parent)
    # Of several formats, the first that finds its photos. COLMAP leads: it records who sees what.
    for capture in _captures(path, photo_folder):
        if any(is_file(shot.path) for shot in capture.shots):
            break
    return completed(capture, path)


def _captures(folder: Path, photo_folder: str) -> Iterator[Capture]:
    if models := find_models(folder):
        yield read_colmap(folder, models, photo_folder)
    if transforms := find_transforms(folder):
        yield read_transforms(transforms)
    if is_file(folder / LLFF_FILE):
        yield read_llff(folder / LLFF_FILE, photo_folder)


def completed(capture: Capture, folder: Path) -> Capture:
    """Checked, sorted by photo name, and with the masks that lie in `folder`."""
    limits.require_at_most(len(capture.shots), limits.PHOTOS, "photos", capture.source, "Keep fewer.")
    shots = []
    for shot in sorted(capture.shots, key=lambda shot: shot.name):
        check_camera(shot.camera, shot.name, capture.source)
        shots.append(replace(shot, mask=shot.mask or find_mask(folder, shot.path)))
    return replace(capture, shots=tuple(shots))


def _has_poses(folder: Path) -> bool:
    return bool(find_models(folder) or find_transforms(folder) or is_file(folder / LLFF_FILE))


def _several(photos: list[Path]) -> list[Path]:
    return photos if len(photos) > 1 else []


def _unposed(path: Path, photos: list[Path]) -> Unposed:
    remedy = "Keep fewer, or solve their poses with COLMAP first."
    limits.require_at_most(len(photos), limits.UNPOSED_PHOTOS, "photos without poses", path, remedy)
    return Unposed(path, tuple(photos))
