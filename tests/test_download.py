"""`had-studio download`, against a server of our own on loopback."""

import hashlib
import shutil
import socket
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

import pytest

from had_app.cli.main import main
from had_app.presets import load_preset
from had_app.published.catalogue import CATALOGUE, DIFIX, LVSM, settle_models


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, start = self.server, int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.requests.append((self.path, start))
        data = (server.root / self.path[1:]).read_bytes()
        start = start if server.ranges else 0
        self.send_response(416 if start >= len(data) else 206 if start else 200)
        for name, value in ({"Content-Length": len(data) - start} | server.headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(data[start : server.cut_at])

    def log_message(self, *_):
        pass


@pytest.fixture
def checkpoint(tiny, monkeypatch):
    """The tiny scorer, with its hash standing in for the published one."""
    data = Path(tiny["lvsm"]).read_bytes()
    files = (replace(LVSM.files[0], sha256=hashlib.sha256(data).hexdigest()),)
    monkeypatch.setitem(CATALOGUE, "lvsm", replace(LVSM, files=files))
    return data


@pytest.fixture
def server(tiny, checkpoint, tmp_path):
    shutil.copytree(tiny["difix"], tmp_path / "served/difix")
    (tmp_path / "served/lvsm").mkdir()
    (tmp_path / "served/lvsm" / LVSM.files[0].name).write_bytes(checkpoint)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        vars(server).update(root=tmp_path / "served", requests=[], cut_at=None, ranges=True, headers={})
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def download(server, *arguments):
    return main(["download", *arguments, "--mirror", f"http://127.0.0.1:{server.server_port}"])


def gpu_models():
    config = settle_models(load_preset("gpu"))
    return config.prior, config.scorer


def test_it_asks_once_and_then_the_gpu_preset_uses_the_models(server, monkeypatch, capsys, checkpoint):
    answers = ["n", "y"]
    monkeypatch.setattr("sys.stdin.isatty", lambda: True)
    monkeypatch.setattr("builtins.input", lambda _: answers.pop(0))
    assert download(server) == 1 and not server.requests and gpu_models() == ("builtin", "builtin")
    shown = capsys.readouterr().out
    assert "5.2 GB" in shown and shown.lower().count("non-commercial") == 2
    assert download(server) == 0 and gpu_models() == ("difix", "lvsm")
    assert LVSM.path.read_bytes() == checkpoint and not list(DIFIX.folder.rglob("*.py"))
    server.requests.clear()
    assert download(server) == 0 and not server.requests


def test_without_a_terminal_it_needs_the_flag(server, capsys):
    assert download(server) == 1 and not server.requests
    assert "--accept-licence" in capsys.readouterr().err


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_transfer_continues(server, checkpoint, ranges):
    server.cut_at, server.ranges = 1_000_000, ranges
    assert download(server, "lvsm", "--accept-licence") == 1 and LVSM.missing()
    server.cut_at = None
    assert download(server, "lvsm", "--accept-licence") == 0
    assert server.requests[1][1] > 900_000 and LVSM.path.read_bytes() == checkpoint


def test_a_transfer_that_was_complete_but_unchecked_is_accepted(server, checkpoint):
    LVSM.folder.mkdir(parents=True)
    LVSM.path.with_suffix(".pt.partial").write_bytes(checkpoint)
    assert download(server, "lvsm", "--accept-licence") == 0 and LVSM.path.read_bytes() == checkpoint


@pytest.mark.parametrize(
    ("model", "headers", "message"),
    [
        ("lvsm", {}, "SHA-256"),
        ("difix", {"X-Linked-Etag": f'"{"0" * 64}"'}, "SHA-256"),
        ("lvsm", {"Content-Type": "text/html"}, "a web page"),
    ],
)
def test_the_wrong_bytes_are_not_kept(server, capsys, models_folder, model, headers, message):
    (server.root / "lvsm" / LVSM.files[0].name).write_bytes(b"something else")
    server.headers = headers
    assert download(server, model, "--accept-licence") == 1 and message in capsys.readouterr().err
    assert not [path for path in models_folder.rglob("*") if path.is_file()]


def test_offline_it_says_what_to_fetch_and_where_it_goes(capsys):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        mirror = f"http://127.0.0.1:{unanswered.getsockname()[1]}"
        assert main(["download", "lvsm", "--accept-licence", "--mirror", mirror]) == 1
    message = capsys.readouterr().err
    assert LVSM.page in message and str(LVSM.folder) in message and "--from" in message


def test_files_that_the_user_fetched(tiny, checkpoint, tmp_path, capsys):
    (tmp_path / "wrong.pt").write_bytes(checkpoint[:-1])
    assert main(["download", "lvsm", "--accept-licence", "--from", str(tmp_path / "wrong.pt")]) == 1
    assert main(["download", "difix", "--accept-licence", "--from", str(tmp_path)]) == 1
    assert "unet/config.json" in capsys.readouterr().err and (tmp_path / "wrong.pt").exists()
    for name, path in tiny.items():
        assert main(["download", name, "--accept-licence", "--from", path]) == 0
    assert gpu_models() == ("difix", "lvsm")
