"""`had-studio train-prior` and `train-scorer`. Both continue when repeated, and scale under torchrun."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

import tyro

from had_app.config import DeviceName
from had_app.errors import UserError
from had_app.resources import WEIGHTS

if TYPE_CHECKING:
    import torch

_LOG_LINES = 20


class _Usual(NamedTuple):
    steps: int
    batch: int
    rate: float


_USUAL = {"prior": _Usual(4000, 6, 2e-3), "builtin": _Usual(2000, 3, 2e-3), "lvsm": _Usual(10_000, 2, 1e-4)}


@dataclass(frozen=True)
class TrainPrior:
    """Train the built-in prior. Repeat an interrupted call to continue it."""

    pairs: tyro.conf.Positional[Path]
    """The folder that `curate` filled."""
    out: Path
    """The safetensors file to write."""
    steps: int | None = None
    """By default 4,000 for the prior, 2,000 for the built-in scorer and 10,000 for lvsm."""
    batch: int | None = None
    """Pairs in a step, on each process. By default 6, 3 and 2."""
    rate: float | None = None
    """Highest learning rate. By default 2e-3, and 1e-4 for lvsm."""
    crop: int = 96
    """Side of the crops that the built-in models train on."""
    seed: int = 0
    """Seed of the first weights and the batches."""
    device: DeviceName = "auto"
    """Where to train."""


@dataclass(frozen=True)
class TrainScorer(TrainPrior):
    """Train a scorer to predict candidates' errors. Repeat an interrupted call to continue it."""

    scorer: Literal["builtin", "lvsm"] = "builtin"
    """Which one."""
    prior: Path = WEIGHTS / "prior.safetensors"
    """builtin: weights of the prior that makes the candidates. lvsm uses those stored with the pairs."""
    encoder: Path | None = None
    """lvsm: LVSM's decoder-only checkpoint, or HAD's. By default, the one from `had-studio download`."""
    pretrained_encoder: bool = True
    """lvsm: freeze that backbone. Otherwise a new one learns with the rest, as in the paper's ablation."""
    objective: Literal["paper", "official"] = "paper"
    """lvsm: L2 on the error, or the released code's L1 with three auxiliary terms."""


def train_prior(program: str, arguments: list[str]) -> None:
    options = tyro.cli(TrainPrior, prog=program, args=arguments)
    usual, device = _prepare(options, "prior")

    from had_app.learning.batches import Batches
    from had_app.learning.objectives import prior_loss
    from had_app.priors.builtin import PriorNetwork

    batches, network = Batches(options.pairs, device, match_exposure=True), PriorNetwork().to(device)
    _train(
        options, usual, network, lambda r: prior_loss(network, batches.draw(r, usual.batch, options.crop), r)
    )


def train_scorer(program: str, arguments: list[str]) -> None:
    options = tyro.cli(TrainScorer, prog=program, args=arguments)
    (_train_lvsm if options.scorer == "lvsm" else _train_builtin)(options, *_prepare(options, options.scorer))


def _train_builtin(options: TrainScorer, usual: _Usual, device: "torch.device") -> None:
    from had_app.learning.batches import Batches
    from had_app.learning.objectives import scorer_loss
    from had_app.priors.builtin import PriorNetwork
    from had_app.scorers.builtin import ScorerNetwork

    network = ScorerNetwork().to(device)
    prior, batches = PriorNetwork.load(options.prior, device), Batches(options.pairs, device)
    _train(
        options,
        usual,
        network,
        lambda r: scorer_loss(prior, network, batches.draw(r, usual.batch, options.crop), r),
    )


def _train_lvsm(options: TrainScorer, usual: _Usual, device: "torch.device") -> None:
    from had_app.learning.lvsm import Examples, lvsm_loss, start_network
    from had_app.published.catalogue import LVSM

    examples = Examples(options.pairs, device)
    encoder = options.encoder or (LVSM.locate() if options.pretrained_encoder else None)
    network = start_network(encoder, options.objective, pretrained=options.pretrained_encoder).to(device)

    def loss(random: Any) -> Any:
        return (
            sum(lvsm_loss(network, examples.draw(random), options.objective) for _ in range(usual.batch))
            / usual.batch
        )

    _train(options, usual, network, loss)


def _prepare(options: TrainPrior, model: str) -> tuple[_Usual, "torch.device"]:
    given = {name: value for name in _Usual._fields if (value := getattr(options, name)) is not None}
    usual = _USUAL[model]._replace(**given)
    if not all(value > 0 for value in usual) or options.crop < 16 or options.seed < 0:
        raise UserError("--steps, --batch and --rate must be positive, --seed 0 or more, --crop 16 or more.")
    if options.out.exists() or options.out.suffix in (".pt", ".pth"):
        raise UserError(f"--out must be a new safetensors file, which {options.out} is not.")

    import torch

    from had_app.devices import resolve_device

    torch.manual_seed(options.seed)
    return usual, resolve_device(options.device)


def _train(
    options: TrainPrior, usual: _Usual, network: "torch.nn.Module", loss_of: Callable[[Any], Any]
) -> None:
    from had_app import ranks
    from had_app.learning.loop import train_network

    losses = []
    with ranks.connected(next(network.parameters()).device):
        settings = {"steps": usual.steps, "seed": options.seed}
        for step, loss in train_network(network, loss_of, options.out, rate=usual.rate, **settings):
            losses.append(loss)
            if step % max(1, usual.steps // _LOG_LINES) == 0 and ranks.rank() == 0:
                print(f"Step {step} of {usual.steps}: loss {sum(losses) / len(losses):.4f}", flush=True)
                losses.clear()
    if ranks.rank() == 0:
        print(f"Wrote {options.out}")
