"""One HTML file that shows the splats offline: viser's viewer, with the scene inside."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from had_app.exports.packing import rgba
from had_app.scene.camera import Camera
from had_app.serving import close_server, open_server
from had_app.splats.splats import Splats

_ZOOM = 8.0
"""The viewer keeps covariances in 16 bits, and working units times this lie best within their range."""
_WORKERS = """<script>window.Worker = class extends Worker {
  constructor(url, options) { if (`${url}`.startsWith("blob:null")) throw Error(); super(url, options); }
};</script>"""
"""In a page opened from a file, the worker that sorts the splats never starts from a blob, and says nothing.
Refusing it aloud makes the viewer fall back on a data URL."""


def encode_page(splats: Splats, cameras: Sequence[Camera], up: np.ndarray) -> bytes:
    """From splats and cameras in the working frame. It opens at the first camera."""
    axes = Rotation.from_quat(splats.wxyz.numpy(), scalar_first=True).as_matrix()
    axes *= (_ZOOM * splats.log_scales.exp().numpy()).clip(None, 120)[:, None]
    colors = rgba(splats).clip(0, 1)
    server = open_server("127.0.0.1", 0, secret=True)[0]
    try:
        server.scene.set_up_direction(up)
        server.scene.configure_environment_map(None)
        server.scene.add_gaussian_splats(
            "/splats", _ZOOM * splats.means.numpy(), axes @ axes.swapaxes(1, 2), colors[:, :3], colors[:, 3:]
        )
        start, first = server.initial_camera, cameras[0]
        start.position, start.look_at = _ZOOM * first.position, _ZOOM * (first.position + first.forward)
        start.up, start.fov, start.far = up, first.vertical_fov, 10_000
        return server.scene.as_html(dark_mode=True).replace("</head>", f"{_WORKERS}</head>", 1).encode()
    finally:
        close_server(server)
