"""Settings as TOML: the bundled presets, a user's own, and a run's `config.toml`."""

import dataclasses
import tomllib
from pathlib import Path
from typing import Any

import msgspec
import tomli_w

from had_app.config import Config
from had_app.errors import UserError
from had_app.resources import PRESETS

CUSTOM = "custom"
"""Stands for a `module:Class` read from a file. Files may come from strangers, so it is never imported."""


def load_preset(name: str, *, base: str = "cpu") -> Config:
    """A bundled preset, or a TOML file whose missing settings come from the preset `base`."""
    bundled = {path.stem: path for path in sorted(PRESETS.glob("*.toml"))}
    path = bundled.get(name, Path(name))
    if not path.is_file():
        raise UserError(f"There is no preset {name}. Use {', '.join(bundled)} or the path of a TOML file.")
    table = read_toml(path)
    for place in ("scene", "scene_from_run"):  # So a run's config.toml also serves as a preset.
        table.pop(place, None)
    return _convert(_merged(read_toml(bundled[base]), defused(table)), str(path))


def defused(table: dict[str, Any]) -> dict[str, Any]:
    """Settings from a file, without any class that they name."""
    return table | {key: CUSTOM for key in ("prior", "scorer") if ":" in str(table.get(key))}


def changed(config: Config, **settings: Any) -> Config:
    """A checked copy of `config`. A group takes a dict: `changed(config, steps=500, rounds={"poses": 8})`."""
    return _convert(_merged(dataclasses.asdict(config), settings), "The settings")


def differences(a: Config, b: Config) -> set[str]:
    """The dotted names of the settings that differ."""
    first, second = (_flattened(dataclasses.asdict(config)) for config in (a, b))
    return {name for name in first if first[name] != second[name]}


def to_toml(config: Config, places: dict[str, str]) -> str:
    # TOML has no null, and an absent setting reads back as None.
    settings = dataclasses.asdict(
        config, dict_factory=lambda items: {k: v for k, v in items if v is not None}
    )
    return tomli_w.dumps(places | settings)


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read {path} ({error}). It must be TOML, saved as UTF-8.") from error


def _merged(base: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    return base | {
        key: base[key] | value if isinstance(value, dict) and isinstance(base.get(key), dict) else value
        for key, value in changes.items()
    }


def _convert(table: dict[str, Any], source: str) -> Config:
    remedy = "`had-studio train --help` lists the settings."
    try:
        config = msgspec.convert(table, Config)
    except msgspec.ValidationError as error:
        problem, _, place = str(error).partition(" - at `$.")
        raise UserError(f"{source}: {place.rstrip('`')} is not valid ({problem}). {remedy}") from error
    if unknown := _flattened(table).keys() - _flattened(dataclasses.asdict(config)).keys():
        raise UserError(f"{source}: there is no setting {', '.join(sorted(unknown))}. {remedy}")
    return config


def _flattened(table: dict[str, Any]) -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in table.items():
        flat |= (
            {f"{key}.{name}": each for name, each in value.items()}
            if isinstance(value, dict)
            else {key: value}
        )
    return flat
