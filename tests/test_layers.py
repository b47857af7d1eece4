"""Imports point one way."""

import ast
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / "had_app"
LAYERS = [
    {"__main__"},
    {"cli"},
    {"studio", "api"},
    {"exports", "learning"},
    {"training"},
    {"priors", "scorers"},
    {"multiview"},
    {"raster"},
    {"splats"},
    {"scene"},
    {"published"},
]
"""Each may use those below it. The package's other top-level modules come last, and may use each other."""


def rank(name):
    return next((index for index, layer in enumerate(LAYERS) if name in layer), len(LAYERS))


def imported(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_every_subpackage_has_a_layer():
    assert {path.parent.name for path in PACKAGE.glob("*/__init__.py")} <= set().union(*LAYERS)


def test_no_module_imports_from_a_layer_above_or_beside_it():
    wrong = []
    for path in PACKAGE.rglob("*.py"):
        own = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        for name in (name.split(".")[1] for name in imported(path) if name.startswith("had_app.")):
            if name != own and rank(name) <= rank(own) and rank(name) < len(LAYERS):
                wrong.append(f"{path.relative_to(PACKAGE)} imports {name}")
    assert not wrong


def test_only_one_module_imports_pycolmap():
    assert not [
        path for path in PACKAGE.rglob("*.py") if any("pycolmap" in n.split(".")[0] for n in imported(path))
    ]
