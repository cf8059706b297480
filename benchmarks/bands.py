"""What it does to a forecast's band that 32 draws share a network and an order of meetings.

python benchmarks/bands.py [AGENTS...]

Each case is run with shared and with independent draws, on the same laws. The figure is the spread between the draws
that share, as a ratio to that between the same draws when they are independent. At 1, sharing costs nothing.
So few draws measure that to about 13%. The second figure is surer: it is the spread that network and order cause
by themselves, and a band of draws that all shared would be narrower by half of its square.
"""

import logging
import sys

import numpy as np

from doxasim import api
from doxasim.surrogate import paths

DRAWS = 32
CASES = {
    "debates, homophily 0.75": ("llama3.1", {"homophily": 0.75, "sweeps": 12}),
    "debates, homophily 0, a tenth in the minority": (
        "llama3.1",
        {"homophily": 0, "minority": 0.1, "reverse": True, "sweeps": 12},
    ),
    "views, homophily 0": ("specialists", {"homophily": 0, "minority": 0.1, "sweeps": 4}),
    "debates near a tipping point": (
        "llama3.1",
        {"homophily": 0.5, "reverse": True, "minority": 0.25, "sweeps": 20},
    ),
    "games near a tipping point": (
        "llama3.1-70b",
        {
            "homophily": 0.5,
            "start": [1, 0],
            "committed": 0.042,
            "committed_opinion": "Q",
            "committed_on": "hubs",
            "sweeps": 20,
        },
    ),
}


def spreads(run):
    final = run["shares"].values[:, -1] @ np.arange(run.sizes["opinion"])
    return final.reshape(-1, paths.SHARING).var(axis=1, ddof=1).mean() ** 0.5, final


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    paths.LEAST_AGENTS = 0
    print("| case | agents | spread, shared over independent | a draw's shift, in spreads |")
    for agents in map(float, sys.argv[1:] or ["1e3", "1e4", "1e5"]):
        for name, (fit, options) in CASES.items():
            (shared, ends), (apart, own_ends) = (
                spreads(api.simulate(fit, agents=agents, draws=DRAWS, independent=independent, tally=False, **options))
                for independent in (False, True)
            )
            shift = np.sqrt(np.mean((ends - own_ends) ** 2) / 2) / apart
            print(f"| {name} | {agents:,.0f} | {shared / apart:.2f} | {shift:.2f} |", flush=True)
