"""Finds agents who differ by a type that the data do not name, so that a fit can take it as a trait.

A move is to stay, to go toward those who are heard, or to go elsewhere. Its odds are a product of factors: for the
situation, for the run, and for the agent's last move. A mixture of two types gives each one more factor, and is fitted
by expectation-maximisation.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.calibrate import whole_runs
from doxasim.laws import situations
from doxasim.libraries import special
from doxasim.records.experiments import Experiment

_MOVES = _STAYS, _TOWARD, _ELSEWHERE = range(3)
_ROUNDS_OF_ONE, _ROUNDS_OF_TWO, _PRIOR_MOVES = 10, 100, 0.05
# Two types are tried if the agents' stays scatter by so many standard errors more than chance would make them.
_LEAST_EXCESS = 3
# They are kept if they gain so much log-likelihood beyond BIC's penalty, and so much for each answer.
_LEAST_GAIN, _LEAST_GAIN_OF_AN_ANSWER = 5, 0.01


class _Moves(NamedTuple):
    """The answers that are evidence, in their order."""

    agent: NDArray
    move: NDArray
    factors: list[NDArray]
    """Each answer's level of each factor."""


def chances(data: Experiment) -> NDArray | None:
    """Return each agent's chance of being of the rarer of two types, or None if the data show only one."""
    if not _can_show(data):
        return None
    moves, agents = _moves(data), len(situations.agents_in(data.runs))
    made, odds = np.eye(len(_MOVES))[moves.move], np.ones((1, len(moves.move), len(_MOVES)))
    for _ in range(_ROUNDS_OF_ONE):
        odds = _refitted(odds, np.ones(odds.shape[:2]), made, moves.factors)
    stays = odds[0, :, _STAYS]
    excess, variance = (np.bincount(moves.agent, x, agents) for x in (made[:, _STAYS] - stays, stays * (1 - stays)))
    if (excess**2 - variance).sum() <= _LEAST_EXCESS * np.sqrt(2 * (variance**2).sum()):
        return None

    of_one = np.log((odds[0] * made).sum(axis=1)).sum()
    member = special.expit(np.outer([-1, 1], excess / np.sqrt(variance + 1)))
    odds, by_type = odds.repeat(2, axis=0), np.repeat([[0], [1]], len(made), axis=1)
    for _ in range(_ROUNDS_OF_TWO):
        odds = _refitted(odds, member[:, moves.agent], made, [by_type, *moves.factors])
        logs = np.array([np.bincount(moves.agent, one, agents) for one in np.log((odds * made).sum(axis=2))])
        logs += np.log(member.mean(axis=1, keepdims=True))
        member = special.softmax(logs, axis=0)
    gain = special.logsumexp(logs, axis=0).sum() - of_one - len(_MOVES) / 2 * np.log(agents)
    is_found = gain > max(_LEAST_GAIN, _LEAST_GAIN_OF_AN_ANSWER * len(made))
    return member[member.sum(axis=1).argmin()] if is_found else None


def drawn(chance: NDArray, seed: int) -> NDArray:
    """Draw each agent's type. Taking its likelier one would make the types seem further apart than they are."""
    return np.where(np.random.default_rng([seed, 6]).random(len(chance)) < chance, "rare", "common").astype(object)


def _can_show(data: Experiment) -> bool:
    """Say whether named agents without traits hold opinions through whole runs, under fresh chance."""
    memory = data.protocol.memory
    if memory.lasts_rounds or not memory.holds_opinion or not all(map(situations.names_agents, data.runs)):
        return False
    if any(run.scripted or run.frozen or (run.roster and run.roster.traits.size) for run in data.runs):
        return False
    return not whole_runs.needed(data)


def _moves(data: Experiment) -> _Moves:
    answers, scale = situations.joined_answers(data.runs), data.scale
    meeting, seat = np.nonzero(answers.evidence)
    own, after, agent = (column[meeting, seat] for column in (answers.before, answers.after, answers.agent))
    heard = np.eye(scale.size)[answers.before[meeting]].sum(axis=1) - np.eye(scale.size)[own]
    heard = heard if answers.heard is None else answers.heard[meeting]
    leader, backing = heard.argmax(axis=1), heard[np.arange(len(own)), own] / heard.sum(axis=1).clip(1)
    is_toward = scale.gap(after, leader) < scale.gap(own, leader)
    move = np.select([after == own, is_toward], [_STAYS, _TOWARD], _ELSEWHERE)
    # A later mover has seen what the caller did.
    is_answered = (seat > 0) * (1 + np.sign(answers.after - answers.before)[meeting, 0] % 3)
    cell = pd.MultiIndex.from_arrays([seat, is_answered, own, leader, (6 * backing).round()]).factorize()[0]
    last = pd.Series(move).groupby(agent).shift(fill_value=len(_MOVES)).to_numpy()
    return _Moves(agent, move, [cell, situations.agents_in(data.runs).index.to_numpy()[agent], last])


def _refitted(odds: NDArray, member: NDArray, made: NDArray, factors: list[NDArray]) -> NDArray:
    """Scale the chances by (type, answer, move) so that each level of each factor in turn expects the moves it has."""
    for factor in factors:
        level = np.broadcast_to(factor, member.shape)
        cells = (level[..., None] * len(_MOVES) + np.array(_MOVES)).ravel()
        real, expected = (np.bincount(cells, (member[..., None] * x).ravel()) + _PRIOR_MOVES for x in (made, odds))
        odds = odds * (real / expected).reshape(-1, len(_MOVES))[level]
        odds /= odds.sum(axis=2, keepdims=True)
    return odds
