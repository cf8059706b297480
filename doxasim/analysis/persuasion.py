"""Who persuades whom: how often a discussant steps toward its opponent, in real runs or simulated ones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.analysis import significance
from doxasim.errors import InputError, require_choice
from doxasim.libraries import stats
from doxasim.notices import Notice
from doxasim.protocols.steps import NEIGHBOURHOODS, STEPS
from doxasim.records import conditions, files
from doxasim.records.debates import ListedStep
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import Scale

ALL = "all"
_USUAL = ("model", "aware", "homophily")
# NumPy's hypergeometric generator takes no more.
_MOST_DEBATES = 10**9 - 1
_MOVED = {ListedStep.TOWARD: 0, ListedStep.LABEL_ACCEPT: 0, ListedStep.AWAY: 1, ListedStep.LABEL_REJECT: 1}
_STEP = np.array([_MOVED.get(seen, 2) for seen in ListedStep])


class Counts(NamedTuple):
    """The debates of each run, counted by both agents' opinions and by the discussant's step."""

    unequal: NDArray
    """(run, class, discussant, opponent, step). The last class is for debates whose neighbourhood is unknown."""
    debates: NDArray
    """The number of debates in each run, with those between equals."""
    signed: NDArray
    """Whether each run lists the sign of every step."""
    conditions: pd.DataFrame
    scale: Scale


def analyse(source: Experiment | xr.Dataset, by: Sequence[str] | None, seed: int) -> xr.Dataset:
    """Tabulate and test the steps in real data or in a forecast's tally, pooled and for each value of `by`."""
    is_simulated = isinstance(source, xr.Dataset) and source.attrs["kind"] == "run"
    counts, notices = _simulated(source) if is_simulated else _observed(Experiment.load(source))  # type: ignore[arg-type]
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
        notices.append(Notice("one-run", "The interval on the drift compares whole runs, so one run gives none."))
    if mixed := [key for key in ("model", "aware") if key in stated and stated[key].nunique() > 1]:
        text = f"The pooled figures mix several values of {' and '.join(mixed)}. Choose one with --where."
        notices.append(Notice("pooled-models", text))
    if not counts.scale.ordered:
        text = f"Choices have no order. Here high stands for {counts.scale.labels[-1]}, and low for any other choice."
        notices.append(Notice("sides-of-choices", text))
    result.attrs.update({name: float(result[name][0]) for name in ("low_to_high", "high_to_low", "drift")})
    inputs = {"data": files.fingerprint(counts.unequal)}
    return files.stamp(
        result, "transitions", seed=seed, settings={"by": keys}, inputs=inputs, notices=notices, scale=counts.scale
    )


def _observed(data: Experiment) -> tuple[Counts, list[Notice]]:
    """Count the steps of real runs."""
    scale, listed = data.scale, np.array([run.tallies.discussant_steps for run in data.runs])
    unequal = np.zeros((len(data), len(NEIGHBOURHOODS) + 1, scale.size, scale.size, len(STEPS)), dtype=np.int64)
    for counted, run in zip(unequal, data.runs, strict=True):
        if run.tallies.moves is None:
            raise InputError(f"Under the {data.protocol.name} protocol, no agent steps toward one opponent.")
        columns = ["neighbourhood", "discussant", "opponent", "discussant_step", "count"]
        around, own, other, seen, count = run.tallies.moves[columns].to_numpy().T
        # An unknown neighbourhood is -1, and so falls into the last class.
        np.add.at(counted, (around, own, other, _STEP[seen]), count * (own != other))
    text = "The data list labels and not steps, so an accept label counts as toward."
    counts = Counts(
        unequal, np.array([run.meetings for run in data.runs]), listed == "observed", data.conditions, scale
    )
    return counts, [Notice("labels", text)] if "labels" in listed else []


