"""The loop's forecast error against one network run and an even spread. A known law stands in for the LLM.

python benchmarks/loop.py [SEEDS]   (writes docs/loop.svg)

All debates here are synthetic. They give only the decision that was drawn, as an API without probabilities does.
"""

import itertools
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from doxasim.laws.table import open_fit
from doxasim.laws.transition import dynamics, run_tables
from doxasim.llm import planning, preparing
from doxasim.llm.design import Design
from doxasim.llm.meetings import Meeting
from doxasim.loop import cells
from doxasim.loop.question import Question, Responder
from doxasim.loop.rounds import Loop
from doxasim.loop.source import Bought, Spending
from doxasim.netgen import RandomNetwork
from doxasim.protocols import MUTUAL, steps
from doxasim.scales.scale import DEBATE_SCALE
from doxasim.society.scenario import Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.rules import from_behaviour

BUDGET, NETWORK_SWEEPS, SWEEPS = 3000, 100, 20
TRUTHS = ("llama3.1", "llama3.1-aware", "gemma3-aware")
QUESTIONS = [
    (Scenario(RandomNetwork(100, 3, 0.5, 0.5)), "average_mean"),
    (Scenario(RandomNetwork(100, 3, 0.3, 0.75), reverse=True), "final_mean"),
    (Scenario(RandomNetwork(100, 3, 0.1, 0.25), reverse=True), "final_mean"),
]
SCRIPT = preparing.script_for(Design())
FIRST = cells.first_round(SCRIPT, 2, 0)


class Synthetic:
    """Holds the meetings that it is asked for, at one call each. `hold` draws the answers in a cell."""

    price = Spending(1, 1)

    def __init__(self, script, hold):
        self._script, self._hold, self._held = script, hold, {}

    def collect(self, wanted):
        for cell, count in wanted.items():
            for repeat in range(count):
                if (cell, repeat) not in self._held:
                    situation = self._script.for_each_persona(cell)[0]
                    self._held[cell, repeat] = Meeting(str(len(self._held)), situation, self._hold(cell))
                    self._held[cell, repeat].decisions = np.full((2, 3), np.nan)
        played = planning.in_batches(self._script, list(self._held.values()))
        played[0].conditions = self._script.conditions()
        return Bought(self._script.record(played).data, +wanted, {})

    def spent(self):
        return Spending(len(self._held), len(self._held))


def rounds(loop):
    wanted = loop.first
    while not isinstance(wanted, str):
        yield (done := loop.assess(loop.source.collect(wanted)))
        wanted = loop.next(done)


def rule_of(tables):
    return from_behaviour(dynamics.Stepping(DEBATE_SCALE), tables.astype(np.float32), MUTUAL, MUTUAL.grid(DEBATE_SCALE))


def table_of(name):
    """One posterior draw, since a posterior's mean is smoother than any real law, averaged over neighbourhoods."""
    drawn = open_fit(name).draws(1, seed=0)
    table = run_tables.draw({rate: drawn[rate] for rate in dynamics.Params._fields}, DEBATE_SCALE, None)
    table = table.mean(axis=1, keepdims=True)
    return table / table.sum(axis=-1, keepdims=True)


def network_run(table, scenario, seed):
    """How often each cell meets in one run of 10,000 debates, those between equals aside."""
    schedule = engine.Schedule(NETWORK_SWEEPS, "sequential", tally=True)
    tally = engine.run(rule_of(table), scenario, schedule, seed).tally[0].sum(axis=(0, 3))
    return Counter({cell: int(tally[cell.opinions]) for cell in FIRST})


def trial(table, question, seed):
    def loop():
        def hold(cell):
            outcome = rng.choice(len(steps.Outcome), p=table[0, 0, *cell.opinions])
            return steps.settle(DEBATE_SCALE, *cell.opinions, outcome)

        rng = np.random.default_rng(seed)
        return Loop(SCRIPT, question, Synthetic(SCRIPT, hold), FIRST, Spending(BUDGET, np.inf), seed)

    yield from (("the loop", done) for done in rounds(loop()))
    for debates in 500, 1500, BUDGET:
        even = Counter(itertools.islice(itertools.cycle(FIRST), debates))
        yield "even spread", loop().assess(loop().source.collect(even))
    yield "network run", loop().assess(loop().source.collect(network_run(table, question.scenario, seed)))


def measure(seeds):
    rows = []
    for name, (scenario, outcome) in itertools.product(TRUTHS, QUESTIONS):
        table, question = table_of(name), Question(scenario, SWEEPS, outcome, MUTUAL, 0)
        known = Responder(rule_of(table.repeat(question.draws, axis=0)), scenario, np.zeros(1, int))
        truth = question.answer([known], np.random.default_rng(0)).mean
        for seed in range(seeds):
            for method, done in trial(table, question, seed):
                (mean, low, high, _), debates = done.answer, done.bought.meetings.total()
                debates = NETWORK_SWEEPS * scenario.agents if method == "network run" else debates
                rows.append((name, method, debates, (mean - truth) ** 2, low <= truth <= high))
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
