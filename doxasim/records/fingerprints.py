"""The hashes by which a run is known again. Stored fits hold them, so what enters each must never change."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.records import conditions, debates, files, ties
from doxasim.records.answers import UNKNOWN
from doxasim.records.debates import ListedStep
from doxasim.records.run import Run

# Chance does not repeat a run that holds so many different things.
_DISTINCTIVE = 10
# Nor does it repeat a discussion with so many different opinions that need more than so many decimals.
_DISTINCTIVE_PROBES = ((3, 2), (6, 1))


class Hashes(NamedTuple):
    """The hashes of one run, from the coarsest to the finest."""

    look: str
    """A hash of what every source of such a run lists, however the run was named or imported."""
    moves: str
    """Hashes of the moves that the look leaves out, joined by "/". One is empty if its moves are not listed."""
    fingerprint: str
    """A hash of all that the run holds, of its prompt and of its collection."""


def hashes(run: Run) -> Hashes:
    """Hash a run whose tallies have been worked out."""
    scale, origin = run.scale.to_json(), run.origin
    if run.probes is not None:
        entropy = run.probes.opinion * np.nan if run.probes.entropy is None else run.probes.entropy
        look, keys = hash_reals(run.probes.opinion), ("prompt", "framing", *(f"{x}_level" for x in run.protocol.roles))
        stated = [conditions.show(run.conditions.get(key)) for key in keys]
        described = "\n".join([look, hash_reals(entropy), origin.collection, origin.wording, *stated])
        return Hashes(look, "", files.fingerprint(scale, described, *_unusual_agents(run)))
    look, moves, content = _observed(run)
    content += [(1e6 * run.times).round()] if run.is_sampled else []
    content += [(1e6 * run.joiners.sweep).round(), run.joiners.agents] if run.joiners else []
    content += [run.exposures[key] for key in ("sweep", "agent", "source", "opinion")] if run.exposures else []
    described = repr((scale, conditions.show(run.conditions.get("prompt")), origin.collection, origin.wording))
    shares = run.tallies.shares.round(9).astype("<f8").ravel() if len(run.tallies.shares) else ""
    return Hashes(look, moves, files.fingerprint(described, hash_integers(*content), shares))


def numbered(look: str, number: int) -> str:
    """Hash a discussion's `look` with its number, from 0, among those with equal opinions. This is its `pattern`."""
    return files.fingerprint(look, str(number))


def hash_integers(*arrays: NDArray) -> str:
    """Hash arrays of whole numbers, whatever their types and shapes."""
    return files.fingerprint(*(array.astype("<i8").ravel() for array in arrays))


def hash_reals(values: NDArray) -> str:
    """Hash numbers to nine decimals."""
    # Adding zero turns -0.0 into 0.0.
    return files.fingerprint((np.where(np.isnan(values), 9, values).round(9) + 0.0).astype("<f8"))


def _observed(run: Run) -> tuple[str, str, list[NDArray]]:
    """Return the run's `Hashes.look` and `Hashes.moves`, and the integer arrays that enter its fingerprint."""
    if run.counts is not None:
        return hash_integers(*run.counts), "", list(run.counts)
    if run.is_sampled:
        return hash_reals(run.tallies.shares), "", []
    answers, roster, tally = None if run.tallies.only_counted else run.answers, run.roster, _debates(run)
    if said := _said(run):
        assert roster is not None
        # A reader's start is among the opinions that it stated.
        start = np.full_like(roster.start, UNKNOWN) if run.protocol.seats == 1 else roster.start
        return hash_integers(*said), "", [*said, start, roster.committed, *_ties(run.ties), *_held_out(run)]
    listed = [] if answers is None else [answers.sweep, answers.neighbourhood, *answers[1:4]]
    if run.ties is not None and roster is not None:
        listed += [run.ties["source"], run.ties["target"], roster.group, roster.start]
        is_plain = not (ties.are_by_sweep(run.ties) or run.ties["directed"].any() or len(_ties(run.ties)) > 4)
        listed += [] if is_plain else _ties(run.ties)
    listed += _unusual_agents(run)
    if tally is None:
        look = (
            hash_integers(answers.sweep, answers.before, answers.after) if answers else hash_reals(run.tallies.shares)
        )
        return look, "", listed
    moves = []
    for seat, step in enumerate(("discussant_step", "opponent_step")):
        by_step, direction, distance = debates.counts_by(tally, step), "", ""
        if by_step[:, 3].max(initial=0) <= ListedStep.STAYED:
            direction = hash_integers(by_step)
            if answers is not None:
                rows = np.column_stack([answers.sweep, answers.before, answers.after[:, seat]])
                distance = hash_integers(debates.summed(rows, np.ones(len(rows), dtype=int)))
        moves += [direction, distance]
    counted = debates.counts_by(tally, "discussant_step", "opponent_step", "neighbourhood")
    return hash_integers(debates.counts_by(tally)), "/".join(moves), [counted, *listed]


