"""Societies of sheep and mules under any protocol, played in plain Python from a known law."""

import numpy as np
import pandas as pd

from doxasim import protocols
from doxasim.records.answers import UNKNOWN, Answers, Probes
from doxasim.records.experiments import Experiment, Roster, Run
from doxasim.scales.scale import Scale

PROTOCOLS = protocols.BUILT_IN
SCALE = Scale(3)
FOLLOWING = {"sheep": 0.7, "mule": 0.1}
NOISE = 0.1
AGENTS, SWEEPS = 24, 5


def answer(rng, own, heard, following):
    """With some noise, copy one of those heard at the chance `following`, and otherwise stay."""
    if rng.random() < NOISE:
        return rng.integers(SCALE.size)
    return rng.choice(heard) if len(heard) and rng.random() < following else own


def society(protocol, seed, following=FOLLOWING, **conditions):
    """One fully mixed run, in which agents of either temper follow what they hear at its chance."""
    rng, seats = np.random.default_rng(seed), protocol.seats
    start, tempers = rng.integers(SCALE.size, size=AGENTS), rng.choice(list(following), AGENTS)
    held, last_heard, rows = start.copy(), start.copy(), []
    for sweep in range(SWEEPS):
        now = held.copy() if protocol.orders[0] == "synchronous" else held
        for caller in rng.permutation(AGENTS):
            agents = np.append(caller, rng.choice(np.delete(range(AGENTS), caller), max(seats - 1, 1), replace=False))
            before, after = now[agents], now[agents]
            for seat in protocol.mover_seats:
                by_protocol = {"game": last_heard[agents[[seat]]], "roundtable": after[:seat]}
                heard = by_protocol.get(protocol.name, np.delete(before, seat))
                held[agents[seat]] = after[seat] = answer(rng, before[seat], heard, following[tempers[agents[seat]]])
            last_heard[agents] = after[::-1]
            came_with = before if protocol.memory.holds_opinion else start[agents]
            rows.append((sweep, agents[:seats], came_with[:seats], after[:seats], np.eye(SCALE.size)[before[-1]]))
    *seated, heard = map(np.array, zip(*rows, strict=True))
    answers = Answers.listed(*seated, heard=heard if seats == 1 else None)
    conditions = {"agents": AGENTS, "repeat": seed, "memory": 1} | conditions
    return Run(f"run{seed}", protocol, SCALE, conditions, answers=answers, roster=_roster(start, tempers))


def discussion(seed, following=FOLLOWING, **conditions):
    rng = np.random.default_rng(seed)
    opinions, tempers = [rng.integers(SCALE.size, size=2)], rng.choice(list(following), 2)
    for _ in range(2):
        pair = opinions[-1]
        opinions.append([answer(rng, pair[seat], [pair[1 - seat]], following[tempers[seat]]) for seat in (0, 1)])
    stated = {"topic": "tea", "framing": "plain", "initiator_level": opinions[0][0], "responder_level": opinions[0][1]}
    probes = Probes(np.array(opinions, float), np.full((3, 2), np.nan))
    return Run("", protocols.DYAD, SCALE, stated | conditions, probes=probes, roster=_roster(opinions[0], tempers))


def _roster(start, tempers):
    agents = np.arange(len(start))
    traits = pd.DataFrame({"temper": tempers}, dtype=object)
    return Roster(agents.astype(str), start, np.full(len(start), UNKNOWN), 0 * agents, traits)


def runs(name, seeds=range(8), **options):
    """So many societies of the protocol of this name, or 40 discussions for each."""
    if name == "dyad":
        return [discussion(40 * seed + number, **options) for seed in seeds for number in range(40)]
    return [society(PROTOCOLS[name], seed, **options) for seed in seeds]


def data(runs):
    return Experiment.from_runs(runs).stored
