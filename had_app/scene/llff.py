"""Reading LLFF's `poses_bounds.npy`. It names no files: its rows follow the photos sorted by name."""

from pathlib import Path

import numpy as np

from had_app.errors import UserError
from had_app.scene import limits
from had_app.scene.camera import Camera, rigid
from had_app.scene.capture import Capture, Shot
from had_app.scene.locate import photo_folders, photos_in

LLFF_FILE = "poses_bounds.npy"


def read_llff(path: Path, photo_folder: str) -> Capture:
    limits.require_size(path, limits.TABLE_BYTES)
    try:
        # Mapped, so that a header which promises terabytes allocates nothing.
        rows = np.load(path, mmap_mode="r").astype(np.float64)
        if rows.shape[1:] != (17,) or not np.isfinite(rows[:, :15]).all():
            raise ValueError("it needs 17 finite numbers for each photo")
    except Exception as error:  # NumPy passes on whatever parsing the header raises.
        raise UserError(f"{path} is not a valid LLFF file ({error}). Run imgs2poses again.") from error
    listings = [photos_in(place) for place in (*photo_folders(path.parent, photo_folder), path.parent)]
    photos = next((listing for listing in listings if len(listing) == len(rows)), None)
    if photos is None:
        raise UserError(
            f"{path} has {len(rows)} poses but there are {len(listings[0])} photos, so they cannot be "
            "paired. Keep exactly the photos that were solved in images/."
        )
    shots = []
    for photo, row in zip(photos, rows, strict=True):
        down, right, back, position, (height, width, focal) = row[:15].reshape(3, 5).T
        pose = rigid(np.column_stack([right, down, -back]), position)
        camera = Camera(pose, focal, focal, width / 2, height / 2, round(width), round(height))
        shots.append(Shot(photo.name, photo, camera))
    return Capture(path, tuple(shots))
