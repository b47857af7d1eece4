#!/usr/bin/env python3
"""`python3 run.py [ARGUMENTS]` is `had-studio [ARGUMENTS]`; `python3 run.py tests` runs every check.

Both first install what they need into `.venv`, and again whenever `pyproject.toml` changes.
"""

import hashlib
import os
import platform
import shutil
import signal
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
PYTHON = VENV / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
TESTED_TORCH = "torch==2.13.0"
SPLAT_TRANSFORM = "@playcanvas/splat-transform@2.7.1"


def install(extras: str) -> None:
    stamp = VENV / f"installed{extras}"
    wanted = hashlib.sha256((ROOT / "pyproject.toml").read_bytes() + bytes(ROOT)).hexdigest()
    if stamp.is_file() and stamp.read_text() == wanted:
        return
    print(f"Installing into {VENV}. This takes a few minutes, once.", flush=True)
    if not PYTHON.exists():
        venv.create(VENV, with_pip=True)
    if subprocess.call(
        [PYTHON, "-m", "pip", "install", "--quiet", TESTED_TORCH, "-e", f".{extras}"], cwd=ROOT
    ):
        sys.exit("The installation failed; pip's message is above.")
    stamp.write_text(wanted)


def check(pytest_arguments: list[str]) -> int:
    install("[test]")
    # An independent reader for the exports. Without Node.js, the tests that need it are skipped.
    if not (reader := VENV / "node_modules/.bin/splat-transform").exists() and (npm := shutil.which("npm")):
        subprocess.call([npm, "install", "--silent", "--ignore-scripts", "--prefix", VENV, SPLAT_TRANSFORM])
    os.environ["PATH"] += f"{os.pathsep}{reader.parent}"
    # Most tests wait on one thread, so two files run at once. torch's idle threads would only get in the way.
    pytest = ["pytest", "-n", "2", "--dist", "loadfile", "--no-loadscope-reorder", *pytest_arguments]
    os.environ["OMP_NUM_THREADS"] = "1"
    tools = [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"], pytest]
    return max(abs(subprocess.call([PYTHON, "-m", *tool], cwd=ROOT)) for tool in tools)


def main() -> int:
    if tuple(map(int, platform.python_version_tuple()[:2])) < (3, 11):
        sys.exit(f"HAD Studio needs Python 3.11 or newer, and this is {platform.python_version()}.")
    if sys.argv[1:2] == ["tests"]:
        return check(sys.argv[2:])
    install("")
    command = [str(PYTHON), "-m", "had_app", *sys.argv[1:]]
    if os.name != "nt":
        os.execv(PYTHON, command)
    signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C is for the studio, which saves before it quits.
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main())
