"""Numbers all the states that an agent can reach, by following a rule's `start` and `remember`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.protocols.steps import STEPS, Neighbourhood
from doxasim.surrogate import behaviour
from doxasim.surrogate.behaviour import Situation, Tree
from doxasim.surrogate.rules import Rule

_MOST_STATES, _MOST_MOVES = 20_000, 2**21
_STATES_AT_A_TIME = 64
# A state that counts without end gains one number in each step, and is given up after so many.
_MOST_STEPS = 400


class Cell(NamedTuple):
    """All that an agent's answer or its next state may depend on, if it meets one other agent or none.

    Each field is an index. A table has an axis for each field, of length 1 if it makes no difference.
    """

    state: Any = 0
    law: Any = 0
    persona: Any = 0
    own: Any = 0
    other: Any = 0
    neighbourhood: Any = 0
    other_now: Any = 0
    announced: Any = 0
    answer: Any = 0


class Lookup(NamedTuple):
    """Locates a table in a flat array. A cell has `width` entries, beginning at `start + dot(cell, strides)`."""

    start: int
    strides: Cell
    width: int

    @classmethod
    def from_shape(cls, shape: Cell, start: int = 0, width: int = 1) -> "Lookup":
        """Compute row-major strides for a table of this shape. An axis of length 1 gets the stride 0."""
        strides = (width * math.prod(shape[axis + 1 :]) * (length > 1) for axis, length in enumerate(shape))
        return cls(start, Cell._make(strides), width)

    def first_entry(self, cell: Cell) -> Any:
        return self.start + sum(index * stride for index, stride in zip(cell, self.strides, strict=True) if stride)


class States(NamedTuple):
    """A rule's reachable states, by number."""

    trees: Tree
    """The states themselves. The first axis of each array is the number."""
    total: int
    first: NDArray
    """The number of each of `Rule.first_states`."""
    later: NDArray
    """The number of the next state, for each mover and cell. It is empty for agents without a state."""
    lookups: tuple[Lookup, Lookup]
    """The first and the last mover's place in `later`."""


def situation(rule: Rule, turn: int, cell: Cell, heard: Array) -> Situation:
    """Return what a mover knows in a cell, whose `state` is the state itself."""
    seat, per_step = rule.movers[turn], rule.grid.per_step
    before, now = [cell.other * per_step] * rule.protocol.seats, [cell.other_now] * rule.protocol.seats
    before[seat] = cell.own * per_step
    view = behaviour.situation(
        rule.protocol, rule.options, seat, before, now, cell.state, heard if rule.alone else None
    )
    view = view._replace(persona=cell.persona, neighbourhood=cell.neighbourhood)
    return view._replace(announced=cell.announced) if turn and rule.is_answered else view


def _next_state(rule: Rule, turn: int, cell: Cell, heard: Array) -> Tree:
    """Return the memory state of the mover at this turn after it gives `cell.answer` in this cell."""
    seat, view = rule.movers[turn], situation(rule, turn, cell, heard)._replace(announced=behaviour.SILENT)
    return rule.remember(behaviour.remembered(rule.protocol, view, seat, [cell.other_now] * 2), cell.answer)


def table_shape(function: Callable, rule: Rule, turn: int, states: States, personas: int) -> tuple[Cell, bool]:
    """Return the lengths of the axes that `function(rule, turn, cell, heard)` uses, and whether it uses `heard`.

    This reads the traced computation, so it holds for all parameters. `rule` is that of one draw.
    """
    size, points = rule.grid.scale.size, rule.grid.size
    classes = len(Neighbourhood) if rule.aware else 1
    lengths = Cell(states.total, len(rule.behaviours), personas, size, size, classes, points, len(STEPS), points)
    inputs = rule, Cell(jax.tree.map(lambda leaf: leaf[0], states.trees)), np.zeros(points, np.float32)
    traced = jax.make_jaxpr(lambda rule, *rest: function(rule, turn, *rest))(*inputs).jaxpr
    needed = set(map(id, traced.outvars))
    for step in reversed(traced.eqns):
        if not needed.isdisjoint(map(id, step.outvars)):
            needed.update(map(id, step.invars))
    _, used, uses_heard = jax.tree.unflatten(jax.tree.structure(inputs), [id(one) in needed for one in traced.invars])
    shape = (length if any(jax.tree.leaves(axis)) else 1 for length, axis in zip(lengths, used, strict=True))
    return Cell._make(shape), uses_heard


