"""The tab that follows training: plots, speed, memory, and what is running."""

import time
from statistics import fmean

import numpy as np
import psutil
import torch

from had_app.scene.develop import load_photo
from had_app.scene.photos import Photo
from had_app.scene.points import spread_over
from had_app.studio import pictures
from had_app.studio.board import Board
from had_app.studio.viewport import Viewport
from had_app.training import messages as m
from had_app.training.drawing import plain
from had_app.training.metrics import evaluate

_MAX_POINTS = 300
_PSNR_PHOTOS, _PSNR_SHARE = 4, 0.015
_PLOT_SECONDS = 2.0


class _Plot:
    def __init__(self, board: Board, title: str, color: str, visible: bool = True) -> None:
        self._points: list[tuple[int, float]] = []
        self._drawn = True
        self._handle = board.gui.add_uplot(
            (np.zeros(1), np.full(1, np.nan)),
            ({"label": "Step"}, {"label": title, "stroke": color, "width": 2}),
            title=title,
            scales={"x": {"time": False}},
            legend={"show": False},
            height=120,
            visible=visible,
        )

    def add(self, step: int, value: float) -> None:
        """It replaces any at or after this step, as when a round is undone."""
        if self._points[-1:] != [(step, value)]:
            points = [point for point in self._points if point[0] < step]
            self._points, self._drawn = [*points[:: 1 + (len(points) > _MAX_POINTS)], (step, value)], False

    def draw(self) -> None:
        if not self._drawn:
            self._handle.data, self._drawn = tuple(np.array(self._points, dtype=float).T.copy()), True


class Plots:
    def __init__(self, board: Board, viewport: Viewport) -> None:
        self._board, self._viewport = board, viewport
        self._facts = board.gui.add_html("")
        self._loss = _Plot(board, "Loss on photos", "#56b4e9")
        self._masked = _Plot(board, "Masked share, %", "#ff00c8", board.generates)
        count = min(_PSNR_PHOTOS, len(board.scene.held_out))
        self._psnr = _Plot(board, f"PSNR on {count} held-out photos, dB", "#e69f00", count > 0)
        self._photos: list[Photo] = []
        self._measured: m.Snapshot | None = None
        self._measure_at = self._plot_at = 0.0
        board.inbox.slow_redraws.append(self._redraw)

    def hear(self, progress: m.Progress) -> None:
        if progress.loss is not None:
            self._loss.add(progress.step, progress.loss)

    def _redraw(self) -> None:
        board, progress = self._board, self._board.progress
        if progress is None or time.monotonic() < self._plot_at:
            return
        self._plot_at = time.monotonic() + _PLOT_SECONDS
        if shares := board.masked_shares():
            self._masked.add(progress.step, 100 * fmean(shares.values()))
        self._measure(progress)
        for plot in (self._loss, self._masked, self._psnr):
            plot.draw()
        memory = f"{psutil.Process().memory_info().rss / 1e9:.1f} GB"
        if board.trainer.device.type == "cuda":
            memory += f", and {torch.cuda.memory_reserved() / 1e9:.1f} GB on the GPU"
        rate = f"{progress.steps_per_second:.0f} steps a second, " if progress.steps_per_second else ""
        facts = {
            "Speed": rate + progress.activity,
            "Memory": memory,
            "Using": board.trainer.description,
            "Saved in": str(board.trainer.run.folder),
        }
        self._facts.content = pictures.table(facts.items())

    def _measure(self, progress: m.Progress) -> None:
        scene, snapshot, started = self._board.scene, self._viewport.snapshot, time.monotonic()
        waiting = progress.phase in ("training", "generating") and started < self._measure_at
        if not scene.held_out or snapshot is None or snapshot is self._measured or waiting:
            return
        self._measured = snapshot
        self._photos = self._photos or [
            load_photo(shot, scene.max_side) for shot in spread_over(scene.held_out, _PSNR_PHOTOS)
        ]
        started = time.monotonic()
        self._psnr.add(snapshot.step, evaluate(plain(snapshot.splats), self._photos).mean.psnr)
        self._measure_at = started + (time.monotonic() - started) / _PSNR_SHARE
