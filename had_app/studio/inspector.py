"""The tab that shows the selected pose: render, fused view, mask, candidates and heatmaps."""

from had_app.studio import pictures
from had_app.studio.board import Board
from had_app.training.layers import CANDIDATE_COLORS, layers_of
from had_app.training.novel import NovelView
from had_app.training.poses import Pose
from had_app.training.schedule import round_steps


class Inspector:
    def __init__(self, board: Board) -> None:
        self._board, gui = board, board.gui
        self._heading = gui.add_html("")
        self._round = board.bind(
            gui.add_slider(
                "Round", -1, 0, 1, 0, marks=(), visible=False, hint="Step back through earlier views."
            ),
            lambda: -min(board.rounds_back, len(board.history) - 1),
            lambda value: setattr(board, "rounds_back", max(0, -int(value))),
        )
        self._result, self._masks, self._legend, self._candidates = (gui.add_html("") for _ in range(4))
        self._shown: tuple[object, ...] = ()
        self._masked: tuple[object, ...] = ()
        board.inbox.redraws.append(self._redraw)

    def _redraw(self) -> None:
        board, view, pose, config = (self._board, self._board.view, self._board.pose, self._board.config)
        self._heading.content = pictures.paragraph(self._state())
        self._round.visible, self._round.min = len(board.history) > 1, min(-1, 1 - len(board.history))
        if view is None or pose is None:
            self._shown = self._masked = ()
            for part in (self._result, self._masks, self._legend, self._candidates):
                part.content = ""
            return
        if self._masked != (masked := (view, pose.regions, pose.threshold_in(config), config.mask)):
            self._masked = masked
            self._show_masks(view, pose)
        if self._shown != (view, config.mask):
            self._shown = (view, config.mask)
            self._show_candidates(view, pose)

    def _show_masks(self, view: NovelView, pose: Pose) -> None:
        config = self._board.config
        layers = layers_of(view, pose, config)
        scores = view.fused(config.mask).scores
        limit = 1 - pose.threshold_in(config)
        cells = [
            pictures.figure(layers["Masked"](), "Masked", "in magenta"),
            pictures.figure(
                layers["Mask"](), "Mask", f"{1 - pose.keep(view, config).mean():.1%} masked", lossless=True
            ),
            "" if scores is None else pictures.histogram(scores, limit),
        ]
        self._masks.content = pictures.grid(cells, 3)
        self._legend.content = "" if scores is None else pictures.legend(limit)

    def _show_candidates(self, view: NovelView, pose: Pose) -> None:
        layers, cells = layers_of(view, pose, self._board.config), []
        notes = {"Render": "the splats", "Fused": "trains them", "Winner": "lowest score"}
        figures = (
            pictures.figure(layers[name](), name, note) for name, note in notes.items() if name in layers
        )
        self._result.content = pictures.grid(figures, 3)
        for index, name in enumerate(view.references):
            k, key = index + 1, pictures.swatch(CANDIDATE_COLORS[index])
            corner = f'<div style="position:absolute;left:3px;top:0">{key}</div>'
            cells.append(pictures.figure(self._board.photos[name].pixels, f"Photo {k}", name))
            cells.append(pictures.figure(view.candidates[index], f"Candidate {k}", extra=corner))
            if view.scores is not None:
                note = f"mean {view.scores[index].float().mean():.3f}"
                cells.append(pictures.figure(layers[f"Score {k}"](), f"Score {k}", note))
        self._candidates.content = pictures.grid(cells, 3)

    def _state(self) -> str:
        board, pose, view = self._board, self._board.pose, self._board.view
        if pose is None:
            return "There are no novel poses." + (" Add one under Steer." if board.generates else "")
        coming = [
            step
            for step in round_steps(board.config)
            if step >= (board.progress.step if board.progress else 0)
        ]
        if view is not None:
            former = view is not board.history[-1]
            text = f"generated at step {view.step:,}." + (
                " An earlier view, at a small size." if former else ""
            )
        elif not (pose.enabled and board.generates):
            text = "no view."
        elif board.selected in board.outline.urgent or (board.progress and board.progress.poses_waiting):
            text = "generating…"
        elif coming:
            text = f"candidates come at step {coming[0]:,}, or as soon as you drag it."
        else:
            text = "no view. Drag it to where it faces the scene."
        return (
            f"Pose {board.selected}: {text}{'' if pose.enabled else ' It is disabled, so it does not train.'}"
        )
