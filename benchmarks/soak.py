"""Two tabs work the studio's controls at random. Any fault, or memory that keeps growing, is an error."""

import contextlib
import random
import sys
import tempfile
import time
from statistics import median

import numpy as np
import psutil
import tyro

from benchmarks.tab import Tab, studio

_SMALL = "--train-views 9 --steps 400 --max-side 96 --max-splats 2000 --rounds.poses 4"
_RARE = ("Render the video", "Compare with no prior", "Train ", "Download")
_GROWTH = 1.1


def act(tab: Tab, chance: random.Random) -> None:
    uuid, control = chance.choice([item for item in tab.controls.items() if "label" in item[1]["props"]])
    props, kind, roll = control["props"], control["type"], chance.random()
    if roll < 0.15:
        tab.look(chance.uniform(-1, 1))
    elif roll < 0.2 and (name := chance.choice(["/cameras/gizmo", "/crop"])) in tab.nodes:
        tab.drag(name, np.array([chance.gauss(0, 0.1) for _ in range(3)]))
    elif roll < 0.25:
        corners = sorted((chance.random(), chance.random()) for _ in range(2))
        gesture = {"event_type": "rect-select", "ray_origin": None, "ray_direction": None}
        tab.send("ScenePointerMessage", **gesture, screen_pos=corners, modifier="shift")
    elif "options" in props or kind in ("GuiSliderMessage", "GuiCheckboxMessage", "GuiButtonMessage"):
        if str(props["label"]).startswith(_RARE) and chance.random() < 0.9:
            return
        value = kind == "GuiButtonMessage" or chance.random() < 0.5
        if "options" in props:
            value = chance.choice(props["options"])
        elif kind == "GuiSliderMessage":
            value = props["min"] + props["step"] * chance.randint(
                0, int((props["max"] - props["min"]) / props["step"])
            )
        tab.send("GuiUpdateMessage", uuid=uuid, updates={"value": value})


def main(minutes: float = 30, seed: int = 0, pause: float = 0.1) -> None:
    """`pause` is the seconds between two commands."""
    chance, memory, commands = random.Random(seed), [], 0
    with tempfile.TemporaryFile("w+") as errors:
        with studio(_SMALL.split(), errors) as running, contextlib.ExitStack() as stack:
            tabs = [stack.enter_context(Tab(running.url)) for _ in range(2)]
            deadline, process = time.monotonic() + 60 * minutes, psutil.Process(running.process.pid)
            while time.monotonic() < deadline:
                if chance.random() < 0.005:  # A reload.
                    tabs.pop(0).__exit__()
                    tabs.append(stack.enter_context(Tab(running.url)))
                for tab in tabs:
                    tab.wait(lambda: tab.status)  # noqa: B023
                    tab.listen(pause / 2)
                act(chance.choice(tabs), chance)
                commands += 1
                memory.append(process.memory_info().rss / 1e6)
        errors.seek(0)
        complaints = errors.read()
    thirds = [median(part) for part in np.array_split(memory, 3)]
    print(f"{commands:,} commands. Memory in each third: {', '.join(f'{each:.0f} MB' for each in thirds)}.")
    if complaints or running.process.returncode != 130:
        sys.exit(f"The studio ended with status {running.process.returncode}, and said:\n{complaints}")
    if thirds[2] > _GROWTH * thirds[1]:
        sys.exit("Its memory is still growing.")


if __name__ == "__main__":
    tyro.cli(main)
