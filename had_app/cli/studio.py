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
    train-prior, train-scorer, download, doctor.
    """

    host: str = "127.0.0.1"
    """Address to listen on. Any but this computer's own adds a secret to the URL."""
    port: int = 8080
    """Port to listen on. If it is busy, the next free one is taken."""
    browser: bool = True
    """Open the page in a browser."""


def studio(program: str, arguments: list[str]) -> None:
    options = parse_run(Studio, program, arguments)

    from had_app.cli.report import loading, reported
    from had_app.scene.layouts import recognise
    from had_app.serving import check_address
    from had_app.studio.page import Page
    from had_app.training.messages import Event, Failed
    from had_app.training.run import Run

    def show_failure(event: Event) -> None:
        if isinstance(event, Failed):
            if not isinstance(event.error, UserError):
                traceback.print_exception(event.error)
            print(event, file=sys.stderr)

    assert options.path is not None and options.out is not None
    check_address(options.host, options.port)
    if not Run(options.out).has_checkpoint():
        recognise(options.path)  # A mistyped path should not open a tab.
    with Page(options.host, options.port) as page:
        print(f"Studio: {page.url} (Ctrl-C saves and quits)", flush=True)
        if options.browser:
            # Some browsers do not return until they are closed.
            Thread(target=webbrowser.open, args=(page.url,), daemon=True).start()
        try:
            with loading(page.report) as report:
                trainer = build_trainer(options, report, may_lack_scene=True)
        except UserError as error:
            page.fail(error, expect_tab=options.browser)
            raise

        from had_app.studio.app import StudioApp

        trainer.subscribe(show_failure)
        with StudioApp(page, trainer), reported(trainer, program):
            while True:
                time.sleep(1)
