"""Where the demo, the built-in weights and the presets are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package; a checkout keeps them at its top level.
_ROOT = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

DEMO_SCENE = _ROOT / "assets" / "demo"
WEIGHTS = _ROOT / "assets" / "weights"
PRESETS = _ROOT / "presets"
