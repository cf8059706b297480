"""A forecast as it is stored: the engine's counts as labelled shares, with their outcomes."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.forecast import outcomes
from doxasim.protocols.steps import NEIGHBOURHOODS, STEPS
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.schedules import Schedule
from doxasim.surrogate.surveys import Survey


def labelled(kept: engine.Trajectories, rule: Rule, scenario: Scenario) -> xr.Dataset:
    """Convert the engine's counts to a labelled Dataset of shares, outcomes and whatever else was kept."""
    grid, scale, labels = rule.grid, scenario.scale, scenario.groups.labels
    by_group = grid.coarse(kept.counts)
    everyone = np.einsum("dsgp->dsp", kept.counts)
    sizes = by_group[0, 0].sum(axis=1)
    # A game counts the words that were said, whose number varies.
    in_group, in_all = np.einsum("dsgo->dsg", by_group)[..., None], np.maximum(np.einsum("dsp->ds", everyone), 1)
    divisors = np.where(in_group, in_group.astype("float32"), np.nan)
    shares = grid.coarse(everyone) / in_all[..., None]
    run = xr.Dataset(
        {
            "shares": (("draw", "sweep", "opinion"), shares),
            "group_shares": (("draw", "sweep", "group", "opinion"), np.divide(by_group, divisors, dtype="float32")),
            "group_agents": ("group", sizes),
        },
        {
            "draw": np.arange(len(everyone)),
            "sweep": np.arange(everyone.shape[1]),
            "group": list(labels),
            "opinion": scale.coordinate,
        },
    )
    if scale.ordered:
        run["mean_opinion"] = ("draw", "sweep"), np.einsum("dsp,p->ds", everyone, grid.values) / in_all
    if kept.by_fit is not None:
        run["final_shares_by_fit"] = ("draw", "fit", "opinion"), outcomes.as_shares(grid.coarse(kept.by_fit))
    if kept.opinions is not None:
        run["opinions"] = history(kept.opinions, grid)
        if scenario.agent_names is not None:
            run = run.assign_coords(agent=scenario.agent_names)
    if kept.tally is not None:
        cells = {"neighbourhood": NEIGHBOURHOODS, "discussant": scale.coordinate, "opponent": scale.coordinate}
        tally = xr.DataArray(kept.tally, {"draw": run["draw"].values, **cells, "step": list(STEPS)})
        run["tally"] = tally if rule.aware else tally.isel(neighbourhood=0, drop=True)
    if kept.survey is not None:
        for name, values in zip(Survey._fields, np.moveaxis(kept.survey, -1, 0), strict=True):
            run[name] = ("draw", "sweep"), values
    free = by_group if kept.free is None else grid.coarse(kept.free)
    run["unanimity_time"] = "draw", outcomes.unanimity_time(np.einsum("dsgo->dso", free), kept.unanimous)
    if (challenger := scenario.challenger) is not None:
        flipped = outcomes.flipped(scale, free.sum(axis=2), challenger)
        has_left = not kept.committed.any() and (
            scenario.joiners is None or not scenario.joiners.at(run.sizes["sweep"] - 1).any()
        )
        run["flipped"] = (
            "draw",
            flipped[:, -1],
            {"challenger": scale.labels[challenger], "committed_have_left": int(has_left)},
        )
        run["flip_time"] = "draw", outcomes.first_sweep(flipped)
    if kept.free is None:
        return run.merge(outcomes.by_draw(scale, by_group, shares))
    run["committed_agents"] = ("draw", "group"), kept.committed
    of_free = outcomes.as_shares(free.sum(axis=2))
    run["free_shares"] = ("draw", "sweep", "opinion"), of_free
    # Where every agent is committed, the outcome can only be theirs.
    return run.merge(
        outcomes.by_draw(scale, free, of_free) if free.any() else outcomes.by_draw(scale, by_group, shares)
    )


def first_graph(rule: Rule, scenario: Scenario, schedule: Schedule, seed: int) -> xr.Dataset:
    """Rerun a forecast's first draw. Return its edges with their first and last sweeps, and its agents' opinions."""
    # A tie is one number: its speaker, and then its listener. A row of `ended` adds its first and its last sweep.
    opinions, ended, ties, symmetric = [], [], None, True
    codes = since = np.empty(0, np.int64)
    for sweep, now in enumerate(engine.snapshots(rule, [scenario], schedule.sweeps + 1, seed, schedule)):
        opinions.append(now.opinions)
        if now.ties and now.ties[0] is not ties:
            ties, later = now.ties[0], np.unique(now.ties[0].codes())
            symmetric &= np.array_equal(later, np.sort(later << 32 | later >> 32))
            _, kept, carried = np.intersect1d(codes, later, assume_unique=True, return_indices=True)
            ended.append(np.delete(np.column_stack([codes, since, 0 * codes + sweep - 1]), kept, axis=0))
            begun = np.full(len(later), sweep)
            begun[carried] = since[kept]
            codes, since = later, begun
    codes, first, last = np.concatenate([*ended, np.column_stack([codes, since, 0 * codes + schedule.sweeps])]).T
    edges = {"source": codes >> 32, "target": codes & 0xFFFFFFFF, "first": first, "last": last}
    listed = (edges["source"] < edges["target"]) | (not symmetric)
    found = xr.Dataset({f"graph_{name}": ("edge", values[listed].astype(np.int32)) for name, values in edges.items()})
    found["graph_source"].attrs["directed"] = int(not symmetric)
    found["graph_opinions"] = history(np.stack(opinions, axis=1), rule.grid).isel(draw=0)
    found["graph_group"] = "agent", now.group[0]
    return found if scenario.agent_names is None else found.assign_coords(agent=scenario.agent_names)


def history_type(grid: Grid) -> np.dtype:
    """Return the narrowest type that holds every opinion's value."""
    if grid.per_step > 1 or grid.scale.step != 1 or grid.values.dtype.kind == "f":
        return np.dtype(np.float32)
    return np.dtype(np.uint8 if grid.scale.low == 0 else np.int16)


def history(points: NDArray, grid: Grid) -> xr.Variable:
    """Turn points of the grid, by (draw, sweep, agent), into values on the scale."""
    kind, scale = history_type(grid), grid.scale
    values = points if kind == points.dtype else grid.values.astype(kind)[points]
    meanings = " ".join(word.replace(" ", "_") for word in scale.words)
    flags = {"flag_values": scale.values, "flag_meanings": meanings} if scale.words else {}
    return xr.Variable(("draw", "sweep", "agent"), values, flags)


def with_baseline(run: xr.Dataset, plain: xr.Dataset, scale: Scale) -> xr.Dataset:
    """Add the plain forecast to a what-if, with the difference in mean opinion or in each choice's share."""
    changed = "mean_opinion" if scale.ordered else "shares"
    run = run.assign(baseline_shares=plain["shares"], difference=run[changed] - plain[changed])
    for name, measure in {"spread": outcomes.spread, "polarisation": outcomes.polarisation}.items():
        changed_by = measure(scale, run["shares"].values) - measure(scale, plain["shares"].values)
        run[f"{name}_difference"] = ("draw", "sweep"), changed_by
    if "same_side" in run:
        run["baseline_same_side"] = plain["same_side"]
    if "free_shares" in run and scale.ordered:
        moved = (run["free_shares"] - plain["shares"]).values @ scale.values
        run["free_difference"] = ("draw", "sweep"), moved
    return run
