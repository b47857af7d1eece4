"""A stand-in for a browser tab, at the socket. A software-rendered browser would share the cores."""

import contextlib
import io
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any, NamedTuple

import msgspec
import numpy as np
import zstandard
from PIL import Image
from scipy.spatial.transform import Rotation
from websockets.sync.client import connect
from websockets.typing import Subprotocol

COMMAND = [sys.executable, "-m", "had_app"]


class Studio(NamedTuple):
    url: str
    process: subprocess.Popen[str]
    started: float


@contextlib.contextmanager
def studio(arguments: list[str], errors: Any = None, **environment: str) -> Iterator[Studio]:
    with tempfile.TemporaryDirectory() as folder:
        out = [] if "--out" in arguments else ["--out", folder]
        command, started = [*COMMAND, *arguments, *out, "--port", "0", "--no-browser"], time.perf_counter()
        pipes = {"stdout": subprocess.PIPE, "stderr": errors}
        with subprocess.Popen(command, text=True, env=os.environ | environment, **pipes) as process:
            assert process.stdout is not None
            try:
                yield Studio(
                    next(line for line in process.stdout if line.startswith("Studio:")).split()[1],
                    process,
                    started,
                )
            finally:
                process.terminate()
                process.communicate()


class Tab(contextlib.AbstractContextManager["Tab"]):
    def __init__(self, url: str) -> None:
        protocols = [Subprotocol(f"viser-v{version('viser')}")]
        self._stack = contextlib.ExitStack()
        opening = connect(
            url.replace("http", "ws"), subprotocols=protocols, max_size=None, proxy=None, max_queue=None
        )
        self._socket = self._stack.enter_context(opening)
        self.frames, self.size, self.status, self.downloads = 0, (0, 0), "", 0
        self.controls: dict[str, dict[str, Any]] = {}
        """Each control's message, by its uuid, with its properties kept current."""
        self.nodes: dict[str, dict[str, Any]] = {}
        self.notes: list[str] = []
        self.seen: dict[str, float] = {}
        """When each picture last arrived, by its caption."""
        self._home = {
            "position": np.array([0.0, 0, -1]),
            "look_at": np.zeros(3),
            "up": np.array([0.0, -1, 0]),
        }
        self.look(0)

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    @property
    def step(self) -> int:
        return int(self.status.split()[1].replace(",", "")) if self.status else 0

    def send(self, kind: str, **fields: Any) -> None:
        self._socket.send(msgspec.msgpack.encode({"type": kind, **fields}))

    def look(self, angle: float) -> None:
        """From the studio's first viewpoint, swung around what that looks at."""
        target, up = self._home["look_at"], self._home["up"]
        position = target + Rotation.from_rotvec(angle * up).apply(self._home["position"] - target)
        turn = Rotation.align_vectors([target - position, -up], [(0, 0, 1), (0, 1, 0)], (np.inf, 1))[0]
        pose = {
            "wxyz": turn.as_quat(scalar_first=True),
            "position": position,
            "look_at": target,
            "up_direction": up,
        }
        lens = {"fov": 0.9, "near": 0.1, "far": 1000.0, "image_width": 1280, "image_height": 720}
        self.send("ViewerCameraMessage", **{name: each.tolist() for name, each in pose.items()}, **lens)

    def set(self, label: str, value: Any = True, nth: int = 0) -> None:
        """Move a control, or press a button."""
        self.send("GuiUpdateMessage", uuid=self.named(label)[nth], updates={"value": value})

    def named(self, label: str) -> list[str]:
        return [uuid for uuid, control in self.controls.items() if control["props"].get("label") == label]

    def drag(self, name: str, by: np.ndarray) -> None:
        node = self.nodes[name]
        position = (np.array(node.get("position", (0, 0, 0))) + by).tolist()
        self.send("TransformControlsDragStartMessage", name=name, owner="")
        self.send(
            "TransformControlsUpdateMessage",
            name=name,
            wxyz=node.get("wxyz", (1, 0, 0, 0)),
            position=position,
            owner="",
        )
        self.send("TransformControlsDragEndMessage", name=name, owner="")

    def shows(self, text: str) -> bool:
        return any(text in control["props"].get("content", "") for control in self.controls.values())

    def wait(self, condition: Callable[[], Any], patience: float = 300) -> float:
        """Return the seconds that it took."""
        started = time.perf_counter()
        while not condition():
            if time.perf_counter() - started > patience:
                raise TimeoutError(f"The studio stayed at: {self.status}. It said: {self.notes[-3:]}")
            self.listen(0.004)
        return time.perf_counter() - started

    def listen(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        with contextlib.suppress(TimeoutError):
            while (left := deadline - time.perf_counter()) > 0:
                data = self._socket.recv(left)
                assert isinstance(data, bytes)
                payload = zstandard.decompress(data[16 : 16 + int.from_bytes(data[8:16], "little")])
                for message in msgspec.msgpack.decode(payload)["messages"]:
                    self._hear(message["type"], message)

    def _hear(self, kind: str, message: dict[str, Any]) -> None:
        if message.get("rgb_data"):
            self.frames, self.size = self.frames + 1, Image.open(io.BytesIO(message["rgb_data"])).size
        elif kind in ("SetPositionMessage", "SetOrientationMessage"):
            self.nodes.setdefault(message["name"], {}).update(message)
        elif kind.startswith("SetCamera") and not self.frames:
            self._home |= {
                name: np.array(message[key]) for key, name in _aims(kind).items() if key in message
            }
        elif kind == "NotificationShowMessage":
            self.notes.append(f"{message['props']['title']}: {message['props']['body']}")
        elif kind == "FileTransferStartDownload":
            self.downloads += 1
        elif kind.startswith("Gui") and "uuid" in message:
            props = message.get("props") or message.get("updates") or {}
            self.controls.setdefault(message["uuid"], message | {"props": {}})["props"].update(props)
            if found := re.search(r">(Step [\d,]+ of [^<]*)</p>", content := props.get("content", "")):
                self.status = found[1]
            self.seen |= dict.fromkeys(re.findall(r'<img alt="([^"]*)"', content), time.perf_counter())


def _aims(kind: str) -> dict[str, str]:
    return {"position": "up" if "Up" in kind else "position", "look_at": "look_at"}
