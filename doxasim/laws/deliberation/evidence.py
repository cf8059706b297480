"""Lays out the answers to questions by slots, and gives their likelihood under each kind of question."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from numpy.typing import NDArray

from doxasim.laws.deliberation import dynamics
from doxasim.laws.deliberation.dynamics import ALLURE, EASE, KINDS, Params
from doxasim.records import conditions
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Run
from doxasim.scales.scale import ANSWERS

# A question without options has room for at least so many wrong answers.
_LEAST_OPEN = 12
# If all questions together have no more different answers than this, those are the options of each.
_MOST_LETTERS = 10
_MOST_LEVELS = 30


class Question(NamedTuple):
    """A question as one kind of group was asked it. Its runs share its ease and its lure."""

    name: str
    runs: list[int]
    wrong: int
    """How many wrong answers it has."""
    slots: list[NDArray]
    """For each of its runs, the slot of each opinion. The last entry, which `UNKNOWN` selects, is `UNKNOWN`."""


class Rows(NamedTuple):
    """Distinct situations in questions with one number of wrong answers. The last axis of each field is the row."""

    question: Any
    levels: Any
    """(level of a trait, row): whether the agent has it."""
    is_first: Any
    is_later: Any
    """Whether the agent has heard others in an earlier round too."""
    own: Any
    heard: Any
    chosen: Any
    """(slot, row): how often each answer was given."""


def traits(runs: Sequence[Run]) -> list[pd.DataFrame]:
    """Return each run's agents, with their traits and those conditions of the run that set its LLM."""
    listed = []
    for run in runs:
        assert run.roster is not None
        listed.append(
            run.roster.traits.assign(**{x: y for x, y in _setting(run).items() if x not in run.roster.traits})
        )
    return listed


def _setting(run: Run) -> dict[str, str]:
    keys = (key for key in run.conditions if conditions.sets_llm(key) or key == "arguments")
    return {key: conditions.show(run.conditions[key]) for key in keys if key not in ("topic", "statement")}


def levels_in(agents: pd.DataFrame) -> list[str]:
    """List as trait=value the values of the traits that differ, and have few enough values to learn from."""
    values = {key: sorted(set(column.dropna()) - {""}) for key, column in agents.items()}
    return [f"{key}={one}" for key, own in values.items() if 1 < len(own) <= _MOST_LEVELS for one in own]


def marked(agents: pd.DataFrame, levels: Sequence[str]) -> NDArray:
    """Mark by (level, agent) who has each level."""
    has = (
        agents.get(key, pd.Series("", agents.index)) == value for key, _, value in (x.partition("=") for x in levels)
    )
    return np.reshape(list(has), (len(levels), len(agents))).astype(np.float32)


def wrong_answers(runs: Sequence[Run]) -> int:
    """Return the number of wrong answers that a question has if it states no options."""
    every = {answer for run in runs for answer in json.loads(run.conditions["answers"])}
    is_lettered = len(every) <= _MOST_LETTERS and len({run.conditions.get("topic", run.name) for run in runs}) >= 5
    return max(len(every) - 1, 1) if is_lettered else _LEAST_OPEN


def questions(runs: Sequence[Run], usual_wrong: int, only_first: bool = False) -> list[Question]:
    """Gather the runs of each question, and number its wrong answers from the commonest.

    With `only_first`, each run stands alone, and answers that came later have no slot.
    """
    keys = [(str(run.conditions.get("topic", run.name)), conditions.describe(_setting(run))) for run in runs]
    groups: dict[object, list[int]] = {}
    for number, (run, key) in enumerate(zip(runs, keys, strict=True)):
        groups.setdefault(number if only_first else (key, run.conditions["truth"]), []).append(number)
    made = []
    for numbers in groups.values():
        labels, counts = [json.loads(runs[number].conditions["answers"]) for number in numbers], dict[str, float]()
        for own, number in zip(labels, numbers, strict=True):
            shares = runs[number].tallies.shares
            for label, share in zip(
                own[1:], shares[0, 1:] + 1e-3 * (not only_first) * shares[:, 1:].sum(0), strict=False
            ):
                counts[label] = counts.get(label, 0) + share
        ranked = [
            label for label in sorted(counts, key=counts.__getitem__, reverse=True) if counts[label] or not only_first
        ]
        wrong = max(int(runs[numbers[0]].conditions.get("options", usual_wrong + 1)) - 1, len(ranked), 1)
        wrong, slots = min(wrong, ANSWERS.top), np.full((len(numbers), ANSWERS.size + 1), UNKNOWN)
        for row, own in zip(slots, labels, strict=True):
            row[: len(own)] = [0, *(1 + ranked.index(x) % wrong if x in ranked else UNKNOWN for x in own[1:])]
        made.append(Question(keys[numbers[0]][0], numbers, wrong, list(slots)))
    return made


