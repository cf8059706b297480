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
from doxasim.laws.transition.pairs import Pairs
from doxasim.protocols import steps
from doxasim.records import chance
from doxasim.records.debates import CELL, Seen
from doxasim.records.runs import DebateRun
from doxasim.scales.scale import Scale

LISTING = ["neighbourhood", *CELL, "discussant_step", "opponent_step"]

# Stretches this long make the sum of their steps nearly normal, and are few enough to be cheap.
_DEBATES_PER_STRETCH = 150


class Listings(NamedTuple):
    """The distinct things that sources say about a debate, such as "4 met 1 and did not move toward"."""

    neighbourhood: NDArray
    """0 throughout, unless the law is conditioned on listed neighbourhoods."""
    discussant: NDArray
    opponent: NDArray
    possible: NDArray
    """(listing, outcome): the outcomes that would be listed so."""
    debates: NDArray
    label: NDArray
    """0, 1 or 2 where the listing is the label accept, reject or none; -1 where it is a step."""


class Accepts(NamedTuple):
    """For each cell in each run in which it occurs: how often the discussant is listed as accepting."""

    pair: NDArray
    neighbourhood: NDArray
    accepted: NDArray
    debates: NDArray


class Stretches(NamedTuple):
    debates: NDArray
    """(stretch, listing): the debates whose discussants' steps fall in the stretch."""
    answers: NDArray
    """(stretch, listing): the same for opponents' steps."""
    flow: NDArray
    """(stretch, boundary): the net number of agents that crossed from opinion k or below to above."""


class Evidence(NamedTuple):
    pairs: Pairs
    listings: Listings
    accepts: Accepts
    stretches: Stretches | None
    mutual: bool
    runs: int
    aware: bool

    @property
    def has_labels(self) -> bool:
        return bool((self.listings.label >= 0).any())


def flows(scale: Scale) -> tuple[NDArray, NDArray]:
    """The flow that the discussant and the opponent cause in a debate, by (discussant, opponent, outcome, boundary)."""
    boundary = np.arange(scale.top)

    def crossings(before: NDArray, after: NDArray) -> NDArray:
        return (after[..., None] > boundary).astype(float) - (before[..., None] > boundary)

    discussant_after, opponent_after = steps.settled(scale)
    before = np.indices(discussant_after.shape)
    return crossings(before[0], discussant_after), crossings(before[1], opponent_after)


def lists_neighbourhoods(runs: Sequence[DebateRun]) -> bool:
    """A neighbourhood that the discussant never saw is no part of its law."""
    return all(run.has_neighbourhoods and run.conditions.get("aware", True) for run in runs)


def gather(runs: Sequence[DebateRun], mutual: bool) -> Evidence:
    unequal = [run.tally.assign(new=_new_debates(run)).query("discussant != opponent") for run in runs]
    rows = pd.concat([tally.assign(run=index) for index, tally in enumerate(unequal)], ignore_index=True)
    if rows.empty:
        raise InputError("Every debate is between equal opinions, which move nobody, so there is nothing to fit.")
    scale, aware = runs[0].scale, lists_neighbourhoods(runs)
    if not aware:
        rows["neighbourhood"] = 0
    rows["listing"] = rows.groupby(LISTING).ngroup()
    listings = _listings(scale, rows.groupby("listing")[LISTING].first(), np.bincount(rows["listing"], rows["new"]))
    rows["pair"] = pairs.of(scale).number[rows["discussant"], rows["opponent"]]
    spans = [
        span
        for index, run in enumerate(runs)
        if run.discussant_steps != "observed" or (mutual and run.opponent_steps == "unlisted")
        for span in _stretches(run, rows[rows["run"] == index], len(listings.label))
    ]
    stretches = Stretches(*map(np.stack, zip(*spans, strict=True))) if spans else None
    return Evidence(pairs.of(scale), listings, _accepts(rows), stretches, mutual, len(runs), aware)


def _new_debates(run: DebateRun) -> pd.Series:
    """How many debates of each row of the tally are evidence. Under frozen chance, a repeat is none."""
    tally = run.tally
    if chance.of(run.conditions) == chance.FRESH or (run.states == "none" and not run.marks_repeats):
        return tally["count"]
    if run.marks_repeats:
        return tally["count"] * (1 - tally["repeated"])
    # Without names, a debate counts by the chance that its two agents have not met before.
    partners = 2 * run.conditions["links"] if "links" in run.conditions else run.conditions["agents"] - 1
    unmet = (1 - 1 / partners) ** np.arange(max(run.sweeps, tally["sweep"].max() + 1))
    return tally["count"] * (unmet.mean() if run.states == "average" else unmet[tally["sweep"]])


def _accepts(rows: pd.DataFrame) -> Accepts:
    accepted = rows["new"] * rows["discussant_step"].isin([Seen.TOWARD, Seen.LABEL_ACCEPT])
    keys = ["pair", "run", "neighbourhood"]
    sums = rows.assign(accepted=accepted).groupby(keys)[["accepted", "new"]].sum().reset_index()
    return Accepts(*(sums[name].to_numpy() for name in ("pair", "neighbourhood", "accepted", "new")))


def _listings(scale: Scale, table: pd.DataFrame, debates: NDArray) -> Listings:
    around, discussant, opponent, first, second = (table[name].to_numpy()[:, None] for name in LISTING)
    cell = discussant[:, 0], opponent[:, 0]
    discussant_after, opponent_after = steps.settled(scale)
    own = steps.seen_step(scale, discussant, opponent, discussant_after[cell])
    other = steps.seen_step(scale, opponent, discussant, opponent_after[cell])
    is_label = first >= Seen.LABEL_ACCEPT
    possible = (own == first) | ((first == Seen.NOT_TOWARD) & (own != Seen.TOWARD)) | is_label
    possible &= (other == second) | (second == Seen.UNLISTED)
    return Listings(around[:, 0], *cell, possible, debates, np.where(is_label, first - Seen.LABEL_ACCEPT, -1)[:, 0])


def _stretches(run: DebateRun, rows: pd.DataFrame, listings: int) -> Iterator[Stretches]:
    if len(run.shares) < 2:
        return
    at_or_below = np.cumsum(run.shares, axis=1)[:, :-1] * run.conditions["agents"]
    by_sweep = np.zeros((len(run.shares) + 1, listings))
    np.add.at(by_sweep, (rows["sweep"], rows["listing"]), rows["count"])
    begin = 0
    for end in range(1, len(run.shares)):
        debates = by_sweep[begin:end].sum(axis=0)
        if debates.sum() >= _DEBATES_PER_STRETCH or end == len(run.shares) - 1:
            # A sweep's discussants already show about half of that sweep's moves by opponents.
            lead = (by_sweep[end] - by_sweep[begin]) / 2 if run.states == "discussants" else 0
            yield Stretches(debates, debates + lead, at_or_below[begin] - at_or_below[end])
            begin = end
