"""Every format, read back by an independent reader and rendered from the original cameras."""

import json
import shutil
import struct
import subprocess
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import trimesh
from builders import orbit, quick_config, random_splats
from conftest import require
from scipy.spatial.transform import Rotation

from had_app import api
from had_app.cli.main import main
from had_app.errors import UserError
from had_app.exports.export import Export
from had_app.exports.formats import SUFFIXES
from had_app.multiview.backdrop import joined
from had_app.raster.render import render
from had_app.scene.frame import Frame
from had_app.scene.load import Scene, load_scene
from had_app.scene.photos import Photo
from had_app.splats.ply import read_ply
from had_app.splats.splats import Splats
from had_app.training import edits as e
from had_app.training.messages import Snapshot
from had_app.training.trainer import Trainer

TILT = Rotation.from_euler("xz", (30, 50), degrees=True).as_matrix()
LEAST_PSNR = {"ply": 70, "glb": 70, "compressed-ply": 38, "spz": 36, "sog": 30, "splat": 40}


@pytest.fixture(scope="module")
def reader():
    path = shutil.which("splat-transform")
    require(path, "@playcanvas/splat-transform is not on the PATH")
    return lambda source, to: subprocess.run([path, "-q", "-g", "cpu", source, to], check=True, timeout=120)


def export_of(frame, upright=None):
    """Lopsided, tilted and view-dependent, with a few splats as far out as a backdrop's."""
    near = random_splats(700, spread=0.25, size=0.015, opacity_logit=1)
    far = random_splats(9, seed=1, spread=40)
    near.sh_rest.mul_(0.5)
    near.sh_dc.clamp_(-1.7, 1.7)  # Colours from 0 to 1, which is all that `.splat` holds.
    splats = joined(near, far)
    splats.means[3, 0] = float("nan")
    cameras = [
        c.posed(TILT @ c.rotation, TILT @ c.position / 3) for c in orbit(3, width=96, height=72, focal=80)
    ]
    photos = tuple(Photo("", camera, torch.zeros(3, 72, 96, dtype=torch.uint8)) for camera in cameras)
    return Export(
        Scene(Path("a"), frame, photos, np.empty((0, 3)), np.empty((0, 3)), 96),
        Snapshot(0, splats, (), 0),
        (),
        upright,
    )


def with_snapshot(export, **changes):
    return replace(export, snapshot=replace(export.snapshot, **changes))


def read_glb(path):
    """As it stands, in glTF's axes. splat-transform writes this format but does not read it."""
    data = path.read_bytes()
    (length,) = struct.unpack_from("<I", data, 12)
    document, found = json.loads(data[20 : 20 + length]), {}
    for name, index in document["meshes"][0]["primitives"][0]["attributes"].items():
        accessor = document["accessors"][index]
        view = document["bufferViews"][accessor["bufferView"]]
        if accessor["componentType"] == 5126:
            floats = np.frombuffer(
                data, "<f4", view["byteLength"] // 4, 28 + length + view.get("byteOffset", 0)
            )
            found[name.split(":")[-1]] = torch.tensor(floats).reshape(accessor["count"], -1)
    harmonics = torch.stack(
        [found[f"SH_DEGREE_{d}_COEF_{n}"] for d in range(4) for n in range(2 * d + 1)], dim=1
    )
    looks = found["OPACITY"][:, 0].logit(), harmonics[:, 0], harmonics[:, 1:]
    return Splats(found["POSITION"], found["SCALE"].log(), found["ROTATION"][:, [3, 0, 1, 2]], *looks)


@pytest.mark.parametrize("upright", [False, True])
@pytest.mark.parametrize("format", LEAST_PSNR)
def test_a_format_renders_like_the_splats(reader, tmp_path, format, upright):
    export, path = export_of(Frame((500.0, -200.0, 30.0), 100.0), upright), tmp_path / f"a{SUFFIXES[format]}"
    export.write(path, format)
    axes = np.diag([-1.0, -1.0, 1.0]) if format == "glb" else np.eye(3)
    if format == "glb":
        back = read_glb(path)
    else:
        reader(path, tmp_path / "back.ply")
        back = read_ply(tmp_path / "back.ply", Frame())
    assert back.means.isfinite().all()
    for camera in export.scene.cameras:
        placed = export.place(camera)
        if not upright:
            np.testing.assert_allclose(placed.position, 100 * camera.position + (500, -200, 30))
        truth = render(export.snapshot.splats, camera, sh_degree=0 if format == "splat" else 3).color
        drawn = render(back, placed.posed(axes @ placed.rotation, axes @ placed.position)).color
        assert -10 * (drawn - truth).square().mean().log10() > LEAST_PSNR[format]


