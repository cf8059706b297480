"""`network` and `simulate`, which `doxasim.api` exports."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
import xarray as xr

from doxasim.api.results import deliver
from doxasim.errors import require_seed
from doxasim.forecast.options import Options, Request, WhatIf
from doxasim.netgen import network_files, recipes
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.society.options import SocietyOptions

if TYPE_CHECKING:
    import networkx as nx


class Society(TypedDict, total=False):
    """Who meets whom, and what they believe at the start.

    Give a `network` (a file, a stored network or a networkx graph), or `agents` with `homophily` or a `family` for
    a generated one, or `agents` alone for a fully mixed population. The largest group starts at the top of the scale
    and the smallest at the bottom, with any others evenly between. `reverse`, `start`, `group_start` and `opinions`
    each replace that.
    """

    network: Any
    groups: PathLike | None
    agents: int | None
    links: int | None
    minority: float | None
    homophily: float | None
    family: str | None
    rewiring: float | None
    group_shares: Mapping[str, float] | None
    reverse: bool
    start: Sequence[float] | None
    group_start: Mapping[str, float | str | Sequence[float]] | None
    opinions: PathLike | Mapping[Any, float | str] | None
    scale: str | None


def network(
    *,
    agents: int,
    links: int = recipes.DEFAULT_LINKS,
    minority: float = recipes.DEFAULT_MINORITY,
    homophily: float | None = None,
    family: str = recipes.BA,
    rewiring: float | None = None,
    group_shares: Mapping[str, float] | None = None,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Generate a network, by default with homophily 0.5. `output` is .nc, .csv or .graphml."""
    files.require_writable(output)
    network_files.require_format(output)
    # `minority` has a default here, which named groups replace.
    share = None if group_shares and minority == recipes.DEFAULT_MINORITY else minority
    recipe = recipes.recipe(agents, links, share, homophily, family, rewiring, group_shares)
    generated = recipe.generate(np.random.default_rng(require_seed(seed)))
    stored = files.stamp(generated.to_dataset(), "network", seed=seed, settings=asdict(recipe))
    if output is not None:
        network_files.save(generated, stored, output)
    return stored


def to_networkx(network: PathLike | xr.Dataset) -> "nx.Graph":
    """A network as a networkx graph whose nodes carry their `group`. `simulate` takes such graphs too."""
    return network_files.load(network)[0].to_networkx()


def simulate(
    fit: PathLike | xr.DataTree,
    *,
    sweeps: int = 100,
    draws: int = 100,
    protocol: str | None = None,
    order: str | None = None,
    topic: str | None = None,
    framing: str | None = None,
    symmetric: bool = False,
    without: Sequence[str] = (),
    committed: float | None = None,
    committed_opinion: int | str | None = None,
    committed_on: str = "random",
    mix: Mapping[str, float] | None = None,
    validation: PathLike | xr.Dataset | None = None,
    blocks: int = 4096,
    history: bool = False,
    tally: bool | None = None,
    shard: bool = False,
    checkpoint: PathLike | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    **society: Unpack[Society],
) -> xr.Dataset:
    """Forecast a society, which `Society` describes, from a fit or a ready fit's name.

    `symmetric`, `without`, `committed` and `mix` (each other fit's share) are what-ifs; the result then holds their
    `difference` from the plain forecast. `history` keeps every agent's opinion at every sweep.
    """
    from doxasim.forecast import run_files
    from doxasim.forecast.simulation import Forecast
    from doxasim.laws import table

    files.require_writable(output)
    opened = table.open_fit(fit)
    request = Request(sweeps, draws, seed, protocol, order, topic, framing, blocks, history, tally, shard, checkpoint)
    what_if = WhatIf(symmetric, without, committed, committed_opinion, committed_on, mix or {})
    forecast = Forecast.of_options(opened, Options(SocietyOptions.of(society), request, what_if, validation))
    if history:
        size = forecast.scenario.agents * (sweeps + 1) * draws * run_files.history_type(opened.grid).itemsize
        logging.getLogger("doxasim").warning(f"Each agent's history will take {size / 1e6:,.1f} MB.")
    return deliver(forecast.run(), output)
