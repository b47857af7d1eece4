"""Looking through the selected pose: its layers in the viewport, picked pixels, and forced regions."""

import numpy as np
import viser
from jaxtyping import Float

from had_app.raster.render import render
from had_app.scene.camera import Camera
from had_app.studio import pictures
from had_app.studio.board import Board
from had_app.studio.handles import behind, camera_of, move_to, stands_at
from had_app.studio.painting import Overlay
from had_app.studio.viewport import Viewport
from had_app.training.edits import up_of
from had_app.training.layers import layers_of
from had_app.training.messages import ChangePose
from had_app.training.novel import NovelView
from had_app.training.poses import Region

_LIVE = "Live splats"
_HELP = "Click a pixel to see why it is kept or masked. Shift-drag masks a region; Shift-Alt-drag keeps one."


class LookPanel:
    def __init__(self, board: Board, viewport: Viewport) -> None:
        self._board, self._viewport, gui = board, viewport, board.gui
        actions = {"◀": self._previous, "▶": self._next, "Look through": self._look, "Grab": self._grab}
        hint = (
            "Previous and next pose (keys B and N). Look through it (L), or stand behind it to drag it (G)."
        )
        board.buttons("Pose", hint, actions)
        for label, key, action in zip(
            ("Previous pose", "Next pose", "Look through the pose", "Grab the pose"),
            "BNLG",
            actions.values(),
            strict=True,
        ):
            board.hotkey(label, key, action)
        with gui.add_folder(None, visible=False) as self._folder:
            self._layer = gui.add_dropdown(
                "Layer", [_LIVE, "Masked"], initial_value="Masked", hint="What the viewport shows."
            )
            self._layer.on_update(board.callback(lambda _: None))
            self._picked = gui.add_html("")
            self._clear = board.button(
                "Clear the forced regions", "Let the scores decide again.", self._clear_regions
            )
        self._shown: tuple[object, ...] = ()
        self._pixel: tuple[NovelView, int, int] | None = None
        self._lookers: dict[int, Camera] = {}
        board.server.scene.on_click()(board.callback(self._pick))
        board.server.scene.on_rect_select(modifier="alt+shift")(
            board.callback(lambda event: self.force(event, keep=True))
        )
        board.inbox.redraws.append(self._redraw)

    def force(self, event: viser.SceneRectSelectEvent, *, keep: bool) -> bool:
        """Return whether the tab is looking through the view, so that the rectangle was meant for it."""
        board, places = self._board, self._in_view(event.client, event.screen_min, event.screen_max)
        if places is None or board.pose is None or board.selected is None:
            return False
        (left, top), (right, bottom) = np.sort(places.clip(0, 1), axis=0).tolist()
        if board.view is board.history[-1]:
            board.send(
                ChangePose(
                    board.selected, regions=(*board.pose.regions, Region(left, top, right, bottom, keep))
                )
            )
        return True

    @property
    def _camera(self) -> Camera | None:
        view, pose = self._board.view, self._board.pose
        return view.camera if view else pose.camera if pose else None

    def _step(self, by: int) -> None:
        numbers, board = list(self._board.outline.poses), self._board
        if board.selected in numbers:
            board.select(numbers[(numbers.index(board.selected) + by) % len(numbers)])

    def _previous(self, _: object) -> None:
        self._step(-1)

    def _next(self, _: object) -> None:
        self._step(1)

    def _look(self, client: viser.ClientHandle) -> None:
        if camera := self._camera:
            move_to(client, camera)
            self._lookers[client.client_id] = camera

    def _grab(self, client: viser.ClientHandle) -> None:
        if pose := self._board.pose:
            move_to(client, behind(pose.camera), up_of(self._board.outline.edits, self._board.scene.cameras))

    def _clear_regions(self, _: object) -> None:
        if self._board.selected is not None:
            self._board.send(ChangePose(self._board.selected, regions=()))

    def _in_view(
        self, client: viser.ClientHandle, *screen: tuple[float, float]
    ) -> Float[np.ndarray, "n 2"] | None:
        """Places on the tab's screen as shares of the view's sides, if the tab is looking through it."""
        view, tab = self._board.view, camera_of(client)
        if view is None or not stands_at(tab, view.camera):
            return None
        points = tab.unproject(np.array(screen) * (tab.width, tab.height), np.ones(len(screen)))
        return view.camera.project(points)[0] / (view.camera.width, view.camera.height)

    def _pick(self, event: viser.SceneClickEvent) -> None:
        view, places = self._board.view, self._in_view(event.client, event.screen_pos)
        if view is not None and places is not None and ((places >= 0) & (places < 1)).all():
            column, row = (places[0] * (view.camera.width, view.camera.height)).astype(int).tolist()
            self._pixel = view, column, row

    def _redraw(self) -> None:
        board, view, pose, config = (self._board, self._board.view, self._board.pose, self._board.config)
        clients, lookers, self._lookers = board.server.get_clients(), self._lookers, {}
        for key, camera in lookers.items():  # Whoever is looking through the pose follows it.
            if key in clients and stands_at(camera_of(clients[key]), camera):
                self._lookers[key] = camera
                if camera is not self._camera:
                    self._look(clients[key])
        self._folder.visible, self._clear.visible = bool(self._lookers), bool(pose and pose.regions)
        if not (self._lookers and view and pose):
            view = pose = None
        if self._shown == (state := (view, pose, config, self._layer.value, self._pixel)):
            return
        self._shown, overlay = state, None
        if view and pose:
            layers = layers_of(view, pose, config)
            self._layer.options = (_LIVE, *layers)
            overlay = (
                Overlay(view.camera, layers[self._layer.value]()) if self._layer.value in layers else None
            )
            self._picked.content = (
                self._explain(*self._pixel)
                if self._pixel and self._pixel[0] is view
                else pictures.paragraph(_HELP)
            )
        self._viewport.show(layer=overlay)

    def _explain(self, view: NovelView, column: int, row: int) -> str:
        pose, config, snapshot = self._board.pose, self._board.config, self._viewport.snapshot
        assert pose is not None
        fused, kept = view.fused(config.mask), pose.keep(view, config)[row, column] > 0.5
        verdict = f"Pixel {column}, {row} is {'kept' if kept else 'masked'}"
        if fused.scores is not None:
            limit = 1 - pose.threshold_in(config)
            verdict += f": its score is {fused.scores[row, column]:.3f}, and the limit {limit:.2f}"
        forced = bool(kept) != bool(view.keep(pose.threshold_in(config), config.mask)[row, column] > 0.5)
        html, cells = pictures.paragraph(f"{verdict}{', but you forced it' if forced else ''}."), []
        depth = render(snapshot.without_backdrop, view.camera).depth[row, column].item() if snapshot else 0
        point = view.camera.unproject(np.array([[column + 0.5, row + 0.5]]), np.array([depth]))
        for index, name in enumerate(view.references):
            color, photo = view.candidates[index, :, row, column].tolist(), self._board.photos[name]
            text = " Candidate {}: colour {} {} {}".format(index + 1, *color)
            if view.scores is not None:
                scores = view.scores[:, row, column]
                text += f", score {scores[index]:.3f}" + (", the winner" if index == scores.argmin() else "")
            html += pictures.paragraph(text, pictures.swatch(color))
            (place,), _, (inside,) = photo.camera.project(point)
            mark = (
                pictures.ring(*(place / (photo.camera.width, photo.camera.height)))
                if inside and depth
                else ""
            )
            cells.append(
                pictures.figure(
                    photo.pixels, f"In photo {index + 1}", "" if mark else "out of frame", extra=mark
                )
            )
        return html + pictures.grid(cells, 3)
