"""The loop's error on a tipping threshold, beside whole runs with twice and four times its calls.

python benchmarks/loop_tipping.py [SEEDS]

A draw of a ready fit stands in for the LLM, so all of these data are synthetic. They give only the word that was
drawn, as an API without probabilities does. The whole runs have from 5% to 50% committed, and end at a flip.
"""

import itertools
import logging
import sys

import numpy as np
import pandas as pd
from loop import Synthetic, rounds

from doxasim import api
from doxasim.calibrate.law import Draws
from doxasim.forecast import rules, tipping
from doxasim.laws.table import open_fit
from doxasim.llm import preparing
from doxasim.llm.design import Design
from doxasim.llm.meetings import Party, Situation
from doxasim.loop import cells, chances
from doxasim.loop.question import TIPPING, Question, Responder
from doxasim.loop.rounds import Loop
from doxasim.loop.source import Spending
from doxasim.protocols import GAME
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Committed, Mixed, Scenario
from doxasim.surrogate import engine

BUDGET, AGENTS, SWEEPS, MEMORY = 1500, 24, 20, 5
SCALE = Scale.from_choices("M,Q")
# Each ready fit, with the index of the challenger.
TRUTHS = {"llama3.1-70b": 1, "llama3-70b": 1, "llama2-70b": 0}
SCRIPT = preparing.script_for(Design(protocol="game", choices="M,Q", memory=MEMORY))


def table_of(law):
    """The chance of the second word, for every past."""
    meetings = list(itertools.product(range(2), repeat=2))
    pasts = [past for length in range(MEMORY + 1) for past in itertools.product(meetings, repeat=length)]
    found = chances.in_cells(law, [Situation((Party(past=past),)) for past in pasts], np.zeros((len(pasts), 2), int))
    return dict(zip(pasts, found[0, :, 0, 1], strict=True))


def whole_runs(table, challenger, calls, rng):
    rows, people, run = [], [], 0
    while calls > 0:
        # The golden ratio spreads any number of runs evenly.
        committed = round(AGENTS * (0.05 + 0.45 * ((0.5 + 0.618 * run) % 1)))
        met = [[(1 - challenger,) * 2] * MEMORY for _ in range(AGENTS)]
        people += [(run, one, 1 - challenger, challenger if one < committed else None) for one in range(AGENTS)]
        for _ in range(AGENTS * SWEEPS):
            pair = rng.choice(AGENTS, 2, replace=False)
            said = [challenger if one < committed else int(rng.random() < table[tuple(met[one])]) for one in pair]
            for one, latest in zip(pair, (said, said[::-1]), strict=True):
                met[one] = [*met[one][1:], tuple(latest)]
            rows.append((run, *pair, *said))
            calls -= (pair >= committed).sum()
            if calls <= 0 or all(past[-1][0] == challenger for past in met):
                break
        run += 1
    meetings = pd.DataFrame(rows, columns=["run", "agent", "partner", "opinion", "partner_opinion"])
    agents = pd.DataFrame(people, columns=["run", "agent", "start", "committed"])
    for table, columns in (meetings, ["opinion", "partner_opinion"]), (agents, ["start", "committed"]):
        table[columns] = table[columns].map(dict(enumerate(SCALE.words)).get)
    return api.import_data({"meetings": meetings, "agents": agents}, choices="M,Q", stated={"memory": MEMORY})


def trial(table, question, seed):
    rng, challenger = np.random.default_rng(seed), question.scenario.committed.opinion
    source = Synthetic(SCRIPT, lambda cell: (int(rng.random() < table[cell.parties[0].past]),))
    *_, last = rounds(
        Loop(SCRIPT, question, source, cells.first_round(SCRIPT, 8, seed), Spending(BUDGET, np.inf), seed)
    )
    yield f"the loop, {BUDGET:,} calls", last.answer
    for calls in 2 * BUDGET, 4 * BUDGET:
        fit = open_fit(api.calibrate(whole_runs(table, challenger, calls, rng), seed=seed))
        yield f"whole runs, {calls:,} calls", question.answer(question.responders(fit), rng)


def measure(seeds):
    for name, challenger in TRUTHS.items():
        start = tuple(np.eye(2)[1 - challenger])
        scenario = Scenario(Mixed(AGENTS), shares=start, scale=SCALE, committed=Committed(0, challenger))
        rule = rules.from_fit(open_fit(name), scenario, Draws(1, 0))[0]
        table = table_of(Responder(rule, scenario, np.zeros(1, int)))
        known = rule.take(np.zeros(2000, int))
        found = tipping.thresholds(known, scenario, engine.Schedule(SWEEPS), 0)
        truth = np.nan_to_num(found, nan=tipping.MOST).mean()
        for seed in range(seeds):
            for method, done in trial(table, Question(scenario, SWEEPS, TIPPING, GAME, seed), seed):
                print(f"{name}, {method}: {done.mean:.3f} for {truth:.3f}", file=sys.stderr, flush=True)
                yield name, method, (done.mean - truth) ** 2, done.low <= truth <= done.high


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    rows = pd.DataFrame(
        measure(int(sys.argv[1]) if sys.argv[1:] else 6), columns=["truth", "method", "squared", "held"]
    )
    print(rows.pivot_table("squared", "method", "truth", margins=True) ** 0.5)
    print("90% intervals hold:", rows.groupby("method")["held"].mean(), sep="\n")
