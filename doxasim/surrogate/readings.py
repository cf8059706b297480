"""Derives the table of agents who read their neighbours, by probing `predict` and verifying the form that is found.

An agent can hear too many things to list them all, so the table takes the first of five forms that fits:

- `MEAN`: on a slider, it heeds only the point nearest to the mean that it hears. The slider law does.
- `ONE_VOICE`: it answers as if it heard one neighbour, picked at random. The voter does.
- `LEADERS`: it heeds only which opinions it hears most. The majority rule does.
- `ADDITIVE`: its logits are linear in the features of `_features` and `_own_features`. The response law's are.
- `LISTED`: all that an agent with few neighbours can hear is listed, and `predict` itself answers for the others.
"""

import math
from itertools import combinations_with_replacement
from typing import NamedTuple

import jax
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.surrogate import behaviour, states
from doxasim.surrogate.behaviour import Tree
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.states import Cell, Lookup, States
from doxasim.surrogate.thresholds import Thresholds, packed

ONE_VOICE, LEADERS, MEAN, ADDITIVE, LISTED = range(5)
_ANSWERS_AT_A_TIME = 2**15
_MOST_ENTRIES, _MOST_ENTRIES_OF_MEANS = 2**17, 2**22
_PROBES, _PROBES_OF_A_PERSONA = 2048, 6
_LARGEST_CROWD = 10**5
_LONGEST_ADDITIVE_SCALE = 11
# In probability. A form must match `predict` so closely in every probe and draw.
_TOLERANCE = 2e-5
_NO_TERMS = np.empty((0, 0), np.float32)


class ReadingTable(NamedTuple):
    """The answers of agents who read their neighbours. Each form leaves the others' arrays empty."""

    form: int
    thresholds: Thresholds
    lookup: Lookup
    """Its axis `other` is the rank of what is heard: the sum of `binomials[j, voices at the opinions up to j]`.

    Under `LEADERS`, the rank has a bit for each of them. Under `MEAN` it is 1 plus that point, or 0 for silence.
    """
    binomials: NDArray
    """By (opinion, voices), up to the most voices that are listed."""
    silent: NDArray = _NO_TERMS
    """By (state and own opinion and option, draw): the logits of the first persona, when it hears nobody."""
    slopes: NDArray = _NO_TERMS
    """By (option and feature, draw)."""
    habits: NDArray = _NO_TERMS
    """By (persona and option and own feature, draw): how each persona differs from the first."""
    kink: int = 0
    """The count of voices past which they have a slope of their own."""


def tabulate(rule: Rule, reached: States, shape: Cell, kink: int) -> ReadingTable:
    """Return the table of the rule's draws, whose answers depend on the axes of `shape` and on what is heard."""
    size, rng = rule.grid.size, np.random.default_rng(0)
    probes, heard = _probes(shape, size, rng)
    truth = _chances(ask(rule, reached.trees, probes, heard)[0])
    unlisted = np.empty((size, 0), np.uint32)
    if rule.grid.scale.is_slider and math.prod(shape) * size**2 <= _MOST_ENTRIES_OF_MEANS:
        means, lone = (heard @ np.arange(size) / heard.sum(axis=1) + 0.5).astype(int), np.eye(size + 1, size, -1)
        if _matches(_chances(ask(rule, reached.trees, probes, lone[1 + means])[0]), truth):
            return _table(rule, reached, shape, lone, unlisted)[0]._replace(form=MEAN)
    most, room = -1, _MOST_ENTRIES // (math.prod(shape) * size)
    while math.comb(most + 1 + size, size) <= room:
        most += 1

    if most >= 1:
        table, chances = _listed(rule, reached, shape, 1)
        by_voice = chances[:, np.ravel_multi_index(probes, shape), :0:-1]
        if _matches(np.einsum("pv,dpvo->dpo", heard / heard.sum(axis=1, keepdims=True), by_voice), truth):
            return table._replace(form=ONE_VOICE)
    if 2**size <= room:
        leaders = (heard == heard.max(axis=1, keepdims=True)) @ 2 ** np.arange(size)
        table, chances = _table(rule, reached, shape, np.arange(2**size)[:, None] >> np.arange(size) & 1, unlisted)
        if _matches(chances[:, np.ravel_multi_index(probes, shape), leaders], truth):
            return table._replace(form=LEADERS)
    if shape.law == 1 and size <= _LONGEST_ADDITIVE_SCALE:
        with np.errstate(invalid="ignore"):
            silent, slopes, habits = _regress(rule, reached, shape, kink, rng)
            logits = silent[:, probes.state, probes.own] + _features(probes.own, heard, kink) @ slopes.swapaxes(1, 2)
            logits += np.einsum("pof,dpof->dpo", _own_features(probes.own, heard), habits[:, probes.persona])
            if _matches(_chances(logits), truth):
                terms = (np.array(x.reshape(rule.draws, -1).T, np.float32, order="C") for x in (silent, slopes, habits))
                nothing = Thresholds.joined([np.empty((rule.draws, 0), np.uint32)])
                silent, slopes, habits = terms
                return ReadingTable(ADDITIVE, nothing, Lookup.from_shape(shape), unlisted, silent, slopes, habits, kink)
    return _listed(rule, reached, shape, most)[0]


