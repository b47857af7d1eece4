"""`had-studio [PATH]`."""

import sys
import time
import traceback
import webbrowser
from dataclasses import dataclass
from threading import Thread

from had_app.cli.options import RunOptions, build_trainer, parse_run
from had_app.errors import UserError


@dataclass(frozen=True, kw_only=True)
class Studio(RunOptions):
    """Turn a few photos into Gaussian splats, and watch and steer it in the browser.

    Other commands, each with its own --help: train, eval, export, render, score, compare, curate,
    train-prior, train-scorer, download.
    """

    host: str = "127.0.0.1"
    """Address to listen on. Any but this computer's own adds a secret to the URL."""
    port: int = 8080
    """Port to listen on. If it is busy, the next free one is taken."""
    browser: bool = True
    """Open the page in a browser."""


def studio(program: str, arguments: list[str]) -> None:
    options = parse_run(Studio, program, arguments)

    from had_app.studio.guard import check_address

    check_address(options.host, options.port)
    trainer = build_trainer(options)

    from had_app.cli.report import reported
    from had_app.studio.app import StudioApp
    from had_app.training.messages import Event, Failed

    def show_failure(event: Event) -> None:
        if isinstance(event, Failed):
            if not isinstance(event.error, UserError):
                traceback.print_exception(event.error)
            print(event, file=sys.stderr)

    trainer.subscribe(show_failure)
    with StudioApp(trainer, host=options.host, port=options.port) as app:
        print(f"Studio: {app.url} (Ctrl-C saves and quits)", flush=True)
        if options.browser:
            # Some browsers do not return until they are closed.
            Thread(target=webbrowser.open, args=(app.url,), daemon=True).start()
        with reported(trainer, program):
            while True:
                time.sleep(1)
