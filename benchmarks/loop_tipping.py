"""The loop's error on a tipping threshold, beside whole runs with twice and four times its calls.

python benchmarks/loop_tipping.py [SEEDS]

A draw of a ready fit stands in for the LLM, so all of these data are synthetic. They give only the word that was
drawn, as an API without probabilities does. The whole runs have from 5% to 50% committed, and end at a flip.
"""

import logging
import sys
from dataclasses import replace

import numpy as np
import pandas as pd

from doxasim import api
from doxasim.calibrate.law import Draws
from doxasim.forecast import tipping
from doxasim.forecast.rules import Setting as Laws
from doxasim.laws.memory import dynamics
from doxasim.laws.table import open_fit
from doxasim.llm import prompts
from doxasim.llm.agents import Setting
from doxasim.llm.answering import choosing, direct, tables
from doxasim.llm.answering.situations import Answer, Terms
from doxasim.llm.personas import Personas
from doxasim.llm.replies import Probe
from doxasim.loop.budget import UNLIMITED, Cost
from doxasim.loop.cells import Meeting
from doxasim.loop.question import TIPPING, Question
from doxasim.loop.rounds import Loop
from doxasim.loop.situation_cells import GameCells
from doxasim.protocols import GAME
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Committed, Mixed, Scenario
from doxasim.surrogate import engine, memories
from doxasim.surrogate.rules import Remembering

BUDGET, AGENTS, SWEEPS, MEMORY = 1500, 24, 20, 5
SCALE = Scale.of_choices("M,Q")
# Each ready fit, with the index of the challenger.
TRUTHS = {"llama3.1-70b": 1, "llama3-70b": 1, "llama2-70b": 0}
TERMS = Terms("", SCALE, MEMORY, Personas.read(None))


def chances(table, met):
    latest_first = [*met[::-1], *[(memories.EMPTY,) * 2] * (MEMORY - len(met))]
    return table[memories.number(np.array(latest_first), SCALE.size)]


class Synthetic:
    """Answers the situations that it is asked for, at one call each."""

    price = Cost(1, 1)

    def __init__(self, cells, table, rng):
        self._cells, self._table, self._rng = cells, table, rng
        self._setting, self._asked = Setting({}, 0, 1, 0.5), {}

    def collect(self, wanted):
        for name, count in zip(self._cells.names, wanted, strict=False):
            situation = choosing.named(name, GAME, TERMS)
            for repeat in range(count):
                if (name, repeat) not in self._asked:
                    said = int(self._rng.random() < chances(self._table, situation.met)[1])
                    answer = Answer(said, Probe(np.eye(2)[said], np.nan), [])
                    self._asked[name, repeat] = direct.Asked(name, situation, self._setting, answer)
        sheets = direct.sheets(list(self._asked.values()), TERMS, [self._setting])
        return tables.assemble("meetings", TERMS, sheets, {"memory": MEMORY}).data

    def spent(self):
        return Cost(len(self._asked), len(self._asked))


def whole_runs(table, challenger, calls, rng):
    rows, people, run = [], [], 0
    while calls > 0:
        # The golden ratio spreads any number of runs evenly.
        committed = round(AGENTS * (0.05 + 0.45 * ((0.5 + 0.618 * run) % 1)))
        met = [[(1 - challenger,) * 2] * MEMORY for _ in range(AGENTS)]
        people += [(run, one, 1 - challenger, challenger if one < committed else None) for one in range(AGENTS)]
        for _ in range(AGENTS * SWEEPS):
            pair = rng.choice(AGENTS, 2, replace=False)
            said = [challenger if one < committed else int(rng.random() < chances(table, met[one])[1]) for one in pair]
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
    cells = GameCells(Meeting(GAME, prompts.of_game(None), False, 1, TERMS), seed)
    loop = Loop(cells, cells.first(8), question, Synthetic(cells, table, rng), UNLIMITED, 0, seed)
    loop = replace(loop, budget=UNLIMITED._replace(calls=BUDGET))
    first = loop.assess(loop.first, loop.source.collect(loop.first))
    *_, last = loop.rounds(first)
    yield f"the loop, {BUDGET:,} calls", last
    for calls in 2 * BUDGET, 4 * BUDGET:
        fit = cells.fit(whole_runs(table, challenger, calls, rng), seed)
        yield f"whole runs, {calls:,} calls", question.answer(Laws([fit], GAME).rule(Draws(question.draws, seed)), rng)


def measure(seeds):
    for name, challenger in TRUTHS.items():
        table = dynamics.table(open_fit(name), Draws(1, 0))[0]
        start = tuple(np.eye(2)[1 - challenger])
        scenario = Scenario(Mixed(AGENTS), shares=start, scale=SCALE, committed=Committed(0, challenger))
        known = Remembering.of(np.tile(table, (2000, 1, 1, 1)), SCALE, MEMORY)
        found = tipping.thresholds(known, scenario, engine.default_schedule(known, AGENTS, SWEEPS), 0)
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
