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

import imageio.v2 as imageio
import numpy as np
import pytest
from conftest import require
from PIL import Image
from plyfile import PlyData

from had_app import api
from had_app.raster.render import render
from had_app.resources import DEMO_SCENE
from had_app.training import edits as e
from had_app.training.run import Run

pytestmark = pytest.mark.browser
sync_api = pytest.importorskip("playwright.sync_api")
expect = sync_api.expect

PATIENCE = 90
SCREEN = {"width": 1366, "height": 768}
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
def studio(browser, folder, *arguments, launch=("-m", "had_app"), status=130):
    """Run the command, and open the address that it hands to the system's browser."""
    opened, opener = folder / "opened", folder / "opener.py"
    opener.write_text(f"import sys, pathlib; pathlib.Path({str(opened)!r}).write_text(sys.argv[1])")
    command = [sys.executable, *launch, *map(str, arguments), "--out", folder / "run", "--port", "0"]
    environment = os.environ | {"BROWSER": f"'{sys.executable}' '{opener}' %s"}
    with subprocess.Popen(command, env=environment) as process:
        page = browser.new_page(viewport=SCREEN)
        page.set_default_timeout(1000 * PATIENCE)
        try:
            page.goto(until(lambda: opened.exists() and opened.read_text()))
            yield page
        finally:
            page.close()
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE) == status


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


def drag_holding(page, keys, start, by):
    for key in keys:
        page.keyboard.down(key)
    drag(page, start, by)
    for key in keys:
        page.keyboard.up(key)


def middle(page):
    box = page.locator("canvas[data-engine]").bounding_box()
    return np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def unfold(page, name):
    page.get_by_text(name, exact=True).click()


def choose(page, label, option):
    page.get_by_label(label, exact=True).first.click()
    page.get_by_role("option", name=option, exact=True).click()


def downloaded(page, button):
    with page.expect_download() as download:
        press(page, button)
    return download.value


def picture(page, caption):
    return page.get_by_alt_text(caption, exact=True)


def source(page, caption):
    return picture(page, caption).get_attribute("src")


def masked_percent(page):
    return float(
        re.search(r"([\d.]+)% masked", page.locator("figure", has=picture(page, "Mask")).inner_text())[1]
    )


def step(page):
    return int(
        re.search(r"Step ([\d,]+)", page.get_by_text(" splats, ").first.inner_text())[1].replace(",", "")
    )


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

        before = viewport(page)[0]
        press(page, "Grab")
        picture_changes(page, before)
        time.sleep(1)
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
            page.get_by_role("slider").filter(visible=True).last.press("ArrowRight")
        expect(page.get_by_text("Keep confidence above 0.97 (mask error of 0.03 or more)")).to_be_visible()
        until(lambda: masked_percent(page) > masked and source(page, "Mask") != mask)

        with page.expect_download() as download:
            page.get_by_role("button", name="Download PLY").click()
        assert download.value.suggested_filename == f"fox-{paused_at}.ply"
        assert PlyData.read(download.value.path())["vertex"].count >= 1708
        until(lambda: download.value.path().read_bytes() == (tmp_path / "run/splats.ply").read_bytes())

        before = viewport(page)[0]
        drag(page, middle(page) + np.array([-100, 300]), (120, 0))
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


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    settings = {
        "steps": 200,
        "max_side": 160,
        "max_splats": 5000,
        "train_views": 9,
        "rounds": {"poses": 4, "at": [0.5, 0.8]},
    }
    return api.train(DEMO_SCENE, tmp_path_factory.mktemp("trained"), **settings).run


@pytest.fixture
def run(trained, tmp_path):
    return Run(shutil.copytree(trained.folder, tmp_path / "run"))


def ready(page):
    expect(picture(page, "Fused")).to_be_visible()
    until(lambda: viewport(page)[0].std() > 30)


