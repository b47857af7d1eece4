"""The studio: the page's panels, wired to a trainer's commands and events."""

import time
from typing import Self

import viser

from had_app.studio.board import Board
from had_app.studio.checking import Baseline, TrueError
from had_app.studio.controls import Controls
from had_app.studio.delivery import Downloads, VideoPanel
from had_app.studio.editing import EditPanel
from had_app.studio.frustums import Frustums
from had_app.studio.gallery import Gallery
from had_app.studio.handles import NEAR, level_up
from had_app.studio.inbox import notify
from had_app.studio.inspector import Inspector
from had_app.studio.looking import LookPanel
from had_app.studio.page import Page
from had_app.studio.plots import Plots
from had_app.studio.steering import PosePanel, RoundsPanel, add_train_longer
from had_app.studio.viewing import ViewPanel, go_home
from had_app.studio.viewport import Viewport
from had_app.training import messages as m
from had_app.training.edits import up_of
from had_app.training.trainer import Trainer


class StudioApp:
    """Create it before the trainer starts, so that it sees every event."""

    def __init__(self, page: Page, trainer: Trainer) -> None:
        page.loaded()
        self.board = board = Board(page.server, trainer)
        self._viewport = viewport = Viewport(board)
        gui, first = board.gui, board.scene.cameras[0]
        up = level_up(first, up_of(board.outline.edits, board.scene.cameras))
        page.server.scene.set_up_direction(up)
        start = page.server.initial_camera
        start.position, start.look_at, start.up = first.position, first.position + first.forward, up
        start.fov, start.near = first.vertical_fov, NEAR

        Controls(board)
        downloads = Downloads(board)
        panel, has_views = gui.add_panel(), board.config.prior != "none"
        looking = None
        if has_views:
            with panel.add_tab("Novel view"):
                looking = LookPanel(board, viewport)
                Inspector(board)
            with panel.add_tab("Gallery"):
                Gallery(board)
        with panel.add_tab("Progress"):
            self._plots = Plots(board, viewport)
        self._baseline = None
        if board.generates:
            with panel.add_tab("Check"):
                self._baseline = Baseline(board, viewport)
                TrueError(board)
        panel.dock_left()
        _fit_width(board, panel, 340 if first.height > first.width or not has_views else 470)

        with gui.add_folder("View", expand_by_default=False):
            ViewPanel(board, viewport, Frustums(board))
        if board.generates:
            with gui.add_folder("Selected pose", expand_by_default=False):
                PosePanel(board)
        with gui.add_folder("Steer", expand_by_default=False):
            if board.generates:
                RoundsPanel(board)
            add_train_longer(board)
        with gui.add_folder("Edit", expand_by_default=False):
            EditPanel(board, viewport, lambda event: looking is not None and looking.force(event, keep=False))
        with gui.add_folder("Export", expand_by_default=False):
            downloads.add_choices()
            gui.add_divider()
            VideoPanel(board)

        @page.server.on_client_connect
        def _(client: viser.ClientHandle) -> None:
            board.inbox.post(go_home, board, client)

        trainer.subscribe(lambda event: board.inbox.post(self._hear, event))

    def __enter__(self) -> Self:
        self.board.inbox.start()
        self._viewport.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._viewport.stop()
        self.board.inbox.stop()
        if self._baseline:
            self._baseline.stop()

    def _hear(self, event: m.Event) -> None:
        self.board.hear(event)
        if isinstance(event, m.Progress):
            self._plots.hear(event)
        elif isinstance(event, m.Notice) and event.text not in self.board.scene.notes:
            notify(self.board.server, "Note", event.text)


def _fit_width(board: Board, panel: viser.PanelHandle, width: int) -> None:
    """Once the first tab has laid itself out, widen the panel if its viewport has room to spare."""
    panel.set_width(width)
    looks_at: list[float] = []

    def widen() -> None:
        looks_at.append(time.monotonic())
        if looks_at[-1] - looks_at[0] > 1:
            board.inbox.slow_redraws.remove(widen)
            if all(client.camera.aspect > 1 for client in board.server.get_clients().values()):
                panel.set_width(round(1.4 * width))

    board.inbox.slow_redraws.append(widen)
