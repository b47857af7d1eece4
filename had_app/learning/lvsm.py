"""Training HAD's scoring branch on top of LVSM, on whole pictures and the candidates stored with them."""

from pathlib import Path
from typing import Literal

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import l1_loss, mse_loss

from had_app.errors import UserError
from had_app.learning.pairs import Pair, list_pairs, read_pair
from had_app.multiview.query import CONTEXT
from had_app.published.memory import autocast, wide_half
from had_app.published.weights import fill, read_tensors
from had_app.scene.photos import from_bytes, resized
from had_app.scorers.lvsm.backbone import Backbone, Size
from had_app.scorers.lvsm.network import LvsmNetwork, size_of, working_size

Objective = Literal["paper", "official"]


def start_network(encoder: Path | None, objective: Objective, *, pretrained: bool) -> LvsmNetwork:
    """New heads on the frozen backbone of `encoder`, which is LVSM's own checkpoint or HAD's.

    Without `pretrained`, the backbone is new and learns too, and `encoder` only gives its size.
    """
    tensors = read_tensors(encoder) if encoder else {}
    size = size_of(encoder, tensors) if encoder else Size()
    network = LvsmNetwork(size)
    if pretrained:
        assert encoder is not None
        with torch.device("meta"):
            backbone = Backbone(size)
        fill(backbone, encoder, tensors)
        for name, module in backbone.requires_grad_(False).named_children():
            setattr(network, name, module)
    if objective == "paper":
        unused = (
            network.image_token_decoder,
            network.image_conf_decoder,
            network.difix3d_conf_decoder.output_image,
        )
        nn.ModuleList(unused).requires_grad_(False)
    return network


class Examples:
    """Reads one pair at a time, since the paper's data set would not fit in memory."""

    def __init__(self, folder: Path, device: torch.device) -> None:
        self._places, self._device = list_pairs(folder), device

    def draw(self, random: np.random.Generator) -> Pair:
        path, index = self._places[random.integers(len(self._places))]
        pair = read_pair(path, index, self._device)
        if pair.candidates is None:
            raise UserError(f"{path} holds no candidates. Make the pairs with `curate --prior difix`.")
        return pair


def lvsm_loss(network: LvsmNetwork, pair: Pair, objective: Objective) -> Float[Tensor, ""]:
    """The paper's L2 on the error, or the released code's L1 with three auxiliary terms."""
    assert pair.candidates is not None
    query, unet, camera = pair.query, network.difix3d_conf_decoder, working_size(pair.query.camera)
    candidates, render, truth = (
        resized(images, camera)
        for images in (from_bytes(pair.candidates), query.color[None], from_bytes(pair.truth)[None])
    )
    with autocast(wide_half(truth.device, True)):
        tokens = network.encode(query.camera, [reference.photo for reference in query.references[:CONTEXT]])
    trunk = unet(network.multi_feature_adpator(tokens), candidates, render)
    scores, errors = 1 - unet.output_confidence(trunk)[:, 0], (candidates - truth).abs().mean(dim=1)
    if objective == "paper":
        return mse_loss(scores, errors)
    picture = network.image_token_decoder(tokens).sigmoid()
    confidence = network.image_conf_decoder(tokens).sigmoid()
    return (
        l1_loss(scores, errors)
        + mse_loss(unet.output_image(trunk), truth.expand_as(candidates))
        + mse_loss(picture, truth[0])
        + l1_loss(1 - confidence[0], (picture.detach() - truth[0]).abs().mean(dim=0))
    )
