"""The decoder-only LVSM transformer (Jin et al., 2025). Module names are those of its checkpoints."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

PATCH = 8


@dataclass(frozen=True)
class Size:
    width: int = 768
    head_width: int = 64
    depth: int = 24


def _linear(inputs: int, outputs: int) -> nn.Linear:
    return nn.Linear(inputs, outputs, bias=False)


class _Patches(nn.Module):
    """Row by row, and within a patch by row, column and channel."""

    def forward(self, image: Float[Tensor, "c h w"]) -> Float[Tensor, "tokens 64*c"]:
        grid = image.unflatten(1, (-1, PATCH)).unflatten(3, (-1, PATCH))
        return grid.permute(1, 3, 2, 4, 0).flatten(2).flatten(0, 1)


class PixelHead(nn.Sequential):
    """From the target's tokens back to pixels."""

    def __init__(self, width: int, channels: int) -> None:
        super().__init__(nn.LayerNorm(width, bias=False), _linear(width, PATCH * PATCH * channels))

    def forward(self, tokens: Float[Tensor, "rows columns width"]) -> Float[Tensor, "c h w"]:
        patches = super().forward(tokens).unflatten(2, (PATCH, PATCH, -1))
        return patches.permute(4, 0, 2, 1, 3).flatten(3).flatten(1, 2)


class _Attention(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.to_qkv, self.fc = _linear(size.width, 3 * size.width), _linear(size.width, size.width)
        self.q_norm, self.k_norm = (nn.RMSNorm(size.head_width, eps=1e-5) for _ in range(2))
        self._head_width = size.head_width

    def forward(self, tokens: Float[Tensor, "n width"], first: int) -> Float[Tensor, "n-first width"]:
        q, k, v = self.to_qkv(tokens).unflatten(1, (3, -1, self._head_width)).permute(1, 2, 0, 3)
        q, k = self.q_norm(q[:, first:].float()).to(v.dtype), self.k_norm(k.float()).to(v.dtype)
        # Only the four-dimensional form takes the fused kernels. The full matrix would need 50 GB.
        return self.fc(scaled_dot_product_attention(q[None], k[None], v[None])[0].transpose(0, 1).flatten(1))


class _Block(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.norm1, self.norm2 = (nn.LayerNorm(size.width, bias=False) for _ in range(2))
        self.attn = _Attention(size)
        layers = nn.Sequential(
            _linear(size.width, 4 * size.width), nn.GELU(), _linear(4 * size.width, size.width)
        )
        self.mlp = nn.ModuleDict({"mlp": layers})

    def forward(self, tokens: Float[Tensor, "n width"], first: int) -> Float[Tensor, "n-first width"]:
        """All tokens are attended to, but only those from `first` on are updated and returned."""
        tokens = tokens[first:] + self.attn(self.norm1(tokens), first)
        return tokens + self.mlp["mlp"](self.norm2(tokens))


class Backbone(nn.Module):
    def __init__(self, size: Size) -> None:
        super().__init__()
        self.image_tokenizer = nn.Sequential(_Patches(), _linear(9 * PATCH * PATCH, size.width))
        self.target_pose_tokenizer = nn.Sequential(_Patches(), _linear(6 * PATCH * PATCH, size.width))
        self.transformer_input_layernorm = nn.LayerNorm(size.width, bias=False)
        self.transformer_blocks = nn.ModuleList(_Block(size) for _ in range(size.depth))
        self.image_token_decoder = PixelHead(size.width, 3)

    def target_tokens(
        self, views: Sequence[Float[Tensor, "9 _ _"]], target: Float[Tensor, "6 h w"]
    ) -> Float[Tensor, "h/8 w/8 width"]:
        """Each view is its colour in -1..1 and its rays; the target has rays only. Sizes may differ."""
        parts = [*map(self.image_tokenizer, views), self.target_pose_tokenizer(target)]
        tokens = self.transformer_input_layernorm(torch.cat(parts).float())
        for block in self.transformer_blocks[:-1]:
            tokens = block(tokens, 0)
        tokens = self.transformer_blocks[-1](tokens, len(tokens) - len(parts[-1]))
        return tokens.unflatten(0, (target.shape[1] // PATCH, -1))
