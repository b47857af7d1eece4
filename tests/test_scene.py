import json
import subprocess
import sys

import numpy as np
import pytest
from builders import floor_cameras, floor_color, floor_points, floor_seen, write_colmap, write_transforms
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from had_app.errors import UserError
from had_app.resources import DEMO_SCENE
from had_app.scene.load import load_scene
from had_app.scene.splits import choose_split


def assert_shows_the_floor(scene, count=6, tolerance=0.02):
    """Every photo is what its pinhole camera would see, in the input's coordinates."""
    assert len(scene.photos) == count
    for photo in scene.photos:
        camera = photo.camera.posed(photo.camera.rotation, scene.frame.points_to_input(photo.camera.position))
        assert np.abs(photo.image.permute(1, 2, 0).numpy() - floor_seen(camera)).max() < tolerance


def edit_transforms(folder, change):
    document = json.loads((folder / "transforms.json").read_text())
    change(document)
    (folder / "transforms.json").write_text(json.dumps(document))


@pytest.mark.parametrize(
    ("model", "distortion"),
    [
        ("PINHOLE", ()),
        ("SIMPLE_RADIAL", (0.3,)),
        ("OPENCV", (-0.2, 0.05, 0.01, -0.02)),
        ("OPENCV_FISHEYE", (0.0, 0.0, 0.0, 0.0)),
    ],
)
def test_colmap_photos_are_undistorted(tmp_path, model, distortion):
    assert_shows_the_floor(
        load_scene(write_colmap(tmp_path, model=model, distortion=distortion), max_side=64)
    )


@pytest.mark.parametrize("place", ["sparse", "sparse/0", "colmap/sparse/0"])
@pytest.mark.parametrize("text", [False, True])
def test_colmap_models_are_found(tmp_path, place, text):
    assert_shows_the_floor(load_scene(write_colmap(tmp_path, place=place, text=text), max_side=64))


def test_photos_are_paired_by_their_whole_name(tmp_path):
    names = ["2.png", "12.png", "a/1.png", "b/1.png", "my photo é.PNG", "0.png"]
    scene = load_scene(write_colmap(tmp_path, names=names), max_side=64)
    assert [photo.name for photo in scene.photos] == sorted(names)
    assert_shows_the_floor(scene)


def test_shrinking_scales_the_camera(tmp_path):
    scene = load_scene(write_transforms(tmp_path), max_side=33)
    assert scene.photos[0].pixels.shape == (3, 25, 33)
    assert_shows_the_floor(scene, tolerance=0.03)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_transforms_saved_on_windows(tmp_path, encoding):
    path = write_transforms(tmp_path) / "transforms.json"
    path.write_text(path.read_text().replace("images/", "images\\\\"), encoding=encoding)
    assert_shows_the_floor(load_scene(tmp_path, max_side=64))


def test_the_exif_rotation_applies_when_the_camera_says_so(tmp_path):
    path = write_transforms(tmp_path) / "images/0.png"
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.open(path).transpose(Image.Transpose.ROTATE_90).save(path, exif=exif)
    assert_shows_the_floor(load_scene(tmp_path, max_side=64))


@pytest.mark.parametrize(("scale", "shift"), [(1000, 0), (0.001, 0), (1, 4e6)])
def test_the_working_frame_does_not_depend_on_units(tmp_path, scale, shift):
    plain = load_scene(write_transforms(tmp_path / "plain"), max_side=64)
    moved = load_scene(write_transforms(tmp_path / "moved", scale=scale, shift=shift), max_side=64)
    np.testing.assert_allclose(moved.points, plain.points, atol=1e-6)
    np.testing.assert_allclose(
        moved.photos[2].camera.to_array(), plain.photos[2].camera.to_array(), atol=1e-6
    )


def test_first_points_and_colours_come_from_training_photos_only(tmp_path):
    write_colmap(tmp_path)
    (tmp_path / "train_test_split_4.json").write_text('{"train_ids": [0, 1, 2, 3], "test_ids": [4, 5]}')
    for held_out in ("4.png", "5.png"):
        (tmp_path / "images" / held_out).write_bytes(b"opening this would fail")
    scene = load_scene(tmp_path, max_side=64, train_views=4)
    points = scene.frame.points_to_input(scene.points)
    ids = np.linalg.norm(points[:, None] - floor_points(), axis=2).argmin(axis=1)
    assert set(ids % 6) == {0, 1, 2}
    np.testing.assert_allclose(scene.colors, floor_color(points), atol=0.06)
    assert [shot.name for shot in scene.held_out] == ["4.png", "5.png"] and not scene.notes


def test_the_fingerprint_follows_the_photos_but_not_the_folder(tmp_path):
    before = load_scene(write_transforms(tmp_path / "a"), max_side=64).fingerprint
    moved = (tmp_path / "a").rename(tmp_path / "b")
    assert load_scene(moved, max_side=64).fingerprint == before != load_scene(moved, max_side=48).fingerprint
    Image.new("RGB", (64, 48)).save(moved / "images/3.png")
    assert load_scene(moved, max_side=64).fingerprint != before


