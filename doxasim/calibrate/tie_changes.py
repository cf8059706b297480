"""Fits who drops whom, where the ties differ between sweeps. A fit of any law and protocol then holds this too."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import choices, fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError
from doxasim.libraries import sparse, special
from doxasim.notices import Notice
from doxasim.records import files, ties
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment, Run
from doxasim.records.ties import Age
from doxasim.scales.scale import Scale
from doxasim.surrogate.rewiring import Rewiring

AGES = [age.name.lower() for age in Age]
_DROPPED, _KEPT, _MADE = -1, 0, 1
_MAIN_SPREAD, _GUESS = 4.0, 0.7
# On a longer scale, pairs of opinions have no effects of their own.
_MOST_DETAILED = 11
# The share of new ties that may be no replacements before the user is told.
_MOST_UNEXPLAINED = 0.1
_LIKENESSES = np.linspace(0, 1, 1001)


def add_to(fit: xr.DataTree, data: Experiment, seed: int) -> None:
    """Add the posterior of how ties change to a fit, if any tie does change in its data."""
    by_sweep = [table for run in (*data.runs, *data.societies) for table in _changes(run)]
    if not any(table["change"].any() for table in by_sweep):
        return
    changes = pd.concat(by_sweep, keys=range(len(by_sweep)), names=["step"])
    scale, keeper, rng = data.scale, _keeper(changes), np.random.default_rng([seed, 3])
    changes = changes[~changes["listener_held_out" if keeper == "listener" else "speaker_held_out"]]
    old, new = changes[changes["change"] != _MADE], changes[changes["change"] == _MADE]
    counts = np.zeros((len(Age), scale.size, scale.size, 2))
    np.add.at(counts, (old["age"], old["speaker_opinion"], old["listener_opinion"], -old["change"]), 1)
    dropped, made = int(counts[..., 1].sum()), len(new)
    shape, replaced = (fit["posterior"].sizes["chain"], fit["posterior"].sizes["draw"]), min(made, dropped)
    drop = _drop_chances(counts, scale, keeper, shape[0] * shape[1], rng).reshape(*shape, *counts.shape[:-1])
    alike = counts.sum(axis=-1) * (scale.sides[:, None] == scale.sides)
    unlike = counts.sum(axis=-1) - alike
    by_draw = {
        "drops_same_side": np.tensordot(drop, alike, 3) / max(1, alike.sum()),
        "drops_other_side": np.tensordot(drop, unlike, 3) / max(1, unlike.sum()),
        "replaces": rng.beta(replaced + 0.5, dropped - replaced + 0.5, shape),
        "seeks_likeness": rng.choice(_LIKENESSES, shape, p=_likeness(new["odds"].to_numpy())),
    }
    shown = xr.Dataset({name: (("chain", "draw"), values) for name, values in by_draw.items()})
    coords = {"age": AGES, "speaker": scale.coordinate, "listener": scale.coordinate}
    fit_files.add_draws(fit, shown, drops=xr.DataArray(drop.astype(np.float32), coords, ("chain", "draw", *coords)))
    fit.attrs["keeper"] = keeper
    if made - replaced > _MOST_UNEXPLAINED * made:
        text = (
            f"The runs make {made:,} ties and drop {dropped:,}. A forecast makes a tie only in place of a dropped "
            "one, so its network does not grow."
        )
        files.put_notices(fit, [*files.notices_of(fit), Notice("growing-network", text)])


def from_fit(fit: Fit, draws: Draws, likeness: float | None = None) -> Rewiring | None:
    """Return draws of how a fit's ties change, or None if they do not. `likeness` replaces the fitted one."""
    if not fit.rewires:
        return None
    drawn = fit.draws(draws.number, draws.seed)
    seeks = drawn["seeks_likeness"] if likeness is None else np.full(draws.number, likeness)
    drop, replace, seeks = (values.astype(np.float32) for values in (drawn["drops"], drawn["replaces"], seeks))
    return Rewiring(drop, replace, seeks, fit.tree.attrs["keeper"])


