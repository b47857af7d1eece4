"""However a file is damaged, the result is a scene or a clear error."""

import json
import shutil
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import pytest
from builders import random_splats, write_colmap, write_transforms
from hypothesis import given, settings
from hypothesis import strategies as st
from test_layouts import llff

from had_app.errors import UserError
from had_app.scene import points
from had_app.scene.frame import Frame
from had_app.scene.load import load_scene
from had_app.splats.ply import encode_ply, read_ply

DAMAGE = st.tuples(
    st.floats(0, 1), st.sampled_from(["cut", "replace", "insert", "drop"]), st.binary(min_size=1, max_size=6)
)
ODD_VALUES = [None, True, -1, 0, 1e308, float("nan"), "", "text", "/", "\0", [], [[]], {}, [[1e300] * 4] * 4]


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    root = tmp_path_factory.mktemp("scenes")
    write_colmap(root / "binary", model="SIMPLE_RADIAL", distortion=(0.1,))
    write_colmap(root / "text", text=True)
    write_transforms(root / "json")
    llff(root / "llff")
    (root / "json/splats.ply").write_bytes(encode_ply(random_splats(20), Frame()))
    with pytest.MonkeyPatch.context() as patch:  # Triangulating takes a second, and reads no file.
        patch.setattr(
            points, "isolated", lambda _, cameras, *a, **k: (np.empty((0, 3)), [None] * len(cameras))
        )
        yield root


@contextmanager
def copy_of(scene):
    with tempfile.TemporaryDirectory() as folder:
        yield shutil.copytree(scene, Path(folder) / "scene")


def damage(path, place, kind, noise):
    data = path.read_bytes()
    at = int(place**3 * len(data))  # Mostly near the start, where the structure is.
    rest = {
        "cut": b"",
        "replace": noise + data[at + len(noise) :],
        "insert": noise + data[at:],
        "drop": data[at + len(noise) :],
    }
    path.write_bytes(data[:at] + rest[kind])


def loads_or_refuses(folder):
    try:
        scene = load_scene(folder, max_side=64)
    except UserError as error:
        assert str(folder) in str(error)
    else:
        assert np.isfinite(scene.points).all() and all(np.isfinite(c.to_array()).all() for c in scene.cameras)


@pytest.mark.parametrize(
    "file", ["json/transforms.json", "json/points.ply", "json/images/1.png", "llff/poses_bounds.npy"]
)
@settings(max_examples=60)
@given(how=DAMAGE)
def test_damaged_bytes(scenes, file, how):
    scene, _, name = file.partition("/")
    with copy_of(scenes / scene) as folder:
        damage(folder / name, *how)
        loads_or_refuses(folder)


@pytest.mark.parametrize("scene", ["binary", "text"])
@settings(max_examples=10)
@given(name=st.sampled_from(["cameras", "images", "points3D", "frames"]), how=DAMAGE)
def test_a_damaged_colmap_model(scenes, scene, name, how):
    with copy_of(scenes / scene) as folder:
        damage(next(folder.glob(f"sparse/0/{name}.*")), *how)
        loads_or_refuses(folder)


@settings(max_examples=150)
@given(
    key=st.sampled_from(
        "fl_x fl_y w h cx camera_model ply_file_path frames file_path transform_matrix mask_path".split()
    ),
    value=st.sampled_from(ODD_VALUES),
    in_frame=st.booleans(),
)
def test_odd_values_in_transforms(scenes, key, value, in_frame):
    with copy_of(scenes / "json") as folder:
        document = json.loads((folder / "transforms.json").read_text())
        (document["frames"][1] if in_frame else document)[key] = value
        (folder / "transforms.json").write_text(json.dumps(document))
        loads_or_refuses(folder)


@settings(max_examples=60)
@given(how=DAMAGE)
def test_a_damaged_splat_ply(scenes, how):
    with copy_of(scenes / "json") as folder, suppress(UserError):
        damage(folder / "splats.ply", *how)
        splats = read_ply(folder / "splats.ply", Frame())
        assert {len(tensor) for tensor in splats.tensors().values()} == {len(splats)}
