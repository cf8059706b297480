"""Any result as tidy tables, with one observation in each row, and those tables as files."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.errors import InputError, require_choice, require_memory
from doxasim.records import files, tidy_runs
from doxasim.records.kept_graph import KeptGraph

SUFFIXES = (".csv", ".tsv", ".parquet", ".xlsx")
EVERYONE = "everyone"
# The variable whose table comes first, by kind of result.
_FIRST = {
    "comparison": "elpd",
    "dyads": "opinion",
    "finetune": "eval_loss",
    "loop": "mean",
    "ranking": "crps",
    "sweep": "probability",
    "tipping": "flip_chance",
    "transitions": "probability",
    "validation": "crps",
}
# Long tables that number their runs, agents and opinions. `tidy_runs` gives them in the user's words.
_CODED = ("graph_", "source_", "tally_", "log_", "edge_", "member_", "person_", "tie_", "held_")
_ROWS_IN_A_SHEET = 2**20 - 1
_BYTES_PER_ROW = 300


def table(result: files.Stored, name: str | None = None) -> pd.DataFrame:
    """By default the first of the result's tables. Its last column names the scale."""
    makers = _makers(result)
    if name is not None:
        require_choice("table", name, makers)
    rows = makers[name or next(iter(makers))]()
    # A fit's draws stay a plain matrix of numbers.
    if "scale" not in result.attrs or (isinstance(result, xr.DataTree) and name == "draws"):
        return rows
    return rows.assign(opinion_scale=str(files.scale_of(result)))


def _makers(result: files.Stored) -> dict[str, Callable[[], pd.DataFrame]]:
    if isinstance(result, xr.DataTree):
        posterior = result["posterior"].to_dataset()
        summary = result["summary"].to_dataset()
        return {"parameters": partial(_long, summary), "draws": partial(_draws, posterior, summary)}
    by_dims: dict[tuple, list[str]] = {}
    first = _FIRST.get(result.attrs["kind"], "shares")
    for name in sorted(map(str, result.data_vars), key=lambda name: name not in (first, "outcome")):
        if result[name].ndim and not name.startswith(_CODED):
            by_dims.setdefault(result[name].dims, []).append(name)
    makers: dict[str, Any] = {names[0]: partial(_long, result[names]) for names in by_dims.values()}
    if "states" in result:
        makers["runs"] = makers.pop("states")
        return makers | tidy_runs.makers(result)
    if result.attrs["kind"] != "run":
        return makers
    of_run = {"shares": partial(_shares, result), "draws": makers.pop("outcome")}
    if ("draw", "sweep") in by_dims:
        of_run["sweeps"] = makers.pop(by_dims["draw", "sweep"][0])
    of_run["agents"] = lambda: KeptGraph.of(result).changes()
    return of_run | {name: makers[name] for name in ("opinions", "tally") if name in makers}


def _long(part: xr.Dataset) -> pd.DataFrame:
    """With words in place of codes."""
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
    """With a column for each parameter of the summary."""
    names, shown = summary["parameter"].values.tolist(), dict[str, np.ndarray]()
    for variable in dict.fromkeys(name.partition("[")[0] for name in names):
        draws = posterior[variable].values.reshape(posterior.sizes["chain"] * posterior.sizes["draw"], -1)
        shown |= dict(zip([name for name in names if name.partition("[")[0] == variable], draws.T, strict=True))
    index = pd.MultiIndex.from_product([posterior["chain"].values, posterior["draw"].values], names=["chain", "draw"])
    return pd.DataFrame(shown, index).reset_index()


def group_labels(run: xr.Dataset) -> tuple[str, ...]:
    """The user's labels of a forecast's groups, from the largest. Some stored runs keep them in `group_label`."""
    return tuple(map(str, run.coords.get("group_label", run["group"]).values))


def _shares(run: xr.Dataset) -> pd.DataFrame:
    """The group "everyone" comes first, and alone has the shares of a what-if's plain forecast."""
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


def defused(rows: pd.DataFrame) -> pd.DataFrame:
    """Spreadsheets run text that starts like a formula. An apostrophe keeps it text."""

    def cell(value: Any) -> Any:
        return f"'{value}" if isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r")) else value

    texts = {name: column.map(cell) for name, column in rows.items() if not pd.api.types.is_numeric_dtype(column)}
    safe = rows.copy()
    for name, column in texts.items():
        safe[name] = column
    return safe.rename(columns=cell)


def write(rows: pd.DataFrame, path: files.PathLike) -> None:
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
