"""Building a prior or scorer that the user names as `module:Class`."""

import pkgutil
from typing import Any

import torch

from had_app.errors import UserError
from had_app.presets import CUSTOM


def build_plugin(name: str, flag: str, interface: type, device: torch.device) -> Any:
    if name == CUSTOM:
        raise UserError(
            f"These settings name a custom class, and files may not run code. Pass {flag} module:Class again."
        )
    if ":" not in name:
        raise UserError(f"{flag} {name} is not known. `had-studio train --help` lists the choices.")
    try:
        factory = pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"Cannot import {flag} {name} ({error}). Put its folder on PYTHONPATH.") from error
    plugin = factory(device)
    if not isinstance(plugin, interface):
        raise UserError(f"{flag} {name} does not implement {interface.__module__}.{interface.__name__}.")
    return plugin