def test_our_glb_has_the_axes_of_the_independent_writer(reader, tmp_path):
    for format in ("ply", "glb"):
        export_of(Frame()).write(tmp_path / f"a.{format}", format)
    reader(tmp_path / "a.ply", tmp_path / "theirs.glb")
    ours, theirs = read_glb(tmp_path / "a.glb"), read_glb(tmp_path / "theirs.glb")
    for name in ("means", "sh_rest", "log_scales"):
        torch.testing.assert_close(getattr(ours, name), getattr(theirs, name), atol=1e-4, rtol=0)


def test_upright_is_level_and_follows_the_users_choice():
    export = export_of(Frame())
    assert not export.is_upright
    assert all(
        abs(replace(export, upright=True).place(c).rotation[1, 0]) < 0.02 for c in export.scene.cameras
    )
    camera = export.scene.cameras[1]
    chosen = with_snapshot(export, edits=(e.SetUpright(tuple(camera.rotation[:, 0])),))
    np.testing.assert_allclose(chosen.place(camera).rotation[:, 0], (0, -1, 0), atol=1e-9)


def test_what_a_format_cannot_hold_is_said():
    assert "Add 4000000.0, 0.0, 7.0" in export_of(Frame((4e6, 0.0, 7.0), 10.0)).note("spz")
    with pytest.raises(UserError, match="Export them upright"):
        export_of(Frame(unit=1e-4)).encode("spz")
    assert export_of(Frame(unit=1e-4), upright=True).encode("spz")
    nothing = with_snapshot(export := export_of(Frame()), splats=export.snapshot.splats.rows(torch.arange(0)))
    with pytest.raises(UserError, match="no splats"):
        nothing.encode("sog")


def test_cameras_and_the_dataset_of_a_run(demo, run, tmp_path):
    with Trainer(demo, quick_config(threshold=0.95), run) as trainer:
        trainer.wait()
    for name in ("a.cameras.glb", "a.zip"):
        assert main(["export", str(run.folder), "--to", str(tmp_path / name)]) == 0
    shapes = trimesh.load(tmp_path / "a.cameras.glb").geometry
    positions = demo.frame.points_to_input(np.array([camera.position for camera in demo.cameras])) * (
        -1,
        -1,
        1,
    )
    assert np.linalg.norm(shapes["photos"].vertices[:, None] - positions, axis=2).min(axis=0).max() < 1e-5
    assert len(shapes["points"].vertices) >= 750 and "novel poses" in shapes

    assert main(["export", str(run.folder), "--to", str(tmp_path / "folder"), "--format", "dataset"]) == 0
    assert len(zipfile.ZipFile(tmp_path / "a.zip").namelist()) == len(
        list((tmp_path / "folder").rglob("*.*"))
    )
    again, result = load_scene(tmp_path / "folder", max_side=96), api.open_run(run.folder)
    assert len(again.photos) == 9 + 4
    for photo, view, mask in zip(
        again.photos, result.views().values(), result.masks().values(), strict=False
    ):
        assert torch.equal(photo.keep, mask > 0) and 0 < mask.mean() < 1
        place = again.frame.points_to_input(photo.camera.position)
        np.testing.assert_allclose(place, demo.frame.points_to_input(view.camera.position), atol=1e-9)
        np.testing.assert_allclose(photo.camera.intrinsics, view.camera.intrinsics)
        np.testing.assert_allclose(photo.camera.rotation, view.camera.rotation, atol=1e-6)
    assert main(["export", str(run.folder), "--to", str(run.ply), "--overwrite"]) == 1
