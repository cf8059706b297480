"""Turns the answers in runs of any protocol into the situations in which they were given, for a law to be fitted to.

An agent's state follows from its earlier meetings by the behaviour's `remember`, which takes no parameters. So the
states are replayed once, before any fitting.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from operator import itemgetter
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.calibrate import fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.personas import CONDITION, NOBODY, Vocabulary
from doxasim.errors import InputError
from doxasim.libraries import optimize, special
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import conditions
from doxasim.records.answers import UNKNOWN, Answers
from doxasim.records.experiments import Experiment, Run
from doxasim.scales.grid import Grid
from doxasim.society.traits import Traits
from doxasim.surrogate.behaviour import SILENT, Behaviour, Situation, Tree, afterwards, blank, play

# Stored probabilities are rounded, so one of 0 is taken as this.
_LEAST_CHANCE = 1e-4
# A model gives one prompt the same probabilities, but for the rounding in different batches.
_SAME = 0.02
_SHARPNESSES = 0.1, 50.0
# The share of opinions that may contradict the row before, as after a lost row.
_MOST_SLIPS = 0.01
# JAX compiles anew for each length. So answers go in pieces of one size, and short records are padded to a few sizes.
_AT_A_TIME, _PADDED_SIZES = 128, (2**10, 2**13, 2**16)
_IMPLIED: dict = {"role": None, "options": None}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Situations:
    """Answers with what their agents saw. Each array has one row for each answer, ordered by `turn`."""

    protocol: Protocol = field(metadata={"static": True})
    grid: Grid = field(metadata={"static": True})
    turn: NDArray
    """The place of the agent's role among the protocol's movers."""
    seen: Any
    """A `Situation` of arrays. Its `role` and `options` are None, since they follow from the turn and the grid."""
    answer: NDArray
    weights: NDArray
    """(answer, point): the chance that it had of being each opinion if that is known, and otherwise 1 at `answer`."""
    meeting: NDArray
    """Its row in the answers of all runs, end to end."""
    agent: NDArray
    """Its agent's row in `agents_in(runs)`."""
    sweep: NDArray

    def take(self, rows: NDArray | slice) -> Self:
        return jax.tree.map(itemgetter(rows), self)

    def distinct(self) -> tuple[Self, NDArray]:
        """Return the unique situations with their summed weights, and each answer's index among them."""
        leaves = jax.tree.leaves((self.turn, self.seen))
        columns = pd.DataFrame(dict(enumerate(column for leaf in leaves for column in leaf.reshape(len(leaf), -1).T)))
        row = columns.groupby(list(columns), sort=False, dropna=False).ngroup().to_numpy()
        weights = np.column_stack([np.bincount(row, column) for column in self.weights.T])
        return replace(self.take(np.unique(row, return_index=True)[1]), weights=weights), row

    def log_chances(self, behaviour: Behaviour, params: Tree) -> Array:
        """Return the log-probability of each opinion by (answer, point), under one draw of the parameters."""
        movers = enumerate(self.protocol.movers)
        return jnp.vstack(
            [_in_role(behaviour, role, self.grid, params, self.take(self.turn == n).seen) for n, role in movers]
        )


def _in_role(behaviour: Behaviour, role: str, grid: Grid, params: Tree, seen: Situation) -> Array:
    """Return the log-probability of each opinion by (answer, point), for the situations of one role."""

    def of_answer(own: Situation) -> Array:
        view = own._replace(role=role, options=jnp.asarray(grid.values), announced=SILENT)
        return jax.nn.log_softmax(behaviour.predict(params, view))

    return jax.vmap(of_answer)(seen)


_in_role_by_draw = jax.jit(jax.vmap(_in_role, (None, None, None, 0, None)), static_argnums=(0, 1, 2))


def from_runs(behaviour: Behaviour, runs: Sequence[Run], persona: NDArray | None = None) -> Situations:
    """Return the answers that a law may be fitted to. `persona` has one entry for each of `agents_in(runs)`."""
    answers = joined_answers(runs)
    found = _every_answer(behaviour, runs, answers, persona)
    found = found.take(answers.evidence[:, found.protocol.mover_seats].T.ravel())
    if not len(found.answer):
        raise InputError("There is nothing to fit: every agent in these runs is committed, held out or never answers.")
    stated = found.weights.sum(axis=1) > 0
    weights = np.eye(found.grid.size, dtype=np.float32)[found.answer]
    if stated.any():
        logs = np.log(np.maximum(found.weights[stated], _LEAST_CHANCE), dtype=float)
        # A collection draws each answer from its probabilities as they are.
        power = 1 if all(run.origin.collection for run in runs) else sharpness(logs, found.answer[stated])
        weights[stated] = special.softmax(power * logs, axis=1)
    return replace(found, weights=weights * answers.weight[found.meeting, None].astype(np.float32))


