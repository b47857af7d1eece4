"""Attention processors that turn a stock diffusers UNet into Difix's two-view one."""

from typing import Any

from jaxtyping import Float
from torch import Tensor
from torch.nn.functional import scaled_dot_product_attention


def _attend(
    layer: Any, tokens: Float[Tensor, "b n c"], keys: Float[Tensor, "b m c"], values: Float[Tensor, "b m c"]
) -> Float[Tensor, "b n c"]:
    heads = (
        each.unflatten(2, (layer.heads, -1)).transpose(1, 2) for each in (layer.to_q(tokens), keys, values)
    )
    return layer.to_out[0](scaled_dot_product_attention(*heads).transpose(1, 2).flatten(2))


class AcrossViews:
    """Self-attention over a render and its reference, which must be neighbours in the batch."""

    def __call__(
        self, layer: Any, tokens: Float[Tensor, "2*pairs n c"], **_: Any
    ) -> Float[Tensor, "2*pairs n c"]:
        joint = tokens.reshape(len(tokens) // 2, -1, tokens.shape[2])
        return _attend(layer, joint, layer.to_k(joint), layer.to_v(joint)).reshape(tokens.shape)


class ToFixedPrompt:
    """Cross-attention to a prompt that never changes, so its keys and values are computed once."""

    def __init__(self) -> None:
        self._memory: tuple[Tensor, Tensor] | None = None

    def __call__(
        self,
        layer: Any,
        tokens: Float[Tensor, "b n c"],
        encoder_hidden_states: Float[Tensor, "b 77 t"],
        **_: Any,
    ) -> Float[Tensor, "b n c"]:
        if self._memory is None:
            self._memory = layer.to_k(encoder_hidden_states[:1]), layer.to_v(encoder_hidden_states[:1])
        return _attend(layer, tokens.reshape(1, -1, tokens.shape[2]), *self._memory).reshape(tokens.shape)
