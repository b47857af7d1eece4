"""Training several scenes under several settings, and tabulating their held-out scores.

Rows with equal settings share one run. Each run resumes by itself and keeps its scores beside it, so a
comparison can be interrupted, or split between processes that see the same folder.
"""

import csv
import hashlib
import io
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import msgspec
import torch
from filelock import FileLock

from had_app.config import Config
from had_app.errors import UserError
from had_app.files import write_atomically
from had_app.presets import changed, defused, read_toml
from had_app.published.catalogue import settle_models
from had_app.scene.photos import from_bytes
from had_app.training.generator import ViewGenerator
from had_app.training.lpips import LABELS, Lpips, Network
from had_app.training.metrics import Quality
from had_app.training.run import Run
from had_app.training.trainer import Trainer


@dataclass(frozen=True)
class Row:
    table: str
    name: str
    config: Config
    repair: bool


@dataclass(frozen=True)
class Result:
    quality: Quality
    score_error: float | None
    """The scorer's mean absolute error at the held-out poses."""


def read_rows(path: Path, base: Config, only: Sequence[str]) -> list[Row]:
    """Each TOML table is one of ours, and each of its entries a row's changes to `base`."""
    tables = read_toml(path)
    if unknown := set(only) - set(tables):
        raise UserError(f"{path} has no table {', '.join(sorted(unknown))}. It has {', '.join(tables)}.")
    rows = []
    for table in only or tables:
        entries = tables[table]
        if not isinstance(entries, dict) or not all(isinstance(entry, dict) for entry in entries.values()):
            raise UserError(
                f'{table} in {path} must be a table of rows such as "No prior" = {{ prior = "none" }}.'
            )
        for name, entry in entries.items():
            repair = bool(entry.pop("repair", False))
            rows.append(Row(table, name, settle_models(changed(base, **defused(entry))), repair))
    return rows


@dataclass(frozen=True)
class Comparison:
    folder: Path
    scenes: Sequence[Path]
    rows: Sequence[Row]
    seeds: Sequence[int]
    lpips: Network | None

    def jobs(self) -> list[tuple[Path, Config]]:
        configs = (changed(row.config, seed=seed) for row in self.rows for seed in self.seeds)
        return [(scene, config) for config in dict.fromkeys(configs) for scene in self.scenes]

    def run_for(self, scene: Path, config: Config) -> Run:
        digest = hashlib.sha256(repr((str(scene.resolve()), config)).encode()).hexdigest()[:10]
        return Run(self.folder / "runs" / f"{scene.resolve().name}-{digest}")

    def complete(self, folder: Path, config: Config, device: torch.device, lpips: Lpips | None) -> None:
        """Train and evaluate whatever is missing for this job."""
        run = self.run_for(folder, config)
        repairs = {row.repair for row in self.rows if changed(row.config, seed=config.seed) == config}
        scene = run.open_scene(folder, config)
        if run.has_checkpoint():
            run.require_scene(scene)
        if not (missing := [repair for repair in repairs if not self._result_path(run, repair).exists()]):
            return
        if not scene.held_out:
            raise UserError(f"{folder} has no held-out photos. Pass fewer --train-views.")
        with Trainer(scene, config, run) as trainer:
            trainer.wait()
        del trainer  # Its models would otherwise share the GPU with the next ones.
        score_error = None
        if "none" not in (config.prior, config.scorer):
            queries = run.state(device, views=False).queries(scene.photos)
            generator = ViewGenerator(config, device)
            views = (
                (generator.generate(queries, 0, photo.camera), photo) for photo in scene.held_out_photos()
            )
            misses = [
                (view.scores - (from_bytes(view.candidates) - photo.image).abs().mean(dim=1))
                .abs()
                .mean()
                .item()
                for view, photo in views
                if view is not None and view.scores is not None
            ]
            score_error = fmean(misses) if misses else None
        for repair in missing:
            quality = run.evaluate(scene, device, lpips=lpips, repair=config if repair else None).mean
            write_atomically(
                self._result_path(run, repair), msgspec.json.encode(Result(quality, score_error))
            )

    def write_tables(self) -> str:
        """Write `tables.md` and `results.csv` from the results so far, and return the Markdown."""
        columns = ["PSNR", "SSIM", LABELS[self.lpips] if self.lpips else "LPIPS", "Score MAE"]
        sheet, lines, table = io.StringIO(), [], None
        writer = csv.writer(sheet)
        writer.writerow(["Table", "Row", "Scene", "Seed", *columns])
        with FileLock(self.folder / ".lock"):
            for row in self.rows:
                results = {
                    (scene, seed): self._result(row, scene, seed)
                    for scene in self.scenes
                    for seed in self.seeds
                }
                for (scene, seed), values in results.items():
                    if values is not None:
                        writer.writerow(
                            [*map(_csv_text, (row.table, row.name, scene.resolve().name)), seed, *values]
                        )
                if row.table != table:
                    table = row.table
                    lines += [
                        "",
                        f"## {_markdown_text(table)}",
                        "",
                        f"| | {' | '.join(columns)} |",
                        "|---" * 5 + "|",
                    ]
                lines.append(f"| {_markdown_text(row.name)} | {' | '.join(_means(list(results.values())))} |")
            scenes = ", ".join(_markdown_text(scene.resolve().name) for scene in self.scenes)
            markdown = "\n".join([f"Held-out means over {scenes}; seeds {list(self.seeds)}.", *lines, ""])
            write_atomically(self.folder / "tables.md", markdown.encode())
            write_atomically(self.folder / "results.csv", sheet.getvalue().encode())
        return markdown

    def _result_path(self, run: Run, repair: bool) -> Path:
        return run.folder / f"scores-{'repaired' if repair else 'plain'}-{self.lpips or 'none'}.json"

    def _result(self, row: Row, scene: Path, seed: int) -> list[float | None] | None:
        path = self._result_path(self.run_for(scene, changed(row.config, seed=seed)), row.repair)
        if not path.exists():
            return None
        result = msgspec.json.decode(path.read_bytes(), type=Result)
        return [result.quality.psnr, result.quality.ssim, result.quality.lpips, result.score_error]


def _means(results: Sequence[Sequence[float | None] | None]) -> list[str]:
    """A mean over only some of the scenes would mislead, so an unfinished row shows none."""
    finished = [values for values in results if values is not None]
    if len(finished) < len(results):
        return ["unfinished"] * 4
    columns = ([value for value in column if value is not None] for column in zip(*finished, strict=True))
    return [f"{fmean(column):.3f}" if len(column) == len(results) else "-" for column in columns]


def _markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~])", r"\\\1", " ".join(text.split()))


def _csv_text(text: str) -> str:
    """A spreadsheet would run these as formulas."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text
