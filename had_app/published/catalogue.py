"""The published weights: where they come from, on what terms, and where they are kept."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from platformdirs import user_data_path

from had_app.config import Config
from had_app.errors import UserError


def models_folder() -> Path:
    return Path(
        os.environ.get("HAD_STUDIO_MODELS") or user_data_path("had-studio", appauthor=False) / "models"
    )


@dataclass(frozen=True)
class RemoteFile:
    name: str
    url: str
    sha256: str = ""
    """The hash, or its first digits, where one is published."""


@dataclass(frozen=True)
class Published:
    name: str
    title: str
    size: str
    licence: str
    page: str
    """Where a person can fetch it by hand."""
    files: tuple[RemoteFile, ...]

    @property
    def folder(self) -> Path:
        return models_folder() / self.name

    @property
    def path(self) -> Path:
        """Its one file, or the folder of its several."""
        return self.folder / self.files[0].name if len(self.files) == 1 else self.folder

    def missing(self) -> list[RemoteFile]:
        return [file for file in self.files if not (self.folder / file.name).is_file()]

    def locate(self, given: str | None = None) -> Path:
        """The path that the user gave, or else the downloaded copy."""
        if given is not None:
            if not Path(given).exists():
                raise UserError(f"{given} does not exist. It should be the weights of {self.title}.")
            return Path(given)
        if self.missing():
            raise UserError(f"{self.title} is not in {self.folder}. Run `had-studio download {self.name}`.")
        return self.path


_DIFIX_FILES = "https://huggingface.co/nvidia/difix_ref/resolve/d4830559772a5795c9d136302c5b197d6418d3fb"
_SCORER_ID = "1004LRTsUr0k1D42Ivcg2Q2Zbzjx2mVCg"

DIFIX = Published(
    name="difix",
    title="Difix (nvidia/difix_ref)",
    size="5.2 GB",
    licence="NVIDIA License: non-commercial, for research or evaluation only. "
    "Its SD-Turbo base adds the Stability AI Community License.",
    page="https://huggingface.co/nvidia/difix_ref",
    # The repository's Python files are left out on purpose: none of its code is run.
    files=tuple(
        RemoteFile(name, f"{_DIFIX_FILES}/{name}")
        for name in (
            "LICENSE.txt",
            "scheduler/scheduler_config.json",
            "tokenizer/vocab.json",
            "tokenizer/merges.txt",
            "tokenizer/tokenizer_config.json",
            "tokenizer/special_tokens_map.json",
            "text_encoder/config.json",
            "text_encoder/model.safetensors",
            "vae/config.json",
            "vae/diffusion_pytorch_model.safetensors",
            "unet/config.json",
            "unet/diffusion_pytorch_model.safetensors",
        )
    ),
)
LVSM = Published(
    name="lvsm",
    title="HAD's LVSM scorer",
    size="0.7 GB or more",
    licence="Non-commercial: LVSM is under CC BY-NC-SA 4.0, and HAD's authors state no licence of their own.",
    page=f"https://drive.google.com/file/d/{_SCORER_ID}/view",
    files=(
        RemoteFile(
            "ckpt_0000000000010000.pt",
            f"https://drive.usercontent.google.com/download?id={_SCORER_ID}&export=download&confirm=t",
            "dd272986eaded1eee8058af4cc619ec94c0dab320942e2549db6d1ea84a2acce",
        ),
    ),
)
_ALEXNET_URL = "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
ALEXNET = Published(
    name="alexnet",
    title="AlexNet, for LPIPS",
    size="0.24 GB",
    licence="torchvision's ImageNet weights. ImageNet's own terms are non-commercial.",
    page=_ALEXNET_URL,
    files=(RemoteFile("alexnet-owt-7be5be79.pth", _ALEXNET_URL, "7be5be79"),),
)
CATALOGUE = {model.name: model for model in (DIFIX, LVSM, ALEXNET)}


def settle_models(config: Config) -> Config:
    """Replace each `auto` with the published model if it is at hand, and with the built-in one if not."""

    def settle(choice: str, model: Published, given: str | None) -> str:
        return choice if choice != "auto" else model.name if given or not model.missing() else "builtin"

    return replace(
        config,
        prior=settle(config.prior, DIFIX, config.published.difix),
        scorer=settle(config.scorer, LVSM, config.published.lvsm),
    )
