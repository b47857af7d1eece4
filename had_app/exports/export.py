"""One consistent moment of a run, in any format."""

import io
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from jaxtyping import Float

from had_app.errors import UserError
from had_app.exports.compressed_ply import encode_compressed_ply
from had_app.exports.dataset import dataset_files
from had_app.exports.dot_splat import encode_dot_splat
from had_app.exports.formats import Format
from had_app.exports.gltf import encode_cameras, encode_glb
from had_app.exports.sog import encode_sog
from had_app.exports.spz import encode_spz
from had_app.files import write_atomically
from had_app.raster.turning import turned
from had_app.scene.camera import Camera
from had_app.scene.frame import Frame
from had_app.scene.load import Scene
from had_app.splats.ply import encode_ply, in_input_frame
from had_app.splats.splats import Splats
from had_app.training.edits import SetUpright, in_force, up_of
from had_app.training.fit import Target
from had_app.training.messages import Snapshot
from had_app.training.poses import novel_targets
from had_app.training.run import Run

_ENCODERS: dict[Format, Callable[[Splats], bytes]] = {
    "compressed-ply": encode_compressed_ply,
    "splat": encode_dot_splat,
    "spz": encode_spz,
    "sog": encode_sog,
    "glb": encode_glb,
}
_UPRIGHT_UNIT = 3.0
"""Upright scenes are seen from about this far, which suits viewers that think in metres."""


@dataclass(frozen=True)
class Export:
    """Everything here is in the working frame."""

    scene: Scene
    snapshot: Snapshot
    novel: Sequence[Target]
    upright: bool | None = None
    """By default, only if the run was set upright."""

    @staticmethod
    def of_run(run: Run, format: Format, upright: bool | None = None) -> "Export":
        """Only a dataset needs the run's scene."""
        cpu = torch.device("cpu")
        state = run.state(cpu, views=format in ("dataset", "cameras"))
        novel = novel_targets(state.record.poses, state.views, run.config(), cpu)
        scene = run.scene() if format == "dataset" else run.absent_scene()
        return Export(scene, state.snapshot(), novel, upright)

    @property
    def is_upright(self) -> bool:
        return in_force(self.snapshot.edits, SetUpright) is not None if self.upright is None else self.upright

    def note(self, format: Format) -> str | None:
        """What the user must know to place the file."""
        offset = self.scene.frame.offset
        if self.is_upright or format == "html" or not offset.any():
            return None
        return "32 bits cannot hold the input's coordinates. Add {}, {}, {} to get them.".format(*offset)

    def place(self, camera: Camera) -> Camera:
        """A camera in the exported coordinates."""
        rotation, frame = self._placement()
        position = frame.points_to_input(rotation @ camera.position) - frame.offset
        return camera.posed(rotation @ camera.rotation, position)

    def encode(self, format: Format) -> bytes:
        if format == "dataset":
            with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
                for name, data in self._dataset().items():
                    archive.writestr(name, data)
            return buffer.getvalue()
        splats = _sound(self.snapshot.splats)
        if format == "html":
            from had_app.exports.page import encode_page

            cameras = self.scene.cameras
            return encode_page(in_input_frame(splats, Frame()), cameras, up_of(self.snapshot.edits, cameras))
        rotation, frame = self._placement()
        splats = turned(splats, rotation) if self.is_upright else splats
        if format == "ply":
            return encode_ply(splats, frame)
        splats = in_input_frame(splats.trimmed(), frame)
        if format == "cameras":
            groups = {"photos": self.scene.cameras, "novel poses": [target.camera for target in self.novel]}
            placed: dict[str, Sequence[Camera]] = {
                name: list(map(self.place, each)) for name, each in groups.items()
            }
            return encode_cameras(splats, placed, 0.05 * frame.unit)
        return _ENCODERS[format](splats)

    def write(self, path: Path, format: Format) -> None:
        """A dataset is a folder, unless `path` ends in .zip."""
        if format == "dataset" and path.suffix.lower() != ".zip":
            for name, data in self._dataset().items():
                write_atomically(path / name, data)
        else:
            write_atomically(path, self.encode(format))

    def _placement(self) -> tuple[Float[np.ndarray, "3 3"], Frame]:
        """Upright is a PLY viewer's: y points down, and z where the first photo looks."""
        if not self.is_upright:
            return np.eye(3), self.scene.frame
        first, down = self.scene.cameras[0], -up_of(self.snapshot.edits, self.scene.cameras)
        level = max(
            first.rotation[:, 0],
            first.rotation[:, 1] / 2,
            key=lambda a: np.linalg.norm(np.cross(a, down)).item(),
        )
        forward = np.cross(level, down) / np.linalg.norm(np.cross(level, down))
        return np.array([np.cross(down, forward), down, forward]), Frame(unit=_UPRIGHT_UNIT)

    def _dataset(self) -> dict[str, bytes]:
        if self.scene.absent:
            raise UserError(f"A dataset holds the photos, and {self.scene.path} is gone. Put it back.")
        rotation, frame = self._placement()
        splats = _sound(self.snapshot.without_backdrop)
        groups = {"photo": list(map(Target.of, self.scene.photos)), "generated": self.novel}
        placed: dict[str, Sequence[Target]] = {
            name: [replace(target, camera=self.place(target.camera)) for target in targets]
            for name, targets in groups.items()
        }
        return dataset_files(placed, in_input_frame(turned(splats, rotation), frame))


def _sound(splats: Splats) -> Splats:
    if not len(splats := splats.finite()):
        raise UserError("The edits leave no splats to export. Undo the crop or the last removal.")
    return splats.to("cpu")
