"""Any result as tidy tables, with one observation in each row, and those tables as files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice, require_memory
from doxasim.records import files
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment, Run
from doxasim.records.kept_graph import KeptGraph

SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
EVERYONE = "everyone"
# The variable whose table comes first, by kind of result.
_FIRST = {
    "accuracy": "vote_accuracy",
    "comparison": "elpd",
    "contrast": "difference",
    "designs": "vote_accuracy",
    "finetune": "eval_loss",
    "hysteresis": "share",
    "loop": "mean",
    "placements": "median",
    "plan": "width",
    "ranking": "crps",
    "robustness": "mean",
    "sweep": "probability",
    "tipping": "flip_chance",
    "transitions": "probability",
    "validation": "crps",
}
# Long tables that number their runs, agents and opinions. `_rows_of_runs` gives them in the user's words.
_CODED = (
    "graph_",
    "source_",
    "tally_",
    "log_",
    "edge_",
    "member_",
    "person_",
    "tie_",
    "held_",
    "probe_",
    "joined_",
    "shown_",
)
_ROWS_IN_A_SHEET = 2**20 - 1
_BYTES_PER_ROW = 300


def table(result: files.Stored, name: str | None = None) -> pd.DataFrame:
    """Return the result's table of this name, or by default its first. The last column names the scale."""
    makers = _makers(result)
    if name is not None:
        require_choice("table", name, makers)
    rows = makers[name or next(iter(makers))]()
    # A fit's draws stay a plain matrix of numbers.
    if "scale" not in result.attrs or (isinstance(result, xr.DataTree) and name == "draws"):
        return rows
    return rows.assign(opinion_scale=str(files.scale_of(result)))


def _makers(result: files.Stored) -> dict[str, Callable[[], pd.DataFrame]]:
    """Return, by its name, a function that makes each table that the result has."""
    if isinstance(result, xr.DataTree):
        posterior = result["posterior"].to_dataset()
        summary = result["summary"].to_dataset()
        return {"parameters": partial(_long, summary), "draws": partial(_draws, posterior, summary)}
    by_dims: dict[tuple, list[str]] = {}
    first = _FIRST.get(result.attrs["kind"], "shares" if "shares" in result else "opinion")
    for name in sorted(map(str, result.data_vars), key=lambda name: name not in (first, "outcome")):
        if result[name].ndim and not name.startswith(_CODED):
            by_dims.setdefault(result[name].dims, []).append(name)
    makers: dict[str, Any] = {names[0]: partial(_long, result[names]) for names in by_dims.values()}
    if "states" in result:
        makers["runs"] = makers.pop(by_dims[result["states"].dims][0])
        listed = {"meetings": ("log_run", _meetings), "opinions": ("held_run", _opinions)}
        listed |= {"probes": ("probe_run", _probes), "committed": ("joined_run", _committed)}
        listed["exposures"] = "shown_run", _exposures
        return makers | {
            name: partial(_rows_of_runs, result, rows) for name, (x, rows) in listed.items() if x in result
        }
    if result.attrs["kind"] != "run":
        return makers
    of_run = {"shares": partial(_shares, result), "draws": makers.pop("outcome")}
    if ("draw", "sweep") in by_dims:
        of_run["sweeps"] = makers.pop(by_dims["draw", "sweep"][0])
    of_run["agents"] = lambda: KeptGraph.from_forecast(result).changes()
    return of_run | {name: makers[name] for name in ("opinions", "tally") if name in makers}


def _long(part: xr.Dataset) -> pd.DataFrame:
    """Turn variables of the same dimensions into a table, with words in place of codes."""
    dims = list(next(iter(part.data_vars.values())).dims)
    require_memory("This table", _BYTES_PER_ROW * np.prod([part.sizes[dim] for dim in dims], dtype=float))
    rows = part.to_dataframe(dims).reset_index()
    for name, values in part.data_vars.items():
        if "flag_meanings" in values.attrs and values.dtype.kind in "iu":
            words = values.attrs["flag_meanings"].split()
            codes = np.ravel(values.attrs.get("flag_values", range(len(words)))).tolist()
            rows[name] = rows[name].map(dict(zip(codes, words, strict=True)))
    return rows


def _draws(posterior: xr.Dataset, summary: xr.Dataset) -> pd.DataFrame:
    """Return a row for each posterior draw, with a column for each parameter of the summary."""
    names, shown = summary["parameter"].values.tolist(), dict[str, np.ndarray]()
    for variable in dict.fromkeys(name.partition("[")[0] for name in names):
        draws = posterior[variable].values.reshape(posterior.sizes["chain"] * posterior.sizes["draw"], -1)
        shown |= dict(zip([name for name in names if name.partition("[")[0] == variable], draws.T, strict=True))
    index = pd.MultiIndex.from_product([posterior["chain"].values, posterior["draw"].values], names=["chain", "draw"])
    return pd.DataFrame(shown, index).reset_index()


def group_labels(run: xr.Dataset) -> tuple[str, ...]:
    """Return the user's labels of a forecast's groups, from the largest."""
    return tuple(map(str, run.coords.get("group_label", run["group"]).values))


