"""Difix (Wu et al., "Difix3D+", 2025) on stock diffusers modules. Pictures here are in -1..1.

The render's clean latent is taken for a sample at timestep 199, and denoised in one step while attending
to a reference photo. The decoder also sees the render's encoder activations, through four skips.
"""

from collections.abc import Sequence
from typing import Any

import torch
from diffusers import AutoencoderKL, UNet2DConditionModel
from jaxtyping import Float
from torch import Tensor, nn

from had_app.priors.difix.attention import AcrossViews, ToFixedPrompt

TIMESTEP = 199
_DIFIX_ONLY = ("lora_rank", "gamma", "ignore_skip")


class Difix(nn.Module):
    prompt: Float[Tensor, "1 77 text"]

    def __init__(self, unet_config: dict[str, Any], vae_config: dict[str, Any], signal_share: float) -> None:
        """`signal_share` is the schedule's cumulative alpha at the timestep."""
        super().__init__()
        self.unet: Any = UNet2DConditionModel.from_config(unet_config)
        self.vae: Any = AutoencoderKL.from_config(
            {k: v for k, v in vae_config.items() if k not in _DIFIX_ONLY}
        )
        first, second, third, fourth = vae_config["block_out_channels"]
        widths = ((third, fourth), (second, fourth), (first, third), (first, second))
        for number, (inputs, outputs) in enumerate(widths, start=1):
            self.vae.decoder.add_module(f"skip_conv_{number}", nn.Conv2d(inputs, outputs, 1, bias=False))
        self.unet.set_attn_processor(
            {
                name: AcrossViews() if ".attn1." in name else ToFixedPrompt()
                for name in self.unet.attn_processors
            }
        )
        self.register_buffer("prompt", torch.zeros(1, 77, unet_config["cross_attention_dim"]))
        self._gamma = 0.0 if vae_config.get("ignore_skip") else vae_config.get("gamma", 1.0)
        self._signal_share = signal_share

    def encode(self, image: Float[Tensor, "1 3 h w"]) -> tuple[Float[Tensor, "1 8 h/8 w/8"], list[Tensor]]:
        """The posterior's mean and log-variance, and the input of each down block."""
        encoder, activations = self.vae.encoder, []
        x = encoder.conv_in(image.to(self.vae.dtype))
        for block in encoder.down_blocks:
            activations.append(x)
            x = block(x)
        x = encoder.conv_out(encoder.conv_act(encoder.conv_norm_out(encoder.mid_block(x))))
        return self.vae.quant_conv(x).float(), activations

    def latent(self, moments: Float[Tensor, "b 8 h w"]) -> Float[Tensor, "b 4 h w"]:
        """The posterior's mean. The authors draw a sample; the mean makes runs repeatable."""
        return self.vae.config.scaling_factor * moments.chunk(2, dim=1)[0]

    def skips(self, activations: Sequence[Tensor]) -> list[Tensor]:
        """What is added before each up block. It is the same for every candidate of a render."""
        numbered = enumerate(reversed(activations), start=1)
        return [self._gamma * getattr(self.vae.decoder, f"skip_conv_{number}")(x) for number, x in numbered]

    def denoise(
        self, render: Float[Tensor, "1 4 h w"], references: Float[Tensor, "k 4 h w"]
    ) -> Float[Tensor, "k 4 h w"]:
        """The render's clean latent, once for each reference."""
        pairs = torch.stack([render.expand_as(references), references], dim=1).flatten(0, 1)
        prompt = self.prompt.to(self.unet.dtype).expand(len(pairs), -1, -1)
        noise = self.unet(pairs.to(self.unet.dtype), TIMESTEP, prompt).sample[::2].float()
        return (render - (1 - self._signal_share) ** 0.5 * noise) / self._signal_share**0.5

    def decode(
        self, latent: Float[Tensor, "1 4 h w"], skips: Sequence[Tensor]
    ) -> Float[Tensor, "1 3 8*h 8*w"]:
        decoder = self.vae.decoder
        x = self.vae.post_quant_conv((latent / self.vae.config.scaling_factor).to(self.vae.dtype))
        x = decoder.mid_block(decoder.conv_in(x))
        for block, skip in zip(decoder.up_blocks, skips, strict=True):
            x = block(x + skip)
        return decoder.conv_out(decoder.conv_act(decoder.conv_norm_out(x))).float()
