"""The optimiser, MCMC and the PLY file."""

import io
import math

import numpy as np
import pytest
import torch
from builders import looking_at, random_splats
from hypothesis import given
from hypothesis import strategies as st
from plyfile import PlyData
from reference_raster import rotation_matrix

from had_app.errors import UserError
from had_app.raster.render import render
from had_app.scene.frame import Frame
from had_app.splats import mcmc
from had_app.splats.optimiser import Optimiser
from had_app.splats.ply import encode_ply, read_ply


def test_the_optimiser_is_adam(device):
    ours = Optimiser.start(random_splats(3000).to(device))
    theirs = ours.splats.copy().tensors()
    rates = {name: 0.01 * (index + 1) for index, name in enumerate(theirs)}
    adam = torch.optim.Adam([{"params": [theirs[name]], "lr": rates[name]} for name in theirs], eps=1e-15)
    for step in range(1, 5):
        gradients = random_splats(3000, seed=step).to(device)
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


def test_an_independent_reader_finds_the_inria_layout_in_input_coordinates():
    splats, frame = random_splats(20, degree=1), Frame((1.0, -2.0, 3.0), 10.0)
    splats.log_scales[19, 1] = float("inf")
    rows = PlyData.read(io.BytesIO(encode_ply(splats, frame)))["vertex"].data
    assert len(rows) == 19 and len(rows.dtype.names) == 62
    np.testing.assert_allclose(rows["y"], 10 * splats.means[:19, 1] - 2, atol=1e-5)
    np.testing.assert_allclose(np.exp(rows["scale_2"]), 10 * splats.log_scales[:19, 2].exp(), rtol=1e-5)
    np.testing.assert_allclose(rows["rot_0"], (splats.wxyz[:, 0] / splats.wxyz.norm(dim=1))[:19], atol=1e-6)
    np.testing.assert_array_equal(rows["opacity"], splats.opacity_logits[:19])
    np.testing.assert_array_equal(rows["f_rest_17"], splats.sh_rest[:19, 2, 1])
    assert not rows["f_rest_3"].any()


@pytest.mark.parametrize("frame", [Frame(), Frame((5.0, 1.0, 0.0), 0.001), Frame((4e6, 5e5, 90.5), 30.0)])
@pytest.mark.parametrize("degree", [0, 3])
def test_a_ply_renders_like_the_splats_that_it_holds(tmp_path, frame, degree):
    splats, camera = random_splats(100, degree=degree), looking_at((4.0, 0.0, 1.0))
    (tmp_path / "a.ply").write_bytes(encode_ply(splats, frame))
    again = read_ply(tmp_path / "a.ply", frame)
    torch.testing.assert_close(render(again, camera).color, render(splats, camera).color, atol=5e-3, rtol=0)


@pytest.mark.parametrize("length", [0, 100, 3000])
def test_a_truncated_ply_gets_a_clear_error(tmp_path, length):
    (tmp_path / "a.ply").write_bytes(encode_ply(random_splats(100), Frame())[:length])
    with pytest.raises(UserError, match=r"a\.ply"):
        read_ply(tmp_path / "a.ply", Frame())
