"""Gaussian splats, stored as they are optimised."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from had_app.scene.camera import Camera

SH_DC = 0.28209479177387814
"""colour = 0.5 + SH_DC * the degree-0 coefficient."""


@dataclass(frozen=True, eq=False)
class Splats:
    means: Float[Tensor, "n 3"]
    log_scales: Float[Tensor, "n 3"]
    wxyz: Float[Tensor, "n 4"]
    """Rotations; not necessarily of unit length."""
    opacity_logits: Float[Tensor, " n"]
    sh_dc: Float[Tensor, "n 3"]
    sh_rest: Float[Tensor, "n rest 3"]
    """Spherical harmonics above degree 0: 0, 3, 8 or 15 coefficients."""

    def __len__(self) -> int:
        return len(self.means)

    @property
    def device(self) -> torch.device:
        return self.means.device

    @property
    def sh_degree(self) -> int:
        return round((self.sh_rest.shape[1] + 1) ** 0.5) - 1

    def tensors(self) -> dict[str, Tensor]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def map(self, function: Callable[[Tensor], Tensor]) -> "Splats":
        return Splats(**{name: function(tensor) for name, tensor in self.tensors().items()})

    def to(self, device: torch.device | str) -> "Splats":
        return self.map(lambda tensor: tensor.to(device))

    def rows(self, chosen: Tensor) -> "Splats":
        """By a mask or by indices."""
        indices = chosen.nonzero()[:, 0] if chosen.dtype == torch.bool else chosen
        return self.map(lambda tensor: tensor.index_select(0, indices.to(tensor.device)))

    def with_degree(self, degree: int) -> "Splats":
        """Harmonics are cut off, or padded with zeros."""
        more = (degree + 1) ** 2 - 1 - self.sh_rest.shape[1]
        return replace(self, sh_rest=torch.nn.functional.pad(self.sh_rest, (0, 0, 0, more)))

    def trimmed(self) -> "Splats":
        """Without the degrees that are only padding."""
        used = (degree for degree in range(1, self.sh_degree + 1) if self.sh_rest[:, degree**2 - 1 :].any())
        return self.with_degree(max(used, default=0))

    def copy(self) -> "Splats":
        return self.map(lambda tensor: tensor.detach().clone())

    def finite(self) -> "Splats":
        """Not a copy, if all are."""
        return self if (chosen := self.is_finite()).all() else self.rows(chosen)

    def is_finite(self) -> Bool[Tensor, " n"]:
        # One NaN or infinity spoils a sum, and summing is much faster than testing each value.
        sums = [tensor.unsqueeze(-1).flatten(1).sum(dim=1) for tensor in self.tensors().values()]
        return torch.stack(sums).sum(dim=0).isfinite()


def splats_from_points(
    points: Float[np.ndarray, "n 3"],
    colors: Float[np.ndarray, "n 3"],
    *,
    sh_degree: int,
    opacity: float,
    scale: float,
) -> Splats:
    """Round splats whose size is `scale` times the RMS distance to their three nearest neighbours."""
    from scipy.spatial import KDTree

    count = len(points)
    distances = KDTree(points).query(points, k=min(4, count))[0].reshape(count, -1)[:, 1:]
    spacing = np.sqrt(np.mean(distances**2, axis=1)).clip(1e-4, None)  # Points can coincide.
    return Splats(
        means=torch.tensor(points, dtype=torch.float32),
        log_scales=torch.tensor(np.log(scale * spacing), dtype=torch.float32)[:, None].repeat(1, 3),
        wxyz=torch.tensor([1.0, 0.0, 0.0, 0.0]).repeat(count, 1),
        opacity_logits=torch.full((count,), opacity).logit(),
        sh_dc=torch.tensor((colors - 0.5) / SH_DC, dtype=torch.float32),
        sh_rest=torch.zeros(count, (sh_degree + 1) ** 2 - 1, 3),
    )


def project_centres(
    splats: Splats, camera: Camera
) -> tuple[Float[Tensor, "n 2"], Float[Tensor, " n"], Bool[Tensor, " n"]]:
    """`Camera.project`, as tensors on the splats' device."""
    pixels, depths, inside = (torch.from_numpy(each) for each in camera.project(splats.means.cpu().numpy()))
    return pixels.to(splats.device), depths.to(splats.means), inside.to(splats.device)


def rotate(wxyz: Float[Tensor, "n 4"], vectors: Float[Tensor, "n 3"]) -> Float[Tensor, "n 3"]:
    """Turn each vector by its unit quaternion."""
    w, axis = wxyz[:, :1], wxyz[:, 1:]
    twice = 2 * torch.linalg.cross(axis, vectors)
    return vectors + w * twice + torch.linalg.cross(axis, twice)
