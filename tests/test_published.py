"""Difix and the LVSM scorer in use, on tiny checkpoints in the published layouts."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from builders import looking_at, quick_config
from safetensors.torch import load_file, save_file

from benchmarks.published_round import count_operations
from had_app.errors import UserError
from had_app.multiview.query import Queries
from had_app.priors.difix.load import load_difix
from had_app.priors.difix.network import Difix
from had_app.scene.photos import Photo
from had_app.scorers.lvsm.network import LvsmNetwork, working_size
from had_app.scorers.lvsm.rays import normalised
from had_app.training.fit import Fit
from had_app.training.generator import ViewGenerator
from had_app.training.trainer import Trainer

CPU = torch.device("cpu")
VAE = "vae/diffusion_pytorch_model.safetensors"


def published(tiny, **settings):
    return quick_config(**{"prior": "difix", "scorer": "lvsm", "published": tiny} | settings)


def counted(monkeypatch, kind, name):
    calls, method = [], getattr(kind, name)
    monkeypatch.setattr(kind, name, lambda *args: calls.append(args) or method(*args))
    return calls


@pytest.mark.parametrize(("prior", "scorer"), [("difix", "lvsm"), ("difix", "builtin"), ("builtin", "lvsm")])
def test_any_prior_trains_with_any_scorer(demo, run, tiny, device, prior, scorer):
    config = published(
        tiny, prior=prior, scorer=scorer, threshold=0.1, device=device.type, rounds={"poses": 2}
    )
    with Trainer(demo, config, run) as trainer:
        assert trainer.wait().phase == "finished"
    assert f"prior {prior}, scorer {scorer}" in trainer.description
    views = run.state(CPU).views.values()
    assert [view.scores.shape for view in views] == [(3, 54, 96)] * 2
    assert all(view.keep(0.1, config.mask).any() for view in views)


def test_the_prompt_is_padded_with_the_folders_own_token(tiny):
    from transformers import CLIPTextModel

    letters = {letter: 1 + index for index, letter in enumerate("abcdefghijklmnopqrstuvwxyz")}
    words = [
        53,
        *map(letters.get, "mov"),
        26 + letters["e"],
        *map(letters.get, "degradatio"),
        26 + letters["n"],
    ]
    ids = torch.tensor([[54, *words, 55] + [0] * (75 - len(words))])
    expected = CLIPTextModel.from_pretrained(Path(tiny["difix"]) / "text_encoder")(ids).last_hidden_state
    torch.testing.assert_close(load_difix(Path(tiny["difix"])).prompt, expected)


def test_photos_of_any_size_and_orientation_go_together(demo, tiny):
    photos = [
        Photo(photo.name, photo.camera.resized(w, h), torch.randint(256, (3, h, w), dtype=torch.uint8))
        for photo, (w, h) in zip(demo.photos, [(37, 61), (96, 54), (50, 50)], strict=False)
    ]
    queries = Queries(Fit.start(demo, quick_config(), CPU).splats, photos)
    view = ViewGenerator(published(tiny), CPU).generate(queries, 0, demo.photos[1].camera.resized(45, 67))
    assert view.candidates.shape == (3, 3, 67, 45) and view.scores.shape == (3, 67, 45)


def test_the_scorer_keeps_a_views_shape_within_its_budget():
    for size, expected in {(960, 540): (960, 536), (540, 960): (536, 960), (4000, 3000): (824, 616)}.items():
        small = working_size(looking_at((1, 0, 0), width=size[0], height=size[1]))
        assert (small.width, small.height) == expected and small.cx == small.width / 2


def test_degenerate_cameras_stay_finite():
    opposed = [looking_at((1, 0, 0)), looking_at((-1, 0, 0))]
    for cameras in (opposed, opposed[:1] * 2):
        assert np.isfinite([camera.to_array() for camera in normalised(cameras)]).all()


def test_nothing_is_computed_twice(demo, tiny, monkeypatch):
    generator, queries = (ViewGenerator(published(tiny), CPU), Fit.start(demo, quick_config(), CPU).queries())
    methods = (Difix, "encode"), (Difix, "skips"), (Difix, "decode"), (LvsmNetwork, "encode")
    calls, camera = [counted(monkeypatch, *method) for method in methods], demo.photos[4].camera
    first = generator.generate(queries, 0, camera)
    assert list(map(len, calls)) == [4, 1, 3, 1]
    assert torch.equal(generator.generate(queries, 1, camera).scores, first.scores)
    assert list(map(len, calls)) == [5, 2, 6, 1]
    generator.generate(queries, 1, camera.posed(camera.rotation, camera.position + 1e-3))
    assert list(map(len, calls)) == [6, 3, 9, 2]


def test_a_round_needs_a_fraction_of_the_released_operations():
    counts = count_operations()
    assert counts["released"] == pytest.approx(320e12, rel=0.02)
    assert (
        counts["new pose"] <= 0.40 * counts["released"]
        and counts["unmoved pose"] <= 0.12 * counts["released"]
    )


@pytest.mark.parametrize("batch_statistics", [True, False])
def test_short_of_memory_candidates_run_one_at_a_time(demo, tiny, monkeypatch, batch_statistics):
    config = published(tiny, published=tiny | {"batch_statistics": batch_statistics})
    queries, camera, denoise = Fit.start(demo, config, CPU).queries(), demo.photos[4].camera, Difix.denoise
    roomy = ViewGenerator(config, CPU).generate(queries, 0, camera)

    def cramped(self, render, references):
        if len(references) > 1:
            raise torch.OutOfMemoryError
        return denoise(self, render, references)

    monkeypatch.setattr(Difix, "denoise", cramped)
    frugal = ViewGenerator(config, CPU).generate(queries, 0, camera)
    assert (frugal.candidates.int() - roomy.candidates).abs().max() <= 1
    torch.testing.assert_close(frugal.scores, roomy.scores, atol=5e-3, rtol=0)


def without(key):
    return lambda path: save_file({k: v.clone() for k, v in load_file(path).items() if k != key}, path)


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


class Payload:
    def __reduce__(self):
        return os.mkdir, ("pickle-ran",)


def edited(change):
    return lambda path: torch.save(change(torch.load(path)["model"]), path)


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (
            f"difix/{VAE}",
            without("decoder.skip_conv_2.lora_B.vae_skip.weight"),
            "lacks the tensor decoder.skip_conv_2",
        ),
        (
            "difix/unet/diffusion_pytorch_model.safetensors",
            without("conv_in.bias"),
            "lacks the tensor conv_in.bias",
        ),
        (
            "difix/text_encoder/model.safetensors",
            without("text_model.final_layer_norm.bias"),
            "final_layer_norm",
        ),
        (f"difix/{VAE}", truncate, "cannot be read as weights"),
        (f"difix/{VAE}", Path.unlink, "cannot be read as weights"),
        ("difix/unet/config.json", truncate, "cannot be read"),
        ("difix/tokenizer/vocab.json", Path.unlink, "cannot be read"),
        ("difix/tokenizer/merges.txt", Path.unlink, "cannot be read"),
        ("ckpt_1.pt", truncate, "cannot be read as weights"),
        ("ckpt_1.pt", Path.unlink, "does not exist"),
        ("ckpt_1.pt", lambda path: path.write_text("<html>Too many downloads</html>"), "is damaged"),
        ("ckpt_1.pt", edited(lambda d: d | {"code": Payload()}), "more than plain tensors"),
        (
            "ckpt_1.pt",
            edited(lambda d: {k: v for k, v in d.items() if "adpator" not in k}),
            "multi_feature_adpator",
        ),
        ("ckpt_1.pt", edited(lambda d: d | {"image_conf_decoder.1.weight": torch.ones(2, 48)}), r"\(2, 48\)"),
    ],
)
def test_bad_weights_are_named_before_training_starts(
    demo, run, tiny, tmp_path, monkeypatch, name, damage, message
):
    monkeypatch.chdir(tmp_path)
    folder = shutil.copytree(Path(tiny["lvsm"]).parent, tmp_path / "weights")
    damage(folder / name)
    with pytest.raises(UserError, match=f"(?s){re.escape(name)}.*{message}"):
        Trainer(demo, published({"difix": str(folder / "difix"), "lvsm": str(folder / "ckpt_1.pt")}), run)
    assert not run.folder.exists() and not Path("pickle-ran").exists()


@pytest.mark.parametrize(("kind", "name"), [("prior", "difix"), ("scorer", "lvsm")])
def test_weights_that_were_never_downloaded(demo, run, kind, name):
    with pytest.raises(UserError, match=f"had-studio download {name}"):
        Trainer(demo, replace(quick_config(), **{kind: name}), run)