def are_stated(runs: Sequence[Run], found: Situations) -> NDArray:
    """Mark the answers whose probabilities are known."""
    stored = joined_answers(runs).chances
    seats = np.take(found.protocol.mover_seats, found.turn)
    return np.zeros(len(seats), bool) if stored is None else stored[found.meeting, seats].sum(axis=1) > 0


def agree(chances: NDArray, situation: NDArray) -> bool:
    """Say whether answers in one situation always have the same probabilities, so that these are known exactly."""
    return bool((pd.DataFrame(chances).groupby(situation).transform("first") - chances).abs().max(axis=None) < _SAME)


def chances(behaviour: Behaviour, params: Tree, runs: Sequence[Run], persona: NDArray | None = None) -> NDArray:
    """Return each opinion's chance by (draw, meeting, seat, point). A seat whose role does not move has NaN."""
    answers = joined_answers(runs)
    found = _every_answer(behaviour, runs, answers, persona)
    by_seat = np.full((len(jax.tree.leaves(params)[0]), *answers.after.shape, found.grid.size), np.nan, np.float32)
    for turn, (seat, role) in enumerate(zip(found.protocol.mover_seats, found.protocol.movers, strict=True)):
        own = np.flatnonzero(found.turn == turn)
        for rows in np.pad(own, (0, -len(own) % _AT_A_TIME), "edge").reshape(-1, _AT_A_TIME):
            piece = found.take(rows)
            by_seat[:, piece.meeting, seat] = np.exp(_in_role_by_draw(behaviour, role, found.grid, params, piece.seen))
    return by_seat


def states_after(behaviour: Behaviour, run: Run, sweep: int, persona: NDArray | None = None) -> Tree:
    """Return the state of each agent of a real run, once it has had this many sweeps."""
    answers = joined_answers([run])
    unplayed = answers._replace(after=np.where(answers.sweep[:, None] < sweep, answers.after, UNKNOWN))
    return _replayed(behaviour, [run], unplayed, persona)[0]


def joined_answers(runs: Sequence[Run]) -> Answers:
    """Put the runs' answers end to end. In a run that does not name its agents, one agent stands for them all."""
    listed = []
    for run in runs:
        if run.answers is None:
            raise InputError(f"This law needs single answers, and the run {run.name} lists only labels or counts.")
        listed.append(run.answers if names_agents(run) else run.answers._replace(agent=0 * run.answers.agent))
    return Answers.joined(listed, [len(_starts(run)) for run in runs])


def agents_in(runs: Sequence[Run]) -> pd.DataFrame:
    """Return one row of text for each agent: its traits, and its run's conditions in columns such as `/topic`.

    The table's index is the number of the agent's run.
    """
    traits = [run.roster.traits if run.roster and names_agents(run) else pd.DataFrame(index=[0]) for run in runs]
    stated = pd.DataFrame([{key: conditions.show(value) for key, value in run.conditions.items()} for run in runs])
    stated = stated.drop(columns=list(filter(conditions.sets_society, stated))).add_prefix(CONDITION)
    run_of_agent = np.repeat(range(len(runs)), list(map(len, traits)))
    return pd.concat(traits).set_axis(run_of_agent).join(stated).fillna("")


def names_agents(run: Run) -> bool:
    """Say whether the run tells which of its agents took part in each meeting."""
    return run.roster is not None and run.answers is not None and run.answers.names_agents


def _starts(run: Run) -> NDArray:
    """Return each agent's start opinion, or a single `UNKNOWN` if the run does not name its agents."""
    return run.roster.start if run.roster is not None and names_agents(run) else np.array([UNKNOWN])


