"""Where a step falls in the run, and how many steps go to novel views and to haze.

A two-stage run has a whole schedule on the photos alone, then a second one with rounds. Usually the first
stage is empty.
"""

from had_app.config import Config, LossConfig

_CLOSE = 0.4
"""Of the gap that earns novel views their full share. Photos closer than this pin the scene down."""
_FEW_PHOTOS = 9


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


def novel_share(settings: LossConfig, views: int, photos: int, gap: float) -> float:
    """Of the draws. A generated view must not come up more often than a real one. And photos that are many
    or close together leave little to guess, so steps are better spent on them."""
    fewness = min(1, _FEW_PHOTOS / photos) if settings.full_share_gap else 1
    return min(settings.novel_share * _sparseness(settings, gap) * fewness, views / (views + photos))


def ambiguity(settings: LossConfig, gap: float) -> float:
    """1, falling towards 0 where photos are very close together."""
    return max(1e-3, _sparseness(settings, gap / _CLOSE))


def _sparseness(settings: LossConfig, gap: float) -> float:
    return min(1, gap / settings.full_share_gap) if settings.full_share_gap else 1
