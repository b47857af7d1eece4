"""The CPU kernels as one differentiable torch function."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import torch
from jaxtyping import Float, UInt8
from torch import Tensor

from had_app.raster.cpu.binning import bin_splats
from had_app.raster.cpu.composite import composite, composite_backward
from had_app.raster.cpu.layout import BAND, FOOTPRINT_SIZE, SLOT_SIZE
from had_app.raster.cpu.project import PIECE, Arrays, Pinhole, project, project_backward
from had_app.scene.camera import Camera
from had_app.splats.splats import Splats
from had_app.threads import run_parallel


def rasterise(
    splats: Splats, camera: Camera, sh_degree: int, background: UInt8[Tensor, "3 h w"] | None, depth: bool
) -> tuple[Float[Tensor, "3 h w"], Float[Tensor, "h w"], Float[Tensor, "h w"]]:
    """Colour, alpha and composited depth."""
    behind = np.empty((0, 0, 0), np.uint8) if background is None else background.contiguous().numpy()
    return _Rasterise.apply(camera, sh_degree, behind, depth, *splats.tensors().values())


class _Rasterise(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        camera: Camera,
        degree: int,
        background: UInt8[np.ndarray, "3 h w"],
        depth: bool,
        *tensors: Tensor,
    ) -> tuple[Tensor, Tensor, Tensor]:
        count, bands, lens = len(tensors[0]), -(-camera.height // BAND), _pinhole(camera)
        footprints = np.empty((count, FOOTPRINT_SIZE), np.float32)
        spans = np.empty((count, 2), np.int32)
        run_parallel(project, count // PIECE, _arrays(tensors), lens, degree, footprints, spans)
        bins = bin_splats(footprints, spans, bands)
        layers = np.empty((5, camera.height, camera.width), np.float32)
        run_parallel(composite, bands, footprints, bins, background, depth, layers)

        outputs = torch.from_numpy(layers[:3]), torch.from_numpy(layers[4]), torch.from_numpy(layers[3])
        # The outputs share memory with `layers`; saving them lets autograd notice a change in place.
        ctx.save_for_backward(*tensors, *outputs)
        ctx.set_materialize_grads(False)
        if not depth:
            ctx.mark_non_differentiable(outputs[2])
        ctx.drawn = lens, degree, footprints, bins, layers
        return outputs

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        tensors = ctx.saved_tensors[:-3]
        lens, degree, footprints, bins, layers = ctx.drawn
        g_color, g_alpha, g_depth = upstream
        parts = [torch.zeros(layers[:3].shape) if g_color is None else g_color]
        if g_alpha is not None or g_depth is not None:
            parts += [torch.zeros(layers[:1].shape) if g is None else g[None] for g in (g_depth, g_alpha)]
        g_layers = (torch.cat(parts) if parts[1:] else parts[0].contiguous()).numpy()
        slots = np.empty((len(bins.entries), SLOT_SIZE), np.float32)
        bands = len(bins.first_entries) - 1
        run_parallel(composite_backward, bands, footprints, bins, layers, g_layers, slots)

        gradients = [torch.empty(tensor.shape) for tensor in tensors]
        inputs = _arrays(tensors), lens, degree, footprints, bins.first_slots, slots
        run_parallel(project_backward, len(footprints) // PIECE, *inputs, _arrays(gradients))
        return None, None, None, None, *gradients


def _arrays(tensors: Iterable[Tensor]) -> Arrays:
    return Arrays(*(tensor.detach().float().contiguous().numpy() for tensor in tensors))


def _pinhole(camera: Camera) -> Pinhole:
    rows: Any = tuple(tuple(row) for row in camera.rotation.T.astype(np.float32))
    position: Any = tuple(camera.position.astype(np.float32))
    return Pinhole(rows, position, *camera.to_array()[16:].astype(np.float32))
