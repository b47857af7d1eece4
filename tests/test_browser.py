"""The real command, driven with the mouse in Chromium."""

import contextlib
import io
import os
import re
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest
from conftest import require
from PIL import Image
from plyfile import PlyData

from had_app.resources import DEMO_SCENE
from had_app.training.run import Run

pytestmark = pytest.mark.browser
sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

PATIENCE = 120
GIZMO_RED = (249, 45, 104)


@pytest.fixture(scope="module")
def browser():
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    require(path, "Chromium is not on the PATH, and CHROMIUM does not name it")
    expect.set_options(timeout=1000 * PATIENCE)
    flags = ["--enable-unsafe-swiftshader", "--disable-quic", "--disable-background-networking"]
    with sync_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.2)
    return result


@contextlib.contextmanager
def studio(browser, folder, *arguments):
    """Run the command, and open the address that it hands to the system's browser."""
    opened, opener = folder / "opened", folder / "opener.py"
    opener.write_text(f"import sys, pathlib; pathlib.Path({str(opened)!r}).write_text(sys.argv[1])")
    command = [sys.executable, "-m", "had_app", *map(str, arguments), "--out", folder / "run", "--port", "0"]
    environment = os.environ | {"BROWSER": f"'{sys.executable}' '{opener}' %s"}
    with subprocess.Popen(command, env=environment) as process:
        page = browser.new_page(viewport={"width": 1366, "height": 768})
        page.set_default_timeout(1000 * PATIENCE)
        try:
            page.goto(until(lambda: opened.exists() and opened.read_text()))
            yield page
        finally:
            page.close()
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == 130


def viewport(page):
    """The 3D view's pixels, and the page coordinates of its corner."""
    box = page.locator("canvas[data-engine]").bounding_box()
    pixels = np.array(Image.open(io.BytesIO(page.screenshot(clip=box))).convert("RGB"), dtype=float)
    return pixels, np.array([box["x"], box["y"]])


def picture_changes(page, before):
    return until(lambda: (np.abs(viewport(page)[0] - before).max(axis=2) > 12).mean() > 0.05)


def drag(page, start, by):
    page.mouse.move(*start.tolist(), steps=2)
    page.mouse.down()
    page.mouse.move(*(start + by).tolist(), steps=4)
    page.mouse.up()


def source(page, caption):
    return page.get_by_alt_text(caption, exact=True).get_attribute("src")


def masked_percent(page):
    return int(re.search(r"(\d+)% masked", page.get_by_text("% masked").inner_text())[1])


def step(page):
    return int(re.search(r"Step ([\d,]+)", page.get_by_text(" splats, ").inner_text())[1].replace(",", ""))


def test_watch_steer_and_download(browser, shared, tmp_path):
    # The run is far longer than the test, with an early round; everything else is the default.
    flags = ["--train-views", 9, "--steps", 20000, "--rounds.at", 0.01, "--rounds.poses", 6]
    with studio(browser, tmp_path, shared / "scenes/eval/fox", *flags) as page:
        expect(page.get_by_text(" splats, ")).to_be_visible()
        until(lambda: viewport(page)[0].std() > 30)
        picture_changes(page, viewport(page)[0])

        for caption in (
            "Render",
            "Fused",
            "Mask",
            *(f"{n} {k}" for n in ("Candidate", "Score") for k in "123"),
        ):
            expect(page.get_by_alt_text(caption, exact=True)).to_be_visible()
        expect(page.get_by_text(re.compile("splats, .*training"))).to_be_visible()
        page.get_by_role("button", name="Pause").click()
        expect(page.get_by_text(re.compile("splats, .*paused"))).to_be_visible()
        paused_at = step(page)

        pixels, corner = viewport(page)
        rows, columns = np.nonzero(np.abs(pixels - GIZMO_RED).max(axis=2) < 20)
        tip = np.argsort(columns)[-len(columns) // 20]
        candidate = source(page, "Candidate 1")
        drag(page, corner + np.array([columns[tip], rows[tip]]), (60, 0))
        expect(page.get_by_text(f"generated at step {paused_at:,}.")).to_be_visible()
        until(lambda: source(page, "Candidate 1") != candidate)
        assert step(page) == paused_at

        expect(page.get_by_text("Keep confidence above 0.90 (mask error of 0.10 or more)")).to_be_visible()
        mask, masked = source(page, "Mask"), masked_percent(page)
        for _ in range(7):
            page.get_by_role("slider").press("ArrowRight")
        expect(page.get_by_text("Keep confidence above 0.97 (mask error of 0.03 or more)")).to_be_visible()
        until(lambda: masked_percent(page) > masked and source(page, "Mask") != mask)

        with page.expect_download() as download:
            page.get_by_role("button", name="Download PLY").click()
        assert download.value.suggested_filename == f"fox-{paused_at}.ply"
        assert PlyData.read(download.value.path())["vertex"].count >= 1708
        assert download.value.path().read_bytes() == (tmp_path / "run/splats.ply").read_bytes()

        before = viewport(page)[0]
        drag(page, corner + 40, (120, 0))
        picture_changes(page, before)
        page.get_by_role("button", name="Resume").click()
        until(lambda: step(page) > paused_at)
    assert Run(tmp_path / "run").config().threshold == 0.97


def test_names_stay_text_and_a_finished_run_can_still_be_inspected(browser, tmp_path):
    scene, name = shutil.copytree(DEMO_SCENE, tmp_path / "scene"), '"><b id=injected>'
    transforms = scene / "transforms.json"
    transforms.write_text(transforms.read_text().replace("images/", name.replace('"', '\\"') + "/"))
    (scene / "images").rename(scene / name)
    (scene / name / "03.jpg").unlink()
    with studio(browser, tmp_path, scene, "--steps", 30, "--max-side", 96, "--rounds.poses", 3) as page:
        expect(page.get_by_text("Finished.")).to_be_visible()
        page.reload()
        expect(page.get_by_text(f"{name}/03.jpg").first).to_be_visible()
        expect(page.locator("figcaption", has_text=name)).to_have_count(3)
        assert page.locator("#injected").count() == 0

        other = "1" if page.get_by_text("Pose 1:").count() == 0 else "3"
        page.get_by_label("Novel pose").first.click()
        page.get_by_role("option", name=other).click()
        expect(page.get_by_text(f"Pose {other}: generated at step")).to_be_visible()
