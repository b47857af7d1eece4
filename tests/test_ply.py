import io

import numpy as np
import pytest
import torch
from builders import looking_at, random_splats
from plyfile import PlyData

from had_app.errors import UserError
from had_app.raster.render import render
from had_app.scene.frame import Frame
from had_app.splats.ply import encode_ply, read_ply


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
