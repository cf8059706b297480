"""Who persuades whom: how often a discussant steps toward its opponent, in real runs or simulated ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import significance
from doxasim.errors import InputError, require_choice
from doxasim.records import conditions, files, units
from doxasim.records.debates import NO_NEIGHBOURHOOD, Seen
from doxasim.records.scale import HIGH, LEVELS, NEIGHBOURHOODS, OPINIONS, STEPS

ALL = "all"
SIDES = ["low", "high"]
_USUAL = ("model", "aware", "homophily")
_RESAMPLES = 2000
# NumPy's hypergeometric generator takes no more.
_MOST_DEBATES = 10**9 - 1
_STEP = {Seen.TOWARD: 0, Seen.LABEL_ACCEPT: 0, Seen.AWAY: 1, Seen.LABEL_REJECT: 1}
_UP = np.less.outer(OPINIONS, OPINIONS)
_SIDE = np.array([OPINIONS < HIGH, OPINIONS >= HIGH], dtype=int)


class Counts(NamedTuple):
    unequal: NDArray
    """(run, class, discussant, opponent, step). The last class is for debates whose neighbourhood is unknown."""
    debates: NDArray
    """Of each run, with those between equals."""
    signed: NDArray
    """Whether each run lists the sign of every step."""
    conditions: pd.DataFrame


def analyse(source: xr.Dataset, by: Sequence[str] | None, seed: int) -> xr.Dataset:
    counts, notices = _of_data(source) if source.attrs["kind"] == "debates" else _of_run(source)
    stated, rng = counts.conditions, np.random.default_rng(seed)
    keys = [key for key in _USUAL if key in stated and stated[key].nunique() > 1] if by is None else list(by)
    for key in keys:
        require_choice("condition", key, stated.columns)
    groups = {ALL: np.arange(len(stated))}
    for values, rows in sorted(stated.groupby(keys).indices.items()) if keys else ():
        groups[conditions.describe(dict(zip(keys, np.atleast_1d(values), strict=True))) or "unstated"] = rows
    result = xr.concat([_group(counts, rows, rng) for rows in groups.values()], "condition")
    result = result.assign_coords(condition=list(groups))
    if len(stated) == 1:
        notices.append("The interval on the drift resamples whole runs, so one run gives none.")
    if mixed := [key for key in ("model", "aware") if key in stated and stated[key].nunique() > 1]:
        notices.append(f"The pooled figures mix several values of {' and '.join(mixed)}. Choose one with --where.")
    result.attrs.update({name: float(result[name][0]) for name in ("low_to_high", "high_to_low", "drift")})
    inputs = {"data": files.fingerprint(counts.unequal)}
    return files.stamp(result, "transitions", seed=seed, settings={"by": keys}, inputs=inputs, notices=notices)


def _of_data(data: xr.Dataset) -> tuple[Counts, list[str]]:
    run, around, own, other, seen, count = (
        data[f"tally_{name}"].values
        for name in ("run", "neighbourhood", "discussant", "opponent", "discussant_step", "count")
    )
    unequal = np.zeros((data.sizes["run"], len(NEIGHBOURHOODS) + 1, LEVELS, LEVELS, len(STEPS)), dtype=np.int64)
    step = np.array([_STEP.get(one, 2) for one in Seen])[seen]
    np.add.at(
        unequal, (run, np.where(around == NO_NEIGHBOURHOOD, -1, around), own, other, step), count * (own != other)
    )
    listed = data["discussant_steps"].values
    notices = ["The data list labels and not steps, so an accept label counts as toward."] * ("labels" in listed)
    return Counts(unequal, data["debates"].values, listed == "observed", units.table(data)), notices


def _of_run(run: xr.Dataset) -> tuple[Counts, list[str]]:
    if "tally" not in run:
        raise InputError("This run did not count its debates. Simulate a fit of debates with --tally.")
    debates = int(run["group_agents"].sum()) * (run.sizes["sweep"] - 1)
    if not (draws := min(run.sizes["draw"], _MOST_DEBATES // debates)):
        raise InputError(f"The tests take at most {_MOST_DEBATES:,} debates, and one draw has {debates:,}.")
    tally = run["tally"].values[:draws].astype(np.int64)
    unequal = np.zeros((draws, len(NEIGHBOURHOODS) + 1, *tally.shape[-3:]), dtype=np.int64)
    unequal[:, slice(-1) if "neighbourhood" in run.dims else -1] = tally
    notices = ["These debates are simulated."] + [f"The first {draws} draws are read."] * (draws < run.sizes["draw"])
    return Counts(
        unequal, np.full(draws, debates), np.ones(draws, dtype=bool), pd.DataFrame(index=range(draws))
    ), notices


def _group(counts: Counts, rows: NDArray, rng: np.random.Generator) -> xr.Dataset:
    by_class, signed = counts.unequal[rows].sum(axis=0), counts.signed[rows].all()
    pooled, split = by_class.sum(axis=0), counts.unequal[:, :-1].any()
    toward, away = pooled[..., 0], pooled[..., 1]
    if signed:
        kinds, total = np.stack([_UP, _UP.T], axis=-1), int(counts.debates[rows].sum())
        steps = np.array([toward[_UP].sum() + away[_UP.T].sum(), toward[_UP.T].sum() + away[_UP].sum()])
    else:
        kinds, total, steps = np.ones((LEVELS, LEVELS, 1), dtype=bool), int(pooled.sum()), np.array([toward.sum()])

    def tested(cells: NDArray, merge: NDArray, prefix: str, dims: tuple[str, str]) -> xr.Dataset:
        moved = (merge @ cells[..., 0] @ merge.T).ravel()
        sizes = np.einsum("ai,ijk,bj->abk", merge, cells.sum(axis=-1)[..., None] * kinds, merge).reshape(len(moved), -1)
        exact = significance.exact_p(moved, sizes, steps, total)
        columns = {
            "toward": moved,
            "debates": sizes.sum(axis=1),
            "probability": moved / np.where(sizes.any(axis=1), sizes.sum(axis=1), np.nan),
            "p_permutation": significance.permutation_p(moved, sizes, steps, total, rng),
            "p_exact": exact,
            "p_holm": significance.holm(exact),
        }
        return xr.Dataset({prefix + name: (dims, column.reshape(len(merge), -1)) for name, column in columns.items()})

    classes = {ALL: pooled} | (dict(zip(NEIGHBOURHOODS, by_class, strict=False)) if split else {})
    tables = [
        tested(cells, np.eye(LEVELS, dtype=int), "", ("discussant", "opponent")).merge(
            tested(cells, _SIDE, "side_", ("discussant_side", "opponent_side"))
        )
        for cells in classes.values()
    ]
    labels = {"discussant": OPINIONS, "opponent": OPINIONS, "discussant_side": SIDES, "opponent_side": SIDES}
    result = xr.concat(tables, "neighbourhood").assign_coords(neighbourhood=list(classes), **labels)  # type: ignore[arg-type]
    return result.assign(_drift(counts.unequal[rows].sum(axis=1), rng) | {"runs": len(rows)})


def _drift(by_run: NDArray, rng: np.random.Generator) -> dict[str, float]:
    """P(toward) from low to high, less that from high to low, with a 95% interval that resamples whole runs."""
    crossing = np.stack([by_run[:, :HIGH, HIGH:].sum(axis=(1, 2)), by_run[:, HIGH:, :HIGH].sum(axis=(1, 2))], axis=1)
    weights = rng.multinomial(len(by_run), np.full(len(by_run), 1 / len(by_run)), _RESAMPLES)
    sums = np.tensordot(np.vstack([np.ones(len(by_run)), weights]), crossing, 1)
    up, down = (sums[..., 0] / np.where(sums.any(axis=-1), sums.sum(axis=-1), np.nan)).T
    resampled = (up - down)[1:][np.isfinite(up - down)[1:]]
    low, high = np.quantile(resampled, [0.025, 0.975]) if len(by_run) > 1 and len(resampled) else (np.nan, np.nan)
    return {
        "low_to_high": up[0],
        "high_to_low": down[0],
        "drift": up[0] - down[0],
        "drift_low": low,
        "drift_high": high,
    }
