"""Priors and scorers with known behaviour, named in tests as `plugins:Class`."""

import torch

SQUARE = (slice(15, 39), slice(36, 60))


class Plugin:
    def __init__(self, device):
        self.magenta = torch.tensor([1.0, 0.0, 1.0], device=device)[:, None, None]


class Identity(Plugin):
    def repair(self, query, references):
        return query.color.repeat(len(references), 1, 1, 1)


class MagentaSquare(Identity):
    def repair(self, query, references):
        candidates = super().repair(query, references)
        candidates[:, :, *SQUARE] = self.magenta
        return candidates


class FlagMagenta(Plugin):
    def score(self, query, candidates):
        return 0.02 + 0.5 * (candidates == self.magenta).all(dim=1)


class Raises(Plugin):
    def repair(self, query, references):
        raise MemoryError("out of memory")


class ReturnsNan(Identity):
    def repair(self, query, references):
        return super().repair(query, references) * float("nan")


class WrongShape(Plugin):
    def repair(self, query, references):
        return query.color
