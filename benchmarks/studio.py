"""The studio as a tab meets it, measured at the socket: time to the first picture, and frames a second.

Arguments go to `had-studio`. A software-rendered browser would share the cores, so none is used.
"""

import contextlib
import io
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

import msgspec
import zstandard
from PIL import Image
from websockets.sync.client import connect
from websockets.typing import Subprotocol

COMMAND = [sys.executable, "-m", "had_app"]
ORBIT_SECONDS = 20


class Tab:
    def __init__(self, socket: Any) -> None:
        self.frames, self.size, self.status, self._socket = 0, (0, 0), "", socket

    def look(self, angle: float) -> None:
        """From a circle around the working frame's origin, which lies within the scene."""
        camera = {
            "type": "ViewerCameraMessage",
            "wxyz": (math.cos(angle / 2), 0.0, math.sin(angle / 2), 0.0),
            "position": (-math.sin(angle), 0.0, -math.cos(angle)),
            "look_at": (0.0, 0.0, 0.0),
            "up_direction": (0.0, -1.0, 0.0),
        }
        lens = {"fov": 0.9, "near": 0.02, "far": 1000.0, "image_width": 1280, "image_height": 720}
        self._socket.send(msgspec.msgpack.encode(camera | lens))

    def listen(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        with contextlib.suppress(TimeoutError):
            while (left := deadline - time.perf_counter()) > 0:
                data = self._socket.recv(left)
                payload = zstandard.decompress(data[16 : 16 + int.from_bytes(data[8:16], "little")])
                messages = msgspec.msgpack.decode(payload)["messages"]
                if pictures := [each["rgb_data"] for each in messages if each.get("rgb_data")]:
                    self.frames, self.size = self.frames + 1, Image.open(io.BytesIO(pictures[-1])).size
                if found := re.findall(rb"Step [\d,]+ of [^<]*", payload):
                    self.status = found[-1].decode()


@contextlib.contextmanager
def studio(arguments: list[str], **environment: str) -> Iterator[Tab]:
    """Start it, and print when the page, the first picture and the first step arrive."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*COMMAND, *arguments, "--out", folder, "--port", "0", "--no-browser"]
        started = time.perf_counter()
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, text=True, env=os.environ | environment
        ) as process:
            assert process.stdout is not None
            url = next(line for line in process.stdout if line.startswith("Studio:")).split()[1]
            times = {"page": time.perf_counter()}
            protocols = [Subprotocol(f"viser-v{version('viser')}")]
            try:
                with connect(
                    url.replace("http", "ws"), subprotocols=protocols, max_size=None, proxy=None
                ) as socket:
                    (tab := Tab(socket)).look(0)
                    while len(times) < 3:
                        tab.listen(0.02)
                        if tab.frames:
                            times.setdefault("first picture", time.perf_counter())
                        if "loss" in tab.status:
                            times.setdefault("training", time.perf_counter())
                    print(
                        ", ".join(f"{name} after {at - started:.1f} s" for name, at in times.items()),
                        flush=True,
                    )
                    yield tab
            finally:
                process.send_signal(signal.SIGINT)
                process.communicate()


def orbit(tab: Tab) -> None:
    """Move the camera 60 times a second, through training and the first round."""
    frames, seconds = {"training": 0, "generating": 0}, {"training": 0.0, "generating": 0.0}
    started = time.perf_counter()
    while (now := time.perf_counter()) - started < ORBIT_SECONDS or not (
        seconds["generating"] or "finished" in tab.status
    ):
        before, phase = tab.frames, "generating" if "generating" in tab.status else "training"
        tab.look(now)
        tab.listen(1 / 60)
        frames[phase] += tab.frames - before
        seconds[phase] += time.perf_counter() - now
    for phase in (phase for phase in frames if seconds[phase]):
        print(
            f"Orbiting a 1280 x 720 view while {phase}: {frames[phase] / seconds[phase]:.1f} frames a second"
        )
    print("The last frame was {} x {}.".format(*tab.size))


def main(arguments: list[str]) -> None:
    started = time.perf_counter()
    subprocess.run([*COMMAND, "--help"], stdout=subprocess.DEVNULL, check=True)
    print(f"--help: {time.perf_counter() - started:.2f} s")
    with tempfile.TemporaryDirectory() as cache:
        print("While the kernels compile: ", end="")
        with studio(arguments, NUMBA_CACHE_DIR=cache):
            pass
        print("Afterwards: ", end="")
        with studio(arguments, NUMBA_CACHE_DIR=cache) as tab:
            orbit(tab)


if __name__ == "__main__":
    main(sys.argv[1:])
