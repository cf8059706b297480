"""From a fit to a forecast: each simulated draw takes one posterior draw."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate import fits, run_tables
from doxasim.errors import InputError, require_choice, require_count, require_memory
from doxasim.netgen.network import GROUPS, Network
from doxasim.records import files
from doxasim.records.scale import OPINIONS, PROTOCOLS
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Tabulated
from doxasim.surrogate.scenario import Scenario

_BYTES_PER_TABLE = 20_000


def tables(fit: xr.DataTree, draws: int, seed: int) -> NDArray:
    """One run's outcome table for each of so many posterior draws."""
    require_memory(f"Making {draws:,} draws", draws * _BYTES_PER_TABLE)
    posterior = {str(name): values.values for name, values in fits.draws(fit, draws, seed).items()}
    return run_tables.draw(posterior, np.random.default_rng([seed, 1]))


def simulate(
    fit: xr.DataTree,
    scenario: Scenario,
    *,
    sweeps: int,
    draws: int,
    seed: int,
    protocol: str | None = None,
    order: str | None = None,
    blocks: int = engine.Schedule.blocks,
    history: bool = False,
) -> xr.Dataset:
    if fit.attrs["law"] != "transition":
        raise InputError("This fit is of dyads, and a forecast needs debates: use the transition law or a ready fit.")
    protocol = protocol or fit.attrs["protocol"]
    require_choice("protocol", protocol, PROTOCOLS)
    mutual = protocol == "mutual"
    if mutual and fit.attrs["protocol"] != "mutual":
        raise InputError(
            "Opponents never moved in this fit's data, so it has no law for them. Use --protocol stubborn."
        )
    draws = require_count("draws", draws)
    schedule = engine.Schedule(sweeps, order or engine.default_order(mutual, scenario.agents), blocks, history)
    rules = Tabulated.of(tables(fit, draws, seed), mutual)
    with progress.task(f"Simulating {draws:,} draws of {scenario.agents:,} agents", draws * sweeps) as advance:
        trajectories = engine.run(rules, scenario, schedule, seed, advance)

    run = _dataset(trajectories, scenario)
    run.attrs.update(law=fit.attrs["law"], fit_identity=fit.attrs["identity"], protocol=protocol, order=schedule.order)
    files.put(run, "scenario", scenario.describe())
    what_if = "This is a what-if: the fit's opponents move, and this forecast drops their moves."
    return files.stamp(
        run,
        "run",
        seed=seed,
        settings={**vars(schedule), "draws": draws, "protocol": protocol},
        inputs={"fit": fit.attrs["identity"]},
        notices=[what_if] * (protocol != fit.attrs["protocol"]),
    )


def _dataset(trajectories: engine.Trajectories, scenario: Scenario) -> xr.Dataset:
    draws, states = trajectories.counts.shape[:2]
    coords = {"draw": np.arange(draws), "sweep": np.arange(states), "group": list(GROUPS), "opinion": OPINIONS}
    counts = xr.DataArray(trajectories.counts, coords)
    sizes = counts.isel(draw=0, sweep=0, drop=True).sum("opinion")
    shares = counts.sum("group") / scenario.agents
    run = xr.Dataset(
        {
            "shares": shares,
            "group_shares": (counts / sizes.where(sizes > 0)).astype("float32"),
            "group_agents": sizes,
            "mean_opinion": (shares * shares["opinion"]).sum("opinion"),
        }
    )
    if trajectories.opinions is not None:
        run["opinions"] = ("draw", "sweep", "agent"), trajectories.opinions
        if isinstance(scenario.population, Network) and scenario.population.names is not None:
            run = run.assign_coords(agent=scenario.population.names)
    return run
