"""`had-studio train`."""

from dataclasses import dataclass

from had_app.cli.options import RunOptions, build_trainer, parse_run


@dataclass(frozen=True, kw_only=True)
class Train(RunOptions):
    """Train without a browser."""


def train(program: str, arguments: list[str]) -> None:
    options = parse_run(Train, program, arguments)

    from had_app.cli.report import loading, reported

    with loading() as report:
        trainer = build_trainer(options, report)
    with reported(trainer, program):
        trainer.wait()
