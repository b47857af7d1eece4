"""Writing frames as a video or as numbered pictures, one at a time."""

from collections.abc import Iterable
from pathlib import Path

import imageio.v2 as imageio
import numpy as np
from jaxtyping import Float
from torch import Tensor

from had_app.errors import UserError
from had_app.files import write_png
from had_app.scene.photos import to_bytes, to_image


def write_frames(frames: Iterable[Float[Tensor, "3 h w"]], to: Path, fps: int) -> None:
    """An MP4 if `to` ends in .mp4, and otherwise a folder of PNGs."""
    pictures = (to_image(to_bytes(frame)) for frame in frames)
    if to.suffix.lower() != ".mp4":
        for index, frame in enumerate(pictures):
            write_png(to / f"{index:05}.png", frame)
        return
    partial = to.resolve().with_name(f".{to.stem}.partial.mp4")
    try:
        to.parent.mkdir(parents=True, exist_ok=True)
        speed = ["-preset", "veryfast"]
        with imageio.get_writer(
            partial, fps=fps, quality=8, macro_block_size=2, output_params=speed
        ) as video:
            for frame in pictures:
                # H.264 needs even sides, and dropping a line keeps the rest sharp.
                video.append_data(np.asarray(frame)[: frame.height // 2 * 2, : frame.width // 2 * 2])
        partial.replace(to)
    except OSError as error:
        raise UserError(f"Cannot write {to} ({error}). Choose a writable place with free space.") from error
    finally:
        partial.unlink(missing_ok=True)