def all_cells(shape: Cell) -> Cell:
    """List the cells of a table in their order."""
    return Cell._make(np.indices(shape, np.int32).reshape(len(shape), -1))


def with_states(cell: Cell, trees: Tree) -> Cell:
    """Return the cell with its state number replaced by the memory state that has this number in `trees`."""
    return cell._replace(state=jax.tree.map(lambda leaf: leaf[cell.state], trees))


@partial(jax.jit, static_argnames="turn")
def _next_states(rule: Rule, turn: int, cells: Cell, trees: Tree) -> Tree:
    return jax.vmap(lambda cell: _next_state(rule, turn, with_states(cell, trees), 0.0 * rule.options))(cells)


def reachable(rule: Rule, personas: int) -> States | None:
    """Number a rule's states, or return None if they are too many or depend on how many neighbours are heard."""
    return _reachable(replace(rule, params=(), frozen=False, rewiring=None, most_fitted=0, feed=None), personas)


@lru_cache(maxsize=32)
def _reachable(rule: Rule, personas: int) -> States | None:
    """Search the states breadth first, from those at the start, through every cell that can change them."""
    leaves, structure = jax.tree.flatten(starts := jax.device_get(rule.first_states()))
    unused = (Lookup.from_shape(Cell._make([1] * len(Cell._fields))),) * 2
    stateless = States(starts, 1, np.zeros(rule.grid.size + 1, np.uint16), np.empty(0, np.uint16), unused)
    if not any(leaf.size for leaf in leaves):
        return stateless
    record = np.dtype([(str(place), leaf.dtype, leaf.shape[1:]) for place, leaf in enumerate(leaves)])
    numbers: dict[bytes, int] = {}

    def numbered(trees: Tree) -> NDArray:
        """Return the number of each state, and give the next free numbers to states not seen before."""
        packed = np.rec.fromarrays(jax.tree.leaves(trees), record).tobytes()
        each = np.frombuffer(packed, f"V{record.itemsize}").tolist()
        return np.array([numbers.setdefault(state, len(numbers)) for state in each])

    def unpacked(states: list[bytes]) -> Tree:
        """Convert states from their packed bytes back to a tree of arrays, with one row for each state."""
        records = np.frombuffer(b"".join(states), record)
        return jax.tree.unflatten(structure, [records[name].copy() for name in record.names or ()])

    found = [table_shape(_next_state, rule, turn, stateless, personas) for turn in range(len(rule.movers))]
    moves = sum(math.prod(shape) for shape, _ in found)
    if any(uses_heard for _, uses_heard in found) or moves * _STATES_AT_A_TIME > _MOST_MOVES:
        return None
    cells = [all_cells(shape._replace(state=_STATES_AT_A_TIME)) for shape, _ in found]
    first, done, later = numbered(starts), 0, [list[NDArray]() for _ in found]
    for _ in range(_MOST_STEPS):
        if not (fresh := list(islice(numbers, done, done + _STATES_AT_A_TIME))):
            break
        trees, done = unpacked(fresh + fresh[:1] * (_STATES_AT_A_TIME - len(fresh))), done + len(fresh)
        for turn, parts in enumerate(later):
            following = numbered(jax.device_get(_next_states(rule, turn, cells[turn], trees)))
            parts.append(following.reshape(_STATES_AT_A_TIME, -1)[: len(fresh)].ravel())
        if len(numbers) > min(_MOST_STATES, _MOST_MOVES // moves):
            return None
    if done < len(numbers):
        return None
    tables = list(map(np.concatenate, later))
    shapes = [shape._replace(state=done) for shape, _ in found]
    lookups = Lookup.from_shape(shapes[0]), Lookup.from_shape(shapes[-1], sum(map(len, tables[:-1])))
    first, joined = first.astype(np.uint16), np.concatenate(tables).astype(np.uint16)
    return States(unpacked(list(numbers)), done, first, joined, lookups)
