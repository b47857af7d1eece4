"""Every golden array, through the real file loaders, and the full-size models against their manifests."""

from pathlib import Path

import numpy as np
import pytest
import torch
from builders import quick_config
from weight_files import GOLDEN, golden_json, ruled, ruled_tensors

from had_app.multiview.query import Queries, Query, Reference
from had_app.priors.difix.load import load_difix, lora_targets, merge_lora
from had_app.priors.difix.network import TIMESTEP, Difix
from had_app.priors.difix.prior import DifixPrior
from had_app.published.weights import fill
from had_app.scene.camera import Camera, pose_distance
from had_app.scene.photos import Photo, from_bytes, to_bytes
from had_app.scorers.lvsm.backbone import Backbone, Size
from had_app.scorers.lvsm.network import LvsmNetwork, load_lvsm
from had_app.scorers.lvsm.rays import normalised, plucker
from had_app.scorers.lvsm.scorer import LvsmScorer
from had_app.training.fit import Fit
from had_app.training.walk import walk

pytestmark = pytest.mark.golden
CPU = torch.device("cpu")


class Golden:
    """An .npz that notes which arrays were read, so that none goes unchecked."""

    def __init__(self, name, tolerance):
        self.arrays, self.tolerance = dict(np.load(GOLDEN / name)), tolerance
        self.unread = set(self.arrays)

    def __getitem__(self, name):
        self.unread.discard(name)
        return torch.from_numpy(self.arrays[name])

    def pixels(self, name):
        return self[name].movedim(-1, -3).contiguous()

    def check(self, name, ours):
        expected = self[name]
        ours = torch.as_tensor(ours).to(expected)
        torch.testing.assert_close(
            ours, expected, atol=self.tolerance, rtol=0, msg=lambda text: f"{name}: {text}"
        )


def query_of(camera, render, photos):
    flat = torch.ones(render.shape[1:])
    color, references = from_bytes(render), tuple(Reference(photo, flat, photo.image) for photo in photos)
    return Query(camera, color, flat, flat, references, flat.expand(4, -1, -1))


def shapes(module, prefix=""):
    return {prefix + key: list(value.shape) for key, value in module.state_dict().items()}


def full_size_difix():
    hub = golden_json("difix_hub_configs")
    with torch.device("meta"):
        return Difix(hub["unet/config.json"], hub["vae/config.json"], 0.755)


def test_the_weight_rule():
    start = ruled("conv_in.weight", (32, 4, 3, 3)).flatten()[:3]
    assert start.tolist() == pytest.approx([-0.28752175, 0.15686604, 0.15236798])


def test_difix(tiny):
    golden, difix = Golden("difix_tiny.npz", 1e-3), load_difix(Path(tiny["difix"]))
    difix.prompt = golden["prompt_embeds"]
    render, photo = golden.pixels("image"), golden.pixels("ref_image")
    (own, activations), (other, _) = (
        difix.encode(2 * from_bytes(each)[None] - 1) for each in (render, photo)
    )
    golden.check("moments", moments := torch.cat([own, other]))

    # The reference drew from the posterior, where we take its mean.
    deviations = (moments[:, 4:].clamp(-30, 20) / 2).exp() * golden["posterior_noise"]
    golden.check("latents", latents := difix.latent(moments) + 0.18215 * deviations)
    golden.check("eps", difix.unet(latents, TIMESTEP, difix.prompt.expand(2, -1, -1)).sample)
    clean = difix.denoise(latents[:1], latents[1:])
    golden.check("z0_unscaled", clean / 0.18215)
    golden.check("decoded", decoded := difix.decode(clean, difix.skips(activations)))
    assert (to_bytes(decoded[0] / 2 + 0.5).int() - golden.pixels("output_uint8")).abs().max() <= 1
    mean = difix.decode(difix.denoise(*difix.latent(moments).split(1)), difix.skips(activations))
    golden.check("decoded_posterior_mean", mean)
    assert not golden.unread

    # The whole prior, with the golden reference between two others, which shows that pairs do not mix.
    camera = Camera(np.eye(4), 1, 1, 1, 1, 88, 72)
    query = query_of(camera, render, [Photo("", camera, each) for each in (render, photo, photo.flip(2))])
    candidates = DifixPrior(difix, CPU).repair(query, query.references)
    torch.testing.assert_close(candidates[1], (mean[0] / 2 + 0.5).clamp(0, 1), atol=1e-3, rtol=0)
    assert (candidates[0] - candidates[1]).abs().max() > 0.05


