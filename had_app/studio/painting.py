"""Drawing one frame of the viewport."""

import time
from dataclasses import dataclass, replace
from typing import Literal

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.multiview.warping import look_up
from had_app.raster.render import render
from had_app.scene.camera import Camera
from had_app.scene.photos import to_bytes
from had_app.splats.splats import SH_DC, Splats
from had_app.studio.handles import stands_at
from had_app.training.edits import Erase
from had_app.training.layers import Pixels, colored
from had_app.training.messages import Snapshot
from had_app.training.poses import novel_targets
from had_app.training.provenance import generated_shares
from had_app.training.trainer import Trainer

Mode = Literal["Colour", "Depth", "Alpha", "Provenance", "Without prior | with"]

DEPTH_SCALE, PROVENANCE_SCALE = "turbo", "plasma"
_SELECTED_COLOR = (1.0, 0.8, 0.0)
_PROVENANCE_SHARE = 0.1
"""Of the time, at most, goes into keeping provenance up to date."""


@dataclass(frozen=True, eq=False)
class Overlay:
    """A picture that shows to whoever stands at its camera."""

    camera: Camera
    pixels: Pixels
    start: float = 0.0
    """The share of its width, from the left, in which the splats show through."""


@dataclass(frozen=True, eq=False)
class Look:
    """What every tab's viewport is to show."""

    mode: Mode = "Colour"
    layer: Overlay | None = None
    photo: Overlay | None = None
    selection: Erase | None = None
    baseline: Splats | None = None


class Painter:
    def __init__(self, trainer: Trainer) -> None:
        self._trainer = trainer
        self._recolored: tuple[Splats, object, Splats] | None = None
        self._recolor_at = 0.0

    def paint(self, snapshot: Snapshot, look: Look, camera: Camera) -> Pixels:
        overlay = next(
            (each for each in (look.layer, look.photo) if each and stands_at(camera, each.camera)), None
        )
        if overlay is None:
            return self._paint_splats(snapshot, look, camera)
        # With one centre for both cameras, any depth gives the same mapping.
        across = torch.linspace(0, 1, overlay.pixels.shape[2]).expand_as(overlay.pixels[:1])
        source = overlay.camera.posed(overlay.camera.rotation, camera.position)
        found = look_up(
            camera, torch.ones(camera.height, camera.width), source, torch.cat([overlay.pixels, across])
        )
        if overlay.start == 0:
            return (found.layers[:3] * found.covered).byte()
        shown = found.covered & (found.layers[3] > overlay.start)
        return torch.where(shown, found.layers[:3].byte(), self._paint_splats(snapshot, look, camera))

    def is_behind(self, splats: Splats, look: Look) -> bool:
        """Whether a frame was painted from older splats than these, and could now be brought up to date."""
        stale = self._recolored is not None and self._recolored[0] is not splats
        return look.mode == "Provenance" and stale and time.monotonic() >= self._recolor_at

    def _paint_splats(self, snapshot: Snapshot, look: Look, camera: Camera) -> Pixels:
        if look.mode in ("Depth", "Alpha") and look.selection is None:
            picture = render(snapshot.without_backdrop, camera, sh_degree=0)  # It would fill every hole.
            if look.mode == "Alpha":
                return to_bytes(picture.alpha).cpu().expand(3, -1, -1)
            nearness = 0.5 - picture.depth.clamp_min(1e-3).log2() / 4
            return (colored(nearness, DEPTH_SCALE) * picture.alpha.cpu()).byte()
        recolored = look.selection or look.mode == "Provenance"
        splats = self._recolor(snapshot.splats, look) if recolored else snapshot.splats
        pixels = to_bytes(render(splats, camera, depth=False).color).cpu()
        if look.mode == "Without prior | with" and look.baseline is not None:
            half = replace(camera, width=max(1, camera.width // 2))
            pixels[..., : half.width] = to_bytes(render(look.baseline, half, depth=False).color).cpu()
            pixels[..., half.width - 1] = 255
        return pixels

    def _recolor(self, splats: Splats, look: Look) -> Splats:
        """Kept between frames, since working it out takes longer than drawing."""
        started, purpose = time.monotonic(), look.selection or look.mode
        known = self._recolored if self._recolored and self._recolored[1] is purpose else None
        if known and (known[0] is splats or (look.selection is None and started < self._recolor_at)):
            return known[2]
        if look.selection:
            chosen = look.selection.contains(splats)[:, None]
            highlight = splats.means.new_tensor(_SELECTED_COLOR)
            result = replace(splats, sh_dc=torch.where(chosen, (highlight - 0.5) / SH_DC, splats.sh_dc))
        else:
            result = replace(splats.with_degree(0), sh_dc=(self._provenance_colors(splats) - 0.5) / SH_DC)
            self._recolor_at = started + (time.monotonic() - started) / _PROVENANCE_SHARE
        self._recolored = splats, purpose, result
        return result

    def _provenance_colors(self, splats: Splats) -> Float[Tensor, "n 3"]:
        """Shaded by the splats' own brightness, so that the scene can still be made out."""
        outline, photos = self._trainer.outline, self._trainer.scene.photos
        novel = novel_targets(outline.poses, outline.views, outline.config, splats.device)
        shares = generated_shares(splats, photos, novel, outline.config.loss)
        colors = (colored(shares.nan_to_num(), PROVENANCE_SCALE).T / 255).to(splats.device)
        shade = (0.75 + 0.7 * SH_DC * splats.sh_dc.mean(dim=1, keepdim=True)).clamp(0.3, 1)
        return torch.where(shares.isnan()[:, None], 0.2, colors) * shade
