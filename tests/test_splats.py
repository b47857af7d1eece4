"""The optimiser and MCMC."""

import math

import pytest
import torch
from builders import looking_at, random_splats
from hypothesis import given
from hypothesis import strategies as st
from reference_raster import rotation_matrix

from had_app.raster.render import render
from had_app.splats import mcmc
from had_app.splats.optimiser import Optimiser


def test_the_optimiser_is_adam(device):
    ours = Optimiser.start(random_splats(9001).to(device))
    theirs = ours.splats.copy().tensors()
    rates = {name: 0.01 * (index + 1) for index, name in enumerate(theirs)}
    adam = torch.optim.Adam([{"params": [theirs[name]], "lr": rates[name]} for name in theirs], eps=1e-15)
    for step in range(1, 5):
        gradients = random_splats(9001, seed=step).to(device)
        ours.update(gradients, rates, step)
        for name, gradient in gradients.tensors().items():
            theirs[name].grad = gradient
        adam.step()
    torch.testing.assert_close(ours.splats.tensors(), theirs)


@given(st.floats(0.006, 0.99), st.integers(1, 30))
def test_a_split_follows_the_papers_double_sum(opacity, copies):
    each = 1 - (1 - opacity) ** (1 / copies)
    total = sum(
        math.comb(i - 1, k) * (-1) ** k * each ** (k + 1) / math.sqrt(k + 1)
        for i in range(1, copies + 1)
        for k in range(i)
    )
    found = mcmc.split(torch.tensor([opacity, 0.5]), torch.tensor([copies, 40]))
    assert (found[0][0].item(), found[1][0].item()) == pytest.approx((each, opacity / total), rel=1e-4)


def test_refining_replaces_dead_splats_and_grows_without_changing_the_picture(device):
    splats = random_splats(400).to(device)
    splats.opacity_logits[:100] = -9
    splats.means[100, 0] = splats.sh_rest[101, 2, 1] = float("nan")
    optimiser, camera = Optimiser.start(splats), looking_at((4.0, 0.0, 1.0))
    mcmc.refine(optimiser, 450, 0.005, torch.Generator(device).manual_seed(0))
    assert len(optimiser.splats) == len(optimiser.second_moments) == 450
    assert optimiser.splats.is_finite().all() and optimiser.splats.opacity_logits.sigmoid().min() > 0.00499
    before = render(splats.map(lambda tensor: tensor[102:]), camera).color
    assert (render(optimiser.splats, camera).color - before).abs().mean() < 0.03 * before.mean()


def test_refining_never_prunes_to_nothing():
    optimiser = Optimiser.start(random_splats(10, opacity_logit=-30))
    mcmc.refine(optimiser, 12, 0.005, torch.Generator())
    assert len(optimiser.splats) == 10


def test_the_penalties_are_the_gradients_of_mean_opacity_and_scale(device):
    splats = random_splats(50).to(device)
    gradients = splats.map(torch.ones_like)
    leaves = splats.map(lambda tensor: tensor.clone().requires_grad_())
    mcmc.add_penalties(splats, gradients, 0.5, 4.0, 6.0)
    (2 * leaves.opacity_logits.sigmoid().mean() + 3 * leaves.log_scales.exp().mean()).backward()
    torch.testing.assert_close(gradients.opacity_logits, 1 + leaves.opacity_logits.grad)
    torch.testing.assert_close(gradients.log_scales, 1 + leaves.log_scales.grad)


def test_noise_moves_faint_splats_by_their_covariance(device):
    splats = random_splats(1, size=1.0).map(lambda tensor: tensor.repeat_interleave(40_000, dim=0)).to(device)
    splats.opacity_logits[:30_000], splats.opacity_logits[30_000:] = math.log(0.005 / 0.995), 0
    before = splats.means.clone()
    mcmc.add_noise(splats, 2.0, 0.005, torch.Generator(device).manual_seed(0))
    moves = (splats.means - before).cpu().double()
    axes = rotation_matrix(splats.wxyz[0].cpu().double()) * splats.log_scales[0].cpu().exp()
    expected = (axes @ axes.T).matrix_power(2)
    torch.testing.assert_close(moves[:30_000].T.cov(), expected, atol=0.03 * expected.max().item(), rtol=0)
    assert not moves[30_000:].any()
