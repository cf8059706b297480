"""One meeting in one lane: its luck, each mover's answer, and the states that follow.

A rule with a table is looked up exactly as the kernels look it up. Any other is asked for each answer.
"""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.protocols import steps
from doxasim.society.events import COMMITTED
from doxasim.society.feeds import Offer
from doxasim.surrogate import behaviour, luck, states
from doxasim.surrogate.behaviour import Situation, Tree
from doxasim.surrogate.general import hearing
from doxasim.surrogate.general.hearing import lookup
from doxasim.surrogate.readings import LEADERS, LISTED, MEAN, ONE_VOICE
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.states import Cell, Lookup
from doxasim.surrogate.thresholds import levels_in


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tabled:
    """A rule's `MeetingTable` or `ReadingTable`, and its numbered `States`, for all draws of a batch."""

    thresholds: Any
    later: Any
    trees: Tree
    binomials: Any
    lookups: tuple[Lookup, ...] = field(metadata={"static": True})
    later_lookups: tuple[Lookup, Lookup] = field(metadata={"static": True})
    form: int | None = field(metadata={"static": True})
    """That of a `ReadingTable`."""


class Lane(NamedTuple):
    """What one draw keeps throughout its run."""

    rule: Rule
    key: Any
    first: Any
    """Where its thresholds begin."""
    offer: Offer | None = None
    """What its feed goes by. Only this changes from sweep to sweep."""


class Meeting(NamedTuple):
    """A meeting as it finds its agents. Each list is by seat, except that `memory` is by mover."""

    number: Any
    agents: Any
    personas: Any
    held: Any
    kinds: Any
    memory: Any
    heard: Any
    """The weight of the caller's neighbours at each opinion, or None if no law hears them."""


def hold(table: Tabled | None, reads: int | None, sweep: Array, lane: Lane, meeting: Meeting) -> tuple:
    """Return each mover's answer and next state, and the `steps.Neighbourhood` of the caller."""
    rule, key, around = lane.rule, tuple(lane.key), 0
    stream = luck.sweep_stream(key, 0 * sweep if rule.frozen else sweep)
    word = luck.bits(stream, _index_of_luck(rule, meeting))
    if rule.aware and not rule.alone:
        lean = jnp.asarray(steps.leanings(rule.grid.scale))[*meeting.held[:2]] @ meeting.heard
        around = steps.neighbourhood_of((lean * luck.PARTS_OF_A_VOICE).round())
    if reads and rule.alone:
        choosing = reads, meeting.heard, luck.sweep_stream(key[::-1], sweep), meeting.number
        read = (
            hearing.through_feed(lane.offer, meeting.held[0], *choosing) if lane.offer else hearing.at_most(*choosing)
        )
        meeting = meeting._replace(heard=read)
    if table is None:
        answers, memory = _asked(rule, meeting, around, stream, word)
    elif rule.alone:
        answers, memory = _reading(table, lane, meeting, word)
    else:
        answers, memory = _in_a_pair(table, lane, meeting, around, (word, luck.bits(stream, word)))
    return answers[: len(rule.movers)], memory[: len(rule.movers)], around


def _index_of_luck(rule: Rule, meeting: Meeting) -> Array:
    """Return the meeting's place in the sweep or, under frozen chance, a hash of who meets and what they see."""
    if not rule.frozen:
        return meeting.number
    parts = *meeting.agents, *map(rule.grid.stance_of, meeting.held)
    index = reduce(luck.fold, (part.astype(jnp.uint32) for part in parts))
    if meeting.heard is None:
        return index
    seeing = np.array([one.aware or rule.alone for one in rule.behaviours])
    sees = sum(lookup(seeing, kind % COMMITTED) for kind in meeting.kinds) > 0
    voices = (meeting.heard * luck.PARTS_OF_A_VOICE).round().astype(jnp.uint32)
    return index + sees * (voices * luck.MARKS[: rule.grid.size]).sum()


def _asked(rule: Rule, meeting: Meeting, around: Any, stream: tuple, word: Array) -> tuple[list[Array], list[Tree]]:
    """Hold a meeting by asking the behaviours. Each later mover hashes `word` again for its luck."""
    held, announced = meeting.held, behaviour.SILENT

    def decide(turn: int, view: Situation) -> Array:
        nonlocal word, announced
        seat, word = rule.protocol.mover_seats[turn], luck.bits(stream, word) if turn else word
        view = view._replace(announced=announced) if turn and rule.is_answered else view
        choice = behaviour.pick(rule.weights(meeting.kinds[seat] % COMMITTED, view, turn), luck.uniform(word))
        if not turn:
            choice, announced = _answer_and_step(rule, meeting, choice)
        return _unless_committed(meeting, seat, choice)

    before = [rule.grid.stance_of(opinion) * rule.grid.per_step for opinion in held]
    seated = around, meeting.personas, meeting.heard if rule.alone else None
    views, answers = behaviour.play(rule.protocol, rule.options, before, meeting.memory, decide, *seated)
    return answers, list(map(rule.remember, behaviour.afterwards(rule.protocol, views, answers, before), answers))


