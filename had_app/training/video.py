"""Writing frames as a video or as numbered pictures, one at a time."""

from collections.abc import Iterable
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
from PIL import Image

from had_app.errors import UserError
from had_app.files import write_png


def write_frames(frames: Iterable[Image.Image], to: Path, fps: int) -> None:
    """An MP4 if `to` ends in .mp4, and otherwise a folder of PNGs."""
    if to.suffix.lower() != ".mp4":
        for index, frame in enumerate(frames):
            write_png(to / f"{index:05}.png", frame)
        return
    partial = to.resolve().with_name(f".{to.stem}.partial.mp4")
    try:
        to.parent.mkdir(parents=True, exist_ok=True)
        with imageio.get_writer(partial, fps=fps, quality=8, macro_block_size=2) as video:
            for frame in frames:
                # H.264 needs even sides, and dropping a line keeps the rest sharp.
                video.append_data(np.asarray(frame)[: frame.height // 2 * 2, : frame.width // 2 * 2])
        partial.replace(to)
    except OSError as error:
        raise UserError(f"Cannot write {to} ({error}). Choose a writable place with free space.") from error
    finally:
        partial.unlink(missing_ok=True)
