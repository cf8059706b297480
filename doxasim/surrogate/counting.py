"""Runs agents who hear everyone, one at a time, on nothing but the count of each opinion.

Such agents differ only by their *class*: their group, law and persona, and whether they are committed. So an answer
costs the same in a society of any size. Agents of one class trade places, which only a history could show.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.society.events import COMMITTED
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import behaviour, luck, states
from doxasim.surrogate.batches import Batch, Step
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.schedules import Schedule

_MOST_COUNTS = 256
_STRETCHES_AT_A_TIME, _ANSWERS_PER_STEP = 64, 10**8


class _Classes(NamedTuple):
    """How many values each part of a class has."""

    commitments: int
    groups: int
    laws: int
    personas: int

    @classmethod
    def from_scenario(cls, rule: Rule, scenario: Scenario) -> "_Classes":
        personas = len(scenario.traits.personas) if scenario.traits else 1
        return cls(1 + scenario.commits, len(scenario.groups.labels), len(rule.behaviours), personas)

    def of_agents(self, batch: Batch, draw: int) -> NDArray:
        """Return the number of each agent's class in one draw."""
        society = draw // batch.lanes % len(batch.group)
        kind = batch.kind[draw, :-1] if batch.kind.size else np.uint8(0)
        persona = batch.persona[society, :-1].astype(np.uint8) if batch.persona.size else np.uint8(0)
        group = kind // COMMITTED * np.uint8(self.groups) + batch.group[society].astype(np.uint8)
        return (group * np.uint8(self.laws) + kind % COMMITTED) * np.uint8(self.personas % 256) + persona


class _Stretches(NamedTuple):
    """Parts of sweeps, within which the joiners stay the same and nothing is recorded."""

    sweep: Any
    first: Any
    last: Any
    """The turn after its last one."""
    joiners: Any


def suits(rule: Rule, scenario: Scenario, schedule: Schedule) -> bool:
    """Say whether everyone hears everyone in turn, and nothing tells one agent from another of its class."""
    in_turn = rule.alone and not rule.protocol.timing.each_calls_once and rule.grid.per_step == 1
    if not (in_turn and isinstance(scenario.population, Mixed)) or schedule.history or scenario.reads or rule.frozen:
        return False
    if any(event.names or event.action == "broadcast" for event in scenario.events):
        return False
    is_few = math.prod(_Classes.from_scenario(rule, scenario)) * rule.grid.size <= _MOST_COUNTS
    return is_few and not jax.tree.leaves(replace(rule, params=()).first_states())


