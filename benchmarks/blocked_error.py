"""The error of the blocked order against the sequential one, beside the sampling noise.

Every draw follows the same law on the same network, so chance is all that differs between draws.
"""

import numpy as np

from doxasim.calibrate.law import Draws
from doxasim.laws.table import open_fit
from doxasim.laws.transition import run_tables
from doxasim.laws.transition.dynamics import Stepping
from doxasim.netgen import RandomNetwork
from doxasim.protocols import MUTUAL
from doxasim.scales.grid import Grid
from doxasim.scales.scale import DEBATE_SCALE
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.rules import from_behaviour

AGENTS, SWEEPS, DRAWS = 200_000, 30, 16
BLOCKS = (64, 1024, engine.Schedule.blocks)


def shares(rules, scenario, seed, *schedule):
    return engine.run(rules, scenario, engine.Schedule(SWEEPS, *schedule), seed).counts.sum(axis=2) / AGENTS


if __name__ == "__main__":
    table = run_tables.from_fit(open_fit("llama3.1"), Draws(400, seed=0)).mean(axis=0)
    rules = from_behaviour(Stepping(DEBATE_SCALE), np.stack([table] * DRAWS), MUTUAL, Grid(DEBATE_SCALE))
    print(f"| minority, homophily | {' | '.join(f'{b} blocks' for b in BLOCKS)} | sequential again | one draw |")
    for minority, homophily in (0.1, 0.0), (0.3, 0.0), (0.1, 0.25), (0.3, 0.75):
        network = RandomNetwork(AGENTS, 3, minority, homophily).generate(np.random.default_rng(0))
        scenario = Scenario(network, reverse=True)
        exact = shares(rules, scenario, 0, "sequential")
        others = [shares(rules, scenario, 1, "blocked", blocks) for blocks in BLOCKS]
        others.append(shares(rules, scenario, 2, "sequential"))
        errors = [DEBATE_SCALE.distance(other.mean(axis=0), exact.mean(axis=0)).mean() for other in others]
        errors.append(DEBATE_SCALE.distance(exact, exact.mean(axis=0)).mean())
        print(f"| {minority}, {homophily} | {' | '.join(f'{error:.4f}' for error in errors)} |", flush=True)
