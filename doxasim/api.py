"""The public functions, one for each command.

Each returns xarray, takes a stored file or another function's result as input, and writes `output` if it is
given. Bad input raises `doxasim.InputError`. Notices go to the logger "doxasim" and stay with the result.
Wrap calls in `with api.show_progress():` to see progress.

JAX and Matplotlib take seconds to load, so each function imports only the layers that it needs.
"""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from doxasim.errors import InputError, require_choice, require_count, require_seed
from doxasim.progress import shown as show_progress
from doxasim.records import conditions, files, units
from doxasim.records.files import PathLike, StoredT
from doxasim.study import ready
from doxasim.study.collect import LLM, collect_debates, collect_dyads, collect_network

if TYPE_CHECKING:
    import networkx as nx

__all__ = [
    "LLM",
    "calibrate",
    "collect_debates",
    "collect_dyads",
    "collect_network",
    "compare",
    "crossval",
    "demo",
    "import_data",
    "load",
    "models",
    "network",
    "report",
    "show_progress",
    "simulate",
    "to_networkx",
    "validate",
]

_log = logging.getLogger("doxasim")


def load(source: PathLike) -> Any:
    """Open a stored file, or a ready fit by its name. A fit is a DataTree; all else is a Dataset."""
    return files.load(ready.locate(source))


