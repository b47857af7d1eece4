"""A trainer's events in the terminal."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress
from rich.console import Console

from had_app.training import messages as m
from had_app.training.trainer import Trainer

_LOG_LINES = 20
"""How many progress lines a run prints where there is no terminal to redraw a bar in."""


@contextmanager
def reported(trainer: Trainer, program: str) -> Iterator[None]:
    """Run the trainer under a progress bar. On leaving, save it and say how to go on."""
    # File names and messages are printed as they are, never read as markup.
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    columns = (progress.BarColumn(bar_width=12), progress.TextColumn("{task.description}", markup=False))
    bar = progress.Progress(
        *columns, console=console, refresh_per_second=4, transient=True, disable=not console.is_terminal
    )
    task = bar.add_task("Starting (the first run compiles its kernels)", total=None)
    latest: m.Progress | None = None

    def show(event: m.Event) -> None:
        nonlocal latest
        match event:
            case m.Progress(step=step, steps=steps):
                bar.update(task, completed=step, total=steps, description=str(event))
                if bar.disable and latest and step * _LOG_LINES // steps > latest.step * _LOG_LINES // steps:
                    console.print(str(event))
                latest = event
            case m.Notice(text):
                console.print(f"Note: {text}")
            case m.Finished():
                console.print(f"{event} The splats are in {trainer.run.ply}")

    trainer.subscribe(show)
    try:
        with bar, trainer:
            yield
    except KeyboardInterrupt:
        if latest and latest.phase == "stopped" and latest.step < latest.steps:
            folder = shlex.quote(str(trainer.run.folder))
            console.print(f"Saved at step {latest.step}. To continue: {program} {folder}")
        raise