def _shares(run: xr.Dataset) -> pd.DataFrame:
    """Return a forecast's shares by draw, sweep and group. Only the group of everyone has baseline shares too."""
    labels = group_labels(run)
    present = np.flatnonzero(run["group_agents"].values)
    whole = run[[name for name in ("shares", "baseline_shares", "free_shares") if name in run]]
    parts = [_long(whole).assign(group=EVERYONE, agents=int(run["group_agents"].sum()))]
    for group in present if len(present) > 1 else ():
        own = run["group_shares"].isel(group=group, drop=True).to_dataset(name="shares")
        parts.append(_long(own).assign(group=labels[group], agents=int(run["group_agents"][group])))
    rows = pd.concat(parts).sort_values(["draw", "sweep"], kind="stable", ignore_index=True)
    rows = rows.rename(columns=lambda name: name.replace("shares", "share"))
    rows = rows.merge(_long(run[["outcome"]].reset_coords(drop=True)), on="draw")
    leading = ["draw", "sweep", "group", "opinion", "share"]
    return rows[leading + [name for name in rows if name not in leading]]


def _rows_of_runs(data: xr.Dataset, columns_of: Callable[[Run], dict]) -> pd.DataFrame:
    """Put end to end the rows of all real runs that list single meetings or answers."""
    runs = [run for run in Experiment.load(data).runs if not run.tallies.only_counted]
    listed = ((run.name, columns_of(run)) for run in runs)
    return pd.concat([pd.DataFrame({"run": name} | columns) for name, columns in listed if columns], ignore_index=True)


def _by_opinion(run: Run, prefix: str, values: NDArray) -> dict:
    return {f"{prefix}_{label}": column for label, column in zip(run.scale.labels, values.T, strict=True)}


def _probes(run: Run) -> dict:
    """Return a row for each situation whose answers were counted."""
    if run.counts is None:
        return {}
    own, heard, chose = run.counts
    return {"opinion": _as_written(run, own)} | _by_opinion(run, "heard", heard) | _by_opinion(run, "chose", chose)


def _committed(run: Run) -> dict:
    """Return a row for each change of the committed agents who stood beside a run."""
    return {"sweep": run.joiners.sweep} | _by_opinion(run, "committed", run.joiners.agents) if run.joiners else {}


def _exposures(run: Run) -> dict:
    """Return a row for each post that an agent was shown."""
    if (posts := run.exposures) is None or run.roster is None:
        return {}
    names = {key: np.append(run.roster.name, "")[posts[key]] for key in ("agent", "source")}
    return {"sweep": posts["sweep"] + 1} | names | {"source_opinion": _as_written(run, posts["opinion"])}


def _as_written(run: Run, indices: NDArray, exact: NDArray | None = None) -> pd.Series:
    """Turn the indices of opinions into the user's numbers or words, or into any `exact` values."""
    values = run.scale.coordinate[indices]
    values = values if exact is None else np.where(np.isnan(exact), values, exact)
    return pd.Series(values).convert_dtypes().mask(indices == UNKNOWN)


def _meetings(run: Run) -> dict:
    """Return a row for each meeting. An agent who holds no opinion between meetings has only what it said."""
    answers = run.answers
    assert answers is not None
    rows = {"sweep": pd.Series(answers.sweep, dtype="Int64").mask(answers.sweep == UNKNOWN)}
    for seat, role in enumerate(run.protocol.roles):
        listed = (answers.before, answers.exact_before), (answers.after, answers.exact_after)
        before, after = (_as_written(run, own[:, seat], None if x is None else x[:, seat]) for own, x in listed)
        rows |= {role: run.roster.name[answers.agent[:, seat]]} if run.roster and answers.names_agents else {}
        holds = run.protocol.memory.holds_opinion
        rows |= {f"{role}_opinion": before, f"{role}_after": after} if holds else {f"{role}_opinion": after}
    return rows


def _opinions(run: Run) -> dict:
    """Return a row for each start and each answer of agents who answer alone."""
    if run.roster is None or run.counts is not None:
        return {}
    sweep, agent, opinion = run.stated_opinions()
    assert run.answers is not None
    exact = np.full(len(sweep), np.nan)
    if run.roster.exact is not None:
        exact[sweep == 0] = run.roster.exact[agent[sweep == 0]]
    if run.answers.exact_after is not None:
        exact[sweep > 0] = run.answers.exact_after[:, 0]
    written = _as_written(run, opinion, exact if run.scale.is_slider else None)
    return {"sweep": sweep, "agent": run.roster.name[agent], "opinion": written}


def defused(rows: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before any text that starts like a formula, so that no spreadsheet runs it."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    texts = {name: column.map(cell) for name, column in rows.items() if not pd.api.types.is_numeric_dtype(column)}
    safe = rows.copy()
    for name, column in texts.items():
        safe[name] = column
    return safe.rename(columns=cell)


def write(rows: pd.DataFrame, path: files.PathLike) -> None:
    """Write a table as CSV, TSV, Parquet or a workbook, as the path's suffix says."""
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx" and len(rows) > _ROWS_IN_A_SHEET:
        raise InputError(f"A sheet cannot hold {len(rows):,} rows. Write {Path(path).stem}.csv or .parquet.")
    with files.atomic(path) as scratch:
        if suffix == ".parquet":
            rows.to_parquet(scratch, index=False)
        elif suffix == ".xlsx":
            with scratch.open("wb") as file:
                defused(rows).to_excel(file, index=False, engine="openpyxl")
        else:
            defused(rows).to_csv(scratch, sep="\t" if suffix == ".tsv" else ",", index=False)
