"""The loop's forecast error against one network run and an even spread. A known law stands in for the LLM.

python benchmarks/loop.py [SEEDS]   (writes docs/loop.svg)

All debates here are synthetic. They give only the decision that was drawn, as an API without probabilities does.
"""

import itertools
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.figure import Figure

from doxasim.laws.table import open_fit
from doxasim.laws.transition import dynamics, run_tables
from doxasim.llm import prompts
from doxasim.loop.budget import UNLIMITED, Cost
from doxasim.loop.cells import Meeting
from doxasim.loop.debate_cells import DebateCells
from doxasim.loop.question import Question
from doxasim.loop.rounds import Loop
from doxasim.netgen import Homophily
from doxasim.protocols import MUTUAL
from doxasim.scales.scale import DEBATE_SCALE
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.rules import Tabulated

BUDGET, NETWORK_SWEEPS, SWEEPS = 3000, 100, 20
TRUTHS = ("llama3.1", "llama3.1-aware", "gemma3-aware")
QUESTIONS = [
    (Scenario(Homophily(100, 3, 0.5, 0.5)), "average_mean"),
    (Scenario(Homophily(100, 3, 0.3, 0.75), reverse=True), "final_mean"),
    (Scenario(Homophily(100, 3, 0.1, 0.25), reverse=True), "final_mean"),
]
# No LLM is asked, so any topic will do.
CELLS = DebateCells(Meeting(MUTUAL, prompts.topic("climate_change", None, None), aware=False, rounds=1))
PAIRS = len(CELLS.names)


class Synthetic:
    """Plays the debates that it is asked for, at one call each."""

    price = Cost(1, 1)

    def __init__(self, table, rng):
        self._table = table[*CELLS.opinions]
        self._rng = rng
        self._outcomes = np.zeros(self._table.shape, int)

    def collect(self, wanted):
        self._outcomes += self._rng.multinomial(wanted - self._outcomes.sum(axis=1), self._table)
        cell, outcome = np.indices(self._outcomes.shape).reshape(2, -1).repeat(self._outcomes.ravel(), axis=1)
        columns = dict(zip(("discussant_opinion", "opponent_opinion"), CELLS.opinions[:, cell], strict=True))
        columns |= {"neighbourhood": np.zeros_like(cell), "outcome": outcome}
        data = xr.Dataset({f"debate_{name}": ("debate", column) for name, column in columns.items()})
        return data.assign(debate_probabilities=(("debate", "agent", "decision"), np.full((len(cell), 2, 3), np.nan)))

    def spent(self):
        debates = self._outcomes.sum()
        return Cost(debates, debates)


def table_of(name):
    """One posterior draw, since a posterior's mean is smoother than any real law, averaged over neighbourhoods."""
    drawn = open_fit(name).draws(1, seed=0)
    table = run_tables.draw({rate: drawn[rate] for rate in dynamics.Params._fields}, DEBATE_SCALE, None)
    table = table.mean(axis=1, keepdims=True)
    return table / table.sum(axis=-1, keepdims=True)


def network_run(table, scenario, seed):
    """How often each cell meets in one run of 10,000 debates, those between equals aside."""
    schedule = engine.Schedule(NETWORK_SWEEPS, "sequential", tally=True)
    tally = engine.run(Tabulated.of(table, MUTUAL, DEBATE_SCALE), scenario, schedule, seed).tally[0]
    return tally.sum(axis=(0, 3))[*CELLS.opinions]


def trial(table, question, seed):
    def loop():
        source = Synthetic(table[0, 0], np.random.default_rng(seed))
        return Loop(CELLS, CELLS.first(2), question, source, UNLIMITED._replace(calls=BUDGET), 0, seed)

    def at_once(wanted):
        fresh = loop()
        return fresh.assess(wanted, fresh.source.collect(wanted))

    chosen = loop()
    rounds = [chosen.assess(chosen.first, chosen.source.collect(chosen.first))]
    rounds += chosen.rounds(rounds[0])
    yield from (("the loop", one) for one in rounds)
    for debates in 500, 1500, BUDGET:
        yield "even spread", at_once(np.bincount(np.arange(debates) % PAIRS))
    yield "network run", at_once(network_run(table, question.scenario, seed))


def measure(seeds):
    rows = []
    for name, (scenario, outcome) in itertools.product(TRUTHS, QUESTIONS):
        table, question = table_of(name), Question(scenario, SWEEPS, outcome, MUTUAL, 0)
        known = Tabulated.of(table.repeat(question.draws, axis=0), MUTUAL, DEBATE_SCALE)
        truth = question.answer(known, np.random.default_rng(0)).mean
        for seed in range(seeds):
            for method, done in trial(table, question, seed):
                debates = NETWORK_SWEEPS * scenario.agents if method == "network run" else done.spent.calls
                rows.append((name, method, debates, (done.mean - truth) ** 2, done.low <= truth <= done.high))
    return pd.DataFrame(rows, columns=["truth", "method", "debates", "squared", "held"])


def plot(rows):
    errors = rows.groupby(["method", "debates"])["squared"].mean() ** 0.5
    figure = Figure(figsize=(6, 3.6), layout="constrained")
    axes = figure.subplots()
    for method in "the loop", "even spread":
        axes.loglog(errors[method], "o-", label=method)
    axes.axhline(errors["network run"].item(), color="grey", linestyle="--", label="one network run of 10,000 debates")
    axes.set(xlabel="synthetic debates", ylabel="forecast error (RMS, scale steps)")
    axes.legend(frameon=False)
    figure.savefig(Path(__file__).parents[1] / "docs" / "loop.svg", metadata={"Date": None})


if __name__ == "__main__":
    start, rows = time.perf_counter(), measure(int(sys.argv[1]) if sys.argv[1:] else 20)
    print(f"{(time.perf_counter() - start) / len(rows):.2f} s a round")
    last = rows[rows["debates"] >= BUDGET]
    print(last.pivot_table("squared", "truth", "method", margins=True) ** 0.5)
    print("90% intervals hold:", last.groupby("method")["held"].mean(), sep="\n")
    plot(rows)
