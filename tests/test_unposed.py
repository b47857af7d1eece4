"""Plain photos and videos, and starting from splats that were trained elsewhere."""

import shutil

import imageio.v2 as imageio
import numpy as np
import pytest
import torch
from builders import quick_config, random_splats
from PIL import Image, ImageFilter
from scipy.spatial.transform import Rotation

from had_app import api
from had_app.cli.main import main
from had_app.errors import UserError
from had_app.multiview.backdrop import joined
from had_app.resources import DEMO_SCENE
from had_app.scene.frame import Frame
from had_app.scene.load import read_capture
from had_app.scene.video import extract_frames
from had_app.splats.ply import encode_ply, read_ply
from had_app.training.run import Run
from had_app.training.trainer import Trainer

QUICK = "--steps 60 --max-side 96 --max-splats 1500 --prior none --device cpu".split()


def demo_photo(index):
    return Image.open(DEMO_SCENE / f"images/{index:02}.jpg").resize((480, 270), Image.Resampling.LANCZOS)


def test_photos_in_any_format_are_solved_once_and_kept_with_the_run(tmp_path, capsys):
    (photos := tmp_path / "my photos é").mkdir()
    for index, suffix in enumerate(["HEIC", "webp", "tiff"]):
        demo_photo(5 + index).save(photos / f"{index} a.{suffix}", quality=95 if index < 2 else None)
    (exif := Image.Exif())[0x0112] = 3
    demo_photo(8).rotate(180).save(photos / "3.jpg", exif=exif, quality=95)
    Image.radial_gradient("L").save(photos / "unrelated.png")
    (photos / "broken.jpg").write_bytes(b"\xff\xd8")
    before, run = sorted(photos.iterdir()), Run(tmp_path / "run")

    assert main(["train", str(photos), "--out", str(run.folder), *QUICK]) == 0
    output = capsys.readouterr().out
    assert "Solving poses" in output and "left out: unrelated.png" in output and "broken.jpg" in output
    assert sorted(photos.iterdir()) == before
    truth = read_capture(DEMO_SCENE, "images").shots[5:9]
    turns = Rotation.from_matrix(
        [t.camera.rotation @ c.rotation.T for t, c in zip(truth, run.scene().cameras, strict=True)]
    )
    assert np.degrees((turns * turns[0].inv()).magnitude()).max() < 2
    assert (
        run.scene()
        .photos[3]
        .image.sub(torch.tensor(np.array(demo_photo(8).resize((96, 54)))).permute(2, 0, 1) / 255)
        .abs()
        .mean()
        < 0.06
    )

    assert main(["train", str(run.folder), "--steps", "70"]) == 0
    assert "Solving poses" not in capsys.readouterr().out
    (photos / "3.jpg").unlink()
    assert main(["train", str(run.folder), "--steps", "80"]) == 1
    assert "has changed since its poses were solved" in capsys.readouterr().err


def test_photos_without_overlap_get_a_remedy(tmp_path, capsys):
    (photos := tmp_path / "photos").mkdir()
    for index, picture in enumerate([Image.radial_gradient("L"), Image.linear_gradient("L")]):
        picture.save(photos / f"{index}.png")
    assert main(["train", str(photos), "--out", str(tmp_path / "run"), *QUICK]) == 1
    assert f"{photos} have too little in common" in capsys.readouterr().err


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Four viewpoints, each sharp in one frame of four, and then a long pause."""
    path = tmp_path_factory.mktemp("video") / "walk.mp4"
    with imageio.get_writer(path, fps=10, quality=9, macro_block_size=2) as writer:
        for index in range(5, 9):
            for blur in (1.5, 0, 1.5, 1.5):
                writer.append_data(np.array(demo_photo(index).filter(ImageFilter.GaussianBlur(blur))))
        for _ in range(8):
            writer.append_data(np.array(demo_photo(8).filter(ImageFilter.GaussianBlur(1.5))))
    return path


def test_a_video_gives_its_sharp_frames_and_trains(video, tmp_path):
    run = api.train(video, tmp_path / "run", steps=30, max_side=96, max_splats=1500, prior="none").run
    assert [photo.name for photo in run.scene().photos] == [f"000{t}00s.jpg" for t in (0.1, 0.5, 0.9, 1.3)]


def test_a_playlist_disguised_as_a_video_is_not_followed(video, tmp_path):
    shutil.copy(video, tmp_path / "private.mp4")
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile private.mp4\n")
    with pytest.raises(UserError, match=r"Cannot read the video .*a\.mp4"):
        extract_frames(tmp_path / "a.mp4", tmp_path)


def test_a_given_ply_is_repaired_and_keeps_what_the_photos_do_not_show(demo, tmp_path):
    first = api.train(
        DEMO_SCENE, tmp_path / "a", steps=150, max_side=96, max_splats=3000, train_views=9, prior="none"
    ).run
    hidden = random_splats(50, degree=1, spread=0.1, size=0.01, opacity_logit=3)
    hidden.means[:] += torch.tensor(demo.cameras[4].position - 5 * demo.cameras[4].forward).float()
    given = joined(read_ply(first.ply, demo.frame).trimmed(), hidden)
    (path := tmp_path / "given.ply").write_bytes(encode_ply(given, demo.frame))
    second = Run(tmp_path / "b")
    with Trainer(demo, quick_config(init=str(path), steps=200, max_splats=1000), second) as trainer:
        assert trainer.wait().splats == 3050
    after = read_ply(second.ply, demo.frame)
    kept = after.rows(torch.cdist(hidden.means, after.means).argmin(dim=1))
    assert (kept.opacity_logits - hidden.opacity_logits).abs().median() < 1e-4
    cpu = torch.device("cpu")
    assert second.evaluate(demo, cpu).mean.psnr > first.evaluate(demo, cpu).mean.psnr + 0.3

    path.write_bytes(encode_ply(given, Frame((9.0, 0.0, 0.0), 1.0)))
    with pytest.raises(UserError, match="do not look like the photos"):
        Trainer(demo, quick_config(init=str(path)), Run(tmp_path / "c"))
