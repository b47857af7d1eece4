"""The manual's Python examples run as they are printed."""

import re
from pathlib import Path

from had_app.cli.main import main
from had_app.training.run import Run

API, PLUGINS, TRAINER = re.findall(
    r"```python\n(.*?)```", (Path(__file__).parents[1] / "docs/extending.md").read_text(), re.S
)


def test_the_example_prior_and_scorer(tmp_path, monkeypatch):
    assert len(PLUGINS.splitlines()) < 30
    (tmp_path / "mine.py").write_text(PLUGINS)
    monkeypatch.syspath_prepend(tmp_path)
    flags = "--prior mine:PastePrior --scorer mine:AgreementScorer --steps 20 --max-side 64 --max-splats 500"
    assert main(["train", "--out", str(tmp_path / "run"), "--rounds.poses", "2", *flags.split()]) == 0
    assert [len(view.scores) for view in Run(tmp_path / "run").state("cpu").views.values()] == [3, 3]
    assert main(["train", str(tmp_path / "run"), "--steps", "30"]) == 1


def test_the_python_examples(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert len(API.splitlines()) <= 10
    exec(API, {})
    assert (
        len(re.findall(r"\d+% kept", capsys.readouterr().out)) == 4
        and Path("example.spz").stat().st_size > 10_000
    )
    exec(TRAINER, {})
    assert "finished" in capsys.readouterr().out and Run(Path("runs/steered")).config().threshold == 0.95


def test_links_between_the_pages_lead_somewhere():
    root = Path(__file__).parents[1]
    for page in (root / "README.md", root / "assets/weights/README.md", *root.glob("docs/*.md")):
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), f"{page}: {name}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
                assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], (
                    f"{page}: {anchor}"
                )
