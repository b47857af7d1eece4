"""Choosing sharp, well-spread frames from a video."""

from collections.abc import Iterator
from pathlib import Path

import imageio_ffmpeg
import numpy as np
from jaxtyping import Float
from PIL import Image
from scipy.ndimage import laplace

from had_app.errors import UserError
from had_app.isolation import progress
from had_app.scene import limits

_FRAMES = 40
_LOOKED_AT = 1200
_SMALL, _LARGE = 320, 1920
# A file that only looks like a video may be a playlist, and ffmpeg would open whatever that names.
_INPUT = ["-protocol_whitelist", "file", "-format_whitelist", "mov,matroska,avi,mpegts"]


def extract_frames(video: Path, folder: Path) -> list[Path]:
    """Write the frames as JPEGs, named by their time."""
    try:
        reader = imageio_ffmpeg.read_frames(str(video.resolve()), input_params=_INPUT)
        about = next(reader)
        reader.close()
        limits.require_at_most(about["duration"], limits.VIDEO_SECONDS, "seconds", video, "Trim it.")
        rate = min(about["fps"] or 30, _LOOKED_AT / max(about["duration"], 1))
        sharpness, motion, previous = [], [], None
        for index, frame in enumerate(_frames(video, rate, _SMALL)):
            progress(f"Looking through the video: {index / rate:.0f} of {about['duration']:.0f} s")
            grey = frame.convert("L")
            sharpness.append(laplace(np.asarray(grey, dtype=np.float32)).var())
            coarse = np.asarray(grey.reduce(8), dtype=np.float32)
            motion.append(0.0 if previous is None else np.abs(coarse - previous).mean())
            previous = coarse
        chosen = choose_frames(np.array(sharpness), np.array(motion))
        paths: list[Path] = []
        for index, frame in enumerate(_frames(video, rate, _LARGE)):
            progress(f"Taking frames: {len(paths)} of {len(chosen)}")
            if index in chosen:
                paths.append(folder / f"{index / rate:08.3f}s.jpg")
                frame.save(paths[-1], quality=95)
    except (OSError, RuntimeError, ValueError) as error:
        cause = str(error).strip().splitlines()[-1]
        raise UserError(f"Cannot read the video {video} ({cause}). Save it again as an MP4.") from error
    return paths


def choose_frames(sharpness: Float[np.ndarray, " n"], motion: Float[np.ndarray, " n"]) -> set[int]:
    """The sharpest of each stretch of equal motion, so that a pause gives one frame and not many."""
    travelled = np.cumsum(motion)
    # A stretch holds a few frames at least, or there would be nothing to choose from.
    count = min(_FRAMES, max(len(motion) // 3, 8))
    stretches = (travelled / (travelled[-1] + 1e-6) * count).astype(int)
    return {int(np.where(stretches == each, sharpness, -1).argmax()) for each in np.unique(stretches)}


def _frames(video: Path, rate: float, side: int) -> Iterator[Image.Image]:
    fit = f"scale='min({side},iw)':'min({side},ih)':force_original_aspect_ratio=decrease"
    filters = ["-vf", f"fps={rate},{fit}"]
    reader = imageio_ffmpeg.read_frames(str(video.resolve()), input_params=_INPUT, output_params=filters)
    size = next(reader)["size"]
    return (Image.frombytes("RGB", size, data) for data in reader)
