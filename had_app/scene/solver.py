"""Structure from motion, set for few and widely spaced photos. This uses pycolmap, so call it isolated."""

import itertools
import math
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from had_app.errors import UserError
from had_app.isolation import progress
from had_app.scene.images import opened, read_image, turned
from had_app.scene.locate import find_mask

_FEW = 24
"""Up to this many photos get the slow features that survive a large change of viewpoint."""
_ALL_PAIRS = 30
_SIDE, _SMALLEST_SIDE = 1024, 800
_WELL_CONFIRMED = 30
_FOCAL = 0.9
"""The first guess without EXIF, as a share of the longer side."""


def solve(photos: dict[str, Path], source: Path, out: Path, threads: int) -> list[str]:
    """Write a COLMAP model of the upright photos to `out`. Return a note for each photo that it lacks."""
    from had_app.scene.native import pycolmap

    pycolmap.set_random_seed(0)
    with tempfile.TemporaryDirectory(dir=out) as scratch:
        work = Path(scratch)
        copies, lenses, notes = _prepare(photos, source, work)
        if len(copies) < 2:
            raise UserError(
                f"{source} gives {len(copies)} usable photos, and 2 are needed. {' '.join(notes)}"
            )
        _extract(work, lenses, threads)
        _match(work, list(copies), threads)
        model = _place(work, len(copies), threads)
    if model is None:
        raise UserError(
            f"The photos in {source} have too little in common to solve their poses. Each should share at "
            "least half its view with another, be sharp, and be taken from a different place. Add photos "
            "between them."
        )
    for image in model.images.values():
        image.name = copies.pop(image.name)
    model.write_binary(out)
    if copies:
        notes.append(
            f"These photos share too little with the others, and are left out: {', '.join(copies.values())}."
        )
    if weak := _weakly_placed(model):
        notes.append(
            f"These photos' poses rest on few features, and may be wrong: {', '.join(weak)}. Add photos near "
            "them."
        )
    return notes


def _weakly_placed(model: Any) -> list[str]:
    """Two photos can agree on a wrong pose, as on a repeating pattern. Only a third can contradict them."""
    tracks = (point.track.elements for point in model.points3D.values())
    confirmed = Counter(sighting.image_id for track in tracks if len(track) > 2 for sighting in track)
    return sorted(image.name for key, image in model.images.items() if confirmed[key] < _WELL_CONFIRMED)


def _prepare(
    photos: dict[str, Path], source: Path, work: Path
) -> tuple[dict[str, str], dict[tuple[Any, ...], list[str]], list[str]]:
    """Upright copies in a format that COLMAP reads, their photos' names, and which of them share a lens."""
    copies, notes = {}, []
    lenses: dict[tuple[Any, ...], list[str]] = {}
    (work / "masks").mkdir()
    for index, (name, path) in enumerate(photos.items()):
        progress(f"Reading photos: {index + 1} of {len(photos)}")
        try:
            image = turned(*read_image(path, _SIDE))
            with opened(path) as file:
                exif = file.getexif()
                equivalent = exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.FocalLengthIn35mmFilm)
            mask = find_mask(source, path)
            keep = turned(*read_image(mask, _SIDE)).convert("L") if mask else Image.new("L", (1, 1), 255)
        except UserError as error:
            notes.append(f"{error} It is left out.")
            continue
        scale = np.clip(max(image.size), _SMALLEST_SIDE, _SIDE) / max(image.size)
        size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
        copies[copy := f"{index:04}.png"] = name
        image.convert("L").resize(size, Image.Resampling.LANCZOS).save(work / copy, compress_level=0)
        keep.resize(size, Image.Resampling.NEAREST).save(work / "masks" / f"{copy}.png")
        focal = None
        if isinstance(equivalent, int) and equivalent > 0:
            focal = math.hypot(*size) * equivalent / math.hypot(36, 24)
        lenses.setdefault((size, focal, str(exif.get(ExifTags.Base.Model))), []).append(copy)
    return copies, lenses, notes


