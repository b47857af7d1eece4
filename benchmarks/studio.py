"""The studio as a tab meets it: how soon it starts and answers, and what it costs training.

Arguments go to `had-studio`.
"""

import math
import subprocess
import sys
import tempfile
import time
from statistics import median

import numpy as np

from benchmarks.tab import COMMAND, Studio, Tab, studio

ORBIT_SECONDS, COST_SECONDS, TRIES = 6, 6, 7
SHARP_SIDE = 1024


def report_start(running: Studio, tab: Tab) -> None:
    times = {"page": time.perf_counter()}
    for name, condition in (
        ("first picture", lambda: tab.frames),
        ("training", lambda: "loss" in tab.status),
    ):
        tab.wait(condition)
        times[name] = time.perf_counter()
    print(", ".join(f"{name} after {at - running.started:.1f} s" for name, at in times.items()), flush=True)


def report(what: str, seconds: list[float]) -> None:
    print(f"{what}: {median(seconds):.2f} s, at worst {max(seconds):.2f} s", flush=True)


def orbit(tab: Tab, seconds: float) -> float:
    """Move the camera 60 times a second, and return the frames a second."""
    started, before = time.perf_counter(), tab.frames
    while (now := time.perf_counter() - started) < seconds:
        tab.look(0.4 * math.sin(2 * time.perf_counter()))
        tab.listen(1 / 60)
    return (tab.frames - before) / now


def respond(tab: Tab, phase: str) -> None:
    print(f"While {phase}: orbiting a 1280 x 720 view gives {orbit(tab, ORBIT_SECONDS):.0f} frames a second")
    sharpening, masking = [], []
    for attempt in range(TRIES):
        orbit(tab, 0.3)
        sharpening.append(tab.wait(lambda: tab.size[0] >= SHARP_SIDE))
        if tab.shows('alt="Mask"'):
            before = time.perf_counter()
            tab.set("Threshold", 0.97 - 0.07 * (attempt % 2 or attempt == TRIES - 1) + 0.001 * attempt)
            masking.append(tab.wait(lambda: tab.seen["Mask"] > before))  # noqa: B023
    report("  a sharp frame after stopping", sharpening)
    report("  a new mask after a threshold change", masking)


def release_poses(tab: Tab) -> None:
    seconds = []
    for attempt in range(TRIES):
        before = time.perf_counter()
        tab.drag("/cameras/gizmo", np.full(3, 0.01 * (-1) ** attempt))
        seconds.append(tab.wait(lambda: tab.seen["Candidate 1"] > before))  # noqa: B023
        tab.listen(0.3)
    report("New candidates after releasing a pose", seconds)


def idle_cost(url: str) -> None:
    """Steps a second with and without a tab, in turns, since the rate drifts as training goes on."""
    rates: dict[bool, list[float]] = {True: [], False: []}

    def mark(tab: Tab) -> tuple[int, float]:
        for _ in range(2):  # The first status is from before the tab opened.
            before = tab.step
            tab.wait(lambda: tab.step != before)  # noqa: B023
        return tab.step, time.perf_counter()

    for is_open in (True, False, False, True, True, False):
        with Tab(url) as tab:
            tab.listen(2)
            first = mark(tab)
            if is_open:
                tab.listen(2 * COST_SECONDS)
                last = mark(tab)
        if not is_open:
            time.sleep(2 * COST_SECONDS)
            with Tab(url) as tab:
                last = mark(tab)
        rates[is_open].append((last[0] - first[0]) / (last[1] - first[1]))
    open_rate, closed_rate = median(rates[True]), median(rates[False])
    print(f"An idle tab: {open_rate:.1f} steps a second, against {closed_rate:.1f} with none")


def main(arguments: list[str]) -> None:
    started = time.perf_counter()
    subprocess.run([*COMMAND, "--help"], stdout=subprocess.DEVNULL, check=True)
    print(f"--help: {time.perf_counter() - started:.2f} s")
    # The scene reaches its full size and has one round early, and then trains steadily for long enough.
    arguments += [
        "--steps",
        "40000",
        "--mcmc.start",
        "0.002",
        "--mcmc.full-by",
        "0.01",
        "--rounds.at",
        "0.012",
    ]
    with tempfile.TemporaryDirectory() as cache:
        print("While the kernels compile: ", end="")
        with studio(arguments, NUMBA_CACHE_DIR=cache) as running, Tab(running.url) as tab:
            report_start(running, tab)
        print("Afterwards: ", end="")
        with studio(arguments, NUMBA_CACHE_DIR=cache) as running:
            with Tab(running.url) as tab:
                report_start(running, tab)
                tab.wait(lambda: tab.shows('alt="Mask"') and "training" in tab.status)
                respond(tab, "training")
                release_poses(tab)
                tab.set("Run a round now")
                respond(tab, "generating")
                tab.wait(lambda: "training" in tab.status)
            idle_cost(running.url)


if __name__ == "__main__":
    main(sys.argv[1:])
