"""Plays many small groups at once. The group is the last axis of every array, so one instruction serves many."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.laws.deliberation import dynamics
from doxasim.laws.deliberation.dynamics import ALLURE, EASE, KINDS, NEVER
from doxasim.records.answers import UNKNOWN

LURE = -2
"""Stands for the slot of a question's lure."""


class Groups(NamedTuple):
    """Groups of one size on one network, each with its question and its draw of the law."""

    usual: dict[str, Any]
    habits: Any
    """(habit, agent, group)"""
    kind: Any
    wrong: Any
    first: Any
    """(agent, group): each one's first answer, or `UNKNOWN` if that is to be drawn, or `LURE`."""
    is_free: Any
    """(agent, 1 or group)"""
    hears: Any
    """(listener, speaker): the weight of each voice, or None if all hear all."""


@partial(jax.jit, static_argnames="slots")
def first_round(groups: Groups, key: Array, slots: int) -> tuple[Array, Array]:
    """Return the logits of what is known by (slot, group), and the first answers by (agent, group)."""
    ease, allure, lure = jnp.asarray(KINDS)[:, groups.kind]
    # A question's ease may lie anywhere within its step of the grid.
    within = (jax.random.uniform(jax.random.fold_in(key, 0), ease.shape) - 0.5) * (EASE[1] - EASE[0])
    lure = dynamics.lure_slot(lure, groups.wrong)
    known = dynamics.knowledge(jnp.asarray(EASE)[ease] + within, jnp.asarray(ALLURE)[allure], lure, groups.wrong, slots)
    logits = known[:, None] + (np.arange(slots) == 0)[:, None, None] * groups.habits[0]
    drawn = _answer(logits, groups.wrong, jax.random.uniform(jax.random.fold_in(key, 1), groups.first.shape))
    return known, jnp.select([groups.first == UNKNOWN, groups.first == LURE], [drawn, lure], groups.first)


@partial(jax.jit, static_argnames="in_turn")
def next_round(
    groups: Groups, known: Array, held: Array, number: Array, fitted_voices: Array, key: Array, in_turn: bool
) -> Array:
    """Return the answers by (agent, group) after the round with this number, which counts from 1."""
    slot, key = np.arange(len(known))[:, None, None], jax.random.fold_in(key, 1 + number)
    chance, remembered = jax.random.uniform(key, held.shape), groups.usual["knows"] * known[:, None]

    def answers(own: Array, heard: Array, habits: Array, chance: Array) -> Array:
        social = dynamics.influence(groups.usual, habits, own, heard, number > 1, fitted_voices)
        return _answer(remembered + social, groups.wrong, chance)

    if not in_turn:
        own = held == slot
        votes = own.astype(jnp.float32)
        heard = votes.sum(axis=1, keepdims=True) - votes if groups.hears is None else groups.hears @ votes
        return jnp.where(groups.is_free, answers(own, heard, groups.habits, chance), held)

    def speak(held: Array, agent: Array) -> tuple[Array, None]:
        hears = jnp.arange(len(held)) != agent if groups.hears is None else groups.hears[agent]
        heard = (hears[:, None] * (held == slot)).sum(axis=1, keepdims=True, dtype=jnp.float32)
        said = answers(held[agent] == slot, heard, groups.habits[:, agent, None], chance[agent, None])[0]
        return held.at[agent].set(jnp.where(groups.is_free[agent], said, held[agent])), None

    return jax.lax.scan(speak, held, jax.random.permutation(key, len(held)))[0]


def _answer(logits: Array, wrong: Array, chance: Array) -> Array:
    """Pick a slot that the question has, from logits by (slot, agent, group)."""
    logits = jnp.where(np.arange(len(logits))[:, None, None] <= wrong, logits, NEVER)
    weights = jnp.exp(logits - logits.max(axis=0))
    left, slot = chance * weights.sum(axis=0), jnp.zeros(chance.shape, jnp.int32)
    for weight in weights[:-1]:
        left -= weight
        slot += left >= 0
    return jnp.minimum(slot, wrong)


@partial(jax.jit, static_argnames="slots")
def vote(held: Array, slots: int) -> Array:
    """Return by group the chance that its vote is right."""
    return dynamics.vote((held == np.arange(slots)[:, None, None]).sum(axis=1))


def play(
    groups: Groups, rounds: int, slots: int, fitted_voices: float, key: Array, in_turn: bool = False
) -> list[Array]:
    """Return the answers by (agent, group) of the first round and of each later one."""
    groups = jax.device_put(groups)
    known, held = first_round(groups, key, slots)
    course = [held]
    for number in range(1, rounds + 1):
        course.append(next_round(groups, known, course[-1], np.int32(number), np.float32(fitted_voices), key, in_turn))
    return course
