"""Fits who drops whom, where the edges differ between sweeps. Any law of the view protocol gets this beside it."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import choices, fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError
from doxasim.libraries import sparse, special
from doxasim.notices import Notice
from doxasim.records import files, panels, ties
from doxasim.records.debates import UNKNOWN
from doxasim.records.runs import SocietyRun
from doxasim.records.ties import Age, Ties
from doxasim.scales.scale import Scale
from doxasim.surrogate.rewiring import Rewiring

AGES = [age.name.lower() for age in Age]
_MAIN_SPREAD, _GUESS = 4.0, 0.7
# On a longer scale, pairs of opinions have no effects of their own.
_MOST_DETAILED = 11
# The share of new ties that may be no replacements before the user is told.
_MOST_UNEXPLAINED = 0.1
_LIKENESSES = np.linspace(0, 1, 1001)


class _Change(NamedTuple):
    """From one sweep's ties to the next one's."""

    before: Ties
    dropped: NDArray
    made: Ties
    opinions: NDArray
    fitted: NDArray
    """Which agents' decisions may be fitted."""


def add_to(fit: xr.DataTree, runs: Sequence[SocietyRun], seed: int) -> None:
    changes = [change for run in runs for change in _changes(run)]
    if not any(change.dropped.any() or len(change.made.age) for change in changes):
        return
    scale, keeper, rng = runs[0].scale, _keeper(changes), np.random.default_rng([seed, 3])
    changes = [_of_fitted_keepers(change, keeper) for change in changes]
    posterior = fit["posterior"].to_dataset()
    shape = posterior.sizes["chain"], posterior.sizes["draw"]
    dropped, made = sum(change.dropped.sum() for change in changes), sum(len(change.made.age) for change in changes)
    replaced = min(made, dropped)
    drop = _drop_chances(changes, scale, keeper, shape[0] * shape[1], rng)
    counted = _counted(changes, scale).sum(axis=-1)
    alike = scale.sides[:, None] == scale.sides
    by_draw = {
        "drops_same_side": (drop * counted * alike).sum(axis=(1, 2, 3)) / max(1, (counted * alike).sum()),
        "drops_other_side": (drop * counted * ~alike).sum(axis=(1, 2, 3)) / max(1, (counted * ~alike).sum()),
        "replaces": rng.beta(replaced + 0.5, dropped - replaced + 0.5, len(drop)),
        "seeks_likeness": rng.choice(_LIKENESSES, len(drop), p=_likeness(changes)),
    }
    shown = xr.Dataset({name: (("chain", "draw"), values.reshape(shape)) for name, values in by_draw.items()})
    table = ("chain", "draw", "age", "speaker", "listener"), drop.reshape(*shape, *drop.shape[1:]).astype(np.float32)
    coords = {"age": AGES, "speaker": scale.coordinate, "listener": scale.coordinate}
    fit["posterior"] = posterior.merge(shown).assign(drops=table).assign_coords(coords)
    fit["summary"] = xr.concat([fit["summary"].to_dataset(), fit_files.summarise(shown)], "parameter")
    fit.attrs["keeper"] = keeper
    if made - replaced > _MOST_UNEXPLAINED * made:
        text = (
            f"The runs make {made:,} ties and drop {dropped:,}. A forecast makes a tie only in place of a dropped "
            "one, so its network does not grow."
        )
        files.put_notices(fit, [*files.notices_of(fit), Notice("growing-network", text)])


def of_fit(fit: Fit, draws: Draws, likeness: float | None = None) -> Rewiring | None:
    """`likeness` replaces the fitted one."""
    if not fit.rewires:
        return None
    drawn = fit.draws(draws.number, draws.seed)
    seeks = drawn["seeks_likeness"] if likeness is None else np.full(draws.number, likeness)
    drop, replace, seeks = (values.astype(np.float32) for values in (drawn["drops"], drawn["replaces"], seeks))
    return Rewiring(drop, replace, seeks, fit.tree.attrs["keeper"])


