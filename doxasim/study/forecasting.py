"""`network` and `simulate`, which `doxasim.api` exports."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np
import xarray as xr

from doxasim.errors import InputError, require_count, require_seed, require_share
from doxasim.records import files
from doxasim.records.dyads import ANSWERS
from doxasim.records.files import PathLike
from doxasim.records.scale import LEVELS
from doxasim.study import networks, ready
from doxasim.study import society as societies
from doxasim.study.results import deliver
from doxasim.study.society import Society
from doxasim.surrogate.scenario import Committed, Scenario

if TYPE_CHECKING:
    import networkx as nx

    from doxasim.calibrate.fit_rules import WhatIf
    from doxasim.calibrate.forecast import Request


def network(
    *,
    agents: int,
    links: int = societies.DEFAULT_LINKS,
    minority: float = societies.DEFAULT_MINORITY,
    homophily: float | None = None,
    family: str = societies.BA,
    rewiring: float | None = None,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Generate a network, by default with homophily 0.5. `output` is .nc, .csv or .graphml."""
    files.require_writable(output)
    networks.require_format(output)
    recipe = societies.recipe(agents, links, minority, homophily, family, rewiring)
    generated = recipe.generate(np.random.default_rng(require_seed(seed)))
    stored = files.stamp(generated.to_dataset(), "network", seed=seed, settings=vars(recipe))
    if output is not None:
        networks.save(generated, stored, output)
    return stored


def to_networkx(network: PathLike | xr.Dataset) -> "nx.Graph":
    """A network as a networkx graph whose nodes carry their `group`. `simulate` takes such graphs too."""
    return networks.load(network)[0].to_networkx()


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
    committed_opinion: int | None = None,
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
    options = {name: value for name, value in locals().items() if name not in ("output", "society")}
    files.require_writable(output)
    forecast = prepare(**options, **society)
    if history:
        size = forecast.scenario.agents * (sweeps + 1) * draws * (1 if forecast.scenario.levels == LEVELS else 4)
        logging.getLogger("doxasim").warning(f"Each agent's history will take {size / 1e6:,.1f} MB.")
    return deliver(forecast.run(), output)


@dataclass(frozen=True)
class Forecast:
    """A forecast whose options have been checked. It holds all of its inputs, so any machine can run it."""

    fit: xr.DataTree
    scenario: Scenario
    request: "Request"
    what_if: "WhatIf"
    validations: list[xr.Dataset]
    notices: list[str]

    def run(self) -> xr.Dataset:
        from doxasim.calibrate import forecast

        run = forecast.simulate(self.fit, self.scenario, self.request, self.what_if, self.validations)
        files.put(run, "notices", self.notices + files.get(run, "notices"))
        return run

    @property
    def fingerprint(self) -> str:
        laws = [x.values for fit in (self.fit, *self.what_if.others) for x in fit["posterior"].data_vars.values()]
        options = self.request, self.what_if.symmetric, self.what_if.without, len(self.validations)
        return files.fingerprint(repr(options), self.scenario.fingerprint, *laws)


def load_fit(source: PathLike | xr.DataTree) -> xr.DataTree:
    return files.load(ready.locate(source), "fit")


def prepare(fit: PathLike | xr.DataTree, **options: Any) -> Forecast:
    """From the options of `simulate`."""
    from doxasim.calibrate import fit_rules
    from doxasim.calibrate.forecast import Request

    loaded = load_fit(fit)
    request = Request(**{name: options.pop(name) for name in Request.__annotations__ if name in options})
    mix, without, validation = (options.pop(name, None) for name in ("mix", "without", "validation"))
    others = tuple(map(load_fit, mix or {}))
    what_if = fit_rules.WhatIf(
        options.pop("symmetric", False), tuple([without] if isinstance(without, str) else without or ()), others
    )
    scenario, notices = scenario_of(fit_rules.levels(loaded), mix, **options)
    request.settled(loaded, scenario.agents)
    what_if.require_fitting(loaded)
    validations = [] if validation is None else [files.load(validation, "validation")]
    return Forecast(loaded, scenario, request, what_if, validations, notices)


def of_scenario(
    fit: xr.DataTree, scenario: Scenario, sweeps: int, seed: int, validation: xr.Dataset | None
) -> xr.Dataset:
    from doxasim.calibrate import forecast

    return forecast.simulate(
        fit, scenario, forecast.Request(sweeps, seed=seed), None, [] if validation is None else [validation]
    )


def check_without_fit(options: Mapping[str, Any]) -> None:
    """As much of the options of `simulate` as can be checked before their fit is made."""
    from doxasim.calibrate.forecast import Request

    Request(**{name: value for name, value in options.items() if name in Request.__annotations__})
    rest = {k: v for k, v in options.items() if k not in (*Request.__annotations__, "symmetric", "without")}
    try:
        scenario_of(LEVELS, **rest)
    except InputError as error:
        try:
            scenario_of(len(ANSWERS), **rest)
        except InputError:
            raise error from None


def scenario_of(
    levels: int,
    mix: Mapping[str, float] | None = None,
    committed: float | None = None,
    committed_opinion: int | None = None,
    committed_on: str = "random",
    **society: Unpack[Society],
) -> tuple[Scenario, list[str]]:
    scenario, notices = societies.scenario(levels, **society)
    if mix:
        for share in (*mix.values(), sum(mix.values())):
            require_share("Each share of a mix, and their sum,", round(share, 9))
        scenario = replace(scenario, mix=(max(0, 1 - sum(mix.values())), *mix.values()))
    if (committed is None) != (committed_opinion is None):
        raise InputError("--committed and --committed-opinion go together: the share, and the opinion that it holds.")
    if committed is not None and committed_opinion is not None:
        low = 0 if levels == LEVELS else -(levels // 2)
        held = require_count("The committed opinion", committed_opinion, low, low + levels - 1) - low
        scenario = replace(scenario, committed=Committed(committed, held, committed_on))
    return scenario, notices
