"""The controls that clean the result: crop, delete, remove, set upright, undo and redo."""

from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
import viser
from scipy.spatial.transform import Rotation

from had_app.errors import UserError
from had_app.studio.board import Board
from had_app.studio.handles import add_gizmo, camera_of, move_to
from had_app.studio.pictures import paragraph
from had_app.studio.viewport import Viewport
from had_app.training import edits as e
from had_app.training import messages as m

_NAMES = {
    e.Crop: "crop",
    e.Uncrop: "crop removed",
    e.Erase: "selection deleted",
    e.RemoveFloaters: "floaters removed",
    e.RemoveGenerated: "generated splats removed",
    e.SetUpright: "set upright",
}
_ANY_DEPTH = 5.0


class EditPanel:
    def __init__(
        self, board: Board, viewport: Viewport, is_for_view: Callable[[viser.SceneRectSelectEvent], bool]
    ) -> None:
        self._board, self._viewport, self._is_for_view, gui = board, viewport, is_for_view, board.gui
        self._box = CropBox(board)
        self._selected = gui.add_html("")
        hint = (
            "Select only what is nearer than this, where the subject is at about 1. The top means any depth."
        )
        self._depth = gui.add_slider("Nearer than", 0.05, _ANY_DEPTH, 0.05, _ANY_DEPTH, marks=(), hint=hint)
        self._depth.on_update(board.callback(lambda _: self._select(viewport.look.selection)))
        actions = {"Delete": self._delete, "Deselect": lambda _: self._select(None)}
        self._actions = board.buttons("Selection", "Keys: Delete and Escape.", actions)
        board.hotkey("Delete the selected splats", "delete", self._delete)
        board.hotkey("Deselect", "escape", actions["Deselect"])
        board.server.scene.on_rect_select(modifier="shift")(board.callback(self._dragged))
        hint = "Splats that hang in the air, or stand far from all others."
        board.button("Remove floaters", hint, lambda _: board.send(e.RemoveFloaters()))
        hint = "A splat goes if more than this share of its training came from generated pixels."
        share = gui.add_slider("Generated above", 0.0, 1.0, 0.05, 0.8, marks=(), hint=hint)
        hint = "See them first in the Provenance mode."
        board.button("Remove generated splats", hint, lambda _: board.send(e.RemoveGenerated(share.value)))
        actions = {
            "Photos": self._upright_by_photos,
            "Floor": self._upright_by_floor,
            "Screen": self._upright_by_view,
        }
        hint = "Level the view and the exports: by the photos, by the surface in mid-view, or by your screen."
        board.buttons("Upright by", hint, actions)
        actions = {"Undo": lambda _: board.send(m.Undo()), "Redo": lambda _: board.send(m.Redo())}
        board.buttons(
            "Edits", "Keys: Ctrl-Z and Ctrl-Shift-Z. Edits only hide splats, so nothing is lost.", actions
        )
        board.hotkey("Undo", "Z", actions["Undo"], "cmd/ctrl")
        board.hotkey("Redo", "Z", actions["Redo"], "cmd/ctrl+shift")
        self._history = gui.add_html("")
        self._upright = e.in_force(board.outline.edits, e.SetUpright)
        board.inbox.redraws.append(self._redraw)

    def _dragged(self, event: viser.SceneRectSelectEvent) -> None:
        if not self._is_for_view(event):
            self._select(e.Erase(camera_of(event.client), event.screen_min, event.screen_max))

    def _select(self, selection: e.Erase | None) -> None:
        depth = self._depth.value if self._depth.value < _ANY_DEPTH else e.FARTHEST
        self._viewport.show(selection=selection and msgspec.structs.replace(selection, depth=depth))

    def _delete(self, _: object) -> None:
        if selection := self._viewport.look.selection:
            self._board.send(selection)
            self._select(None)

    def _upright_by_photos(self, _: object) -> None:
        self._board.send(e.SetUpright(tuple(e.up_of((), self._board.scene.cameras).tolist())))

    def _upright_by_view(self, client: viser.ClientHandle) -> None:
        self._board.send(e.SetUpright(tuple((-camera_of(client).rotation[:, 1]).tolist())))

    def _upright_by_floor(self, client: viser.ClientHandle) -> None:
        if (snapshot := self._viewport.snapshot) is None:
            raise UserError("There is nothing to see yet.")
        self._board.send(
            e.SetUpright(tuple(e.surface_normal(snapshot.without_backdrop, camera_of(client)).tolist()))
        )

    def _redraw(self) -> None:
        board = self._board
        edits = self._board.outline.edits
        selecting = self._viewport.look.selection is not None
        self._depth.visible = self._actions.visible = selecting
        self._selected.content = paragraph(
            "Selected splats are yellow." if selecting else "Shift-drag in the view to select splats."
        )
        last = f" The last: {_NAMES[type(edits[-1])]}." if edits else ""
        self._history.content = paragraph(f"Edits: {len(edits)}.{last}")
        if self._upright is not (upright := e.in_force(edits, e.SetUpright)):
            self._upright = upright
            for client in board.server.get_clients().values():
                move_to(client, camera_of(client), e.up_of(edits, board.scene.cameras))


