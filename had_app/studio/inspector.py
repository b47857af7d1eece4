"""The panel that shows the selected pose: render, fused view, mask, candidates and heatmaps."""

import viser

from had_app.config import MaskConfig
from had_app.studio import pictures
from had_app.training.messages import PoseChanged
from had_app.training.novel import NovelView


class Inspector:
    def __init__(
        self, server: viser.ViserServer, mask: MaskConfig, round_steps: list[int], portrait: bool
    ) -> None:
        self._mask, self._round_steps = mask, round_steps
        self._shown: tuple[PoseChanged | None, float | None] = (None, None)
        panel = server.gui.add_panel()
        with panel.add_tab("Novel view"):
            self._heading, self._result, self._candidates, self._legend = (
                server.gui.add_html("") for _ in range(4)
            )
        panel.dock_left()
        panel.set_width(345 if portrait else 540)

    def show(self, pose: PoseChanged, threshold: float, step: int) -> None:
        """Redraw whatever has changed."""
        shown_pose, shown_threshold = self._shown
        view, self._shown = pose.view, (pose, threshold)
        self._heading.content = pictures.paragraph(f"Pose {pose.pose + 1}: {self._state(pose, step)}")
        if view is None:
            self._result.content = self._candidates.content = self._legend.content = ""
            return
        if pose is not shown_pose or threshold != shown_threshold:
            self._result.content = _result(view, threshold, self._mask)
            self._legend.content = "" if view.scores is None else pictures.legend(1 - threshold)
        if pose is not shown_pose:
            self._candidates.content = _candidates(view)

    def _state(self, pose: PoseChanged, step: int) -> str:
        if pose.view is not None:
            return f"generated at step {pose.view.step:,}."
        if pose.waiting:
            return "generating…"
        if self._round_steps and step <= self._round_steps[0]:
            return f"candidates come at step {self._round_steps[0]:,}, or as soon as you drag it."
        return "no view. Drag it to where it faces the scene."


def _result(view: NovelView, threshold: float, mask: MaskConfig) -> str:
    keep = view.keep(threshold, mask)
    masked = 1 - keep.mean().item()
    return pictures.row(
        [
            pictures.photo(view.render, "Render"),
            pictures.photo(view.fused(mask).pixels, "Fused"),
            pictures.mask(keep, "Mask", f"{masked:.0%} masked"),
        ]
    )


def _candidates(view: NovelView) -> str:
    named = enumerate(zip(view.candidates, view.references, strict=True), start=1)
    html = pictures.row(pictures.photo(pixels, f"Candidate {k}", name) for k, (pixels, name) in named)
    if view.scores is not None:
        scored = enumerate(view.scores.float(), start=1)
        html += pictures.row(
            pictures.heatmap(each, f"Score {k}", f"mean {each.mean():.3f}") for k, each in scored
        )
    return html
