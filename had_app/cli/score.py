"""`had-studio score`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from had_app.cli.options import Settings, parse_settings, ready_device, require_new_folder
from had_app.config import Config
from had_app.errors import UserError

if TYPE_CHECKING:
    from had_app.scene.load import Scene
    from had_app.scene.npz import Generated

_QUICK_STEPS = 800


@dataclass(frozen=True, kw_only=True)
class Score(Settings):
    """Score, fuse and mask generated pictures from any source.

    A run supplies its splats. For a scene, the built-in scorer first fits some for --steps steps.
    """

    path: tyro.conf.Positional[Path] = tyro.MISSING
    """A scene, a run, or an .npz in the layout of HAD's authors."""
    images: tyro.conf.Positional[tuple[Path, ...]] = ()
    """Generated pictures of one pose. An .npz holds its own."""
    to: Path = tyro.MISSING
    """A new folder for the heatmaps, the scores, the fused picture and the mask."""
    pose: str | None = None
    """The name of the scene's photo with that pose, or a JSON file with one frame as in transforms.json."""


def score(program: str, arguments: list[str]) -> None:
    options = parse_settings(Score, program, arguments, steps=_QUICK_STEPS)
    require_new_folder(options.to)

    from had_app.scene.load import scene_of_photos
    from had_app.scene.npz import read_npz
    from had_app.training.judging import Judge
    from had_app.training.run import Run

    config, queries, run = options.config, None, Run(options.path)
    device = ready_device(config.device)
    if options.path.suffix.lower() == ".npz":
        if options.images or options.pose:
            raise UserError(f"{options.path} holds its own pictures and poses. Name no others.")
        photos, groups = read_npz(options.path)
        scene = scene_of_photos(options.path, photos, config.max_side)
    else:
        scene, groups = _from_files(options, run.config() if run.exists() else config)
        queries = run.state(device, views=False).queries(scene.photos) if run.exists() else None
    judge = Judge(scene, config, device, queries)
    for number, group in enumerate(groups, start=1):
        folder = options.to / f"pose-{number}" if len(groups) > 1 else options.to
        masked = judge.write(replace(group, camera=scene.frame.camera_from_input(group.camera)), folder)
        print(f"Wrote {folder}: {masked:.1%} of the fused picture is masked.")


def _from_files(options: Score, config: Config) -> "tuple[Scene, list[Generated]]":
    from had_app.scene.load import make_scene, read_capture
    from had_app.scene.splits import choose_split
    from had_app.training.judging import find_pose, read_generated
    from had_app.training.run import Run

    if not options.images or options.pose is None:
        raise UserError(
            "Name the generated pictures after PATH, and say where they were seen from with --pose."
        )
    run = Run(options.path)
    folder = run.scene_path() if run.exists() else options.path
    capture = read_capture(folder, config.data.photo_folder, run.poses if run.poses.is_dir() else None)
    generated = read_generated(options.images, find_pose(options.pose, capture, config.max_side))
    if run.exists():
        return run.scene(), [generated]
    split = choose_split(
        folder, [shot.for_testing for shot in capture.shots], config.train_views, config.data.split
    )
    # The photo that lends its pose is not also evidence.
    split = replace(split, train_ids=[i for i in split.train_ids if capture.shots[i].name != options.pose])
    return make_scene(folder, capture, split, config.max_side, config.data), [generated]