def _changes(run: SocietyRun) -> list[_Change]:
    along, held = panels.ties_of(run), panels.opinions(run)
    if along is None or not ties.are_by_sweep(run.tables.tie):
        return []
    listed, changes = set(np.unique(run.tables.tie["sweep"])), []  # type: ignore[index]
    for sweep, (before, after) in enumerate(pairwise(along)):
        if {sweep, sweep + 1} <= listed:
            known = held[sweep] != UNKNOWN
            before, after = (own.take(known[own.speaker] & known[own.listener]) for own in (before, after))
            dropped = ~np.isin(before.codes(), after.codes())
            changes.append(
                _Change(before, dropped, after.take(after.age == Age.NEW), held[sweep], panels.fitted_agents(run))
            )
    return changes


def _keeper(changes: Sequence[_Change]) -> str:
    """The end whose number of ties changes less. Where nothing is replaced, that makes no difference."""
    ways = {bool(change.before.both_ways) for change in changes}
    if len(ways) > 1:
        raise InputError("Ties change in directed runs and in undirected ones. Fit the two kinds apart.")
    if ways == {True}:
        return "either"

    def unevenness(end: str) -> int:
        total = 0
        for before, dropped, made, opinions, _ in changes:
            lost, gained = (
                np.bincount(getattr(own, end), minlength=len(opinions)) for own in (before.take(dropped), made)
            )
            total += np.abs(lost - gained).sum()
        return total

    return min(("listener", "speaker"), key=unevenness)


def _of_fitted_keepers(change: _Change, keeper: str) -> _Change:
    def kept(own: Ties) -> NDArray:
        return change.fitted[own.listener if keeper == "listener" else own.speaker]

    old = kept(change.before)
    return change._replace(
        before=change.before.take(old), dropped=change.dropped[old], made=change.made.take(kept(change.made))
    )


def _counted(changes: Sequence[_Change], scale: Scale) -> NDArray:
    """Ties by (age, speaker's opinion, listener's opinion, kept or dropped)."""
    counts = np.zeros((len(Age), scale.size, scale.size, 2))
    for before, dropped, _, opinions, _ in changes:
        np.add.at(counts, (before.age, opinions[before.speaker], opinions[before.listener], dropped * 1), 1)
    return counts


def _drop_chances(
    changes: Sequence[_Change], scale: Scale, keeper: str, number: int, rng: np.random.Generator
) -> NDArray:
    """By (draw, age, speaker's opinion, listener's opinion). Rare pairs borrow from those as far apart."""
    age, one, other = np.indices((len(Age), scale.size, scale.size)).reshape(3, -1)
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
    made = choices.Choices(design, sparse.eye_array(sum(sizes), format="csr"), _counted(changes, scale).reshape(-1, 2))
    learnt = np.arange(len(sizes)) >= len(main)
    groups = choices.Groups(np.repeat(np.arange(len(sizes)), sizes), np.where(learnt, _GUESS, _MAIN_SPREAD), learnt)
    effects = choices.fit(made, groups, "Fitting who drops whom").draws(number, rng)
    return special.expit(effects @ design[1::2].T).reshape(number, len(Age), scale.size, scale.size)


def _likeness(changes: Sequence[_Change]) -> NDArray:
    """The posterior of `Rewiring.likeness` at `_LIKENESSES`, under a flat prior."""
    height = np.zeros(len(_LIKENESSES))
    for _, _, made, opinions, _ in changes:
        census = np.bincount(opinions[opinions != UNKNOWN])
        own, other = opinions[made.speaker], opinions[made.listener]
        # How many times likelier a tie between equals is under likeness than by luck. Any other tie is impossible.
        odds = np.where(own == other, (census.sum() - 1) / np.maximum(census[own] - 1, 1), 0)
        distinct, times = np.unique(odds, return_counts=True)
        height += np.log(np.maximum(1 + _LIKENESSES[:, None] * (distinct - 1), 1e-300)) @ times
    return special.softmax(height)
