"""`had-studio score`."""

import json

import numpy as np
import pytest
from PIL import Image

from had_app.cli.main import main
from had_app.resources import DEMO_SCENE

QUICK = ["--max-side", "128", "--max-splats", "4000", "--device", "cpu"]
PATCHES = (np.s_[40:90, 60:110], np.s_[100:150, 200:250])


@pytest.fixture(autouse=True)
def truth(tmp_path, monkeypatch):
    """A real photo, and two "generated" copies of it with a hallucination each."""
    monkeypatch.chdir(tmp_path)
    truth = np.array(Image.open(DEMO_SCENE / "images/07.jpg").resize((320, 180), Image.Resampling.LANCZOS))
    for name, patch in zip(("a.png", "b.png"), PATCHES, strict=True):
        picture = truth.copy()
        picture[patch] = (255, 0, 255)
        Image.fromarray(picture).save(name)
    return truth


def read(name):
    return np.array(Image.open(name))


def test_a_scene_masks_a_hallucination():
    arguments = [str(DEMO_SCENE), "a.png", "--pose", "images/07.jpg", "--to", "out", "--steps", "200"]
    assert main(["score", *arguments, *QUICK]) == 0
    mask = read("out/mask.png")
    assert set(np.unique(mask)) == {0, 255} and mask[PATCHES[0]].mean() < 10 and mask.mean() > 200
    assert read("out/heatmap-1.png").shape == (180, 320, 3)


def test_a_run_and_a_pose_file_fuse_the_clean_parts(truth, tmp_path):
    assert (
        main(["train", "--out", "run", "--train-views", "9", "--steps", "200", "--prior", "none", *QUICK])
        == 0
    )
    frame = json.loads((DEMO_SCENE / "transforms.json").read_text())["frames"][7]
    (tmp_path / "pose.json").write_text(json.dumps({"transform_matrix": frame["transform_matrix"]}))
    assert main(["score", "run", "a.png", "b.png", "--pose", "pose.json", "--to", "out", *QUICK]) == 0
    assert (read("out/fused.png") == truth).all(axis=2).mean() > 0.995
    assert np.load("out/scores.npy").shape == (2, 180, 320)


def write_npz(**changes):
    document = json.loads((DEMO_SCENE / "transforms.json").read_text())
    poses = np.array([frame["transform_matrix"] for frame in document["frames"]]) * (1, -1, -1, 1)
    fx, fy, cx, cy = (document[key] / 3 for key in ("fl_x", "fl_y", "cx", "cy"))
    arrays = {
        "ref_images": [
            Image.open(DEMO_SCENE / f"images/0{index}.jpg").resize((320, 180)) for index in (6, 8, 9)
        ],
        "ref_c2w": poses[[6, 8, 9]],
        "ref_intrinsics": [fx, fy, cx, cy],
        "hallucinated_images": np.stack([read("a.png"), read("b.png")]).transpose(0, 3, 1, 2) / 255,
        "target_c2w": poses[[7, 7]],
        "target_intrinsics": [[fx, 0, cx], [0, fy, cy], [0, 0, 1]],
    }
    np.savez("in.npz", **{key: value for key, value in (arrays | changes).items() if value is not None})
    return poses


def test_the_authors_npz_with_the_builtin_scorer(truth):
    write_npz()
    assert main(["score", "in.npz", "--to", "out", "--steps", "200", *QUICK]) == 0
    assert (read("out/fused.png") == truth).all(axis=2).mean() > 0.99


def test_the_authors_npz_with_lvsm_and_two_poses(tiny, truth):
    lvsm = ["--scorer", "lvsm", "--published.lvsm", tiny["lvsm"], *QUICK]
    poses = write_npz()
    write_npz(target_c2w=poses[[7, 5]])
    assert main(["score", "in.npz", "--to", "alone", *lvsm]) == 0
    write_npz(target_c2w=poses[[7, 5]], pred_images=truth)
    assert main(["score", "in.npz", "--to", "rendered", *lvsm]) == 0
    assert (read("alone/pose-2/fused.png") == read("b.png")).all()
    assert np.abs(np.load("alone/pose-1/scores.npy") - np.load("rendered/pose-1/scores.npy")).max() > 1e-3


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"ref_c2w": None}, "ref_c2w"),
        ({"ref_c2w": np.eye(3)}, "It needs the arrays"),
        ({"ref_images": np.array([{}], dtype=object)}, "It needs the arrays"),
        ({"target_c2w": np.zeros((4, 4))}, "not valid"),
        ({"hallucinated_images": np.zeros((180, 320))}, r"(180, 320)"),
    ],
)
def test_a_bad_npz_gets_a_plain_error(capsys, changes, message):
    write_npz(**changes)
    assert main(["score", "in.npz", "--to", "out"]) == 1
    assert message in (error := capsys.readouterr().err) and "in.npz" in error


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("a.png --to out", "--pose"),
        ("a.png --pose 99.jpg --to out", "such as images/00.jpg"),
        ("a.png --pose gone.json --to out", "gone.json"),
        ("gone.png --pose images/07.jpg --to out", "gone.png"),
        ("square.png --pose images/07.jpg --to out", "square.png is 64 x 64"),
        ("a.png --pose images/07.jpg --to .", "already exists"),
        ("a.png --pose images/07.jpg --to out --scorer none", "nothing to score with"),
    ],
)
def test_mistakes_get_a_plain_error(capsys, arguments, message):
    Image.new("RGB", (64, 64)).save("square.png")
    assert main(["score", str(DEMO_SCENE), *arguments.split(), *QUICK]) == 1
    assert message in capsys.readouterr().err
