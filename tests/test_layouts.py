"""One known scene in every format and every state that people's files are in."""

import json
import os
import shutil
import time

import numpy as np
import pytest
import torch
from builders import floor_cameras, floor_seen, quick_config, save_photo, write_colmap, write_transforms
from PIL import Image
from scipy.spatial.transform import Rotation
from test_scene import assert_shows_the_floor, edit_transforms

from had_app.config import DataConfig
from had_app.errors import UserError
from had_app.isolation import isolated
from had_app.multiview.evidence import warp
from had_app.raster.render import render
from had_app.resources import DEMO_SCENE
from had_app.scene import limits
from had_app.scene.colmap import read_colmap
from had_app.scene.load import load_scene, read_capture
from had_app.scene.transforms import describe_frame
from had_app.training.drawing import plain
from had_app.training.fit import Fit
from had_app.training.metrics import evaluate

CPU = torch.device("cpu")


def each_photo(folder, change):
    for path in sorted((folder / "images").iterdir()):
        change(path)


def llff(folder):
    rows = []
    for index, camera in enumerate(floor_cameras()):
        save_photo(folder / f"images/{index}.png", floor_seen(camera))
        right, down, forward = camera.rotation.T
        lens = 8 * np.array([camera.height, camera.width, camera.fx])
        rows.append([*np.column_stack([down, right, -forward, camera.position, lens]).ravel(), 1, 5])
    np.save(folder / "poses_bounds.npy", rows)


def blender(folder):
    for part, ids in (("train", range(4)), ("test", (4, 5))):
        frames = []
        for index in ids:
            camera = floor_cameras()[index]
            save_photo(folder / f"{part}/r_{index}.png", floor_seen(camera))
            matrix = describe_frame("", camera)["transform_matrix"]
            frames.append({"file_path": f"./{part}/r_{index}", "transform_matrix": matrix})
        document = {"camera_angle_x": 2 * np.arctan(32 / 60), "frames": frames}
        (folder / f"transforms_{part}.json").write_text(json.dumps(document))


def per_frame_sizes(folder):
    """Also one portrait photo, and one of an odd size."""
    write_transforms(folder)
    cameras = floor_cameras()
    cameras[1] = cameras[1].resized(65, 49)
    cameras[2] = type(cameras[2])(cameras[2].world_from_camera, 55, 58, 20, 35, 48, 64)
    for index, camera in enumerate(cameras):
        save_photo(folder / f"images/{index}.png", floor_seen(camera))
    frames = [describe_frame(f"images/{index}.png", camera) for index, camera in enumerate(cameras)]
    edit_transforms(
        folder,
        lambda document: document.update(frames=frames, applied_transform=np.eye(4)[[0, 2, 1]].tolist()),
    )


def only_images_4(folder):
    write_transforms(folder)
    (folder / "images").rename(folder / "images_4")
    edit_transforms(folder, lambda document: document.update(w=256, h=192, fl_x=240))


def dl3dv(folder):
    write_colmap(folder / "nerfstudio", place="colmap/sparse/0")
    (folder / "nerfstudio/images").rename(folder / "nerfstudio/images_4")


def paths_of_another_computer(folder):
    path = write_transforms(folder) / "transforms.json"
    path.write_text(path.read_text().replace("images/", "C:\\\\Users\\\\me\\\\scan\\\\images\\\\"))


def strays_and_a_smaller_model(folder):
    write_colmap(folder, place="sparse/1")
    write_colmap(folder, place="sparse/0", text=True)
    (folder / "sparse/0/frames.txt").unlink()
    (folder / "sparse/0/rigs.txt").unlink()
    (folder / "sparse/0/points3D.txt").write_text("")
    (folder / "sparse/0/images.txt").write_text("1 1 0 0 0 0 0 0 1 0.png\n\n")
    for name in (".DS_Store", "images/.DS_Store", "images/._0.png", "images/Thumbs.db"):
        (folder / name).write_bytes(b"\0\1")


def re_encoded(suffix, **options):
    def write(folder):
        path = write_transforms(folder) / "transforms.json"
        each_photo(
            folder, lambda old: Image.open(old).save(old.with_suffix(suffix), **options) or old.unlink()
        )
        path.write_text(path.read_text().replace(".png", suffix))

    return write


def stored_sideways(folder):
    """As COLMAP solves a phone's portrait photos: as they are stored, with a tag that turns them."""
    write_transforms(folder)
    (exif := Image.Exif())[0x0112] = 6
    each_photo(folder, lambda path: Image.open(path).save(path, exif=exif))


