"""Run by torchrun: the real command, interrupted once, with each rank recording what it saw."""

import itertools
import sys

import torch

from had_app import ranks
from had_app.cli.main import main
from had_app.learning import loop

train_network, loop._SAVE_SECONDS = loop.train_network, -1


def interrupted(network, loss_of, out, **settings):
    seen = {"steps": [], "own_losses": []}

    def recorded(random):
        loss = loss_of(random)
        seen["own_losses"].append(loss.item())
        return loss

    for limit in (2, None):
        for step, loss in itertools.islice(train_network(network, recorded, out, **settings), limit):
            seen["steps"].append(step)
            yield step, loss
        if limit:  # As after a restart, each rank has lost its weights.
            torch.nn.init.constant_(network.multi_feature_adpator[1].weight, ranks.rank())
    seen["weight"] = network.multi_feature_adpator[1].weight.detach()
    torch.save(seen, out.with_name(f"rank{ranks.rank()}.pt"))


loop.train_network = interrupted
sys.exit(main())