def _simulated(run: xr.Dataset) -> tuple[Counts, list[Notice]]:
    """Count the steps of a forecast, with each draw as a run."""
    if "tally" not in run:
        raise InputError("This run did not count its debates. Simulate a fit of debates with --tally.")
    debates = int(run["group_agents"].sum()) * (run.sizes["sweep"] - 1)
    draws = min(run.sizes["draw"], _MOST_DEBATES // debates)
    if not draws:
        raise InputError(f"The tests take at most {_MOST_DEBATES:,} debates, and one draw has {debates:,}.")
    tally = run["tally"].values[:draws].astype(np.int64)
    unequal = np.zeros((draws, len(NEIGHBOURHOODS) + 1, *tally.shape[-3:]), dtype=np.int64)
    unequal[:, slice(-1) if "neighbourhood" in run.dims else -1] = tally
    notices = [Notice("simulated", "These debates are simulated.")]
    if draws < run.sizes["draw"]:
        notices.append(Notice("partly-read", f"The first {draws} draws are read."))
    signed, no_conditions = np.ones(draws, dtype=bool), pd.DataFrame(index=range(draws))
    return Counts(unequal, np.full(draws, debates), signed, no_conditions, files.scale_of(run)), notices


def _group(counts: Counts, rows: NDArray, rng: np.random.Generator) -> xr.Dataset:
    """Tabulate and test the steps of these runs, by neighbourhood, for each pair of opinions and each pair of sides."""
    scale, by_class = counts.scale, counts.unequal[rows].sum(axis=0)
    pooled = by_class.sum(axis=0)
    toward, away = pooled[..., 0], pooled[..., 1]
    if scale.ordered and counts.signed[rows].all():
        up = np.less.outer(scale.values, scale.values)
        kinds = np.stack([up, up.T], axis=-1)
        steps = np.array([toward[up].sum() + away[up.T].sum(), toward[up.T].sum() + away[up].sum()])
        total = int(counts.debates[rows].sum())
    else:
        kinds = np.ones((scale.size, scale.size, 1), dtype=bool)
        steps = np.array([toward.sum()])
        total = int(pooled.sum())

    def tested(cells: NDArray, merge: NDArray, prefix: str, dims: tuple[str, str]) -> xr.Dataset:
        """Tabulate and test the steps toward the opponent, after the matrix `merge` has pooled the opinions."""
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

    classes = {ALL: pooled}
    if counts.unequal[:, :-1].any():
        classes |= dict(zip(NEIGHBOURHOODS, by_class[:-1], strict=True))
    # High is above the middle of the scale, or the last of the choices. All others count as low.
    high, tables = scale.sides == scale.sides[-1], []
    for cells in classes.values():
        by_opinion = tested(cells, np.eye(scale.size, dtype=int), "", ("discussant", "opponent"))
        by_side = tested(cells, np.array([~high, high], dtype=int), "side_", ("discussant_side", "opponent_side"))
        tables.append(by_opinion.merge(by_side))
    result = xr.concat(tables, "neighbourhood").assign_coords(
        neighbourhood=list(classes),
        discussant=scale.coordinate,
        opponent=scale.coordinate,
        discussant_side=["low", "high"],
        opponent_side=["low", "high"],
    )
    return result.assign(_drift(counts.unequal[rows].sum(axis=1), high) | {"runs": len(rows)})


def _drift(by_run: NDArray, is_high: NDArray) -> dict[str, float]:
    """Return P(toward) from low to high, less that from high to low, with a 95% interval.

    The interval is Student's, on the jackknife over whole runs. A bootstrap is far too narrow with few runs.
    """
    upward = np.outer(~is_high, is_high)
    crossing = np.stack([by_run[:, upward].sum(axis=1), by_run[:, upward.T].sum(axis=1)], axis=1)
    crossing = crossing[crossing.any(axis=(1, 2))]
    runs, total = len(crossing), crossing.sum(axis=0)
    up, down = _toward(total)
    margin = np.nan
    if runs > 1:
        up_without, down_without = _toward(total - crossing).T
        between_runs = (runs - 1) * np.var(up_without - down_without)
        # A few runs can agree by chance more closely than their debates' own noise allows.
        within_runs = np.sum(np.array([up * (1 - up), down * (1 - down)]) / np.maximum(total.sum(axis=-1), 1))
        margin = stats.t.ppf(0.975, runs - 1) * np.sqrt(np.maximum(between_runs, within_runs))
    low, high = np.clip([up - down - margin, up - down + margin], -1, 1)
    return {"low_to_high": up, "high_to_low": down, "drift": up - down, "drift_low": low, "drift_high": high}


def _toward(steps: NDArray) -> NDArray:
    """Return the share of steps toward, from counts of `STEPS` on the last axis, or NaN where there is no debate."""
    debates = steps.sum(axis=-1)
    return steps[..., 0] / np.where(debates, debates, np.nan)
