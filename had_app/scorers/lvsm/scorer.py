"""LVSM and HAD's U-Net as a scorer: one backbone pass per pose, kept for as long as the pose stands still."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from jaxtyping import Float
from torch import Tensor, nn

from had_app.multiview.query import CONTEXT, Query
from had_app.published.memory import LargeModel, autocast, wide_half
from had_app.scene.camera import Camera
from had_app.scene.photos import Photo, resized
from had_app.scorers.lvsm.network import LvsmNetwork, working_size

_CACHE_BYTES = 2 << 30


class LvsmScorer(LargeModel):
    def __init__(
        self, network: LvsmNetwork, device: torch.device, *, half: bool = True, batch_statistics: bool = True
    ) -> None:
        """With `batch_statistics`, BatchNorm normalises over one pose's candidates, as the authors run it."""
        super().__init__(network, device)
        self._lvsm, self._dtype = network, wide_half(device, half)
        self._batch_statistics = batch_statistics
        for module in network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.train(batch_statistics).momentum = 0.0
        self._features: OrderedDict[tuple[bytes, tuple[Photo, ...]], Tensor] = OrderedDict()

    def score(self, query: Query, candidates: Float[Tensor, "k 3 h w"]) -> Float[Tensor, "k h w"]:
        photos = [reference.photo for reference in query.references]
        return self.score_against(query.camera, photos, candidates, query.color[None])

    @torch.no_grad()
    def score_against(
        self,
        camera: Camera,
        photos: Sequence[Photo],
        candidates: Float[Tensor, "k 3 h w"],
        renders: Float[Tensor, "#k 3 h w"],
    ) -> Float[Tensor, "k h w"]:
        """The same without a query: this scorer needs no splats. `photos` are nearest first."""
        unet, small = self._lvsm.difix3d_conf_decoder, working_size(camera)
        # Batch statistics tie the candidates together, so those cannot be run one at a time.
        group = 1 if self.frugal and not self._batch_statistics else len(candidates)
        groups = (resized(each, small).split(group) for each in (candidates, renders.expand_as(candidates)))
        with self._working():
            features = self._features_of(camera, tuple(photos[:CONTEXT]))
            confidence = torch.cat(
                [unet.output_confidence(unet(features, *pair)) for pair in zip(*groups, strict=True)]
            )
        return 1 - resized(confidence, camera)[:, 0]

    def _features_of(self, camera: Camera, photos: tuple[Photo, ...]) -> Float[Tensor, "6 h w"]:
        key, device = (camera.to_array().tobytes(), photos), photos[0].pixels.device
        if key not in self._features:
            halved = self._dtype != torch.float32
            with autocast(self._dtype):
                tokens = self._lvsm.encode(camera, photos)
            features = self._lvsm.multi_feature_adpator(tokens)
            self._features[key] = features.to("cpu", torch.float16) if halved else features
        self._features.move_to_end(key)
        while sum(each.nbytes for each in self._features.values()) > _CACHE_BYTES:
            self._features.popitem(last=False)
        return self._features[key].to(device).float()
