"""`had-studio doctor`."""

import platform
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version

import tyro

from had_app.errors import UserError
from had_app.published.catalogue import CATALOGUE, Published

_REINSTALL = "Install HAD Studio again, into a new environment."


@dataclass(frozen=True)
class Doctor:
    """Try each part on this computer, and say how to mend what does not work."""


class _Optional(Exception):
    """Something that is absent, but not needed."""


def doctor(program: str, arguments: list[str]) -> None:
    tyro.cli(Doctor, prog=program, args=arguments)
    print(f"HAD Studio {version('had-studio')}, Python {platform.python_version()}, {platform.platform()}")
    checks: dict[str, Callable[[], str]] = {
        "CPU kernels": _cpu,
        "GPU": _gpu,
        "Built-in models": _built_in,
        **{model.title: partial(_published, model) for model in CATALOGUE.values()},
        "Pose solver": _solver,
        "Video": _video,
    }
    faults = 0
    for name, check in checks.items():
        try:
            verdict, text = "ok", check()
        except _Optional as absence:
            verdict, text = "absent", str(absence)
        except Exception as error:
            faults += 1
            verdict = "FAULT"
            text = str(error) if isinstance(error, UserError) else f"{error!r}. {_REINSTALL}"
        print(f"{verdict:7}{name}: {text}", flush=True)
    if faults:
        raise UserError(f"{faults} of these do not work.")


def _cpu() -> str:
    import numpy as np

    from had_app.raster.render import render
    from had_app.scene.camera import Camera
    from had_app.splats.splats import splats_from_points
    from had_app.threads import THREADS

    splats = splats_from_points(np.eye(3), np.ones((3, 3)), sh_degree=0, opacity=0.5, scale=0.1)
    if not 0.45 < render(splats, Camera(np.eye(4), 16, 16, 8, 8, 16, 16)).alpha[8, 8] < 0.51:
        raise UserError(f"They draw a wrong picture. {_REINSTALL}")
    return f"Numba {version('numba')} on {THREADS} threads."


def _gpu() -> str:
    import torch

    from had_app.raster.render import check_backend

    if torch.cuda.is_available():
        check_backend(torch.device("cuda"))
        card = torch.cuda.get_device_properties(0)
        return f"{card.name} with {card.total_memory / 1e9:.0f} GB, through gsplat {version('gsplat')}."
    if shutil.which("nvidia-smi") is None:
        raise _Optional("There is no NVIDIA driver, so training uses the CPU.")
    remedy = "Update the NVIDIA driver." if torch.version.cuda else "Install a CUDA build from pytorch.org."
    raise _Optional(f"There is an NVIDIA driver, but torch {torch.__version__} finds no GPU. {remedy}")


def _built_in() -> str:
    import torch

    from had_app.priors.builtin import PriorNetwork
    from had_app.resources import WEIGHTS
    from had_app.scorers.builtin import ScorerNetwork

    PriorNetwork.load(WEIGHTS / "prior.safetensors", torch.device("cpu"))
    ScorerNetwork.load(WEIGHTS / "scorer.safetensors", torch.device("cpu"))
    return "The prior and the scorer load."


def _published(model: Published) -> str:
    if model.missing():
        raise _Optional(f"`had-studio download {model.name}` fetches it ({model.size}).")
    return f"Its files are in {model.folder}."


def _solver() -> str:
    from had_app.isolation import isolated

    failure = f"pycolmap does not load ({{cause}}). Most scenes need it. {_REINSTALL}"
    return isolated(_solver_version, failure=failure, patience=60)


def _solver_version() -> str:
    from had_app.scene.native import pycolmap

    return f"pycolmap {pycolmap.__version__}."


def _video() -> str:
    import imageio_ffmpeg

    try:
        return f"ffmpeg {imageio_ffmpeg.get_ffmpeg_version()}."
    except (RuntimeError, OSError) as error:
        raise UserError("There is no ffmpeg. Install it, and put it on the PATH.") from error