def import_data(
    sources: PathLike | Sequence[PathLike],
    *,
    topic: str | None = None,
    where: Mapping[str, Any] | None = None,
    stated: Mapping[str, Any] | None = None,
    scale: str | None = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Read published files or tidy CSVs. `where` filters by condition and `stated` sets conditions."""
    from doxasim.records import importers
    from doxasim.records.importers.options import Options

    files.require_writable(output)
    paths = [Path(source) for source in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    options = Options({key: conditions.parse(value) for key, value in (stated or {}).items()}, scale, topic)
    return _deliver(importers.read(paths, options, where or {}), output)


def network(
    *,
    agents: int,
    links: int = 3,
    minority: float = 0.3,
    homophily: float = 0.5,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Generate a BA-homophily network. The suffix of `output`, .nc or .csv, picks its format."""
    from doxasim.netgen import Homophily
    from doxasim.study import networks

    files.require_writable(output)
    networks.require_format(output)
    recipe = Homophily(agents, links, minority, homophily)
    generated = recipe.generate(np.random.default_rng(require_seed(seed)))
    stored = files.stamp(generated.to_dataset(), "network", seed=seed, settings=vars(recipe))
    if output is not None:
        networks.save(generated, stored, output)
    return stored


def to_networkx(network: PathLike | xr.Dataset) -> "nx.Graph":
    """A network as a networkx graph whose nodes carry their `group`. `simulate` takes such graphs too."""
    from doxasim.study import networks

    return networks.load(network)[0].to_networkx()


def calibrate(
    data: PathLike | xr.Dataset,
    law: str | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    holdout: float | None = None,
    holdout_where: Mapping[str, Any] | None = None,
    priors: Mapping[str, str] | None = None,
    variant: str = "full",
    by_level: bool = False,
    chains: int = 4,
    warmup: int = 300,
    draws: int | None = None,
    target_accept: float = 0.85,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.DataTree:
    """Fit a law, by default the one for this kind of data.

    The result opens in ArviZ, and its group `summary` has each parameter's diagnostics.
    """
    from doxasim.calibrate import nuts, workflow
    from doxasim.calibrate.recipe import Recipe, default_draws

    files.require_writable(output)
    loaded = _data(data, where)
    law = law or _default_law(loaded)
    effort = nuts.Effort(chains, warmup, default_draws(law) if draws is None else draws, target_accept)
    recipe = Recipe(law, priors or {}, effort, seed, variant, by_level)
    return _deliver(workflow.calibrate(loaded, recipe, holdout, holdout_where or {}), output)


def compare(
    data: PathLike | xr.Dataset,
    *,
    variants: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    priors: Mapping[str, str] | None = None,
    by_level: bool = False,
    chains: int = 4,
    warmup: int = 300,
    draws: int = 250,
    target_accept: float = 0.85,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Rank the influence law's ablations and variants, or those named, by PSIS-LOO; the best comes first."""
    from doxasim.calibrate import comparison, nuts
    from doxasim.calibrate.recipe import Recipe

    files.require_writable(output)
    effort = nuts.Effort(chains, warmup, draws, target_accept)
    recipe = Recipe("influence", priors or {}, effort, seed, by_level=by_level)
    return _deliver(comparison.compare(_data(data, where), recipe, variants), output)


def simulate(
    fit: PathLike | xr.DataTree,
    *,
    network: "PathLike | xr.Dataset | nx.Graph | None" = None,
    agents: int | None = None,
    links: int | None = None,
    minority: float | None = None,
    homophily: float | None = None,
    reverse: bool = False,
    start: Sequence[float] | None = None,
    sweeps: int = 100,
    draws: int = 100,
    protocol: str | None = None,
    order: str | None = None,
    blocks: int = 4096,
    history: bool = False,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Forecast a society on a given network, on a BA-homophily one or, without `homophily`, fully mixed.

    The majority starts at 6 and the minority at 0, unless `reverse` swaps them or `start` gives each
    opinion's share. `history` keeps every agent's opinion at every sweep, one byte each.
    """
    from doxasim.calibrate import forecast, scope
    from doxasim.study import networks

    files.require_writable(output)
    loaded = files.load(ready.locate(fit), "fit")
    sweeps, draws = require_count("sweeps", sweeps), require_count("draws", draws)
    scenario, notices = networks.scenario(network, agents, links, minority, homophily, reverse, start)
    if history:
        _log.warning(f"Each agent's history will take {scenario.agents * (sweeps + 1) * draws / 1e6:,.1f} MB.")
    options: dict[str, Any] = {"protocol": protocol, "order": order, "blocks": blocks, "history": history}
    run = forecast.simulate(loaded, scenario, sweeps=sweeps, draws=draws, seed=require_seed(seed), **options)
    if "validation" in loaded.children:
        run.attrs["validated"] = json.dumps(scope.validated(loaded["validation"].to_dataset()))
        notices += scope.notices(scenario.describe(), sweeps, files.get(run, "validated"))
    files.put(run, "notices", files.get(run, "notices") + notices)
    return _deliver(run, output)


def validate(
    fit: PathLike | xr.DataTree,
    data: PathLike | xr.Dataset,
    *,
    where: Mapping[str, Any] | None = None,
    sweeps: int | None = None,
    draws: int = 400,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Score a fit on the units of `data` that it never saw. The attributes hold the score and verdict."""
    from doxasim.calibrate import workflow

    files.require_writable(output)
    loaded = files.load(ready.locate(fit), "fit")
    return _deliver(workflow.validate(loaded, _data(data, where), sweeps, draws, require_seed(seed)), output)


def crossval(
    data: PathLike | xr.Dataset,
    law: str | None = None,
    *,
    by: str = "run",
    where: Mapping[str, Any] | None = None,
    sweeps: int | None = None,
    priors: Mapping[str, str] | None = None,
    variant: str = "full",
    by_level: bool = False,
    chains: int = 4,
    warmup: int = 300,
    draws: int | None = None,
    target_accept: float = 0.85,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Fit and validate, leaving out each run, start or value of a condition in turn."""
    from doxasim.calibrate import nuts, workflow
    from doxasim.calibrate.recipe import Recipe, default_draws

    files.require_writable(output)
    loaded = _data(data, where)
    law = law or _default_law(loaded)
    effort = nuts.Effort(chains, warmup, default_draws(law) if draws is None else draws, target_accept)
    recipe = Recipe(law, priors or {}, effort, seed, variant, by_level)
    return _deliver(workflow.crossval(loaded, recipe, by, sweeps, draws=400), output)


def report(
    results: Sequence[PathLike | files.Stored] | Mapping[str, PathLike | files.Stored], *, output: PathLike
) -> Path:
    """Write one offline page for any results. A mapping gives each the name to show."""
    from doxasim.report import page

    files.require_writable(output)
    if not isinstance(results, Mapping):
        results = [results] if isinstance(results, str | Path | files.Stored) else results
        named = [(_name(result, index), result) for index, result in enumerate(results, start=1)]
    else:
        named = list(results.items())
    if not named:
        raise InputError("A report needs at least one result.")
    html = page.render([(name, files.load(ready.locate(result))) for name, result in named])
    with files.atomic(output) as scratch:
        scratch.write_text(html, encoding="utf-8")
    return Path(output)


def models(
    *, rebuild: PathLike | None = None, only: Sequence[str] = (), seed: int = 0, output: PathLike | None = None
) -> xr.Dataset:
    """The ready fits with their held-out scores. `rebuild` refits them from published data into `output`."""
    if rebuild is None:
        return ready.catalogue()
    if output is None:
        raise InputError("Rebuilding needs a folder to write to: give -o DIR.")
    for name in only:
        require_choice("ready fit", name, ready.SOURCES)
    files.require_writable(Path(output) / "fit.nc")
    ready.rebuild(Path(rebuild), Path(output), list(only or ready.SOURCES), require_seed(seed))
    return ready.catalogue(Path(output))


def demo(output: PathLike, *, agents: int = 1_000_000, sweeps: int = 60, draws: int = 40, seed: int = 0) -> xr.Dataset:
    """Forecast a large society with a ready fit, and write `run.nc` and `report.html` into `output`."""
    folder = Path(output)
    files.require_writable(folder / "report.html")
    society: dict[str, Any] = {"agents": agents, "links": 3, "minority": 0.3, "homophily": 0.75}
    run = simulate("llama3.1", **society, sweeps=sweeps, draws=draws, seed=seed, output=folder / "run.nc")
    report({"Llama 3.1 agents": run, "llama3.1": "llama3.1"}, output=folder / "report.html")
    return run


def _data(source: PathLike | xr.Dataset, where: Mapping[str, Any] | None) -> xr.Dataset:
    return units.select(files.load(source, *units.DIMENSIONS), where or {})


def _default_law(data: xr.Dataset) -> str:
    return "transition" if data.attrs["kind"] == "debates" else "influence"


def _name(result: PathLike | files.Stored, index: int) -> str:
    return f"result {index}" if isinstance(result, files.Stored) else Path(result).name.removesuffix(".nc")


def _deliver(result: StoredT, output: PathLike | None) -> StoredT:
    for notice in files.get(result, "notices"):
        _log.warning(notice)
    if output is not None:
        files.save(result, output)
    return result