def test_inspect(browser, run, tmp_path):
    with studio(browser, tmp_path) as page:
        ready(page)
        assert source(page, "Mask").startswith("data:image/png")
        page.get_by_role("slider").first.press("ArrowLeft")
        expect(page.get_by_text("generated at step 100. An earlier view")).to_be_visible()

        page.get_by_role("tab", name="Gallery").click()
        expect(picture(page, "Pose 3")).to_be_visible()
        shares = [
            float(re.search(r"([\d.]+)%", text)[1])
            for text in page.locator(".had-gallery figure").all_inner_texts()
        ]
        assert len(shares) == 4 and shares == sorted(shares, reverse=True)
        picture(page, "Pose 3").click()
        page.get_by_role("tab", name="Novel view").click()
        expect(page.get_by_text("Pose 3: generated at step 160.")).to_be_visible()

        press(page, "Look through")
        choose(page, "Layer", "Mask")
        until(lambda: (viewport(page)[0].min(axis=2) > 240).mean() > 0.25)
        page.mouse.click(*middle(page).tolist())
        expect(page.get_by_text(re.compile(r"Pixel (79|80), 4[45] is"))).to_be_visible()
        expect(page.get_by_text(", the winner")).to_have_count(1)
        expect(picture(page, "In photo 3")).to_be_visible()
        masked = masked_percent(page)
        drag_holding(page, ["Shift"], middle(page) - 80, (160, 160))
        until(lambda: masked_percent(page) > masked + 8)
        drag_holding(page, ["Shift", "Alt"], middle(page) - 100, (200, 200))
        until(lambda: masked_percent(page) <= masked)

        unfold(page, "View")
        press(page, "Reset the view")
        for mode in ("Depth", "Alpha", "Provenance", "Colour"):
            before = viewport(page)[0]
            choose(page, "Mode", mode)
            picture_changes(page, before)
        before = viewport(page)[0]
        choose(page, "Photo", "images/07.jpg (held out)")
        picture_changes(page, before)

        page.get_by_role("tab", name="Progress").click()
        expect(page.get_by_text("Numba rasteriser on CPU")).to_be_visible()
        expect(page.get_by_text("PSNR on 4 held-out photos")).to_be_visible()
        page.get_by_role("tab", name="Check").click()
        press(page, "Show the true error")
        expect(picture(page, "True error")).to_be_visible()
        press(page, "Compare with no prior")
        expect(page.get_by_text(re.compile(r"Here the prior (gains|loses) \d"))).to_be_visible()
    assert [region.keep for region in run.record().poses[3].regions] == [False, True]


def test_steer_from_two_tabs(browser, run, tmp_path):
    with studio(browser, tmp_path) as page:
        other = browser.new_page(viewport=SCREEN)
        other.goto(page.url)
        ready(page)
        unfold(page, "Selected pose")
        press(page, "Delete")
        press(page, "Add")
        expect(other.get_by_text("Pose 5: generated at step 200.")).to_be_visible()
        choose(page, "Photo 2", "images/15.jpg")
        expect(other.locator("figcaption", has_text="Photo 2 images/15.jpg")).to_be_visible()
        page.get_by_label("Own threshold").click()
        page.get_by_label("Enabled").click()
        expect(other.get_by_text("It is disabled")).to_be_visible()

        unfold(other, "Steer")
        choose(other, "Fusion", "weighted")
        press(other, "▶")
        press(other, "Run a round now")
        expect(page.get_by_text(re.compile("Pose [12]: generated at step 200"))).to_be_visible()
        press(other, "Undo the last round")
        expect(page.get_by_text(re.compile("Pose [12]: generated at step 160"))).to_be_visible()
        press(other, "Train 100 steps longer")
        other.mouse.move(*middle(other).tolist())
        other.mouse.down()
        other.mouse.move(*(middle(other) + 90).tolist(), steps=5)
        other.close()  # In mid-drag, while frames are being drawn for it.
        page.reload()
        expect(page.get_by_text("Step 300 of 300")).to_be_visible()
    record = run.record()
    assert len(record.poses) == 4 and run.config().mask.fusion == "weighted"
    assert (record.poses[5].enabled, record.poses[5].pinned, record.poses[5].threshold) == (False, True, 0.9)


