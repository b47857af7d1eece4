"""Finished pictures of the splats, optionally repaired by the prior: the paper's "+"."""

from collections.abc import Callable

import torch
from jaxtyping import Float
from torch import Tensor

from had_app.config import Config
from had_app.errors import UserError
from had_app.multiview.query import Queries
from had_app.priors.interface import build_prior
from had_app.raster.render import render
from had_app.scene.camera import Camera
from had_app.splats.splats import Splats

Draw = Callable[[Camera], Float[Tensor, "3 h w"]]


def plain(splats: Splats) -> Draw:
    return lambda camera: render(splats, camera, depth=False).color.clamp(0, 1)


def repaired(queries: Queries, config: Config, device: torch.device) -> Draw:
    """One pass of the prior over each render, with the nearest training photo as reference."""
    prior = build_prior(config, device)
    if prior is None:
        raise UserError("This run has no prior to repair with. Pass --prior builtin or --prior difix.")

    @torch.no_grad()
    def draw(camera: Camera) -> Float[Tensor, "3 h w"]:
        query = queries.at(camera)
        return prior.repair(query, query.references[:1])[0].clamp(0, 1)

    return draw
