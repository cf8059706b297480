"""Debate runs as the arrays that the transition model's likelihood reads.

There are two kinds of evidence. *Listings* are what a source lists about each debate. *Stretches* are spans
of a run with a known change in the population, which the steps that are not listed must account for.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.laws.transition import pairs
from doxasim.protocols import steps
from doxasim.records import debates
from doxasim.records.answers import UNKNOWN
from doxasim.records.debates import CELL, ListedStep
from doxasim.records.experiments import Run
from doxasim.scales.scale import Scale

LISTING = ["neighbourhood", *CELL, "discussant_step", "opponent_step"]

# Stretches this long make the sum of their steps nearly normal, and are few enough to be cheap.
_DEBATES_PER_STRETCH = 150


class Listings(NamedTuple):
    """The distinct things that sources say about a debate, such as "4 met 1 and did not move toward"."""

    neighbourhood: NDArray
    """0 throughout, unless the law is conditioned on listed neighbourhoods."""
    pair: NDArray
    possible: NDArray
    """(listing, outcome): the outcomes that would be listed so."""
    flows: NDArray
    """(role, listing, outcome, boundary): 1 or -1 where the agent would cross that boundary upward or downward."""
    debates: NDArray
    accepted: NDArray
    label: NDArray
    """0, 1 or 2 where the listing is the label accept, reject or none; -1 where it is a step."""


class Stretches(NamedTuple):
    """Spans of sweeps, each with its debates and the population's change."""

    debates: NDArray
    """(stretch, listing): the debates whose discussants' steps fall in the stretch."""
    answers: NDArray
    """(stretch, listing): the same for opponents' steps."""
    flow: NDArray
    """(stretch, boundary): the net number of agents that crossed from opinion k or below to above."""


class Evidence(NamedTuple):
    """All that the step form's likelihood reads of some runs."""

    listings: Listings
    accepts: pd.DataFrame
    """The accepts and the debates of each (neighbourhood, pair, run) that occurs."""
    stretches: Stretches | None


def lists_neighbourhoods(runs: Sequence[Run]) -> bool:
    """Say whether every debate lists a neighbourhood that its discussant saw."""
    return all(run.tallies.has_neighbourhoods and run.conditions.get("aware", True) for run in runs)


def gather(runs: Sequence[Run], mutual: bool) -> Evidence:
    """Collect the evidence in some runs that list their moves. `mutual` says whether opponents may move."""
    rows = pd.concat([_debates(run).assign(run=index) for index, run in enumerate(runs)], ignore_index=True)
    rows = rows[rows["discussant"] != rows["opponent"]].copy()
    if rows.empty:
        raise InputError("Every debate is between equal opinions, which move nobody, so there is nothing to fit.")
    rows["neighbourhood"] *= lists_neighbourhoods(runs)
    rows["pair"] = pairs.on_scale(runs[0].scale).number[rows["discussant"], rows["opponent"]]
    rows["listing"] = rows.groupby(LISTING).ngroup()
    listings = _listings(runs[0].scale, rows)
    rows["accepted"] = rows["new"] * listings.accepted[rows["listing"]]
    spans = [
        span
        for index, run in enumerate(runs)
        if run.tallies.discussant_steps != "observed" or (mutual and run.tallies.opponent_steps == "unlisted")
        # The population's change would give away the moves of agents who are held out.
        if run.roster is None or run.roster.held_out is None
        for span in _stretches(run, rows[rows["run"] == index], len(listings.label))
    ]
    stretches = Stretches(*map(np.stack, zip(*spans, strict=True))) if spans else None
    return Evidence(listings, rows.groupby(["neighbourhood", "pair", "run"])[["accepted", "new"]].sum(), stretches)


def _debates(run: Run) -> pd.DataFrame:
    """Return a run's moves, with a column `new` that says how many of each row's debates are evidence."""
    answers, moves = run.answers, run.tallies.moves
    if answers is not None and answers.names_agents:
        answers = answers.take(answers.after[:, 0] != UNKNOWN)
        first, second, _, _ = debates.classify(run.scale, answers.before, answers.after)
        second = np.where(answers.evidence[:, 0] > answers.evidence[:, 1], ListedStep.UNLISTED, second)
        listed = pd.DataFrame(np.column_stack([answers.neighbourhood, answers.before, first, second]), columns=LISTING)
        return listed.assign(sweep=answers.sweep, count=1, new=answers.evidence[:, 0] * 1)
    assert moves is not None
    if run.frozen and run.tallies.marks_repeats:
        return moves.assign(new=moves["count"] * (1 - moves["repeated"]))
    if not run.frozen or run.tallies.states == "none":
        return moves.assign(new=moves["count"])
    # Under frozen chance and without names, a debate counts by the chance that its two agents have not met before.
    partners = 2 * run.conditions["links"] if "links" in run.conditions else run.conditions["agents"] - 1
    unmet = (1 - 1 / partners) ** np.arange(max(run.sweeps, moves["sweep"].max() + 1))
    return moves.assign(
        new=moves["count"] * (unmet.mean() if run.tallies.states == "average" else unmet[moves["sweep"]])
    )


def _listings(scale: Scale, rows: pd.DataFrame) -> Listings:
    """Work out which outcomes each distinct listing among the rows allows, and how they would move the agents."""
    around, discussant, opponent, first, second, pair = rows.groupby("listing")[[*LISTING, "pair"]].first().to_numpy().T
    before, after = np.array([discussant, opponent])[..., None], np.array(steps.settled(scale))[:, discussant, opponent]
    (own, other), is_label = steps.seen_step(scale, before, before[::-1], after), first >= ListedStep.LABEL_ACCEPT
    possible = (first == own.T) | ((first == ListedStep.NOT_TOWARD) & (own.T != ListedStep.TOWARD)) | is_label
    possible &= (second == other.T) | (second == ListedStep.UNLISTED)
    flows = (after[..., None] > np.arange(scale.top)) * 1.0 - (before[..., None] > np.arange(scale.top))
    accepted = np.isin(first, [ListedStep.TOWARD, ListedStep.LABEL_ACCEPT])
    label = np.where(is_label, first - ListedStep.LABEL_ACCEPT, -1)
    return Listings(around, pair, possible.T, flows, np.bincount(rows["listing"], rows["new"]), accepted, label)


def _stretches(run: Run, rows: pd.DataFrame, listings: int) -> Iterator[Stretches]:
    """Cut a run whose shares are known over time into stretches."""
    shares, begin = run.tallies.shares, 0
    if len(shares) < 2:
        return
    at_or_below = np.cumsum(shares, axis=1)[:, :-1] * run.conditions["agents"]
    by_sweep = np.zeros((len(shares) + 1, listings))
    np.add.at(by_sweep, (rows["sweep"], rows["listing"]), rows["count"])
    for end in range(1, len(shares)):
        held = by_sweep[begin:end].sum(axis=0)
        if held.sum() >= _DEBATES_PER_STRETCH or end == len(shares) - 1:
            # A sweep's discussants already show about half of that sweep's moves by opponents.
            lead = (by_sweep[end] - by_sweep[begin]) / 2 if run.tallies.states == "discussants" else 0
            yield Stretches(held, held + lead, at_or_below[begin] - at_or_below[end])
            begin = end
