"""GPU training speed beside the usual gsplat MCMC loop, on the demo's nine views at 960 x 540.

The baseline has one stock Adam per parameter, gsplat's own strategy and default rates, and fused-ssim if it
is installed, or else a separable SSIM. For step times, both sides start from the same trained splats.
"""

import time
from collections.abc import Callable
from importlib.util import find_spec

import gsplat
import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from benchmarks.common import at_full_size, report_time_to_reach
from had_app.presets import changed, load_preset
from had_app.resources import DEMO_SCENE
from had_app.scene.load import Scene, load_scene
from had_app.splats.splats import Splats, splats_from_points
from had_app.training.drawing import plain
from had_app.training.fit import Fit
from had_app.training.metrics import evaluate
from had_app.training.ssim import C1, C2, RADIUS, WINDOW

BASELINE_STEPS, BASELINE_SPLATS = 7000, 1_000_000
TIMED_STEPS = 200
# gsplat's names for the fields of `Splats`, in their order, with its examples' learning rates.
RATES = {"means": 1.6e-4, "scales": 5e-3, "quats": 1e-3, "opacities": 5e-2, "sh0": 2.5e-3, "shN": 1.25e-4}


def separable_ssim(
    a: Float[Tensor, "1 3 h w"], b: Float[Tensor, "1 3 h w"], window: Float[Tensor, "15 1 11"]
) -> Tensor:
    maps = torch.cat([a, b, a * a, b * b, a * b], dim=1)
    maps = torch.conv2d(maps, window[:, :, None], padding=(0, RADIUS), groups=15)
    mean_a, mean_b, aa, bb, ab = torch.conv2d(maps, window[..., None], padding=(RADIUS, 0), groups=15).chunk(
        5, dim=1
    )
    top = (2 * mean_a * mean_b + C1) * (2 * (ab - mean_a * mean_b) + C2)
    return (top / ((mean_a**2 + mean_b**2 + C1) * (aa - mean_a**2 + bb - mean_b**2 + C2))).mean()


class Baseline:
    def __init__(self, scene: Scene, splats: Splats, cap: int, step: int = 0) -> None:
        self.step, self._photos, device = step, scene.photos, splats.device
        self._params = torch.nn.ParameterDict(zip(RATES, splats.copy().tensors().values(), strict=True))
        self._rate = RATES["means"] * scene.camera_radius
        self._optimisers = {
            name: torch.optim.Adam([self._params[name]], RATES[name], eps=1e-15) for name in RATES
        }
        self._strategy = gsplat.MCMCStrategy(cap_max=cap)
        self._state = self._strategy.initialize_state()
        self._images = [photo.to(device).image[None] for photo in scene.photos]
        self._views = splats.means.new_tensor(
            np.array([photo.camera.camera_from_world for photo in scene.photos])
        )
        self._lenses = splats.means.new_tensor(np.array([photo.camera.intrinsics for photo in scene.photos]))
        self._ssim: Callable[..., Tensor]
        if find_spec("fused_ssim"):
            from fused_ssim import fused_ssim

            self._ssim = fused_ssim
        else:
            window = splats.means.new_tensor(WINDOW).repeat(15, 1, 1)
            self._ssim = lambda a, b: separable_ssim(a, b, window)

    @property
    def splats(self) -> Splats:
        return Splats(*(self._params[name].detach() for name in RATES))

    def advance(self) -> None:
        params, index = self._params, self.step % len(self._photos)
        camera, truth = self._photos[index].camera, self._images[index]
        scales, opacities = params["scales"].exp(), params["opacities"].sigmoid()
        image, _, info = gsplat.rasterization(
            *(
                params["means"],
                params["quats"],
                scales,
                opacities,
                torch.cat([params["sh0"][:, None], params["shN"]], 1),
            ),
            *(self._views[index, None], self._lenses[index, None], camera.width, camera.height),
            sh_degree=min(self.step // 1000, 3),
            packed=False,
        )
        image = image.permute(0, 3, 1, 2)
        loss = 0.8 * (image - truth).abs().mean() + 0.2 * (1 - self._ssim(image, truth))
        (loss + 0.01 * opacities.mean() + 0.01 * scales.mean()).backward()
        rate = self._optimisers["means"].param_groups[0]["lr"] = self._rate * 0.01 ** (
            self.step / BASELINE_STEPS
        )
        for optimiser in self._optimisers.values():
            optimiser.step()
            optimiser.zero_grad()
        self._strategy.step_post_backward(params, self._optimisers, self._state, self.step, info, lr=rate)
        self.step += 1


def seconds(advance: Callable[[], object], steps: int) -> float:
    torch.cuda.synchronize()
    started = time.perf_counter()
    for _ in range(steps):
        advance()
    torch.cuda.synchronize()
    return time.perf_counter() - started


def main() -> None:
    device, scene = torch.device("cuda"), load_scene(DEMO_SCENE, max_side=960, train_views=9)
    print(f"{torch.cuda.get_device_name()}, {'fused-ssim' if find_spec('fused_ssim') else 'separable SSIM'}")
    for count in (200_000, 1_000_000):
        ours = Fit.start(scene, at_full_size("gpu", count, 1500), device)
        ours.advance_to(750)
        theirs = Baseline(scene, ours.splats, count, step=BASELINE_STEPS // 2)
        seconds(theirs.advance, 20)
        slow, fast = (1000 * seconds(side.advance, TIMED_STEPS) / TIMED_STEPS for side in (theirs, ours))
        count = len(ours.splats)
        print(f"{count:,} splats: baseline {slow:.2f} ms, ours {fast:.2f} ms, {slow / fast:.1f} times faster")

    first = splats_from_points(scene.points, scene.colors, sh_degree=3, opacity=0.5, scale=0.1).to(device)
    baseline = Baseline(scene, first, BASELINE_SPLATS)
    elapsed = seconds(baseline.advance, BASELINE_STEPS)
    psnr = evaluate(plain(baseline.splats), scene.held_out_photos()).mean.psnr
    print(f"The baseline's {psnr:.2f} dB, after {BASELINE_STEPS} steps and {elapsed:.1f} s:")
    report_time_to_reach(psnr, elapsed, scene, changed(load_preset("gpu"), prior="none"), steps=500)


if __name__ == "__main__":
    main()
