import os
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from weight_files import write_difix, write_lvsm

from had_app.resources import DEMO_SCENE
from had_app.scene.load import load_scene
from had_app.training.run import Run

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

SHARED = Path(__file__).resolve().parents[2] / "shared"


def require(present, reason):
    """Skip where something optional is absent, except in CI, which must have it."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def shared():
    require(SHARED.is_dir(), "the real captures are not in ../shared")
    return SHARED


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("no CUDA device")
    return torch.device(request.param)


@pytest.fixture(scope="session")
def demo():
    """The bundled scene, small, with nine training photos."""
    return load_scene(DEMO_SCENE, max_side=96, train_views=9)


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run")


@pytest.fixture(autouse=True)
def models_folder(tmp_path, monkeypatch):
    """No test sees or touches the weights that the user has downloaded."""
    monkeypatch.setenv("HAD_STUDIO_MODELS", str(tmp_path / "models"))
    return tmp_path / "models"


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """The `published` settings for tiny checkpoints."""
    folder = tmp_path_factory.mktemp("published")
    return {"difix": str(write_difix(folder / "difix")), "lvsm": str(write_lvsm(folder / "ckpt_1.pt"))}
