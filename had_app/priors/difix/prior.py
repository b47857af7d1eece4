"""Difix as a prior: one encode of the render, one decode per candidate, and references encoded only once."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import pad

from had_app.multiview.query import Query, Reference
from had_app.priors.difix.network import Difix
from had_app.published.memory import LargeModel, wide_half
from had_app.scene.photos import Photo, resized


class DifixPrior(LargeModel):
    def __init__(self, network: Difix, device: torch.device, *, half: bool = True) -> None:
        if half and device.type == "cuda":
            # The UNet is routinely run in float16. The VAE's activations can overflow it.
            torch.nn.Module.to(network.unet, torch.float16)
            torch.nn.Module.to(network.vae, wide_half(device, True))
        super().__init__(network, device)
        self._difix = network
        self._latents: WeakKeyDictionary[Photo, dict[tuple[int, int], Tensor]] = WeakKeyDictionary()

    @torch.no_grad()
    def repair(self, query: Query, references: Sequence[Reference]) -> Float[Tensor, "k 3 h w"]:
        difix, (_, height, width) = self._difix, query.color.shape
        with self._working():
            others = torch.cat([self._reference_latent(each.photo, (height, width)) for each in references])
            moments, activations = difix.encode(_prepared(query.color))
            latent, skips = difix.latent(moments), difix.skips(activations)
            del activations
            groups = others.split(1 if self.frugal else len(others))
            clean = torch.cat([difix.denoise(latent, group) for group in groups])
            # One decode fills a GPU, so a batch would only cost memory.
            decoded = torch.cat([difix.decode(each, skips) for each in clean.split(1)])
        return (decoded[..., :height, :width] / 2 + 0.5).clamp(0, 1)

    def _reference_latent(self, photo: Photo, size: tuple[int, int]) -> Float[Tensor, "1 4 h w"]:
        known = self._latents.setdefault(photo, {})
        if size not in known:
            known[size] = self._difix.latent(self._difix.encode(_prepared(_covering(photo, size)))[0])
        return known[size]


def _prepared(image: Float[Tensor, "3 h w"]) -> Float[Tensor, "1 3 padded_h padded_w"]:
    """Padded to multiples of eight. Resizing there and back, as the authors do, would blur the result."""
    return pad(2 * image[None] - 1, (0, -image.shape[2] % 8, 0, -image.shape[1] % 8), mode="replicate")


def _covering(photo: Photo, size: tuple[int, int]) -> Float[Tensor, "3 h w"]:
    """Both views must have one size, so scale the photo to cover it and keep the middle, unstretched."""
    own = (photo.camera.height, photo.camera.width)
    scale = max(want / have for want, have in zip(size, own, strict=True))
    height, width = (round(have * scale) for have in own)
    image = resized(photo.image[None], photo.camera.resized(width, height))[0]
    top, left = (height - size[0]) // 2, (width - size[1]) // 2
    return image[:, top : top + size[0], left : left + size[1]]