LAYOUTS = {
    "colmap text": lambda folder: write_colmap(folder, text=True),
    "llff": llff,
    "blender": blender,
    "per-frame sizes": per_frame_sizes,
    "images_4": only_images_4,
    "dl3dv": dl3dv,
    "foreign paths": paths_of_another_computer,
    "strays": strays_and_a_smaller_model,
    "webp": re_encoded(".webp", lossless=True),
    "tiff": re_encoded(".tif"),
    "heic": re_encoded(".heic", quality=-1, chroma=444),
    "sideways": stored_sideways,
    "millimetres": lambda folder: write_transforms(folder, scale=1000),
    "kilometres": lambda folder: write_transforms(folder, scale=0.001),
    "survey": lambda folder: write_transforms(folder, shift=4e6),
}


def fitted(scene, steps=150, **settings):
    fit = Fit.start(scene, quick_config(steps=steps, max_splats=600, **settings), CPU)
    fit.advance_to(steps)
    return fit


def psnr(scene, **settings):
    return evaluate(plain(fitted(scene, **settings).splats), scene.photos).mean.psnr


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    scene = load_scene(write_transforms(tmp_path_factory.mktemp("clean")), max_side=65)
    return [psnr(scene, seed=seed) for seed in range(3)]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_cameras_and_trains_as_well(tmp_path, layout, clean):
    LAYOUTS[layout](tmp_path)
    scene = load_scene(tmp_path, max_side=65)
    scale, shift = {"millimetres": 1000, "kilometres": 0.001}.get(layout, 1), 4e6 * (layout == "survey")
    positions = (scene.frame.points_to_input(np.array([c.position for c in scene.cameras])) - shift) / scale
    np.testing.assert_allclose(np.sort(positions, axis=0), [c.position for c in floor_cameras()], atol=1e-6)
    if scale == 1 and not shift:
        assert_shows_the_floor(scene)
    assert psnr(scene) > min(clean) - 1.5
    assert len(scene.notes) == (layout == "strays")


def test_a_sideways_photo_comes_out_upright(tmp_path):
    stored_sideways(tmp_path)
    assert load_scene(tmp_path, max_side=64).photos[0].pixels.shape == (3, 64, 48)


def test_blenders_own_split_is_kept(tmp_path):
    blender(tmp_path)
    scene = load_scene(tmp_path, max_side=64, train_views=4)
    assert [shot.name for shot in scene.held_out] == ["test/r_4", "test/r_5"]


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_grey_photos_keep_their_levels(tmp_path, dtype):
    grey = floor_seen(floor_cameras()[0])[..., 0]
    Image.fromarray((grey * np.iinfo(dtype).max).round().astype(dtype)).save(
        write_transforms(tmp_path) / "images/0.png"
    )
    assert np.abs(load_scene(tmp_path, max_side=64).photos[0].image.numpy() - grey).max() < 0.005


def test_a_model_folder_or_a_transforms_file_can_be_given(tmp_path):
    assert_shows_the_floor(load_scene(write_colmap(tmp_path / "a") / "sparse/0", max_side=64))
    assert_shows_the_floor(load_scene(write_transforms(tmp_path / "b") / "transforms.json", max_side=64))
    with pytest.raises(UserError, match="holds 2 scenes"):
        load_scene(tmp_path, max_side=64)


def test_an_incomplete_model_is_not_taken_for_plain_photos(tmp_path):
    (write_colmap(tmp_path) / "sparse/0/cameras.bin").unlink()
    with pytest.raises(UserError, match="damaged or incomplete"):
        load_scene(tmp_path, max_side=64)


def stain(folder, how):
    """A magenta block in photo 2, which a mask or transparency hides."""
    pixels = np.array(Image.open(path := folder / "images/2.png").convert("RGBA"))
    pixels[12:36, 16:48] = (255, 0, 255, 0 if how == "alpha" else 255)
    Image.fromarray(pixels).save(path)
    mask = np.full((24, 32), 255, np.uint8)
    mask[6:18, 8:24] = 0
    if how != "alpha":
        (folder / how).parent.mkdir(exist_ok=True)
        Image.fromarray(mask).save(folder / how)
    if how.startswith("other"):
        edit_transforms(folder, lambda document: document["frames"][2].update(mask_path=how))


@pytest.mark.parametrize(
    "how", ["alpha", "images/2.png.png", "masks/2.png.png", "masks/2.png", "other/m.png"]
)
def test_masked_pixels_reach_neither_loss_nor_metrics_nor_references(tmp_path, how):
    stain(write_transforms(tmp_path), how)
    scene = load_scene(tmp_path, max_side=64)
    photo, truth = scene.photos[2], torch.tensor(floor_seen(floor_cameras()[2])).float().permute(2, 0, 1)
    assert [each.keep is not None for each in scene.photos] == [False, False, True, False, False, False]
    assert "ignored" in scene.notes[0] and photo.image[1, 12:36, 16:48].min() > 0.05
    assert evaluate(lambda _: truth, [photo]).mean.psnr > 50
    fit = fitted(scene)
    assert (render(fit.splats, photo.camera).color - truth)[:, 16:32, 20:44].abs().mean() < 0.04
    query = fit.queries().at(photo.camera)
    covered = warp(query, query.references[0])[6]
    assert not covered[12:36, 16:48].any() and covered[2:8, 2:60].all()


