"""Every GPU test and benchmark, from the repository's own files: `python -m benchmarks.gpu`.

A part that fails or runs out of time does not stop the others.
"""

import os
import subprocess
import sys
import time
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[1]
SECONDS = 590
# Only these are collected, because other tests import packages that a GPU machine need not have.
TESTS = [
    f"tests/test_{name}.py"
    for name in ("raster", "loss", "splats", "had", "trainer", "steering", "learning", "published", "golden")
]
PARTS = {
    "tests": ["pytest", "-m", "gpu", "-q", *TESTS],
    "training": ["benchmarks.gsplat_loop"],
    "round": ["benchmarks.published_round", "--time"],
    "studio": ["benchmarks.studio", "--train-views", "9", "--prior", "builtin", "--scorer", "builtin"],
}


def main(names: list[str]) -> int:
    if not torch.cuda.is_available():
        sys.exit("torch finds no NVIDIA GPU.")
    if unknown := set(names) - set(PARTS):
        sys.exit(f"There is no part {', '.join(unknown)}. Choose from {', '.join(PARTS)}.")
    # gsplat compiles on first use: with every core, and for this card alone.
    build = {
        "MAX_JOBS": str(os.cpu_count()),
        "TORCH_CUDA_ARCH_LIST": "{}.{}".format(*torch.cuda.get_device_capability()),
    }
    deadline, failed = time.monotonic() + SECONDS, []
    for name in names or PARTS:
        print(f"\n== {name}", flush=True)
        try:
            command, left = [sys.executable, "-u", "-m", *PARTS[name]], max(1, deadline - time.monotonic())
            subprocess.run(command, cwd=ROOT, env=build | os.environ, timeout=left, check=True)
        except subprocess.SubprocessError as error:
            print(error)
            failed.append(name)
    print(f"\nFailed: {', '.join(failed)}" if failed else "\nAll parts ran.")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
