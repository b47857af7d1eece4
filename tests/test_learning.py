"""Curating pairs, training the networks, and what the shipped weights can do on a scene they never saw."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from builders import quick_config
from safetensors.torch import load_file

from had_app.cli.main import main
from had_app.learning import loop
from had_app.learning.batches import Batches
from had_app.learning.curate import curate
from had_app.learning.objectives import prior_loss
from had_app.learning.pairs import list_pairs, read_pair, write_pairs
from had_app.multiview.evidence import groups
from had_app.priors.builtin import BuiltinPrior, PriorNetwork
from had_app.resources import DEMO_SCENE
from had_app.scene.load import load_scene
from had_app.scene.photos import from_bytes
from had_app.scorers.builtin import BuiltinScorer, ScorerNetwork
from had_app.scorers.lvsm.network import load_lvsm

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def pairs():
    scene = load_scene(DEMO_SCENE, max_side=240, train_views=9)
    return curate(scene, quick_config(steps=300, max_splats=6000), CPU, stages=[1.0], views=4)


def repaired(prior, pair):
    return prior.repair(pair.query, pair.query.references)


def errors(candidates, pair):
    return (candidates - from_bytes(pair.truth)).abs().mean(dim=-3)


def test_pairs_survive_their_file(pairs, tmp_path):
    write_pairs(tmp_path / "a.npz", pairs)
    for before, after in zip(pairs, (read_pair(*place, CPU) for place in list_pairs(tmp_path)), strict=True):
        assert torch.equal(before.truth, after.truth)
        torch.testing.assert_close(before.query.color, after.query.color, atol=0.002, rtol=0)
        for one, other in zip(before.query.references, after.query.references, strict=True):
            assert torch.equal(one.photo.pixels, other.photo.pixels)
            np.testing.assert_array_equal(one.photo.camera.to_array(), other.photo.camera.to_array())
            torch.testing.assert_close(one.depth, other.depth, atol=0, rtol=1e-3)


def test_the_three_commands_make_models_that_learn(tmp_path, capsys, device):
    folder, prior, scorer = (str(tmp_path / name) for name in ("pairs", "prior", "scorer"))
    curating = f"--train-views 9 --steps 60 --max-side 96 --max-splats 1500 --device {device.type}".split()
    assert main(["curate", str(DEMO_SCENE), "--out", folder, *curating]) == 0
    assert main(["curate", str(DEMO_SCENE), "--out", folder, *curating]) == 0
    assert "already there" in capsys.readouterr().out
    for command in (["train-prior", "--out", prior], ["train-scorer", "--out", scorer, "--prior", prior]):
        assert (
            main([*command, folder, *f"--steps 150 --batch 2 --crop 48 --device {device.type}".split()]) == 0
        )
    batch = Batches(Path(folder), device).draw(np.random.default_rng(0), 32, 48)
    random = np.random.default_rng
    priors = PriorNetwork().to(device), PriorNetwork.load(Path(prior), device)
    before, after = (prior_loss(network, batch, random(0)) for network in priors)
    assert after < before - 0.002
    scorers = ScorerNetwork().to(device), ScorerNetwork.load(Path(scorer), device)
    render, warps = groups(batch.evidence)
    candidates = priors[1](render, warps[:, 0]).clamp(0, 1)[:, None]
    truth = (candidates - batch.truth[:, None]).abs().mean(dim=2)
    before, after = (
        (network(batch.evidence, candidates) - truth).square().mean().sqrt() for network in scorers
    )
    assert after < 0.9 * before


def test_interrupted_training_continues_to_the_same_weights(pairs, tmp_path, monkeypatch):
    write_pairs(tmp_path / "a.npz", pairs)
    batches = Batches(tmp_path, CPU)
    monkeypatch.setattr(loop, "_SAVE_SECONDS", -1)

    def steps(name):
        torch.manual_seed(0)
        network = PriorNetwork()

        def loss(random):
            return prior_loss(network, batches.draw(random, 2, 32), random)

        return (
            step for step, _ in loop.train_network(network, loss, tmp_path / name, steps=4, rate=1e-2, seed=0)
        )

    assert list(steps("whole")) == [1, 2, 3, 4]
    assert next(steps("broken")) == 1
    assert list(steps("broken")) == [2, 3, 4]
    assert (tmp_path / "broken").read_bytes() == (tmp_path / "whole").read_bytes()


def test_the_shipped_prior_improves_renders(pairs):
    prior = BuiltinPrior(CPU)
    for pair in pairs:
        assert errors(repaired(prior, pair)[0], pair).mean() < 0.95 * errors(pair.query.color, pair).mean()


def test_the_shipped_scorer_predicts_errors_and_masks_a_planted_square(pairs):
    prior, scorer = BuiltinPrior(CPU), BuiltinScorer(CPU)
    for pair in pairs:
        candidates = repaired(prior, pair)
        scores, truth = scorer.score(pair.query, candidates), errors(candidates, pair)
        assert np.corrcoef(scores.flatten(), truth.flatten())[0, 1] > 0.4
        candidates[:, :, 40:70, 100:130] = torch.tensor([1.0, 0.0, 1.0])[:, None, None]
        assert (scorer.score(pair.query, candidates)[:, 40:70, 100:130] >= 0.1).float().mean() > 0.97


def torchrun(*arguments):
    launcher = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    return subprocess.check_output([*launcher, *map(str, arguments)], text=True, timeout=300)


@pytest.fixture(scope="module")
def difix_pairs(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pairs")
    flags = "--counts 4 5 --steps 20 --views 1 --max-side 40 --max-splats 500 --prior difix".split()
    output = torchrun(
        "-m", "had_app", "curate", DEMO_SCENE, "--out", folder, "--published.difix", tiny["difix"], *flags
    )
    assert output.count(": 2 pairs") == 2
    return folder


@pytest.mark.parametrize(
    ("flags", "backbone_learns", "picture_learns"),
    [
        ([], False, False),
        (["--objective", "official"], False, True),
        (["--no-pretrained-encoder"], True, False),
    ],
)
def test_training_the_lvsm_scorer(
    difix_pairs, tiny, tmp_path, capsys, flags, backbone_learns, picture_learns
):
    def train(steps):
        out = tmp_path / f"{steps}.safetensors"
        common = f"--scorer lvsm --steps {steps} --batch 1 --rate 3e-3 --device cpu".split()
        assert (
            main(
                [
                    "train-scorer",
                    str(difix_pairs),
                    "--out",
                    str(out),
                    "--encoder",
                    tiny["lvsm"],
                    *common,
                    *flags,
                ]
            )
            == 0
        )
        return load_lvsm(out).state_dict()

    after = train(30)
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()[:-1]]
    assert np.mean(losses[-5:]) < 0.8 * np.mean(losses[:5])
    before, given = train(1), load_lvsm(Path(tiny["lvsm"])).state_dict()
    block, picture = "transformer_blocks.1.attn.fc.weight", "difix3d_conf_decoder.output_image.2.weight"
    assert (
        torch.equal(after[block], before[block]) == torch.equal(after[block], given[block]) != backbone_learns
    )
    assert torch.equal(after[picture], before[picture]) != picture_learns


def test_two_ranks_average_their_gradients_and_continue_together(difix_pairs, tiny, tmp_path):
    """Every rank records its weights; the first attempt is cut short after two steps."""
    script = Path(__file__).with_name("rank_spy.py")
    out = tmp_path / "scorer.safetensors"
    flags = ["--scorer", "lvsm", "--encoder", tiny["lvsm"], "--steps", 4, "--batch", 1, "--device", "cpu"]
    torchrun(script, "train-scorer", difix_pairs, "--out", out, *flags)
    first, second = (torch.load(tmp_path / f"rank{rank}.pt") for rank in (0, 1))
    assert first["steps"] == second["steps"] == [1, 2, 3, 4]
    assert first["own_losses"] != second["own_losses"]
    assert torch.equal(first["weight"], second["weight"])
    assert torch.equal(first["weight"], load_file(out)["multi_feature_adpator.1.weight"])
