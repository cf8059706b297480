"""The findings of Cau et al. (2026) under frozen and under fresh chance, for docs/evidence.md.

python benchmarks/network_paper.py [AGENTS DRAWS]

These are the cells of `examples/network_paper.toml` that the paper's findings rest on.
"""

import logging
import sys

import numpy as np

from doxasim import api
from doxasim.forecast import outcomes
from doxasim.forecast.bands import Band
from doxasim.scales.scale import DEBATE_SCALE

# The fit, the minority's share, homophily, and whether the majority disagrees.
CELLS = [
    ("llama3.1", 0.5, 0, False),
    ("llama3.1", 0.5, 0.5, False),
    ("llama3.1", 0.5, 0.75, False),
    ("llama3.1", 0.5, 1, False),
    ("llama3.1", 0.3, 0.5, False),
    ("llama3.1", 0.1, 0.5, True),
    ("llama3.1", 0.3, 0.5, True),
    ("llama3.1-aware", 0.5, 0.5, False),
    ("gemma3-aware", 0.1, 0.5, True),
]


def measures(shares):
    chances = np.bincount(outcomes.classify(DEBATE_SCALE, shares[:, -1]), minlength=3) / len(shares)
    time = np.quantile(np.nan_to_num(outcomes.consensus_time(DEBATE_SCALE, shares), nan=np.inf), 0.5, method="lower")
    mean = shares[:, -1] @ DEBATE_SCALE.values
    low, high = Band(len(mean)).bounds(mean)
    return f"{chances[0]:.2f} | {chances[1]:.2f} | {time:.0f} | {mean.mean():.2f} ({low:.2f} to {high:.2f})"


def show(agents, draws):
    print(f"{agents:,} agents, {draws} draws")
    print("| fit | minority | homophily | reversed | chance | consensus | polarisation | its time | final mean |")
    for fit, minority, homophily, reverse in CELLS:
        society = {"agents": agents, "minority": minority, "homophily": homophily, "reverse": reverse}
        run = api.simulate(fit, chance="fresh", draws=draws, tally=False, independent=True, **society)
        for chance, shares in ("frozen", run["baseline_shares"]), ("fresh", run["shares"]):
            print(
                f"| {fit} | {minority} | {homophily} | {reverse} | {chance} | {measures(shares.values)} |", flush=True
            )


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    for agents, draws in [map(int, sys.argv[1:])] if sys.argv[1:] else [(100, 200), (10**6, 20)]:
        show(agents, draws)
