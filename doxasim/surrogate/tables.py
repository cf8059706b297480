"""Derives from a rule's behaviours the table that a CPU kernel runs. No law writes one itself."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.errors import require_memory
from doxasim.protocols.steps import STEPS
from doxasim.surrogate import readings, states
from doxasim.surrogate.behaviour import Tree
from doxasim.surrogate.readings import ReadingTable
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.states import Cell, Lookup, States
from doxasim.surrogate.thresholds import Thresholds, packed

_MOST_ENTRIES = 2**19
# Two numbers, so that two compiled functions serve any number of draws.
_FEW_DRAWS, _MANY_DRAWS = 16, 200
# So small a weight gets no threshold.
_NEGLIGIBLE = 1e-12


class Layout(NamedTuple):
    """The form of a rule's table, which is the same for all parameters."""

    states: States
    shapes: list[Cell]
    """The lengths of the axes of each mover's table."""
    outcomes: list[int]
    """How many things each mover can do."""

    @property
    def entries(self) -> list[int]:
        """The thresholds that each mover has in one draw."""
        return [math.prod(shape) * (number - 1) for shape, number in zip(self.shapes, self.outcomes, strict=True)]


class MeetingTable(NamedTuple):
    """The answers of agents who meet in pairs, as cumulative probabilities for each draw, mover and cell."""

    thresholds: Thresholds
    lookups: tuple[Lookup, Lookup]
    """The first and the last mover's place among one draw's thresholds."""
    equals_stay: bool
    """Whether a meeting of two agents at one opinion never changes anything."""


Table = MeetingTable | ReadingTable


def layout(rule: Rule, personas: int = 1) -> Layout | None:
    """Return the form of the rule's table, or None if its meetings, states or cells are too large for one."""
    if rule.protocol.seats > 2 or rule.movers[0] != 0:
        return None
    one_draw = jax.tree.map(lambda leaf: jax.ShapeDtypeStruct(leaf.shape[1:], leaf.dtype), _answering(rule))
    leaves, structure = jax.tree.flatten(one_draw)
    return _layout(structure, tuple(leaves), personas)


@lru_cache(maxsize=32)
def _layout(structure: Any, leaves: tuple, personas: int) -> Layout | None:
    rule = structure.unflatten(leaves)
    if (reached := states.reachable(rule, personas)) is None:
        return None
    turns = range(len(rule.movers))
    shapes = [states.table_shape(_weights, rule, turn, reached, personas)[0] for turn in turns]
    found = Layout(reached, shapes, [rule.grid.size * (len(STEPS) if rule.announces and not x else 1) for x in turns])
    return found if rule.alone or sum(found.entries) <= _MOST_ENTRIES else None


def tabulate(rule: Rule, form: Layout) -> Table:
    """Fill the table of each of the rule's draws, by asking its behaviours."""
    if rule.alone:
        return readings.tabulate(_answering(rule), form.states, form.shapes[0], rule.most_fitted)
    return tabulate_meetings(rule, form)


def tabulate_meetings(rule: Rule, form: Layout) -> MeetingTable:
    """Fill the table of agents who meet in pairs, in which every cell is listed."""
    rule = _answering(rule)
    require_memory(f"Making {rule.draws:,} draws", 16 * rule.draws * sum(form.entries))
    cells, trees = jax.device_put((list(map(states.all_cells, form.shapes)), form.states.trees))
    at_a_time = _FEW_DRAWS if rule.draws % _MANY_DRAWS else _MANY_DRAWS
    draws = np.minimum(np.arange(rule.draws + -rule.draws % at_a_time), rule.draws - 1)
    pieces = [_all_weights(rule.take(some), cells, trees) for some in draws.reshape(-1, at_a_time)]
    weights, equals_move = zip(*jax.tree.map(lambda *parts: np.concatenate(parts)[: rule.draws], *pieces), strict=True)
    equals_stay = not len(form.states.later) and rule.protocol.memory.holds_opinion and rule.grid.per_step == 1
    equals_stay &= all(min(shape.own, shape.other) > 1 for shape in form.shapes) and not np.any(equals_move)
    words = list(map(packed, weights))
    # Movers who answer alike, as in a game, share their part of the table, which then stays in the cache more.
    parts = words[:1] if np.array_equal(words[0], words[-1]) else words
    first = Lookup.from_shape(form.shapes[0], 0, words[0].shape[-1])
    last = Lookup.from_shape(form.shapes[-1], (len(parts) - 1) * words[0][0].size, words[-1].shape[-1])
    return MeetingTable(Thresholds.joined(parts), (first, last), bool(equals_stay))


def _answering(rule: Rule) -> Rule:
    """Return the rule without the fields that no answer's probability depends on, to reuse compiled code."""
    return replace(rule, rewiring=None, most_fitted=0, frozen=False, feed=None)


def _weights(rule: Rule, turn: int, cell: Cell, heard: Array | NDArray) -> Array:
    return rule.weights(cell.law, states.situation(rule, turn, cell, jnp.asarray(heard)), turn)


@jax.jit
def _all_weights(rule: Rule, cells: list[Cell], trees: Tree) -> list[tuple[Array, Array]]:
    """For each mover, return its weights by (draw, cell, outcome), and by draw whether an equal may move it."""

    def of_mover(turn: int, cells: Cell) -> tuple[Array, Array]:
        def in_cell(rule: Rule, cell: Cell) -> Array:
            return _weights(rule, turn, states.with_states(cell, trees), np.zeros(rule.grid.size, np.float32))

        weights = jax.vmap(jax.vmap(in_cell, (None, 0)), (0, None))(rule, cells)
        answer = jnp.arange(weights.shape[-1]) // (weights.shape[-1] // rule.grid.size)
        leaves_an_equal = (cells.own == cells.other)[:, None] & (answer != cells.own[:, None])
        return weights, (leaves_an_equal & (weights > _NEGLIGIBLE)).any(axis=(1, 2))

    return [of_mover(turn, own) for turn, own in enumerate(cells)]
