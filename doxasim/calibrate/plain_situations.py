"""Sets every answer in some data beside its situation, in one plain form that needs no law."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.protocols import steps
from doxasim.records.answers import UNKNOWN, Answers
from doxasim.records.debates import CELL, ListedStep
from doxasim.records.experiments import Experiment, Run

_LONGEST_MEMORY = 10
_MOST_ANSWERS = 10**6


class PlainSituations(NamedTuple):
    """Answers with what their agents saw, one in each row. Opinions are indices on the scale, or `UNKNOWN`."""

    unit: NDArray
    """The position of its run in the data."""
    own: NDArray
    """The opinion that the agent came with, or else the one that it said last."""
    heard: NDArray
    """The opinion that it heard first, most or last."""
    details: NDArray
    """(answer, detail): whole numbers that say what else it saw, from the most telling to the least."""
    answer: NDArray
    """(answer, opinion): 1 at the opinion that it gave, or the model's probabilities where they are known."""


def from_experiment(data: Experiment) -> PlainSituations:
    """Return the answers that are evidence, each with its situation. Of over a million, take a random million."""
    protocol, runs, grid = data.protocol, data.runs, data.protocol.grid(data.scale)
    listed = [run.answers or _steps_as_answers(run) for run in runs]
    answers = Answers.joined(listed, [len(run.roster.name) if run.roster else 0 for run in runs])
    cell = meeting, seat = np.nonzero(answers.after != UNKNOWN)
    unit = np.repeat(np.arange(len(runs)), [len(one.sweep) for one in listed])[meeting]
    agent, own, said = answers.agent[cell], answers.before[cell], answers.after[cell]
    partners = (seat[:, None] + np.arange(1, protocol.seats)) % protocol.seats

    # An agent knows what those before it answered, and what the others came with, as far as it can hear them.
    audible = protocol.exposure.audible(protocol.seats)[seat[:, None], partners]
    came_with, answered = (opinions[meeting[:, None], partners] for opinions in (answers.before, answers.after))
    answered_earlier = np.where(audible & (partners < seat[:, None]), answered, UNKNOWN)
    heard = [*np.where(audible, came_with, UNKNOWN).T, seat * audible.any(), *answered_earlier.T]
    counts = np.zeros((len(own), 0)) if answers.heard is None else answers.heard[meeting]
    if counts.size:
        thirds = np.rint(3 * counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-9))
        heard = [np.where(counts.any(axis=1), counts.argmax(axis=1), UNKNOWN), *thirds.T]

    # An agent without a name is taken to be new at each of its answers.
    named = np.where(agent == UNKNOWN, -1 - np.arange(len(agent)), agent)
    by_agent = pd.DataFrame(np.column_stack([said, answered[:, :1], own])).groupby(named)
    if not protocol.memory.holds_opinion:
        length = np.clip(max(int(run.conditions.get("memory", 1)) for run in runs), 1, _LONGEST_MEMORY)
        past = np.hstack([by_agent.shift(lag + 1).to_numpy()[:, :2] for lag in range(length)])
        own, *heard = np.where(np.isnan(past), own[:, None], past).astype(int).T
    # A label counts as the step that it names, but only beside other labels.
    listing = pd.factorize(np.array([run.tallies.discussant_steps for run in runs]))[0][unit]
    traits = pd.concat([run.roster.traits for run in runs if run.roster] or [pd.DataFrame()])
    personas = [np.append(pd.factorize(column)[0], UNKNOWN)[agent] for _, column in traits.items()]
    history = [by_agent.cumcount().clip(upper=2), by_agent.transform("first").iloc[:, -1], by_agent.shift().iloc[:, -1]]
    details = np.column_stack(
        [listing, *heard[1:], answers.neighbourhood[meeting], *personas, counts.round(), *history, own]
    )

    # An opinion between two points of the scale is shared out between them.
    answer = np.maximum(0, 1 - np.abs(grid.values[said, None] - grid.scale.values) / grid.scale.step, dtype=np.float32)
    if answers.chances is not None:
        drawn_from = np.array([bool(run.origin.collection) or run.scripted for run in runs])[unit]
        answer = np.where(
            (drawn_from & (answers.chances[cell].sum(axis=1) > 0))[:, None], answers.chances[cell], answer
        )
    own, first = (np.where(point == UNKNOWN, UNKNOWN, grid.stance_of(point)) for point in (own, heard[0]))
    rng, times = np.random.default_rng(0), answers.evidence[cell] * answers.weight[meeting]
    times *= min(1, _MOST_ANSWERS / max(times.sum(), 1))
    kept = np.repeat(np.arange(len(times)), (times + rng.random(len(times))).astype(int))
    found = unit, own, first, np.nan_to_num(details, nan=UNKNOWN).astype(int), answer
    parts = [[field[kept] for field in found]]
    parts += [_of_shares(number, run, details.shape[1]) for number, run in enumerate(runs) if run.is_sampled]
    return PlainSituations(*map(np.concatenate, zip(*parts, strict=True)))


def _of_shares(unit: int, run: Run, width: int) -> list[NDArray]:
    """Take a sampled run's shares at each time as one answer to the crowd that was heard at the time before."""
    shares = run.tallies.shares
    heard = shares[:-1] * run.conditions["agents"] + (run.joiners.at(run.times[:-1]) if run.joiners else 0)
    tenths = np.rint(10 * np.column_stack([heard / heard.sum(axis=1, keepdims=True), shares[:-1]]))
    details = np.pad(np.column_stack([np.log2(np.diff(run.times)).round(), tenths]), ((0, 0), (0, width)))[:, :width]
    nobody = np.full(len(heard), UNKNOWN)
    return [unit + 0 * nobody, nobody, heard.argmax(axis=1), details.astype(int), shares[1:].astype(np.float32)]


def _steps_as_answers(run: Run) -> Answers:
    """Expand a run's counts of steps or labels into one answer for each discussant. Without counts there are none."""
    if run.tallies.moves is None:
        return Answers.listed(np.zeros(0, int), *np.zeros((3, 0, run.protocol.seats), int))
    moves = run.tallies.moves.query("repeated != 1")
    moves = moves.loc[moves.index.repeat(moves["count"])]
    before, seen = moves[CELL].to_numpy(), moves["discussant_step"].to_numpy()
    pull = np.isin(seen, [ListedStep.TOWARD, ListedStep.LABEL_ACCEPT]) * 1 - np.isin(
        seen, [ListedStep.AWAY, ListedStep.LABEL_REJECT]
    )
    nobody, after = np.full((2, *before.shape), UNKNOWN)
    after[:, 0] = steps.move(run.scale, before[:, 0], before[:, 1], pull)
    return Answers.listed(moves["sweep"].to_numpy(), nobody, before, after, moves["neighbourhood"].to_numpy())
