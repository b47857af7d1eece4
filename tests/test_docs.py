"""The manual's Python examples run as they are printed."""

import re
from pathlib import Path

from had_app.cli.main import main
from had_app.training.run import Run

PLUGINS, TRAINER = re.findall(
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


def test_the_trainer_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    exec(TRAINER, {})
    assert len(re.findall(r"\d+% kept", capsys.readouterr().out)) == 4