def _listed(rule: Rule, reached: States, shape: Cell, most: int) -> tuple[ReadingTable, NDArray]:
    """Tabulate the answers to every set of up to `most` neighbours. Return the table and its probabilities."""
    size = rule.grid.size
    binomials = np.array([[math.comb(x + j, j + 1) for x in range(most + 1)] for j in range(size)], np.uint32)
    running = np.array(list(combinations_with_replacement(range(most + 1), size)), int).reshape(-1, size)
    heard = np.diff(running[binomials[np.arange(size), running].sum(axis=1).argsort()], prepend=0)
    return _table(rule, reached, shape, heard, binomials)


def _table(
    rule: Rule, reached: States, shape: Cell, heard: NDArray, binomials: NDArray
) -> tuple[ReadingTable, NDArray]:
    """Tabulate the answers to each row of `heard`. Return the table and its probabilities."""
    cells = states.all_cells(ranked := shape._replace(other=len(heard)))
    chances = _chances(ask(rule, reached.trees, cells, heard[cells.other])[0])
    words = packed(chances)
    table = ReadingTable(LISTED, Thresholds.joined([words]), Lookup.from_shape(ranked, 0, words.shape[-1]), binomials)
    return table, chances.reshape(rule.draws, math.prod(shape), len(heard), -1)


def _regress(rule: Rule, reached: States, shape: Cell, kink: int, rng: np.random.Generator) -> tuple[NDArray, ...]:
    """Fit the additive form by least squares, and return its `silent`, `slopes` and `habits` by draw."""
    size, draws = rule.grid.size, rule.draws
    quiet = states.all_cells(shape._replace(persona=1, own=size))
    silent = ask(rule, reached.trees, quiet, np.zeros((len(quiet.own), size)))[0].reshape(draws, -1, size, size)
    probes, heard = _probes(shape._replace(persona=1, own=size), size, rng)
    logits = ask(rule, reached.trees, probes, heard)[0]
    features = _features(probes.own, heard, kink)
    slopes = np.linalg.pinv(features.T @ features, 1e-12, hermitian=True) @ (
        features.T @ (logits - silent[:, probes.state, probes.own])
    )

    few = _PROBES_OF_A_PERSONA * size
    persona, probe = np.indices((shape.persona, few)).reshape(2, -1)
    again = Cell(state=probes.state[probe], persona=persona, own=probes.own[probe])
    gains = ask(rule, reached.trees, again, heard[probe])[0].reshape(draws, -1, few, size) - logits[:, None, :few]
    inverse = np.linalg.pinv(_own_features(probes.own[:few], heard[:few]).swapaxes(0, 1))
    return silent, slopes.swapaxes(1, 2), np.einsum("ofp,dapo->daof", inverse, gains)