def test_the_scorer(tiny):
    golden, network = Golden("scorer_tiny.npz", 1e-4), load_lvsm(Path(tiny["lvsm"]))
    lenses = golden["fxfycxcy"].tolist()
    *sources, target = cameras = [
        Camera(pose.double().numpy(), *lens, 48, 32) for pose, lens in zip(golden["c2w"], lenses, strict=True)
    ]
    golden.check("c2w_normalised", np.array([camera.world_from_camera for camera in normalised(cameras)]))
    golden.check("target_plucker", plucker(normalised(cameras)[-1], CPU))
    photos = [Photo("", *each) for each in zip(sources, golden.pixels("ref_images"), strict=True)]
    tokens = network.encode(target, photos)
    golden.check("target_tokens", tokens.flatten(0, 1))
    golden.check("lvsm_rgb", network.image_token_decoder(tokens).sigmoid())
    golden.check("lvsm_confidence", network.image_conf_decoder(tokens).sigmoid())
    golden.check("features", features := network.multi_feature_adpator(tokens))

    query = query_of(target, golden.pixels("splat_render"), photos)
    candidates = from_bytes(golden.pixels("candidates"))
    # Batch statistics go first, to show that they leave the stored ones alone.
    for name, batch in (("confidence_batch_stats", True), ("confidence_running_stats", False)):
        golden.check(
            name, 1 - LvsmScorer(network, CPU, batch_statistics=batch).score(query, candidates)[:, None]
        )
    unet = network.difix3d_conf_decoder
    golden.check("unet_rgb_running_stats", unet.output_image(unet(features, candidates, query.color[None])))
    assert not golden.unread


def test_the_walk():
    golden = Golden("pose_schedule.npz", 1e-6)
    poses, targets = (
        [Camera(pose.numpy(), 1, 1, 1, 1, 16, 16) for pose in golden[name]]
        for name in ("train_c2w", "target_c2w")
    )
    golden.check(
        "distance_target_to_train", np.array([[pose_distance(a, b) for b in poses] for a in targets])
    )
    rounds = [poses := walk(poses, targets, 0.5) for _ in range(3)]
    golden.check("rounds", np.array([[camera.world_from_camera for camera in each] for each in rounds]))
    assert not golden.unread


def test_the_full_size_models_have_the_manifests_keys_and_shapes():
    from transformers import CLIPTextConfig, CLIPTextModel

    difix = full_size_difix()
    with torch.device("meta"):
        assert shapes(Backbone(Size())) == golden_json("keys_lvsm_decoder_only")
        assert shapes(LvsmNetwork(Size())) == golden_json("keys_had_scorer")
        text = CLIPTextModel(CLIPTextConfig(**golden_json("difix_hub_configs")["text_encoder/config.json"]))
    assert shapes(text, "text_model.") == golden_json("keys_difix_text_encoder")
    assert shapes(difix.unet) == golden_json("keys_difix_unet")
    vae = shapes(difix.vae)
    for name, module in lora_targets(difix.vae).items():
        outputs, *inputs = module.weight.shape
        vae |= {f"{name}.base_layer.{part}": vae.pop(f"{name}.{part}") for part in module.state_dict()}
        vae[f"{name}.lora_A.vae_skip.weight"] = [4, *inputs]
        vae[f"{name}.lora_B.vae_skip.weight"] = [outputs, 4, 1, 1][: module.weight.ndim]
    assert vae == golden_json("keys_difix_vae")


def test_the_full_size_models_complete_a_small_pose(demo, device):
    difix, path = full_size_difix(), Path("rule-made")
    fill(difix.unet, path, ruled_tensors(golden_json("keys_difix_unet")))
    fill(difix.vae, path, merge_lora(difix.vae, path, ruled_tensors(golden_json("keys_difix_vae")), 4))
    difix.prompt = ruled("prompt", (1, 77, 1024))
    with torch.device("meta"):
        lvsm = LvsmNetwork(Size())
    fill(lvsm, path, ruled_tensors(golden_json("keys_had_scorer")))

    photos = [photo.shrunk_to(64).to(device) for photo in demo.photos]
    query = Queries(Fit.start(demo, quick_config(), device).splats, photos).at(photos[3].camera)
    candidates = DifixPrior(difix, device).repair(query, query.references)
    scores = LvsmScorer(lvsm, device).score(query, candidates)
    assert candidates.shape == (3, 3, 36, 64) and scores.shape == (3, 36, 64)
    assert candidates.isfinite().all() and candidates.std(dim=0).mean() > 0
    assert 0 <= scores.min() < scores.max() <= 1
