"""Loading Difix from a folder laid out like `nvidia/difix_ref`. None of that folder's code is run.

diffusers' own loader would return normally with much of the decoder left random, because the file's
decoder is wrapped in LoRA adapters.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from diffusers import DDPMScheduler
from jaxtyping import Float
from torch import Tensor, nn

from had_app.priors.difix.network import TIMESTEP, Difix
from had_app.published.weights import bad_weights, fill, read_tensors, take

PROMPT = "remove degradation"
_WEIGHTS = "diffusion_pytorch_model.safetensors"
_LORA_ALPHA = 8
"""peft's default. The authors never set it, and the file does not store it."""


def load_difix(folder: Path) -> Difix:
    """In float32, on the CPU."""
    unet, vae, scheduler = (
        _read_json(folder / name)
        for name in ("unet/config.json", "vae/config.json", "scheduler/scheduler_config.json")
    )
    try:
        signal_share = DDPMScheduler.from_config(scheduler).alphas_cumprod[TIMESTEP].item()
        with torch.device("meta"):
            network = Difix(unet, vae, signal_share)
        rank = vae["lora_rank"]
    except (LookupError, TypeError, ValueError) as error:
        raise bad_weights(folder, f"does not hold Difix's configuration files ({error!r})") from error
    path = folder / "vae" / _WEIGHTS
    fill(network.vae, path, merge_lora(network.vae, path, read_tensors(path), rank))
    path = folder / "unet" / _WEIGHTS
    fill(network.unet, path, read_tensors(path))
    network.prompt = _encode_prompt(folder, network.prompt.shape)
    return network.eval().requires_grad_(False)


def lora_targets(vae: Any) -> dict[str, nn.Module]:
    """Every convolution and linear layer of the decoder is adapted."""
    modules = vae.decoder.named_modules(prefix="decoder")
    return {name: module for name, module in modules if isinstance(module, nn.Conv2d | nn.Linear)}


def merge_lora(vae: Any, path: Path, tensors: Mapping[str, Tensor], rank: int) -> dict[str, Tensor]:
    merged = dict(tensors)
    for name, module in lora_targets(vae).items():
        for part, value in module.state_dict().items():
            merged[f"{name}.{part}"] = take(path, tensors, f"{name}.base_layer.{part}", value.shape).float()
        base = merged[f"{name}.weight"]
        outputs, *inputs = base.shape
        down = take(path, tensors, f"{name}.lora_A.vae_skip.weight", (rank, *inputs))
        up = take(path, tensors, f"{name}.lora_B.vae_skip.weight", (outputs, rank, *[1] * (base.ndim - 2)))
        change = up.float().flatten(1) @ down.float().flatten(1)
        merged[f"{name}.weight"] = base + _LORA_ALPHA / rank * change.view_as(base)
    return merged


@torch.no_grad()
def _encode_prompt(folder: Path, shape: torch.Size) -> Float[Tensor, "1 77 text"]:
    """Run the text encoder once; only its result is kept."""
    from transformers import CLIPTextConfig, CLIPTextModel, CLIPTokenizer

    config = _read_json(folder / "text_encoder/config.json")
    path = folder / "text_encoder/model.safetensors"
    for name in ("vocab.json", "merges.txt", "tokenizer_config.json"):
        if not (folder / "tokenizer" / name).is_file():  # The tokenizer would quietly use defaults.
            raise bad_weights(folder / "tokenizer" / name, "cannot be read (it is missing)")
    try:
        tokenizer = CLIPTokenizer.from_pretrained(folder / "tokenizer", local_files_only=True)
        ids = tokenizer(PROMPT, padding="max_length", max_length=shape[1], return_tensors="pt").input_ids
        with torch.device("meta"):
            encoder = CLIPTextModel(CLIPTextConfig(**config))
    except Exception as error:  # The tokenizer's native parser raises nothing more specific.
        raise bad_weights(folder, f"has an unusable tokenizer or text encoder ({error})") from error
    fill(nn.ModuleDict({"text_model": encoder}), path, read_tensors(path))
    prompt = encoder(ids, position_ids=torch.arange(shape[1])[None]).last_hidden_state
    return take(path, {"its output": prompt}, "its output", shape)


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise bad_weights(path, f"cannot be read ({error})") from error