def _changes(run: Run) -> Iterator[pd.DataFrame]:
    """For each two successive sweeps that list their ties, yield one row for each tie that is in either."""
    if run.ties is None or run.roster is None or not ties.are_by_sweep(run.ties):
        return
    points, listed = run.opinions(), set(np.unique(run.ties["sweep"]))
    held_out = np.zeros(points.shape[1], bool) if run.roster.held_out is None else run.roster.held_out
    for sweep, (before, after) in enumerate(pairwise(ties.by_sweep(run.ties, len(points)))):
        if {sweep, sweep + 1} <= listed:
            known, held = points[sweep] != UNKNOWN, run.grid.stance_of(points[sweep])
            made, census = after.take(after.age == Age.NEW), np.bincount(held[known], minlength=run.scale.size)
            change = np.where(np.isin(before.codes(), after.codes()), _KEPT, _DROPPED)
            both = before.joined(made)
            table = {"change": np.append(change, np.full(len(made.age), _MADE)), **both._asdict()}
            for end, agent in ("speaker", both.speaker), ("listener", both.listener):
                table |= {f"{end}_opinion": held[agent], f"{end}_held_out": held_out[agent]}
            # How many times likelier a tie between equals is under likeness than by luck. Any other is impossible.
            odds = (census.sum() - 1) / np.maximum(census[held[both.speaker]] - 1, 1)
            table["odds"] = odds * (held[both.speaker] == held[both.listener])
            yield pd.DataFrame(table)[known[both.speaker] & known[both.listener]]


def _keeper(changes: pd.DataFrame) -> str:
    """Name the end of a tie that stays when it is replaced, which is the one whose number of ties changes less."""
    if changes["both_ways"].all():
        return "either"
    if changes["both_ways"].any():
        raise InputError("Ties change in directed runs and in undirected ones. Fit the two kinds apart.")
    return min(("listener", "speaker"), key=lambda end: changes.groupby(["step", end])["change"].sum().abs().sum())


def _drop_chances(counts: NDArray, scale: Scale, keeper: str, number: int, rng: np.random.Generator) -> NDArray:
    """Draw each cell's probability that a tie is dropped, by (draw, cell), from a hierarchical logistic model.

    `counts` has the ties by (age, speaker's opinion, listener's opinion, kept or dropped).
    """
    age, one, other = np.indices(counts.shape[:-1]).reshape(3, -1)
    if keeper == "either":
        one, other = np.minimum(one, other), np.maximum(one, other)
    across, gap = (scale.sides[one] != scale.sides[other]) * 1, scale.gap(one, other)
    main, pooled = [0 * age, age, across], [gap, one, other, age * 2 + across]
    if scale.size <= _MOST_DETAILED:
        pooled += [one * scale.size + other, (age * scale.size + one) * scale.size + other]
    sizes = [labels.max() + 1 for labels in main + pooled]
    numbers = np.column_stack(main + pooled) + np.cumsum([0, *sizes[:-1]])
    # The option of keeping a tie has no terms.
    values = np.broadcast_to(np.array([0.0, 1.0])[:, None], (len(age), 2, len(sizes)))
    design = choices.design_of(np.broadcast_to(numbers[:, None], values.shape), values, sum(sizes))
    made = choices.Choices(design, sparse.eye_array(sum(sizes), format="csr"), counts.reshape(-1, 2))
    learnt = np.arange(len(sizes)) >= len(main)
    groups = choices.Groups(np.repeat(np.arange(len(sizes)), sizes), np.where(learnt, _GUESS, _MAIN_SPREAD), learnt)
    return special.expit(choices.fit(made, groups, "Fitting who drops whom").draws(number, rng) @ design[1::2].T)


def _likeness(odds: NDArray) -> NDArray:
    """Return the posterior of `Rewiring.likeness` at `_LIKENESSES`, under a flat prior, from each new tie's odds."""
    distinct, times = np.unique(odds, return_counts=True)
    return special.softmax(np.log(np.maximum(1 + _LIKENESSES[:, None] * (distinct - 1), 1e-300)) @ times)
