"""Reading weight files strictly, and without running anything that they contain."""

import pickle
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn

from had_app.errors import UserError

_REMEDY = "Give the path of the right file, or delete this one and fetch it again (`had-studio download`)."


def bad_weights(path: Path, problem: str) -> UserError:
    return UserError(f"{path} {problem}. {_REMEDY}")


def read_tensors(path: Path) -> dict[str, Tensor]:
    """A safetensors file, or a torch checkpoint with its tensors at the top or under "model"."""
    try:
        if path.suffix not in (".pt", ".pth"):
            return load_file(path)
        content = torch.load(path, map_location="cpu", weights_only=True)
        return {
            key: value for key, value in content.get("model", content).items() if isinstance(value, Tensor)
        }
    except pickle.UnpicklingError as error:
        raise bad_weights(
            path, "is damaged, or holds more than plain tensors, so it is not opened"
        ) from error
    except (OSError, SafetensorError, RuntimeError, EOFError, AttributeError, LookupError) as error:
        raise bad_weights(path, f"cannot be read as weights ({error})") from error


def take(path: Path, tensors: Mapping[str, Tensor], key: str, shape: Sequence[int | None]) -> Tensor:
    """The tensor `key`, which must have this shape. None stands for any length."""
    if key not in tensors:
        raise bad_weights(path, f"lacks the tensor {key}")
    found = tuple(tensors[key].shape)
    if len(found) != len(shape) or any(
        want not in (None, have) for want, have in zip(shape, found, strict=True)
    ):
        raise bad_weights(path, f"has {key} in the shape {found}, where {tuple(shape)} is needed")
    return tensors[key]


def fill(module: nn.Module, path: Path, tensors: Mapping[str, Tensor]) -> None:
    """Give a module, which may be on the meta device, every one of its tensors. Others are ignored."""
    wanted = module.state_dict()
    found = {key: take(path, tensors, key, value.shape).to(value.dtype) for key, value in wanted.items()}
    module.load_state_dict(found, assign=True)
