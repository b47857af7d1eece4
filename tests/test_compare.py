"""`had-studio compare`, and LPIPS."""

import csv
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from builders import write_transforms
from weight_files import ruled_tensors

from had_app.cli.main import main
from had_app.errors import UserError
from had_app.published.catalogue import ALEXNET
from had_app.resources import DEMO_SCENE
from had_app.training.lpips import Lpips

QUICK = (
    "--steps 20 --max-side 64 --max-splats 500 --rounds.poses 1 --rounds.at 0.5 --train-views 4 --device cpu"
)
ALEXNET_LAYERS = {
    0: (64, 3, 11, 11),
    3: (192, 64, 5, 5),
    6: (384, 192, 3, 3),
    8: (256, 384, 3, 3),
    10: (256, 256, 3, 3),
}


@pytest.fixture
def alexnet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    keys = {f"features.{index}.weight": shape for index, shape in ALEXNET_LAYERS.items()}
    keys |= {f"features.{index}.bias": shape[:1] for index, shape in ALEXNET_LAYERS.items()}
    ALEXNET.folder.mkdir(parents=True)
    torch.save(ruled_tensors(keys), ALEXNET.path)


def results():
    with Path("out/results.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_papers_tables_share_runs_and_continue(alexnet, capsys):
    command = [
        "compare",
        str(DEMO_SCENE),
        "--out",
        "out",
        "--tables",
        "paper",
        "--lpips",
        "alex",
        *QUICK.split(),
    ]
    assert main([*command, "--only", "main"]) == 0
    before = {path: path.stat().st_mtime_ns for path in Path("out/runs").glob("*/splats.ply")}
    assert main(command) == 0
    assert len(before) == 3 and all(path.stat().st_mtime_ns == stamp for path, stamp in before.items())
    assert len(list(Path("out/runs").iterdir())) == 8

    rows = {(row["Table"], row["Row"]): row for row in results()}
    assert len(rows) == 15 and rows["main", "HAD"]["PSNR"] == rows["fusion", "ArgMin"]["PSNR"]
    assert rows["main", "HAD"]["PSNR"] != rows["main", "HAD+"]["PSNR"]
    assert rows["main", "MCMC"]["Score MAE"] == "" and 0 < float(rows["main", "HAD"]["Score MAE"]) < 0.2
    markdown = Path("out/tables.md").read_text()
    assert "| LPIPS-Alex |" in markdown and f"| HAD | {float(rows['main', 'HAD']['PSNR']):.3f} |" in markdown


def test_two_ranks_share_the_work_and_names_stay_text(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rows.toml").write_text('[mine]\n"=a|<b>" = { prior = "none" }')
    scenes = [str(write_transforms(Path(name))) for name in ("one", "two")]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
    ]
    arguments = [
        "--out",
        "out",
        "--tables",
        "rows.toml",
        "--seeds",
        "0",
        "1",
        "--lpips",
        "none",
        *QUICK.split(),
    ]
    output = subprocess.check_output([*torchrun, "-m", "had_app", "compare", *scenes, *arguments], text=True)
    assert output.count("Run 2 of 2") == 2
    assert {(row["Row"], row["Scene"], row["Seed"]) for row in results()} == {
        ("'=a|<b>", scene, seed) for scene in scenes for seed in "01"
    }
    assert (
        r"| =a\|\<b\> | " in (markdown := Path("out/tables.md").read_text()) and "unfinished" not in markdown
    )


@pytest.mark.parametrize("network", ["vgg", "alex"])
def test_lpips_agrees_with_torchmetrics(alexnet, monkeypatch, network):
    """torchmetrics needs torchvision for its backbones, so it is handed ours and checks the rest."""
    from torchmetrics.functional.image import lpips as theirs

    try:
        ours = Lpips(network)
    except UserError as error:
        pytest.skip(str(error))
    monkeypatch.setattr(theirs, "_get_tv_model_features", lambda *_, **__: ours.features)
    a, b = torch.rand(2, 3, 64, 80, generator=torch.Generator().manual_seed(0))
    expected = theirs._LPIPS(net=network).eval()(a[None], b[None], normalize=True).item()
    assert expected > 0 and ours(a, b) == pytest.approx(expected, rel=1e-4) and ours(a, a) == 0
