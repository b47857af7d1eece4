"""Checkpoints in the published layouts, filled by the rule that the golden vectors were made with."""

import json
import math
import string
import zlib
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import save_file

GOLDEN = Path(__file__).parent / "golden"


def golden_json(name):
    return json.loads((GOLDEN / f"{name}.json").read_text())


def ruled(key, shape):
    if key.endswith("num_batches_tracked"):
        return torch.zeros(shape, dtype=torch.int64)
    u = np.random.RandomState(zlib.crc32(key.encode())).uniform(-1, 1, size=shape)
    if key.endswith("running_var"):
        u = 1 + 0.5 * u
    elif len(shape) >= 2:
        u *= math.sqrt(3 / math.prod(shape[1:]))
    else:
        u = 1 + 0.2 * u if key.endswith(".weight") else 0.1 * u
    return torch.from_numpy(u.astype(np.float32))


def ruled_tensors(manifest):
    return {key: ruled(key, shape) for key, shape in manifest.items()}


def write_lvsm(path):
    torch.save({"model": ruled_tensors(golden_json("scorer_tiny")["keys"]), "param_update_step": 10000}, path)
    return path


def write_difix(folder):
    from transformers import CLIPTextConfig, CLIPTextModel

    tiny, hub = golden_json("difix_tiny"), golden_json("difix_hub_configs")
    letters = [*string.ascii_lowercase, *(f"{letter}</w>" for letter in string.ascii_lowercase)]
    vocabulary = ["!", *letters, "re", "<|startoftext|>", "<|endoftext|>"]
    sizes = {"hidden_size": 24, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 2}
    text = hub["text_encoder/config.json"] | sizes | {"vocab_size": len(vocabulary)}
    documents = {
        "unet/config.json": tiny["unet_config"],
        "vae/config.json": tiny["vae_config"],
        "scheduler/scheduler_config.json": hub["scheduler/scheduler_config.json"],
        "text_encoder/config.json": text,
        "tokenizer/vocab.json": {token: index for index, token in enumerate(vocabulary)},
        "tokenizer/tokenizer_config.json": {"pad_token": "!", "model_max_length": 77},
        "tokenizer/special_tokens_map.json": {"pad_token": "!"},
    }
    for name, document in documents.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps(document))
    (folder / "tokenizer/merges.txt").write_text("#version: 0.2\nr e\n")
    (folder / "LICENSE.txt").write_text("Made-up weights.")
    (folder / "unet/unet_2d_condition.py").write_text("raise SystemExit('remote code was run')")
    encoder = CLIPTextModel(CLIPTextConfig(**text)).state_dict()
    text_keys = {f"text_model.{key}": value.shape for key, value in encoder.items()}
    save_file(ruled_tensors(text_keys), folder / "text_encoder/model.safetensors")
    for part in ("unet", "vae"):
        save_file(ruled_tensors(tiny[f"{part}_keys"]), folder / part / "diffusion_pytorch_model.safetensors")
    return folder