def _in_a_pair(table: Tabled, lane: Lane, meeting: Meeting, around: Any, words: tuple) -> tuple[list, list]:
    """Hold a meeting of two by its `MeetingTable`."""
    rule, (mine, theirs) = lane.rule, map(lane.rule.grid.stance_of, meeting.held)
    cells = [_cell(meeting, 0, mine, theirs, around), _cell(meeting, 1, theirs, mine, around)]
    said, meant = _answer_and_step(rule, meeting, _outcome(table, lane, 0, cells[0], words[0]))
    answers = [_unless_committed(meeting, 0, said), meeting.held[1]]
    if len(rule.movers) > 1:
        replied = _outcome(table, lane, 1, cells[1]._replace(other_now=answers[0], announced=meant), words[1])
        answers[1] = _unless_committed(meeting, 1, replied)
    answered = (cells[seat]._replace(answer=answers[seat], other_now=answers[1 - seat]) for seat in rule.movers)
    return answers, [_next_state(table, turn, cell) for turn, cell in enumerate(answered)]


def _reading(table: Tabled, lane: Lane, meeting: Meeting, word: Array) -> tuple[list, list]:
    """Answer the neighbours by a `ReadingTable`, or by the behaviours where that lists no thresholds."""
    rule, cell = lane.rule, _cell(meeting, 0, meeting.held[0], 0, 0)
    so_far = jnp.cumsum(meeting.heard.astype(jnp.int32))
    if table.form == ONE_VOICE:
        voices = jnp.maximum(so_far[-1], 1).astype(jnp.uint32)
        rank = (luck.high_half(word, voices) < so_far.astype(jnp.uint32)).sum()
        said = _outcome(table, lane, 0, cell._replace(other=rank), word * voices)
    elif table.form == LEADERS:
        rank = ((meeting.heard >= jnp.maximum(meeting.heard.max(), 1)) << jnp.arange(len(so_far))).sum()
        said = _outcome(table, lane, 0, cell._replace(other=rank), word)
    elif table.form == MEAN:
        total, voices = meeting.heard @ jnp.arange(len(so_far)), meeting.heard.sum()
        rank = (voices > 0) + jnp.floor(total / jnp.maximum(voices, 1e-6) + 0.5).astype(jnp.int32)
        said = _outcome(table, lane, 0, cell._replace(other=rank), word)
    else:
        view = states.situation(rule, 0, states.with_states(cell, table.trees), meeting.heard)
        said = behaviour.choose(rule.logits(cell.law, view), luck.uniform(word))
    if table.form == LISTED and table.binomials.size:
        most = table.binomials.shape[1] - 1
        rank = table.binomials[jnp.arange(len(so_far)), jnp.minimum(so_far, most)].sum().astype(jnp.int32)
        said = jnp.where(so_far[-1] <= most, _outcome(table, lane, 0, cell._replace(other=rank), word), said)
    said = _unless_committed(meeting, 0, said)
    return [said], [_next_state(table, 0, cell._replace(answer=said))]


def _cell(meeting: Meeting, seat: int, own: Any, other: Any, around: Any) -> Cell:
    """Return the cell of the agent in this seat. One that has no state, or does not move, gets the state 0."""
    number = meeting.memory[seat] if seat < len(meeting.memory) else None
    state = 0 if number is None else number.astype(jnp.int32)
    return Cell(state, meeting.kinds[seat] % COMMITTED, meeting.personas[seat], own, other, around)


def _outcome(table: Tabled, lane: Lane, turn: int, cell: Cell, word: Array) -> Array:
    """Return the outcome on which 32 random bits fall in a mover's cell."""
    first, width = lane.first + table.lookups[turn].first_entry(cell), table.lookups[turn].width
    if width == 1:
        return (lookup(table.thresholds, first) <= word >> (32 - luck.CHANCE_BITS)).astype(jnp.int32)
    found: Any = width // 4 - 1
    for _ in range(levels_in(width)):
        *bounds, below = (lookup(table.thresholds, first + 4 * found + place) for place in range(4))
        slot = sum(bound <= word >> (32 - luck.CHANCE_BITS) for bound in bounds)
        found = (below >> jnp.uint32(8 * slot) & 255).astype(jnp.int32)
    return found


def _next_state(table: Tabled, turn: int, cell: Cell) -> Array | None:
    """Return the number of the state that follows from a cell, or None for agents without a state."""
    return lookup(table.later, table.later_lookups[turn].first_entry(cell)) if len(table.later) else None


def _answer_and_step(rule: Rule, meeting: Meeting, outcome: Array) -> tuple[Array, Any]:
    """Split the first mover's outcome into its answer and the step that it tells the next mover, if it tells one."""
    if rule.announces:
        return jnp.divmod(outcome, len(steps.STEPS))
    held = meeting.held
    return outcome, steps.seen_step(rule.grid.scale, held[0], held[1], outcome) if rule.is_answered else 0


def _unless_committed(meeting: Meeting, seat: int, answer: Array) -> Array:
    return jnp.where(meeting.kinds[seat] < COMMITTED, answer, meeting.held[seat])