def _features(own: NDArray, heard: NDArray, kink: int) -> NDArray:
    """Return by (situation, feature): each opinion's share by own opinion, whether it is heard, and its log count.

    The last features are how far each log count lies past that of `kink`.
    """
    shares = heard / heard.sum(axis=1, keepdims=True)
    by_own = np.eye(heard.shape[1])[own][:, :, None] * shares[:, None]
    return np.hstack([by_own.reshape(len(own), -1), heard > 0, np.log1p(heard), past(kink, heard)])


def past(kink: int, voices: NDArray) -> NDArray:
    """Return how far the logarithms of these counts lie above that of `kink`, or 0."""
    return (np.log1p(voices) - np.log1p(kink)).clip(0)


def _own_features(own: NDArray, heard: NDArray) -> NDArray:
    """Return by (situation, option, feature): 1, whether the option is to stay, its share, and whether it is heard."""
    stays = np.eye(heard.shape[1])[own]
    return np.stack([np.ones_like(stays), stays, heard / heard.sum(axis=1, keepdims=True), heard > 0], axis=-1)


def _probes(shape: Cell, size: int, rng: np.random.Generator) -> tuple[Cell, NDArray]:
    """Draw random test cells, and the neighbours' opinion counts in each: mostly small, and sometimes very large."""
    cells = Cell._make(rng.integers(length, size=_PROBES) for length in shape)
    voices = (_LARGEST_CROWD ** (rng.random(_PROBES) ** 2.5)).astype(int)
    heard = rng.multinomial(voices, rng.dirichlet(np.full(size, 0.5), _PROBES))
    return cells._replace(own=np.arange(_PROBES) % shape.own), heard


def _chances(logits: NDArray) -> NDArray:
    """Return the softmax of logits along the last axis."""
    weights = logits - logits.max(axis=-1, keepdims=True)
    np.exp(weights, out=weights)
    return np.divide(weights, weights.sum(axis=-1, keepdims=True), out=weights)


def _matches(chances: NDArray, truth: NDArray) -> bool:
    return bool((np.abs(chances - truth) < _TOLERANCE).all())


def at_a_time(draws: int) -> int:
    """Return how many situations of so many draws `ask` takes in one piece."""
    return min(_ANSWERS_AT_A_TIME // draws, _PROBES)


def ask(rule: Rule, trees: Tree, cells: Cell, heard: NDArray, chance: NDArray | float = 0.0) -> list[NDArray]:
    """Return the logits in these situations, by (draw, situation, option), and the answers that `chance` picks.

    The arguments are by situation, or by (draw, situation). They go in pieces of one size, which is compiled once.
    """
    shape, piece = (rule.draws, heard.shape[-2]), max(at_a_time(rule.draws), 1)

    def padded(values: NDArray, dtype: type, *more: int) -> NDArray:
        room: NDArray = np.zeros((shape[0], -(-max(shape[1], 1) // piece) * piece, *more), dtype)
        room[:, : shape[1]] = values
        return room

    cells = Cell(*(padded(axis, np.int32) for axis in cells[: Cell._fields.index("other")]))
    inputs = cells[:4], padded(heard, np.float32, heard.shape[-1]), padded(np.asarray(chance), np.float32)
    pieces = [
        _answers(rule, trees, *jax.tree.map(lambda leaf, first=first: leaf[:, first : first + piece], inputs))
        for first in range(0, cells.own.shape[1], piece)
    ]
    return [np.concatenate(parts, axis=1)[:, : shape[1]] for parts in zip(*pieces, strict=True)]


@jax.jit
def _answers(rule: Rule, trees: Tree, axes: tuple, heard: Array, chance: Array) -> tuple[Array, Array]:
    def answer(rule: Rule, axes: tuple, heard: Array, chance: Array) -> tuple[Array, Array]:
        cell = states.with_states(Cell(*axes), trees)
        logits = rule.logits(cell.law, states.situation(rule, 0, cell, heard))
        return logits, behaviour.choose(logits, chance)

    return jax.vmap(jax.vmap(answer, (None, 0, 0, 0)))(rule, axes, heard, chance)