def test_edit_and_deliver(browser, run, tmp_path):
    def count():
        return PlyData.read(downloaded(page, "Download PLY").path())["vertex"].count

    with studio(browser, tmp_path) as page:
        ready(page)
        unfold(page, "Edit")
        before = viewport(page)[0]
        drag_holding(page, ["Shift"], middle(page) - 120, (240, 240))
        picture_changes(page, before)
        page.keyboard.press("Delete")
        expect(page.get_by_text("Edits: 1.")).to_be_visible()
        erased = count()
        page.get_by_label("Crop box").click()
        expect(page.get_by_text("Edits: 2.")).to_be_visible()
        assert count() < erased < 5000
        press(page, "Undo")
        expect(page.get_by_label("Crop box")).not_to_be_checked()
        assert count() == erased
        for _ in range(8):
            page.get_by_role("slider").filter(visible=True).last.press("ArrowLeft")
        for number, button in enumerate(["Redo", "Photos", "Remove generated splats"], start=2):
            press(page, button)
            expect(page.get_by_text(f"Edits: {number}.")).to_be_visible()
        unfold(page, "Edit")

        unfold(page, "Export")
        expect(page.get_by_label("Upright", exact=True)).to_be_checked()
        assert Image.open(downloaded(page, "Download the inspection sheet").path()).width == 480
        press(page, "Add")
        expect(page.get_by_text("Keyframes: 1.")).to_be_visible()
        drag(page, middle(page) + np.array([-100, 300]), (80, 0))
        page.keyboard.press("k")
        expect(page.get_by_label("Path", exact=True).first).to_have_value("Keyframes")
        choose(page, "Video size", "480")
        downloaded(page, "Render the video").save_as(tmp_path / "a.mp4")
        choose(page, "Format", "Web page")
        downloaded(page, "Download Web page").save_as(tmp_path / "a.html")
    frames = imageio.mimread(tmp_path / "a.mp4")
    assert len(frames) == 150 and np.abs(frames[0].astype(float) - frames[-1]).mean() > 2
    assert list(map(type, run.record().edits)) == [e.Erase, e.Crop, e.SetUpright, e.RemoveGenerated]
    assert (tmp_path / "a.html").read_bytes().lower().startswith(b"<!doctype html>")


def test_the_exported_page_shows_the_splats_offline(browser, trained, tmp_path):
    api.open_run(trained.folder).export(tmp_path / "a.html")
    state = trained.state("cpu")
    truth = (
        render(state.snapshot().splats, state.thumbnails[0].camera.with_side(1024))
        .color.permute(1, 2, 0)
        .numpy()
    )
    page = browser.new_context(offline=True, viewport={"width": 1024, "height": 576}).new_page()
    page.goto((tmp_path / "a.html").as_uri())
    # Away from the viewer's own buttons and notes. Splats drawn in the wrong order miss by over twice this.
    until(lambda: np.abs(viewport(page)[0] / 255 - truth)[200:].mean() < 0.06)
    page.close()


def test_a_render_that_raises_is_shown_and_training_goes_on(browser, tmp_path):
    code = (
        "import sys, had_app.studio.painting as p, had_app.cli.main as m; p.render = None; sys.exit(m.main())"
    )
    flags = "--steps 100000 --max-side 64 --max-splats 500 --prior none".split()
    with studio(browser, tmp_path, *flags, launch=("-c", code)) as page:
        expect(page.get_by_text("The view could not be drawn")).to_be_visible()
        reached = step(page)
        until(lambda: step(page) > reached + 50)


def test_a_run_opens_without_its_scene(browser, run, tmp_path):
    run.save_settings(run.config(), tmp_path / "gone")
    with studio(browser, tmp_path, run.folder) as page:
        ready(page)
        expect(page.get_by_text("so this run cannot train")).to_be_visible()
        assert PlyData.read(downloaded(page, "Download PLY").path())["vertex"].count == 5000


def test_loading_progress_and_its_failure_show_in_the_page(browser, tmp_path):
    (photos := tmp_path / "<i>photos").mkdir()
    for index in range(3):
        Image.fromarray(np.random.default_rng(index).integers(256, size=(150, 200), dtype=np.uint8)).save(
            photos / f"{index}.png"
        )
    with studio(browser, tmp_path, photos, status=1) as page:
        expect(page.get_by_text(re.compile("Finding features|Matching photos"))).to_be_visible()
        expect(page.get_by_text("<i>photos have too little in common")).to_be_visible()
        time.sleep(3)
        expect(page.get_by_text("Add photos between them")).to_be_visible()