def test_a_scene_without_points_gets_some_in_front_of_the_cameras(tmp_path):
    edit_transforms(write_transforms(tmp_path), lambda document: document.pop("ply_file_path"))
    scene = load_scene(tmp_path, max_side=64)
    assert scene.frame.unit == pytest.approx(3.2, rel=0.1)
    assert scene.photos[0].camera.project(scene.points)[2].mean() > 0.7


def test_unreadable_photos_are_named_and_left_out(tmp_path):
    images = write_transforms(tmp_path) / "images"
    (images / "1.png").unlink()
    (images / "2.png").write_bytes((images / "2.png").read_bytes()[:300])
    Image.new("RGB", (64, 20)).save(images / "3.png")
    scene = load_scene(tmp_path, max_side=64)
    assert_shows_the_floor(scene, count=3)
    assert all(f"{index}.png" in note for index, note in zip((1, 2, 3), scene.notes, strict=True))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.pop("frames"), "no 'frames' entry"),
        (lambda d: d.update(frames=[]), "gives 0 usable photos"),
        (lambda d: d.update(fl_x=float("nan")), "camera of images/0.png"),
        (lambda d: d.update(w="wide"), "not a valid transforms file"),
        (lambda d: d.update(camera_model="EQUIRECTANGULAR"), "EQUIRECTANGULAR"),
        (lambda d: d.update(ply_file_path="gone.ply"), "gone.ply"),
        (lambda d: d["frames"][1].update(transform_matrix=[[1, 2]]), "images/1.png"),
    ],
)
def test_bad_transforms_get_a_clear_error(tmp_path, change, message):
    edit_transforms(write_transforms(tmp_path), change)
    with pytest.raises(UserError, match=message):
        load_scene(tmp_path, max_side=64)


def test_cameras_at_one_point_are_refused(tmp_path):
    with pytest.raises(UserError, match="stand at one point"):
        load_scene(write_transforms(tmp_path, floor_cameras()[:1] * 3), max_side=64)


@pytest.mark.parametrize("name", ["cameras.bin", "images.bin", "points3D.bin", "frames.bin", "rigs.bin"])
@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_a_truncated_colmap_model_gets_a_clear_error(tmp_path, name, share):
    path = write_colmap(tmp_path) / "sparse/0" / name
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(UserError, match=name):
        load_scene(tmp_path, max_side=64)


def test_the_default_split(tmp_path):
    split = choose_split(tmp_path, [False] * 50, 9)
    assert split.test_ids == [0, 8, 16, 24, 32, 40, 48]
    assert split.train_ids == [1, 6, 12, 19, 25, 30, 37, 43, 49]
    few = choose_split(tmp_path, [False] * 12, 3)
    assert sorted(few.train_ids + few.test_ids) == list(range(12))
    assert choose_split(tmp_path, [False] * 12, None).test_ids == []


@given(count=st.integers(2, 400), data=st.data())
def test_a_split_never_shares_a_photo(count, data):
    views = data.draw(st.integers(2, count))
    split = choose_split(DEMO_SCENE / "images", [False] * count, views)
    assert len(set(split.train_ids)) == views and not set(split.train_ids) & set(split.test_ids)


@pytest.mark.parametrize(
    "ids", ["[0, 1], [1]", "[0, 99], [2]", "[0, 1.5], [2]", "null, []", "[0, 1, 2], [3]"]
)
def test_a_bad_split_file_is_refused(tmp_path, ids):
    train, test = json.loads(f"[{ids}]")
    (tmp_path / "train_test_split_2.json").write_text(json.dumps({"train_ids": train, "test_ids": test}))
    with pytest.raises(UserError, match=r"train_test_split_2\.json"):
        choose_split(tmp_path, [False] * 6, 2)


def test_a_png_can_be_written_after_importing_pycolmap(tmp_path):
    code = "import had_app.scene.native, PIL.Image as I; I.effect_noise((500, 500), 50).save('a.png')"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True, timeout=60)
    assert Image.open(tmp_path / "a.png").size == (500, 500)


def test_the_demo_is_small_and_needs_no_pycolmap():
    assert sum(path.stat().st_size for path in DEMO_SCENE.rglob("*")) < 3_000_000
    code = (
        "import sys; sys.modules['pycolmap'] = None; import had_app.isolation as i; i.isolated = None; from "
        "had_app.resources import DEMO_SCENE as d; from had_app.scene.load import load_scene; "
        "print(len(load_scene(d, max_side=64).photos))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "16"


def test_a_real_capture(shared):
    scene = load_scene(shared / "scenes/eval/fox", max_side=480, train_views=9)
    assert (len(scene.photos), len(scene.held_out), len(scene.points)) == (9, 7, 1708)
    assert scene.photos[0].camera.height == 480
