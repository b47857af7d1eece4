"""The controls that change the run: its novel poses, how views are made and used, and its length."""

from collections.abc import Callable
from functools import partial
from typing import Any, get_args

import viser

from had_app.config import FusionRule, ReferenceRule
from had_app.studio.board import Board
from had_app.studio.handles import camera_of, posed_like
from had_app.training import messages as m
from had_app.training.poses import Pose

_NEAREST = "(nearest)"
_MAX_CANDIDATES = 8


class PosePanel:
    """The selected pose's own choices."""

    def __init__(self, board: Board) -> None:
        self._board, gui = board, board.gui
        actions = {"Add": self._add, "Move": self._move, "Delete": self._delete}
        board.buttons(
            "Novel pose",
            "Add a pose at your viewpoint (key I), move the selected one there, or delete it.",
            actions,
        )
        board.hotkey("Add a novel pose here", "I", self._add)
        self._bind(gui.add_checkbox("Enabled", True, hint="A disabled pose does not train."), "enabled")
        self._bind(gui.add_checkbox("Pinned", False, hint="Rounds do not move a pinned pose."), "pinned")
        board.bind(
            gui.add_checkbox("Own threshold", False, hint="Give this view a threshold of its own."),
            self._of_pose(lambda pose: pose.threshold is not None),
            lambda own: self._change(threshold=board.config.threshold if own else None),
        )
        self._own = gui.add_slider(
            "This view's", 0.0, 1.0, 0.01, 0.9, marks=(), visible=False, hint="Its threshold."
        )
        self._bind(self._own, "threshold")
        self._references = [
            board.bind(
                gui.add_dropdown(
                    f"Photo {index + 1}", [_NEAREST, *board.photos], hint="This candidate's reference."
                ),
                self._of_pose(lambda pose, i=index: (*pose.references, *[_NEAREST] * _MAX_CANDIDATES)[i]),  # type: ignore[misc]
                partial(self._choose_reference, index),
            )
            for index in range(_MAX_CANDIDATES)
        ]
        board.inbox.redraws.append(self._redraw)

    def _of_pose(self, read: Callable[[Pose], Any]) -> Callable[[], Any]:
        return lambda: self._board.pose and read(self._board.pose)

    def _bind(self, control: Any, field: str) -> None:
        self._board.bind(
            control,
            self._of_pose(lambda pose: getattr(pose, field)),
            lambda value: self._change(**{field: value}),
        )

    def _change(self, **fields: Any) -> None:
        if self._board.selected is not None:
            self._board.send(m.ChangePose(self._board.selected, **fields))

    def _add(self, client: viser.ClientHandle) -> None:
        self._board.send(m.AddPose(posed_like(self._board.scene.cameras[0], client.camera)))

    def _move(self, client: viser.ClientHandle) -> None:
        if pose := self._board.pose:
            viewer = camera_of(client)
            self._change(camera=pose.camera.posed(viewer.rotation, viewer.position))

    def _delete(self, _: object) -> None:
        if self._board.selected is not None:
            self._board.send(m.DeletePose(self._board.selected))

    def _choose_reference(self, index: int, name: str) -> None:
        """The other candidates keep the photos that they have."""
        pose, view = self._board.pose, self._board.history[-1]
        names = list((pose and pose.references) or (view.references if view else ()))
        names[index : index + 1] = [name]
        self._change(references=() if name == _NEAREST else tuple(names))

    def _redraw(self) -> None:
        pose, config = self._board.pose, self._board.config
        self._own.visible = pose is not None and pose.threshold is not None
        for index, dropdown in enumerate(self._references):
            dropdown.visible = index < (1 if config.scorer == "none" else config.candidates)


class RoundsPanel:
    """The choices for every view."""

    def __init__(self, board: Board) -> None:
        self._board, gui = board, board.gui
        hint = "K: repairs of each view, each from another photo. It applies from the next round."
        self._bind(gui.add_slider("Candidates", 1, _MAX_CANDIDATES, 1, 3, marks=(), hint=hint), "candidates")
        hint = "The nearest photos, or a random half of twice as many. It applies from the next round."
        self._bind(gui.add_dropdown("References", get_args(ReferenceRule), hint=hint), "references", "rounds")
        hint = "argmin takes each pixel's best candidate, and weighted averages them by confidence."
        self._bind(gui.add_dropdown("Fusion", get_args(FusionRule), hint=hint), "fusion", "mask")
        hint = "How much a novel view counts, where a photo counts 1."
        self._bind(
            gui.add_slider("Novel weight", 0.0, 4.0, 0.05, 1.0, marks=(), hint=hint), "novel_weight", "loss"
        )
        board.button(
            "Run a round now", "Generate every novel view again.", lambda _: board.send(m.RunRound()), "R"
        )
        hint = "Return the splats and the views to where they were before the latest round."
        self._undo = board.button("Undo the last round", hint, lambda _: board.send(m.UndoRound()))
        board.inbox.redraws.append(
            lambda: setattr(self._undo, "disabled", board.outline.undoable_round is None)
        )

    def _bind(self, control: Any, name: str, group: str | None = None) -> None:
        board = self._board
        board.bind(
            control,
            lambda: getattr(getattr(board.config, group) if group else board.config, name),
            lambda value: board.send(m.Configure(**({group: {name: value}} if group else {name: value}))),
        )


def add_train_longer(board: Board) -> None:
    more = max(1, board.config.steps // 2)

    def longer(_: object) -> None:
        board.send(m.Configure(steps=board.config.steps + more))
        board.send(m.Resume())

    board.button(
        f"Train {more:,} steps longer",
        "The schedule stretches to the new length.",
        longer,
        disabled=board.scene.absent,
    )
