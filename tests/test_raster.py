"""Both back ends against the float64 reference. The gsplat cases run under `pytest -m gpu`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import torch
from builders import looking_at, random_splats
from reference_raster import reference_render

from had_app import threads
from had_app.raster.render import render

CAMERA = replace(looking_at((3.0, 0.5, 1.0), width=53, height=37, focal=45.0), fy=50.0, cx=24.0, cy=20.5)
SCENES = {
    "ordinary": random_splats(120),
    "tiny": random_splats(200, seed=1, size=0.005),
    "saturated": random_splats(80, seed=2, spread=0.4, size=0.5, opacity_logit=6.0),
    "around the camera": random_splats(120, seed=3, spread=3.0, size=0.4),
}


def drawn(splats, camera=CAMERA, degree=None):
    picture = render(splats, camera, sh_degree=degree)
    return picture.color, picture.alpha, picture.depth_sum


def gradients(draw, splats, layer=None):
    """Of a fixed random projection of the layers."""
    splats = splats.map(lambda tensor: tensor.clone().requires_grad_())
    generator = torch.Generator().manual_seed(7)
    terms = [(part * torch.randn(part.shape, generator=generator).to(part)).sum() for part in draw(splats)]
    loss = sum(terms) if layer is None else terms[layer]
    found = torch.autograd.grad(loss, list(splats.tensors().values()), materialize_grads=True)
    return {name: value.cpu().double() for name, value in zip(splats.tensors(), found, strict=True)}


@pytest.mark.parametrize("scene", SCENES)
@pytest.mark.parametrize("degree", range(4))
def test_pictures_match_the_reference(device, scene, degree):
    splats = SCENES[scene]
    expected = reference_render(splats.map(torch.Tensor.double), CAMERA, degree)
    assert expected[1].max() > 0.5
    for ours, theirs in zip(drawn(splats.to(device), degree=degree), expected, strict=True):
        torch.testing.assert_close(ours.cpu().double(), theirs, atol=2e-4, rtol=2e-4)


@pytest.mark.parametrize(
    ("scene", "degree", "layer"),
    [(scene, 3, None) for scene in SCENES]
    + [("ordinary", degree, 0) for degree in range(3)]
    + [("ordinary", 3, layer) for layer in (1, 2)],
)
def test_gradients_match_the_reference(device, scene, degree, layer):
    splats = SCENES[scene]
    ours = gradients(lambda s: drawn(s, degree=degree), splats.to(device), layer)
    theirs = gradients(lambda s: reference_render(s, CAMERA, degree), splats.map(torch.Tensor.double), layer)
    assert theirs["means"].abs().max() > 1
    for name, expected in theirs.items():
        tolerance = 1e-3 * expected.abs().max().item()
        torch.testing.assert_close(ours[name], expected, atol=tolerance, rtol=1e-3, msg=name)


def test_a_background_shows_through_in_pictures_and_gradients(device):
    background = torch.randint(
        256, (3, 37, 53), dtype=torch.uint8, generator=torch.Generator().manual_seed(0)
    )

    def ours(splats):
        return [render(splats, CAMERA, background=background.to(device), depth=False).color]

    def theirs(splats):
        color, alpha, _ = reference_render(splats, CAMERA, 3)
        return [color + (1 - alpha) * background / 255]

    splats, exact = SCENES["ordinary"].to(device), SCENES["ordinary"].map(torch.Tensor.double)
    torch.testing.assert_close(ours(splats)[0].cpu().double(), theirs(exact)[0], atol=2e-4, rtol=0)
    torch.testing.assert_close(gradients(ours, splats), gradients(theirs, exact), atol=0.01, rtol=1e-3)


def test_depth_is_the_distance_along_the_axis(device):
    splats = replace(random_splats(1), means=torch.zeros(1, 3), opacity_logits=torch.zeros(1))
    picture = render(splats.to(device), looking_at((2.0, 0.0, 0.0)))
    assert picture.depth[24, 32].item() == pytest.approx(2.0, abs=1e-4)
    assert picture.depth[0, 0].item() == 0


def test_a_view_of_nothing_is_black_with_zero_gradients(device):
    away = looking_at((9.0, 0.0, 0.0), target=(20.0, 0.0, 0.0))
    splats = random_splats(50).to(device)
    assert not any(layer.any() for layer in drawn(splats, away))
    assert not any(value.any() for value in gradients(lambda s: drawn(s, away), splats).values())


@pytest.mark.parametrize("field", random_splats(1).tensors())
@pytest.mark.parametrize("value", [float("nan"), float("inf"), -float("inf"), 1e30, -1e30, 0.0, 20.0])
def test_a_broken_splat_does_not_spread_on_the_cpu(field, value):
    splats = random_splats(40)
    splats.tensors()[field][::4] = value
    assert all(layer.isfinite().all() for layer in drawn(splats))
    assert all(value.isfinite().all() for value in gradients(drawn, splats).values())


def test_cpu_results_do_not_depend_on_threads(monkeypatch):
    splats = random_splats(20_000)

    def everything(_=None):
        return [*drawn(splats), *gradients(drawn, splats).values()]

    results = []
    for count in (1, 2, 5):
        monkeypatch.setattr(threads, "THREADS", count)
        results.append(everything())
    with ThreadPoolExecutor(3) as callers:
        results += callers.map(everything, range(3))
    for result in results[1:]:
        assert all(torch.equal(a, b) for a, b in zip(results[0], result, strict=True))