def advance(
    rule: Rule, scenario: Scenario, moments: Sequence[float], batch: Batch, sweeps: range, device: Any
) -> Iterator[Step]:
    """Run these sweeps, and yield their counts, with those at any of the `moments` that lie within them."""
    classes, size, agents = _Classes.from_scenario(rule, scenario), rule.grid.size, batch.agents
    members = [classes.of_agents(batch, draw) for draw in range(len(batch.keys))]
    cells = (own * np.uint8(size) + held[:-1] for own, held in zip(members, batch.opinions, strict=True))
    counts = np.array([np.bincount(own, minlength=math.prod(classes) * size) for own in cells], np.int32)
    rule, keys = jax.device_put((replace(rule, rewiring=None, most_fitted=0), batch.keys), device)
    watched = np.round(np.multiply(moments, agents)).astype(np.int64)
    changes = [] if scenario.joiners is None else np.ceil(scenario.joiners.sweep * agents - 1e-6).astype(np.int64)
    stride, free = max(1, _ANSWERS_PER_STEP // batch.opinions.size), math.prod(classes[1:]) * size
    for first in sweeps[::stride]:
        ends = agents * np.arange(first, min(first + stride, sweeps.stop) + 1)
        stops = np.unique(np.concatenate([ends, watched, changes]).clip(ends[0], ends[-1]).astype(np.int64))
        seen, unanimous = _through(classes, rule, keys, counts, _between(stops, scenario))
        counts = seen[:, -1]
        batch.opinions = np.array(batch.opinions)
        for held, own, dealt in zip(batch.opinions, members, counts, strict=True):
            # The free classes come first. Committed agents keep their own opinions.
            of_free = np.repeat(np.arange(free, dtype=np.uint8) % size, dealt[:free])
            held[np.argsort(own, kind="stable")[: len(of_free)]] = of_free
        seen = seen.reshape(*seen.shape[:2], classes.commitments * classes.groups, -1, size).sum(axis=3)
        within = np.flatnonzero((ends[0] < watched) & (watched <= ends[-1]))
        at_moments = seen[:, np.searchsorted(stops, watched[within]) - 1].sum(axis=2)
        by_sweep = np.fmin.reduceat(unanimous, np.searchsorted(stops, ends[:-1]), axis=1) / agents
        whole = seen[:, np.searchsorted(stops, ends[1:]) - 1]
        yield Step(whole, unanimous=by_sweep + ends[:-1] // agents, moments=(within, at_moments))


def _between(stops: NDArray, scenario: Scenario) -> _Stretches:
    """Return the stretches between these numbers of answers since the start."""
    (sweep, first), joiners = np.divmod(stops[:-1], scenario.agents), np.zeros((len(stops) - 1, scenario.scale.size))
    joiners = joiners if scenario.joiners is None else scenario.joiners.at((stops[:-1] + 1e-6) / scenario.agents)
    sweep, first, last = (x.astype(np.uint32) for x in (sweep, first, first + np.diff(stops)))
    return _Stretches(sweep, first, last, joiners.astype(np.float32))


def _through(classes: _Classes, rule: Rule, keys: Array, counts: NDArray, stretches: _Stretches) -> tuple:
    """Return by (draw, stretch) the counts after it, and the turn of its sweep at which all first agreed, or NaN."""
    pieces, number = [], len(stretches.sweep)
    for first in range(0, number, _STRETCHES_AT_A_TIME):
        piece = (x[first : first + _STRETCHES_AT_A_TIME] for x in stretches)
        padded = (np.pad(x, [(0, _STRETCHES_AT_A_TIME - len(x))] + [(0, 0)] * (x.ndim - 1)) for x in piece)
        pieces.append(_run(classes, rule, keys, counts, _Stretches(*padded)))
        counts = pieces[-1][0][-1].T
    seen, unanimous = (np.concatenate(parts)[:number] for parts in zip(*pieces, strict=True))
    return seen.transpose(2, 0, 1), np.where(unanimous > 0, unanimous, np.nan).T


@partial(jax.jit, static_argnames="classes")
def _run(classes: _Classes, rule: Rule, keys: Array, counts: Array, stretches: _Stretches) -> tuple[Array, Array]:
    """Hold the stretches' answers. Arrays have the draw last, so that one instruction serves many draws."""
    size, agents = rule.grid.size, counts[0].sum()
    free = math.prod(classes[1:]) * size

    def by_opinion(counts: Array) -> Array:
        return sum(counts[first : first + size] for first in range(0, len(counts), size))  # type: ignore[return-value]

    def stretch(counts: Array, now: _Stretches) -> tuple[Array, tuple[Array, Array]]:
        stream = luck.sweep_stream(tuple(keys.T), now.sweep)

        def answer(turn: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            counts, agreed = state
            word = luck.bits(stream, turn)
            cell = _drawn(counts, luck.high_half(word, agents.astype(jnp.uint32)).astype(jnp.int32))
            own = cell % size
            heard = by_opinion(counts) - (jnp.arange(size)[:, None] == own) + now.joiners[:, None]
            logits = jax.vmap(partial(_logits, classes), (0, 0, 1), 1)(rule, cell, heard)
            weights = jnp.exp(logits - logits.max(axis=0))
            said = _drawn(weights, luck.uniform(luck.bits(stream, word)) * weights.sum(axis=0))
            places = jnp.arange(len(counts))[:, None]
            counts += (cell < free) * ((places == cell - own + said) * 1 - (places == cell))
            among_free = by_opinion(counts[:free])
            agrees = among_free.max(axis=0) == among_free.sum(axis=0)
            return counts, jnp.where((agreed == 0) & agrees, turn + 1, agreed)

        after = jax.lax.fori_loop(now.first, now.last, answer, (counts, jnp.zeros(len(keys), jnp.uint32)))
        return after[0], after

    return jax.lax.scan(stretch, counts.T, stretches)[1]


def _drawn(weights: Array, chance: Array) -> Array:
    """Return the row in which `chance` falls, if the rows' weights are laid end to end."""
    below, row = 0 * chance, jnp.zeros(chance.shape, jnp.int32)
    for weight in weights[:-1]:
        below += weight
        row += below <= chance
    return row


def _logits(classes: _Classes, rule: Rule, cell: Array, heard: Array) -> Array:
    """Return the logits of the answer of an agent in this class and at this opinion."""
    member, own = jnp.divmod(cell, rule.grid.size)
    law, persona = member // classes.personas % classes.laws, member % classes.personas
    stateless = tuple(one.start(behaviour.blank(rule.options), rule.options) for one in rule.behaviours)
    return rule.logits(law, states.situation(rule, 0, states.Cell(stateless, law, persona, own), heard))