def _every_answer(behaviour: Behaviour, runs: Sequence[Run], answers: Answers, persona: NDArray | None) -> Situations:
    """List the movers' answers, evidence or not. Their `weights` are the model's probabilities as stored, or NaN."""
    protocol, grid = runs[0].protocol, runs[0].grid
    turn, meeting = np.divmod(np.arange(len(protocol.movers) * len(answers.sweep)), len(answers.sweep))
    cell = meeting, np.take(protocol.mover_seats, turn)
    seen = jax.tree.map(lambda leaf: leaf[meeting, turn], _replayed(behaviour, runs, answers, persona)[1])
    stated = np.full((len(turn), 1), np.nan) if answers.chances is None else answers.chances[cell]
    rows = answers.after[cell], stated, meeting, answers.agent[cell], answers.sweep[meeting]
    return Situations(protocol, grid, turn, seen, *rows)


def _replayed(behaviour: Behaviour, runs: Sequence[Run], answers: Answers, persona: NDArray | None) -> tuple:
    """Return the agents' last states, and what each mover saw by (meeting, mover)."""
    protocol, grid = runs[0].protocol, runs[0].grid
    start, known = np.concatenate(list(map(_starts, runs))), answers.before != UNKNOWN
    # An agent starts at the opinion with which it first appears. Of repeated indices, NumPy assigns the last.
    start[answers.agent[known][::-1]] = answers.before[known][::-1]
    persona = np.zeros(len(start), np.int32) if persona is None else persona
    answers = answers._replace(heard=answers.heard if protocol.seats == 1 else None, chances=None, times=None)
    answers = answers._replace(exact_before=None, exact_after=None)
    padded = jax.tree.map(_padded, (answers, start, persona))
    padded[0].after[len(answers.after) :] = UNKNOWN
    states, seen = jax.device_get(_replay(behaviour, protocol, grid, *padded))
    if jax.tree.leaves(states) and not all(map(names_agents, runs)):
        raise InputError(
            "This law keeps a state for each agent, so the table must name the agents of every meeting, "
            f"in the columns {', '.join(protocol.roles)}."
        )
    return jax.tree.map(lambda leaf: leaf[: len(start)], states), seen


def _padded(rows: NDArray) -> NDArray:
    """Repeat the rows until they have the next of `_PADDED_SIZES`, if there is one."""
    return np.resize(rows, (next((size for size in _PADDED_SIZES if size >= len(rows)), len(rows)), *rows.shape[1:]))


@partial(jax.jit, static_argnames=("behaviour", "protocol", "grid"))
def _replay(
    behaviour: Behaviour, protocol: Protocol, grid: Grid, answers: Answers, start: Array, persona: Array
) -> tuple[Tree, Situation]:
    """Replay the meetings in order through `remember`, and return the final states and each mover's situation."""
    options, seats = jnp.asarray(grid.values), np.array(protocol.mover_seats)

    def meet(now: Answers, states: Tree) -> tuple[Situation, Tree]:
        """Return each mover's situation in one meeting, and its state afterwards."""
        own = [jax.tree.map(itemgetter(turn), states) for turn in range(len(seats))]
        after = list(now.after[seats])
        seated: tuple = now.neighbourhood, persona[now.agent], now.heard
        views = play(protocol, options, now.before, own, lambda turn, _: after[turn], *seated)[0]
        later = map(behaviour.remember, afterwards(protocol, views, after, now.before), options[now.after[seats]])
        each = [(view._replace(**_IMPLIED), state) for view, state in zip(views, later, strict=True)]
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *each)

    def advance(states: Tree, now: Answers) -> tuple[Tree, Tree]:
        agents = now.agent[seats]
        held = jax.tree.map(itemgetter(agents), states)
        # A failed answer changes no state, nor does the answer with which a latecomer gets its first opinion.
        counts = (now.after[seats] != UNKNOWN) & ((now.before[seats] != UNKNOWN) | (start[agents] == UNKNOWN))
        rows = jnp.where(counts, agents, len(start))
        return jax.tree.map(lambda leaf, new: leaf.at[rows].set(new, mode="drop"), states, meet(now, held)[1]), held

    first = jax.vmap(behaviour.start, (0, None))(jnp.append(options, blank(options))[start], options)
    last, held = jax.lax.scan(advance, first, answers)
    return last, jax.vmap(meet)(answers, held)[0]