class CropBox:
    def __init__(self, board: Board) -> None:
        self._board, gui, scene = board, board.gui, board.server.scene
        self._gizmo = add_gizmo(board.server, "/crop")
        self._gizmo.on_update(board.callback(lambda event: self._apply() if event.phase == "end" else None))
        self._lines = scene.add_line_segments(
            "/crop/box", _EDGES, (255, 220, 60), thickness=2, thickness_units="screen"
        )
        hint = "Keep only what lies in a box. Drag its gizmo to move and turn it."
        board.bind(
            gui.add_checkbox("Crop box", False, hint=hint), lambda: self._crop is not None, self._toggle
        )
        self._size: Any = gui.add_vector3(
            "Size",
            (1, 1, 1),
            min=(0.01,) * 3,
            max=(1000,) * 3,
            step=0.05,
            hint="The subject is about 1 away.",
        )
        self._size.on_update(board.callback(lambda _: self._apply()))
        self._shown: e.Crop | None = None
        self._size.visible = False
        board.inbox.redraws.append(self._redraw)

    @property
    def _crop(self) -> e.Crop | None:
        return e.in_force(self._board.outline.edits, e.Crop)

    def _toggle(self, on: bool) -> None:
        """A new box is level, and holds what the first photo faces."""
        first = self._board.scene.cameras[0]
        up = e.up_of(self._board.outline.edits, self._board.scene.cameras)
        turn = Rotation.align_vectors([up, first.rotation[:, 0]], [(0, 0, 1), (1, 0, 0)], (np.inf, 1))[0]
        centre = np.mean([camera.position + camera.forward for camera in self._board.scene.cameras], axis=0)
        crop = e.Crop(
            tuple(centre.tolist()), tuple(turn.as_quat(scalar_first=True).tolist()), (0.9, 0.9, 0.9)
        )
        self._board.send(crop if on else e.Uncrop())

    def _apply(self) -> None:
        centre, wxyz, size = (
            np.array(each, float).tolist()
            for each in (self._gizmo.position, self._gizmo.wxyz, self._size.value)
        )
        self._board.send(e.Crop(tuple(centre), tuple(wxyz), tuple(size)))

    def _redraw(self) -> None:
        if self._shown is not (crop := self._crop):
            self._shown, self._gizmo.visible, self._size.visible = crop, crop is not None, crop is not None
            if crop is not None:
                self._gizmo.position, self._gizmo.wxyz, self._size.value = crop.centre, crop.wxyz, crop.size
                self._lines.points = (_EDGES * crop.size).astype(np.float32)


_EDGES = (
    np.array(
        [np.roll([(-1, a, b), (1, a, b)], axis, 1) for axis in range(3) for a in (-1, 1) for b in (-1, 1)],
        np.float32,
    )
    / 2
)