def test_transparency_can_mean_empty_space(tmp_path):
    write_transforms(tmp_path)
    for index, camera in enumerate(floor_cameras()):
        rays = camera.unproject(camera.pixel_centres(), np.ones(64 * 48)) - camera.position
        disc = np.linalg.norm(camera.position - rays * camera.position[2] / rays[:, 2:], axis=1) < 0.7
        save_photo(tmp_path / f"images/{index}.png", np.dstack([floor_seen(camera), disc.reshape(48, 64)]))
    scene = load_scene(tmp_path, max_side=64, data=DataConfig(transparent="empty"))
    alpha, solid = render(fitted(scene).splats, scene.cameras[2]).alpha, scene.photos[2].alpha > 127
    assert "empty space" in scene.notes[0] and alpha[~solid].mean() < 0.05 and alpha[solid].mean() > 0.9


def test_points_are_triangulated_from_the_training_photos_alone(tmp_path, demo):
    folder = shutil.copytree(DEMO_SCENE, tmp_path / "demo")
    edit_transforms(folder, lambda document: document.pop("ply_file_path"))
    for shot in demo.held_out:
        (folder / shot.name).write_bytes(b"opening this would fail")
    scene = load_scene(folder, max_side=320, train_views=9)
    found, known = scene.frame.points_to_input(scene.points), read_capture(DEMO_SCENE, "images").points
    gaps = np.linalg.norm(found[:, None] - known, axis=2).min(axis=1) / demo.frame.unit
    assert len(found) > 500 and np.percentile(gaps, 85) < 0.04


def test_cameras_that_share_no_view_are_refused(tmp_path):
    outward = [Rotation.from_euler("y", angle, degrees=True).as_matrix() for angle in (0, 120, 240)]
    write_transforms(tmp_path)
    frames = [
        describe_frame(f"images/{i}.png", floor_cameras()[0].posed(r, r[:, 2])) for i, r in enumerate(outward)
    ]
    edit_transforms(tmp_path, lambda document: document.update(frames=frames, ply_file_path=None))
    with pytest.raises(UserError, match=r"No two cameras in .*transforms\.json look at the same place"):
        load_scene(tmp_path, max_side=64)


@pytest.mark.parametrize("limit", ["PHOTOS", "PIXELS", "POINTS", "MODEL_BYTES", "TABLE_BYTES"])
def test_input_past_a_limit_is_refused(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    with pytest.raises(UserError, match="the limit is 5"):
        load_scene(write_transforms(tmp_path), max_side=64)


@pytest.mark.parametrize(("call", "cause"), [((os.abort,), "crashed"), ((time.sleep, 60), "no answer")])
def test_a_crash_or_hang_in_a_library_becomes_an_error(call, cause):
    with pytest.raises(UserError, match=f"It failed: .*{cause}"):
        isolated(*call, failure="It failed: {cause}", patience=60 if cause == "crashed" else 1)


def test_a_scene_cannot_supply_a_module_to_the_isolated_process(tmp_path, monkeypatch):
    (write_colmap(tmp_path) / "pycolmap.py").write_text("open('ran', 'w')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    assert_shows_the_floor(load_scene(tmp_path, max_side=64))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("name", "photos"),
    [
        ("blender_lego", 6),
        ("blender_nerfstudio_test", 2),
        ("colmap_bin_truck", 11),
        ("colmap_text_and_instant_ngp", 13),
        ("llff_fern", 4),
        ("nerfstudio_images_4", 6),
    ],
)
def test_folders_as_real_tools_wrote_them(shared, name, photos):
    scene = load_scene(shared / "layouts" / name, max_side=120)
    assert len(scene.photos) == photos and len(scene.points) >= 100
    assert not [note for note in scene.notes if "left out" in note]


def test_three_forms_of_one_model_agree_up_to_a_similarity(shared):
    folder = shared / "layouts/colmap_text_and_instant_ngp"
    forms = [read_colmap(folder, [folder / place], "images") for place in ("colmap_sparse/0", "colmap_text")]
    forms.append(read_capture(folder / "transforms.json", "images"))
    first, *others = ([shot.camera for shot in sorted(form.shots, key=lambda s: s.path)] for form in forms)

    def relative(cameras):
        poses = np.array([cameras[0].camera_from_world @ camera.world_from_camera for camera in cameras])
        poses[:, :3, 3] /= np.linalg.norm(poses[:, :3, 3])
        return poses

    for cameras in others:
        np.testing.assert_allclose(relative(cameras), relative(first), atol=1e-5)
        np.testing.assert_allclose(cameras[0].intrinsics, first[0].intrinsics, rtol=1e-6)
