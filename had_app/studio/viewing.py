"""The controls for what the viewport shows: its mode, and looking through a photo."""

from typing import get_args

import viser

from had_app.scene.develop import load_photo
from had_app.scene.photos import Photo
from had_app.studio import pictures
from had_app.studio.board import Board
from had_app.studio.frustums import MASKED_MAX, MASKED_SCALE, Frustums
from had_app.studio.handles import move_to
from had_app.studio.painting import DEPTH_SCALE, PROVENANCE_SCALE, Mode, Overlay
from had_app.studio.viewport import Viewport
from had_app.training.edits import up_of

_MODES: tuple[Mode, ...] = get_args(Mode)
_NO_PHOTO = "(choose)"


def go_home(board: Board, client: viser.ClientHandle) -> None:
    move_to(client, board.scene.cameras[0], up_of(board.outline.edits, board.scene.cameras))


class ViewPanel:
    def __init__(self, board: Board, viewport: Viewport, frustums: Frustums) -> None:
        self._board, self._viewport, gui = board, viewport, board.gui
        hint = "Provenance shows how much of each splat's training came from generated pixels. Key: M."
        self._mode = gui.add_dropdown("Mode", _MODES[:-1], hint=hint)
        board.bind(self._mode, lambda: viewport.look.mode, lambda mode: viewport.show(mode=mode))
        board.hotkey("Next viewport mode", "M", self._next_mode)
        self._legend = gui.add_html("")
        self._held_out = {f"{shot.name} (held out)": shot for shot in board.scene.held_out}
        hint = "Stand where a photo was taken, and compare the splats with it."
        self._choice = gui.add_dropdown("Photo", [_NO_PHOTO, *board.photos, *self._held_out], hint=hint)
        self._choice.on_update(board.callback(lambda event: self._visit(event.client)))
        hint = "The splats show to the left of this, and the photo to the right."
        self._wipe = gui.add_slider("Splats | photo", 0.0, 1.0, 0.01, 0.5, marks=(), hint=hint)
        self._wipe.on_update(board.callback(lambda _: self._compare()))
        self._photo: Photo | None = None
        shown = gui.add_checkbox(
            "Cameras", True, hint="Photos are white. Novel poses are coloured by masked share."
        )
        board.bind(
            shown, lambda: frustums.root.visible, lambda value: setattr(frustums.root, "visible", value)
        )
        board.hotkey(
            "Show or hide the cameras", "C", lambda _: setattr(frustums.root, "visible", not shown.value)
        )
        self._poses_legend = gui.add_html("")
        board.button(
            "Reset the view",
            "Return to the first photo, upright.",
            lambda client: go_home(board, client),
            "H",
        )
        self._shown: tuple[object, ...] = ()
        board.inbox.redraws.insert(0, self._redraw)

    def _next_mode(self, _: object) -> None:
        modes = self._mode.options
        self._viewport.show(mode=modes[(modes.index(self._viewport.look.mode) + 1) % len(modes)])

    def _visit(self, client: viser.ClientHandle) -> None:
        name = self._choice.value
        shot = self._held_out.get(name)
        self._photo = load_photo(shot, self._board.scene.max_side) if shot else self._board.photos.get(name)
        self._compare()
        if self._photo:
            move_to(client, self._photo.camera)

    def _compare(self) -> None:
        photo = self._photo
        self._viewport.show(photo=photo and Overlay(photo.camera, photo.pixels, self._wipe.value))

    def _redraw(self) -> None:
        look, any_views = self._viewport.look, bool(self._board.outline.views)
        if self._shown == (state := (look.mode, look.baseline is None, any_views)):
            return
        self._shown = state
        self._mode.options = _MODES[: -1 if look.baseline is None else None]
        if look.mode == "Depth":
            self._legend.content = pictures.scale(DEPTH_SCALE, "far", "", "near")
        elif look.mode == "Provenance":
            self._legend.content = pictures.scale(PROVENANCE_SCALE, "photos", "(grey: neither)", "generated")
        else:
            self._legend.content = ""
        if any_views:
            self._poses_legend.content = pictures.scale(
                MASKED_SCALE, "0%", "of a pose is masked", f"{MASKED_MAX:.0%}+"
            )
