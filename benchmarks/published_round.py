"""One pose with Difix and the LVSM scorer at full size: our procedure beside the released one.

Both use the same modules with made-up weights, which cost what the real ones do. The released procedure is
in float32 and repeats what the authors' code repeats, except for its text encoder, LoRA branches, PNG
files and the last block's work on the photos' tokens. So the comparison slightly favours it.
"""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import tyro
from torch.utils.flop_counter import FlopCounterMode

from had_app.multiview.query import Query, Reference
from had_app.priors.difix.network import Difix
from had_app.priors.difix.prior import DifixPrior
from had_app.scene.camera import Camera, rigid
from had_app.scene.photos import Photo
from had_app.scorers.lvsm.backbone import Size
from had_app.scorers.lvsm.network import LvsmNetwork
from had_app.scorers.lvsm.scorer import LvsmScorer

WIDTH, HEIGHT, K = 960, 536, 3
HUB_CONFIGS = Path(__file__).resolve().parents[1] / "tests/golden/difix_hub_configs.json"


@dataclass(frozen=True)
class Options:
    time: bool = False
    """Also time both on the GPU, and report peak memory."""


def make_query(shift: float, references: tuple[Reference, ...], device: torch.device) -> Query:
    camera = Camera(rigid(np.eye(3), np.array([shift, 0, 0])), 800, 800, WIDTH / 2, HEIGHT / 2, WIDTH, HEIGHT)
    flat = torch.ones(HEIGHT, WIDTH, device=device)
    color = torch.rand(3, HEIGHT, WIDTH, device=device)
    return Query(camera, color, flat, flat, references, flat.expand(4, -1, -1))


def released(difix: Difix, lvsm: LvsmNetwork, query: Query) -> None:
    photos, candidates, unet = [each.photo for each in query.references], [], lvsm.difix3d_conf_decoder
    for photo in photos:
        (own, own_skips), (other, other_skips) = (
            difix.encode(2 * x[None] - 1) for x in (query.color, photo.image)
        )
        clean = difix.denoise(difix.latent(own), difix.latent(other))
        kept, _ = (difix.decode(clean, difix.skips(skips)) for skips in (own_skips, other_skips))
        candidates.append(kept / 2 + 0.5)
    for _ in photos:
        tokens = lvsm.encode(query.camera, photos)
        lvsm.image_token_decoder(tokens), lvsm.image_conf_decoder(tokens)
    trunk = unet(lvsm.multi_feature_adpator(tokens), torch.cat(candidates), query.color[None])
    unet.output_image(trunk), unet.output_confidence(trunk)


@torch.no_grad()
def measure(device: torch.device, cost: Callable[[Callable[[], object]], float]) -> dict[str, float]:
    hub = json.loads(HUB_CONFIGS.read_text())

    def networks() -> tuple[Difix, LvsmNetwork]:
        with device:
            return Difix(hub["unet/config.json"], hub["vae/config.json"], 0.755).eval(), LvsmNetwork(Size())

    views = [make_query(shift, (), device) for shift in range(K)]
    references = tuple(
        Reference(Photo("", view.camera, (255 * view.color).byte()), view.depth, view.color) for view in views
    )
    warm_up, query = (make_query(shift, references, device) for shift in (0.3, 0.6))

    difix, lvsm = networks()
    released(difix, lvsm, warm_up)
    costs = {"released": cost(lambda: released(difix, lvsm, query))}
    difix, lvsm = networks()
    prior, scorer = DifixPrior(difix, device), LvsmScorer(lvsm, device)

    def ours(query: Query) -> object:
        return scorer.score(query, prior.repair(query, query.references))

    costs["first pose"] = cost(lambda: ours(warm_up))
    costs["new pose"] = cost(lambda: ours(query))
    costs["unmoved pose"] = cost(lambda: ours(query))
    return costs


def count_operations() -> dict[str, float]:
    def operations(work: Callable[[], object]) -> float:
        with FlopCounterMode(display=False) as counter:
            work()
        return counter.get_total_flops()

    return measure(torch.device("meta"), operations)


def time_on_gpu() -> None:
    peaks = []

    def seconds(work: Callable[[], object]) -> float:
        torch.cuda.synchronize()
        torch.cuda.reset_peak_memory_stats()
        started = time.perf_counter()
        work()
        torch.cuda.synchronize()
        peaks.append(torch.cuda.max_memory_allocated())
        return time.perf_counter() - started

    times = measure(torch.device("cuda"), seconds)
    print(torch.cuda.get_device_name())
    for (name, value), peak in zip(times.items(), peaks, strict=True):
        print(
            f"{name:>13}: {value:6.3f} s, {times['released'] / value:5.1f} times faster, {peak / 1e9:.1f} GB"
        )


if __name__ == "__main__":
    options, counts = tyro.cli(Options), count_operations()
    print(f"One pose at {WIDTH} x {HEIGHT}, K = {K}. The first pose also encodes its three references.")
    for name, count in counts.items():
        print(f"{name:>13}: {count / 1e12:6.1f} TFLOP, {count / counts['released']:6.1%}")
    if options.time:
        time_on_gpu()
