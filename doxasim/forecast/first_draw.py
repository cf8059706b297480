"""Runs a forecast's first draw again and watches it, so that the forecast can keep its graph."""

import numpy as np
import xarray as xr

from doxasim.forecast import run_files
from doxasim.netgen import Network
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.schedules import Schedule

# Up to so many agents, a network of the user's is kept by default.
MOST_BY_DEFAULT = 3000


def is_kept(asked: bool | None, scenario: Scenario, history: bool) -> bool:
    """Say whether a forecast keeps its graph."""
    by_default = scenario.agents <= MOST_BY_DEFAULT and (history or isinstance(scenario.population, Network))
    return by_default if asked is None else asked


def graph(rule: Rule, scenario: Scenario, schedule: Schedule, seed: int) -> xr.Dataset:
    """Run the rule's one draw, and return the variables that `records.kept_graph` reads."""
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
    found["graph_opinions"] = run_files.history(np.stack(opinions, axis=1), rule.grid).isel(draw=0)
    found["graph_group"] = "agent", now.group[0]
    return found if scenario.agent_names is None else found.assign_coords(agent=scenario.agent_names)