def _extract(work: Path, lenses: dict[tuple[Any, ...], list[str]], threads: int) -> None:
    from had_app.scene.native import pycolmap

    total, done = sum(map(len, lenses.values())), 0
    few = total <= _FEW
    sift = {"estimate_affine_shape": few, "peak_threshold": 0.002, "max_num_features": 6000 if few else 2500}
    for ((width, height), focal, _), names in lenses.items():
        params = [focal or _FOCAL * max(width, height), width / 2, height / 2, 0]
        camera = pycolmap.Camera(model="SIMPLE_RADIAL", width=width, height=height, params=params)
        camera.has_prior_focal_length = focal is not None
        with pycolmap.Database.open(work / "db") as database:
            reader = {"existing_camera_id": database.write_camera(camera), "mask_path": work / "masks"}
        for batch in _batches(names, 2 * threads):
            progress(f"Finding features: {done} of {total} photos")
            options = {"num_threads": threads, "sift": sift | {"first_octave": -1 if few else 0}}
            pycolmap.extract_features(
                work / "db", work, batch, pycolmap.CameraMode.SINGLE, reader, options, pycolmap.Device.cpu
            )
            done += len(batch)


def _match(work: Path, names: Sequence[str], threads: int) -> None:
    from had_app.scene.native import pycolmap

    pairs = _pairs(work, names)
    matching = {"num_threads": threads, "sift": {"max_ratio": 0.85}}
    verifying = {"detect_watermark": False, "ransac": {"random_seed": 0, "min_inlier_ratio": 0.15}}
    for index, batch in enumerate(_batches(pairs, 18 * threads)):
        progress(f"Matching photos: {index * 18 * threads} of {len(pairs)} pairs")
        (work / "pairs").write_text("".join(f"{a} {b}\n" for a, b in batch))
        pairing = {"match_list_path": work / "pairs"}
        pycolmap.match_image_pairs(work / "db", matching, pairing, verifying, pycolmap.Device.cpu)


def _pairs(work: Path, names: Sequence[str]) -> list[tuple[str, str]]:
    """All, for a few photos. Otherwise each photo's neighbours in order, and those that look like it."""
    from scipy.cluster.vq import kmeans2, vq

    from had_app.scene.native import pycolmap

    order = np.arange(len(names))
    chosen = np.abs(order[:, None] - order) <= (len(names) if len(names) <= _ALL_PAIRS else 3)
    if len(names) > _ALL_PAIRS:
        with pycolmap.Database.open(work / "db") as database:
            ids = [database.read_image_with_name(name).image_id for name in names]
            features = [
                np.sqrt(database.read_descriptors(each).data[-1000:].astype(np.float32)) for each in ids
            ]
        pooled = np.concatenate(features)
        words = kmeans2(pooled[:: len(pooled) // 10_000 + 1], 24, minit="points", seed=0)[0]
        summaries = np.zeros((len(names), *words.shape))
        for summary, own in zip(summaries, features, strict=True):  # VLAD (Jegou et al., 2010).
            np.add.at(summary, nearest := vq(own, words)[0], own - words[nearest])
        summaries /= np.linalg.norm(summaries, axis=2, keepdims=True) + 1e-9
        chosen[order[:, None], np.argsort(-np.einsum("awd,bwd->ab", summaries, summaries))[:, :8]] = True
    return [(names[a], names[b]) for a, b in zip(*np.triu(chosen | chosen.T, 1).nonzero(), strict=True)]


def _place(work: Path, count: int, threads: int) -> Any:
    """The largest model. Looser demands are only tried while photos are missing."""
    from had_app.scene.native import pycolmap

    best = None
    for first_pair, later in ((100, 30), (40, 15)):
        if best and (best.num_reg_images() == count or count > _ALL_PAIRS):
            break
        placed = itertools.count(3)
        options = {
            "num_threads": threads,
            "random_seed": 0,
            "min_model_size": 2,
            "extract_colors": False,
            "ba_global_frames_ratio": 1.4,
            "ba_global_points_ratio": 1.4,
            "ba_global_max_refinements": 2,
            "ba_global_function_tolerance": 1e-6,
            "ba_local_function_tolerance": 1e-4,
            "triangulation": {"ignore_two_view_tracks": count > _FEW},
            "mapper": {
                "init_min_num_inliers": first_pair,
                "init_min_tri_angle": 6,
                "abs_pose_min_num_inliers": later,
                "abs_pose_min_inlier_ratio": later / 120,
            },
        }

        def count_one(placed: Any = placed) -> None:
            progress(f"Solving poses: {min(next(placed), count)} of {count} photos")

        progress("Solving poses")
        models = pycolmap.incremental_mapping(work / "db", work, work, options, next_image_callback=count_one)
        best = max([*filter(None, [best]), *models.values()], key=lambda m: m.num_reg_images(), default=None)
    return best if best and best.num_points3D() >= 30 else None


def _batches(items: Sequence[Any], size: int) -> list[Sequence[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
