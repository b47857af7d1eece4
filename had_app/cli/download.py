"""`had-studio download`."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import tyro
from rich import progress

from had_app.errors import UserError
from had_app.published.catalogue import CATALOGUE
from had_app.published.download import adopt, download


@dataclass(frozen=True)
class Download:
    """Fetch the published weights, which are for non-commercial use only. The gpu preset then uses them.

    Repeat an interrupted call to continue it. HAD_STUDIO_MODELS sets the folder that they are kept in.
    """

    models: tyro.conf.Positional[tuple[Literal["difix", "lvsm", "alexnet"], ...]] = ("difix", "lvsm")
    """alexnet is for `eval --lpips alex`."""
    accept_licence: bool = False
    """Agree to the terms without being asked."""
    source: Annotated[Path | None, tyro.conf.arg(name="from")] = None
    """Take one model from a file or folder that you fetched yourself."""
    mirror: str | None = None
    """Fetch from this URL, which serves a copy of the models' folder."""


def fetch(program: str, arguments: list[str]) -> None:
    options = tyro.cli(Download, prog=program, args=arguments)
    models = [CATALOGUE[name] for name in dict.fromkeys(options.models)]
    if options.source and len(models) != 1:
        raise UserError("--from takes one model. Name it: `had-studio download lvsm --from FILE`.")
    wanted = [model for model in models if options.source or model.missing()]
    for model in wanted:
        print(f"{model.title}, {model.size}, from {model.page}\n  {model.licence}")
    if wanted and not options.accept_licence and not _agrees():
        raise UserError("Nothing was fetched. To agree to these terms, answer y or pass --accept-licence.")

    columns = (
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TimeRemainingColumn(),
        "{task.description}",
    )
    with progress.Progress(*columns) as bar:
        tasks: dict[str, progress.TaskID] = {}

        def show(name: str, done: int, size: int | None) -> None:
            if name not in tasks:
                tasks[name] = bar.add_task(name, total=size)
            bar.update(tasks[name], completed=done)

        for model in wanted:
            if options.source:
                adopt(model, options.source)
            else:
                download(model, show, options.mirror)
    for model in models:
        print(f"{model.title} is in {model.folder}")


def _agrees() -> bool:
    return sys.stdin.isatty() and input("Do you agree to these terms? [y/N] ").strip().lower() in ("y", "yes")