def _debates(run: Run) -> pd.DataFrame | None:
    """Return the counts of moves of a run of debates, or None under any other protocol."""
    return run.tallies.moves if run.protocol.name in protocols.DEBATES else None


def _said(run: Run) -> list[NDArray]:
    """Return who said what, for a run whose table does not list the opinions that agents came with."""
    if run.answers is None:
        return []
    if run.protocol.seats == 1:
        return list(run.stated_opinions())
    return [] if run.protocol.memory.holds_opinion else [run.answers.agent, run.answers.after]


def _ties(table: ties.Table | None) -> list[NDArray]:
    """Return a run's ties as whole numbers, with their weights if those differ."""
    if table is None:
        return []
    weight = np.nan_to_num(table.get("weight", 1), nan=1)
    weights = [(1e6 * weight / weight.max()).round()] if weight.std() else []
    return [*(table[key] for key in ("sweep", "source", "target", "directed")), *weights]


def _held_out(run: Run) -> list[NDArray]:
    """Return which agents are fitted, if any are held out."""
    return [] if run.roster is None or run.roster.held_out is None else [~run.roster.held_out]


def _unusual_agents(run: Run) -> list[NDArray]:
    """Return who is committed and who is held out, if anybody is."""
    is_committed = run.roster is not None and (run.roster.committed != UNKNOWN).any()
    return [*([run.roster.committed.astype("<i8")] if run.roster and is_committed else []), *_held_out(run)]


def is_distinctive(run: Run) -> bool:
    """Say whether the run varies so much that another run with the same hash must be a copy, and no coincidence."""
    if run.probes is not None:
        values = np.unique(run.probes.opinion[np.isfinite(run.probes.opinion)].round(9))
        return any((values != values.round(decimals)).sum() >= least for least, decimals in _DISTINCTIVE_PROBES)
    if (tally := _debates(run)) is not None:
        rows = debates.counts_by(tally)
        unequal = rows[rows[:, 1] != rows[:, 2]]
        # Which opinions meet is the design of a batch without sweeps, so there only uneven counts are telling.
        return len(np.unique(unequal[:, 3 if (rows[:, 0] == UNKNOWN).all() else 1 :], axis=0)) >= _DISTINCTIVE
    if run.counts is not None:
        return len(np.unique(run.counts.chose)) >= _DISTINCTIVE
    if run.answers is None or run.is_sampled:
        return len(np.unique(run.tallies.shares, axis=0)) >= _DISTINCTIVE
    if run.protocol.seats == 1:
        _, agent, opinion = run.stated_opinions()
        return bool((pd.Series(opinion).groupby(agent).diff().abs() > 0).sum() >= _DISTINCTIVE)
    if not run.protocol.memory.holds_opinion:
        # Who meets whom is drawn by chance.
        return len(run.answers.sweep) >= _DISTINCTIVE
    moved = run.answers.take((run.answers.before != run.answers.after).any(axis=1))
    return len(np.unique(np.column_stack([moved.sweep, moved.before, moved.after]), axis=0)) >= _DISTINCTIVE
