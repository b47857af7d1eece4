"""The code that calls gsplat, followed as far as it can be without a GPU.

gsplat's own torch projection and harmonics stand in for its kernels, with plain compositing after them.
"""

import inspect

import gsplat
import pytest
import torch
from builders import looking_at, random_splats
from gsplat.cuda import _torch_impl as impl

from benchmarks.gsplat_loop import Baseline
from had_app.errors import UserError
from had_app.raster import cuda
from had_app.raster.render import render
from had_app.splats.splats import splats_from_points
from had_app.training.drawing import plain
from had_app.training.metrics import evaluate

SIGNATURE = inspect.signature(gsplat.rasterization)


def rasterization(*args, **options):
    bound = SIGNATURE.bind(*args, **options)
    bound.apply_defaults()
    a = type("Arguments", (), bound.arguments)
    covariances, _ = impl._quat_scale_to_covar_preci(a.quats, a.scales, compute_preci=False)
    radii, centres, depths, conics, _ = (
        each[0] if each is not None else None
        for each in impl._fully_fused_projection(
            a.means, covariances, a.viewmats, a.Ks, a.width, a.height, a.eps2d, a.near_plane
        )
    )
    directions = a.means - a.viewmats[0].inverse()[:3, 3]
    values = (impl._spherical_harmonics(a.sh_degree, directions, a.colors) + 0.5).clamp_min(0)
    values = {"RGB": values, "RGB+D": torch.cat([values, depths[:, None]], dim=1)}[a.render_mode]
    order = depths.argsort()[(radii > 0).all(dim=1)[depths.argsort()]]
    dx = torch.arange(a.width)[:, None] + 0.5 - centres[order, 0]
    dy = torch.arange(a.height)[:, None, None] + 0.5 - centres[order, 1]
    xx, xy, yy = conics[order].T
    alphas = (a.opacities[order] * (-0.5 * (xx * dx * dx + yy * dy * dy) - xy * dx * dy).exp()).clamp_max(
        0.999
    )
    alphas = alphas * (alphas >= 1 / 255)
    weights = alphas * (1 - alphas).cumprod(dim=2) / (1 - alphas)
    return (weights @ values[order])[None], weights.sum(dim=2)[None, ..., None], {}


@pytest.fixture
def stand_in(monkeypatch):
    monkeypatch.setattr(gsplat, "rasterization", rasterization)
    monkeypatch.setattr(torch.Tensor, "pin_memory", lambda tensor: tensor)


@pytest.mark.parametrize("depth", [True, False])
def test_both_back_ends_share_their_conventions(stand_in, depth):
    splats, camera = random_splats(80, spread=1.5, size=0.15), looking_at((3.0, 0.5, 1.0))
    background = torch.randint(256, (3, 48, 64), dtype=torch.uint8)
    ours = render(splats, camera, background=background)
    (color, alpha, depth_sum) = cuda.rasterise(splats, camera, 3, background, depth)
    torch.testing.assert_close((color, alpha), (ours.color, ours.alpha), atol=1e-3, rtol=0)
    torch.testing.assert_close(depth_sum, ours.depth_sum * depth, atol=3e-3, rtol=0)


def test_a_failed_build_is_explained(monkeypatch, stand_in):
    cuda.probe(torch.device("cpu"))
    monkeypatch.setattr(gsplat, "rasterization", lambda **_: __import__("gsplat_cuda"))
    with pytest.raises(UserError, match=r"nvcc.*--device cpu"):
        cuda.probe(torch.device("cpu"))


def test_the_benchmarks_baseline_learns(stand_in, monkeypatch, demo):
    monkeypatch.setattr(gsplat.strategy.mcmc, "inject_noise_to_position", lambda **_: None)
    first = splats_from_points(demo.points[:300], demo.colors[:300], sh_degree=3, opacity=0.5, scale=0.3)
    baseline = Baseline(demo, first, 1000)
    for _ in range(18):
        baseline.advance()
    before, after = (
        evaluate(plain(splats), demo.photos[:2]).mean.psnr for splats in (first, baseline.splats)
    )
    assert after > before + 0.5