def sharpness(logs: NDArray, after: NDArray) -> float:
    """Estimate the inverse temperature at which an LLM drew its answers: 1 if sampled, and large if greedy."""

    def loss(log_power: float) -> float:
        return -special.log_softmax(np.exp(log_power) * logs, axis=1)[np.arange(len(after)), after].sum()

    return float(np.exp(optimize.minimize_scalar(loss, bounds=np.log(_SHARPNESSES), method="bounded").x))


def with_listed_movers(data: Experiment) -> tuple[Experiment, list[Notice]]:
    """Return the data and any notices. Debates that list no opponents' moves get the stubborn protocol."""
    protocol, runs = data.protocol, data.runs
    answers, notices = joined_answers(runs), list(data.failure_notices)
    # Where it is not known which neighbours were shown, each counts for its chance of having been.
    if (
        answers.heard is not None
        and any(run.reads and run.exposures is None for run in runs)
        and (answers.heard[answers.evidence[:, 0]] % 1).any()
    ):
        text = (
            "The data do not say which neighbours an agent was shown, so the fit understates how far it follows them."
        )
        notices.append(Notice("unknown-feed", text))
    unlisted = answers.after[answers.evidence.any(axis=1)][:, protocol.mover_seats] == UNKNOWN
    if not (protocol.has_steps and unlisted[:, 1:].any()):
        return data, notices
    role = protocol.roles[1]
    if "protocol" in data.conditions or not unlisted[:, 1].all():
        raise InputError(
            f"The {role} moves under the {protocol.name} protocol, and this law needs each of its moves. "
            f"Give {role}_after or {role}_step for every meeting."
        )
    text = "The data list no opponents' moves, and this law cannot infer them, so opponents stay put."
    return replace(data, protocol=protocols.STUBBORN), [Notice("no-opponent-steps", text)]


def slips_of_order(data: Experiment) -> int:
    """Count how often an agent comes with another opinion than it last left with, or return 0 if that is rare."""
    if not (data.protocol.moves_others and data.protocol.memory.holds_opinion and all(map(names_agents, data.runs))):
        return 0
    answers = joined_answers(data.runs)
    slips = answers.contradictions()
    return slips if slips > _MOST_SLIPS * answers.agent.size else 0


def scored_meetings(protocol: Protocol, answers: Answers) -> NDArray:
    """Mark the meetings that get a pointwise log-likelihood: all but those whose probability some law fixes.

    Those are meetings of equals under the step rule, and meetings of agents who have neither an opinion nor a past.
    """
    met_before = pd.Series(answers.agent.ravel()).duplicated().to_numpy().reshape(answers.agent.shape)
    scored = (answers.evidence & (met_before | (answers.before != UNKNOWN))).any(axis=1)
    return scored & (answers.before[:, 0] != answers.before[:, 1]) if protocol.has_steps else scored


def score_meetings(fit: Fit, data: Experiment, tree: xr.DataTree) -> None:
    """Store in `tree` each meeting's log-likelihood under the fit's behaviour, for every posterior draw."""
    agents, vocabulary = agents_in(data.runs), Vocabulary.from_fit(fit.tree)
    stated = agents.filter([CONDITION + key for key in fit.law.modelled])
    cast = Traits.from_table(pd.concat([stated, vocabulary.in_ranges(agents)], axis=1) if vocabulary else stated)
    behaviour, params = fit.law.behaviour(fit, Draws(fit.size, 0), NOBODY._replace(personas=cast.personas))
    found = from_runs(behaviour, data.runs, cast.rows)
    distinct, row = found.distinct()
    draws = (jax.tree.map(itemgetter(place), params) for place in np.argsort(fit.order(0)))
    add_pointwise(tree, data.runs, found, row, map(jax.jit(partial(distinct.log_chances, behaviour)), draws))


def add_pointwise(
    tree: xr.DataTree, runs: Sequence[Run], found: Situations, row: NDArray, log_chances: Iterable[NDArray]
) -> None:
    """Store each meeting's log-likelihood. Each draw's `log_chances` are by (`row` of an answer, point)."""
    scored = scored_meetings(found.protocol, joined_answers(runs))
    by_meeting = (np.bincount(found.meeting, np.asarray(one)[row, found.answer], len(scored)) for one in log_chances)
    fit_files.add_pointwise(tree, by_meeting, np.flatnonzero(scored))
