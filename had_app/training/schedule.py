"""Where a step falls in the run.

A two-stage run has a whole schedule on the photos alone, then a second one with rounds. Usually the first
stage is empty.
"""

from had_app.config import Config


def first_stage_steps(config: Config) -> int:
    return int(config.rounds.first_stage * config.steps)


def stage_steps(config: Config, step: int) -> range:
    """The steps of the stage that `step` belongs to."""
    first = first_stage_steps(config)
    return range(first) if step < first else range(first, config.steps)


def round_steps(config: Config) -> list[int]:
    """A round comes just before each of these steps."""
    stage = stage_steps(config, config.steps)
    return sorted({stage.start + round(share * len(stage)) for share in config.rounds.at} - {config.steps})