def rows(runs: Sequence[Run], asked: Sequence[Question], levels: Sequence[str], only_first: bool = False) -> list[Rows]:
    """List the situations of the free agents' answers, apart for each number of wrong answers."""
    agents, by_wrong = traits(runs), dict[int, list[NDArray]]()
    for number, question in enumerate(asked):
        for place, slot in zip(question.runs, question.slots, strict=True):
            roster, answers, has = runs[place].roster, runs[place].answers, marked(agents[place], levels).T
            assert roster is not None
            marks = 1.0 * (slot[:, None] == np.arange(question.wrong + 1))
            free = (roster.committed == UNKNOWN) & (roster.start != UNKNOWN)
            free &= True if roster.held_out is None else ~roster.held_out
            first, listed = marks[roster.start[free]], by_wrong.setdefault(question.wrong, [])
            flags = np.tile([number, 1, 0], (len(first), 1))
            listed.append(np.hstack([flags, has[free], 0 * first, 0 * first, first]))
            if answers is not None and answers.heard is not None and not only_first:
                given = answers.take(answers.evidence[:, 0])
                flags = np.column_stack([number + 0 * given.sweep, 0 * given.sweep, given.sweep > 0])
                seen = marks[given.before[:, 0]], given.heard @ marks[:-1], marks[given.after[:, 0]]
                listed.append(np.hstack([flags, has[given.agent[:, 0]], *seen]))
    return [_distinct(np.vstack(listed), wrong + 1) for wrong, listed in by_wrong.items()]


def _distinct(table: NDArray, slots: int) -> Rows:
    situations, which = np.unique(table[:, :-slots], axis=0, return_inverse=True)
    chosen = np.array([np.bincount(which.ravel(), column, len(situations)) for column in table[:, -slots:].T])
    (question, is_first, is_later), has, own, heard = np.split(situations.T, [3, -2 * slots, -slots])
    return Rows(question.astype(int), has, is_first > 0, is_later, own > 0, heard, chosen)


def log_likelihood(params: Params, listed: Sequence[Rows], questions: int, fitted_voices: float) -> Array:
    """Return the log-likelihood of each question's answers by (question, kind)."""
    total = jnp.zeros((questions, KINDS.shape[1]))
    for own in listed:
        slots, habits = len(own.chosen), params.effects.T @ own.levels
        # With few wrong answers, many kinds are alike.
        lure = np.where(ALLURE[KINDS[1]] * (slots > 2) > 0, np.asarray(_lures(slots - 1))[KINDS[2]], 0)
        (ease, allure, lure), which = np.unique([KINDS[0], KINDS[1] * (slots > 2), lure], axis=1, return_inverse=True)
        known = dynamics.knowledge(EASE[ease], ALLURE[allure], lure, slots - 1, slots)
        alone = (np.arange(slots) == 0)[:, None] * habits[0]
        social = dynamics.influence(params.usual, habits, own.own, own.heard, own.is_later, fitted_voices)
        for chosen, logits, weight in (own.is_first, alone, 1.0), (~own.is_first, social, params.usual["knows"]):
            added, counts = jax.nn.log_softmax(logits[:, chosen], axis=0), own.chosen[:, chosen]
            normaliser = jnp.log(jnp.exp(added).T @ jnp.exp(weight * known))
            by_row = (counts * added).sum(axis=0)[:, None] - counts.sum(axis=0)[:, None] * normaliser
            # Otherwise the compiler works out sums of constants itself, and slowly.
            question = jax.lax.optimization_barrier(own.question[chosen])
            sums = jax.ops.segment_sum(counts.T, question, questions) @ (weight * known)
            total += (jax.ops.segment_sum(by_row, question, questions) + sums)[:, which.ravel()]
    return total


def _lures(wrong: int) -> list[int]:
    """List the slots that `dynamics.lure_slot` gives."""
    return [*(min(lure, wrong) for lure in range(1, dynamics.LURES)), wrong]
