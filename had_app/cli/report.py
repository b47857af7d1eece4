"""A trainer's events in the terminal."""

import shlex
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich import progress
from rich.console import Console
from rich.live import Live
from rich.text import Text

from had_app.isolation import Report
from had_app.training import messages as m
from had_app.training.trainer import Trainer

_LOG_LINES = 20
"""How many progress lines a run prints where there is no terminal to redraw a bar in."""


def _console() -> Console:
    """File names and messages are printed as they are, never read as markup."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


@contextmanager
def loading(also: Report | None = None) -> Iterator[Report]:
    """Show how far loading has come. Without a terminal, each stage is printed once."""
    console, stages = _console(), set()
    with (
        Live(console=console, transient=True, redirect_stderr=False)
        if console.is_terminal
        else nullcontext() as live
    ):

        def report(text: str) -> None:
            if also:
                also(text)
            if live:
                live.update(Text(text))
            elif (stage := text.partition(":")[0]) not in stages:
                stages.add(stage)
                console.print(stage)

        yield report


@contextmanager
def reported(trainer: Trainer, program: str) -> Iterator[None]:
    """Run the trainer under a progress bar. On leaving, save it and say how to go on."""
    console = _console()
    columns = (progress.BarColumn(bar_width=12), progress.TextColumn("{task.description}", markup=False))
    bar = progress.Progress(
        *columns, console=console, refresh_per_second=4, transient=True, disable=not console.is_terminal
    )
    task = bar.add_task("Starting (the first run compiles its kernels)", total=None)
    latest: m.Progress | None = None
    outcome = ""

    def show(event: m.Event) -> None:
        nonlocal latest, outcome
        match event:
            case m.Progress(step=step, steps=steps):
                bar.update(task, completed=step, total=steps, description=str(event))
                if bar.disable and latest and step * _LOG_LINES // steps > latest.step * _LOG_LINES // steps:
                    console.print(str(event))
                latest = event
                if step < steps:
                    outcome = ""
            case m.Notice(text):
                console.print(f"Note: {text}")
            case m.Finished() if str(event) != outcome:  # It comes again after every edit.
                outcome = str(event)
                console.print(f"{outcome} The splats are in {trainer.run.ply}")

    trainer.subscribe(show)
    try:
        with bar, trainer:
            yield
    except KeyboardInterrupt:
        if latest and latest.phase == "stopped" and latest.step < latest.steps:
            folder = shlex.quote(str(trainer.run.folder))
            console.print(f"Saved at step {latest.step}. To continue: {program} {folder}")
        raise
