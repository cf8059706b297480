"""The tables `probes`, `shares` and `committed`, which hold counts and shares in place of single agents."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.errors import InputError
from doxasim.importers import copies, forms, tables
from doxasim.importers.options import OTHER_SCALES, Found, Options
from doxasim.importers.tables import Sheet
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import conditions
from doxasim.records.answers import UNKNOWN, Counts, Tallies
from doxasim.records.joiners import Joiners
from doxasim.records.run import Run
from doxasim.scales.scale import Scale

PREFIXES = {"probes": "chose", "shares": "share", "committed": "committed"}
"""Each table, with the word that begins its columns by opinion."""
MAIN = ("probes", "shares")
_MOST, _LAST_SWEEP = 10**9, 10**5
_LEAST_TELLING = 5
# Each share may have been rounded to two places.
_ROUNDING = 0.0051


def name_of(columns: Sequence[str]) -> str:
    """Return which of these tables has such columns, or nothing if none has."""
    has_agents = "agent" in columns
    return next((x for x, word in PREFIXES.items() if len(_labels(columns, word)) > 1 and not has_agents), "")


def _labels(columns: Sequence[str], prefix: str) -> list[str]:
    return [name.removeprefix(f"{prefix}_") for name in columns if name.startswith(f"{prefix}_")]


def read(sheets: Mapping[str, Sheet], options: Options) -> Found:
    """Make a run for each run of `shares`, and one for the probes of each combination of conditions."""
    for name in sheets.keys() - {*PREFIXES, "runs"}:
        raise InputError(f"{sheets[name].path} lists single agents, so it cannot go with `probes` or `shares`.")
    if "shares" not in sheets and "committed" in sheets:
        raise InputError(f"{sheets['committed'].path} needs the table `shares` or `opinions` beside it.")
    protocol = options.protocol or protocols.FORUM
    scale, runs = options.scale or protocol.usual.scale, list[Run]()
    if "probes" in sheets:
        runs += _probes(sheets["probes"], protocol, scale, options)
    if "shares" in sheets:
        shares = sheets["shares"].with_ids("run")
        listed = _listed_runs(sheets.get("runs"), shares, options)
        if "probes" in sheets:
            _require_probed(listed, sheets["probes"])
        runs += _courses(shares, listed, sheets.get("committed"), protocol, scale, options)
    return Found(runs)


def by_opinion(sheet: Sheet, prefix: str, scale: Scale, most: float, expected: str, whole: bool = True) -> NDArray:
    """Read a number for each row and opinion. Every opinion needs its column, and no other may have one."""
    names, given = forms.by_opinion(prefix, scale), _labels(list(sheet.rows), prefix)
    if {f"{prefix}_{label}" for label in given} != set(names):
        hint = f" If the opinions are those, give --choices {','.join(given)}, or --scale." if len(given) > 1 else ""
        raise InputError(
            f"{sheet.path} needs a column {prefix}_OPINION for each opinion of the scale {scale}, and has them for "
            f"{', '.join(given) or 'none'}.{hint}"
        )
    if whole:
        return np.column_stack([tables.whole_numbers(sheet.path, sheet.rows[x], (0, _MOST), expected) for x in names])
    return np.column_stack([tables.numbers(sheet.path, sheet.rows[x], 0, most, expected) for x in names])


def _counts(sheet: Sheet, prefix: str, scale: Scale) -> NDArray:
    return by_opinion(sheet, prefix, scale, _MOST, "a count: a whole number from 0")


def _probes(sheet: Sheet, protocol: Protocol, scale: Scale, options: Options) -> list[Run]:
    """Read the answers that were counted in each situation. All other columns are conditions."""
    if protocol.seats > 1:
        raise InputError(f"{sheet.path} counts whom agents heard, and under the {protocol.name} protocol they meet.")
    rows = sheet.rows
    own = sheet.opinions("opinion", scale, OTHER_SCALES, optional=True)
    counts = Counts(own, _counts(sheet, "heard", scale), _counts(sheet, "chose", scale))
    if not (answered := counts.chose.any(axis=1)).any():
        raise InputError(f"{sheet.path} counts no answer.")
    # Rows of one situation add up. Chance would not make a third of those with many mixed answers alike.
    mixed = rows[counts.chose.sum(axis=1) - counts.chose.max(axis=1) >= _LEAST_TELLING]
    if (again := mixed.duplicated()).sum() > max(2, len(mixed) / 3):
        raise InputError(
            f"{sheet.path}: {again.sum():,} rows repeat earlier ones, from row {again.idxmax()}. Keep each once."
        )
    if not answered.all():
        text = f"{sheet.path.name}: {(~answered).sum():,} rows count no answer, such as row {rows.index[~answered][0]}."
        options.notices.append(Notice("empty-probes", text))
    stated = _conditions_of_probes(sheet)
    labels = pd.Series([conditions.describe(row) for row in stated.to_dict("records")] or "", rows.index)
    options.note_similar(sheet.path, pd.Index(labels.unique()), "conditions")
    if labels.is_unique and len(labels) > 2:
        differing = max(stated, key=lambda key: stated[key].nunique())
        raise InputError(
            f"In {sheet.path}, each row has conditions of its own, so no two could share a law. If {differing} is no "
            f"condition, give --ignore-column {differing}."
        )
    runs = []
    for label, places in labels[answered].groupby(labels[answered], sort=False).groups.items():
        chosen = rows.index.get_indexer(places)
        of_run = stated.iloc[chosen[0]].to_dict() | {conditions.SCRIPTED: True}
        of_run |= {"memory": 0} if (own[chosen] == UNKNOWN).all() else {}
        of_rows = Counts._make(column[chosen] for column in counts)
        runs.append(Run(f"probes {label}".strip(), protocol, scale, of_run, counts=of_rows))
    return runs


def _conditions_of_probes(sheet: Sheet) -> pd.DataFrame:
    others = [name for name in sheet.rows if name != "opinion" and not name.startswith(("heard_", "chose_"))]
    return sheet.rows[others].apply(tables.as_conditions)


def _listed_runs(runs: Sheet | None, shares: Sheet, options: Options) -> Sheet:
    """Return one row of conditions for each run of `shares`: its own further columns, and its row of `runs`."""
    rows = shares.rows.assign(run=_run_names(shares))
    rows = rows.drop(columns=[name for name in rows if name == "sweep" or name.startswith("share_")])
    steady = tables.constant_within(shares.path, rows.drop(columns="run"), rows["run"], ["agents", "model", "topic"])
    kept = ["run", *next(iter(steady.values()))]
    options.note_unused(shares.path, list(rows.columns.difference(kept)))
    own = rows.drop_duplicates("run")[kept]
    if runs is None:
        return Sheet(shares.path, own)
    tables.require_columns(*runs, ["run"] * (len(runs.rows) > 1))
    listed, notices = copies.listed_once(
        runs.path, runs.rows.assign(run=_run_names(runs, shares.stem)), ["run"], list(runs.rows)
    )
    options.notices.extend(notices)
    shares.refuse("run", ~rows["run"].isin(listed["run"]), f"a run of {runs.path.name}")
    runs = Sheet(runs.path, listed)
    runs.refuse("run", ~listed["run"].isin(own["run"]), f"a run of {shares.path.name}")
    beside = own.set_index("run").loc[listed["run"]].set_axis(listed.index)
    for key in beside.columns.intersection(listed.columns):
        differs = tables.as_conditions(listed[key]) != tables.as_conditions(beside[key])
        runs.refuse(key, differs, f"as in the run's rows of {shares.path.name}")
    return Sheet(runs.path, listed.assign(**dict(beside.items())))


def _run_names(sheet: Sheet, only: str = "") -> pd.Series:
    """Return each row's run. A table without that column is of one run."""
    if "run" not in sheet.rows:
        return pd.Series(only or sheet.stem, sheet.rows.index, name="run")
    sheet.refuse("run", sheet.rows["run"] == "", "the name of a run")
    return sheet.rows["run"]


def _require_probed(runs: Sheet, probes: Sheet) -> None:
    """Refuse a run under conditions that no probe has, since a name may be misspelt."""
    asked = _conditions_of_probes(probes)
    keys = [key for key in asked if key in runs.rows and not conditions.sets_society(key)]
    known = {conditions.describe(row) for row in asked[keys].to_dict("records")}
    for row, stated in runs.rows[keys].apply(tables.as_conditions).to_dict("index").items() if keys else ():
        if conditions.describe(stated) not in known:
            raise InputError(
                f"{runs.path}, row {row}: the run {runs.rows['run'][row]} has {conditions.describe(stated)}, for which "
                f"{probes.path.name} has no probes. Check the spelling. If it is meant, import the probes and the runs "
                "apart, and then the two .nc files together."
            )


def _courses(
    shares: Sheet, listed: Sheet, committed: Sheet | None, protocol: Protocol, scale: Scale, options: Options
) -> list[Run]:
    """Read each run's shares over time, with its size and its joiners."""
    if "agents" not in options.stated:
        tables.require_columns(*listed, ["agents"], " Give each run's number of free agents there, or --set agents=N.")
        tables.whole_numbers(listed.path, listed.rows["agents"], (2, _MOST), "a number of agents from 2")
    shares = _in_order(shares, options)
    values = by_opinion(shares, "share", scale, 1, "a share from 0 to 1", whole=False)
    if (is_off := np.abs(values.sum(axis=1) - 1) > _ROUNDING * scale.size).any():
        row = is_off.argmax()
        raise InputError(
            f"{shares.path}, row {shares.rows.index[row]}: the shares sum to {values[row].sum():.4g}, and not to 1."
        )
    values, times = values / values.sum(axis=1, keepdims=True), _times(shares)
    schedules = {} if committed is None else joiners_by_run(committed, scale, listed.rows["run"].tolist(), options)
    rows_of, runs = shares.rows.groupby(_run_names(shares)).indices, []
    for stated in (
        listed.rows.drop(columns="run").apply(tables.as_conditions).assign(run=listed.rows["run"]).to_dict("records")
    ):
        own = rows_of[name := stated.pop("run")]
        shares.take(own[:1]).refuse("sweep", times[own[:1]] != 0, f"0, since the run {name} needs its start")
        tallies = Tallies(values[own], "exact", times=times[own])
        if protocol != protocols.FORUM:
            expected = f"numbered without gaps under the {protocol.name} protocol"
            shares.take(own).refuse("sweep", times[own] != np.arange(len(own)), expected)
            tallies = tallies._replace(times=None, states="exact" if protocol.memory.holds_opinion else "said")
        runs.append(Run(name, protocol, scale, stated, tallies, joiners=schedules.get(name)))
    return runs


def _times(sheet: Sheet) -> NDArray:
    tables.require_columns(*sheet, ["sweep"], " If it has another name there, give --column sweep=YOURS.")
    return tables.numbers(
        sheet.path, sheet.rows["sweep"], 0, _LAST_SWEEP, f"a time from 0 to {_LAST_SWEEP:,}"
    ).to_numpy()


def _in_order(sheet: Sheet, options: Options) -> Sheet:
    """Sort a table by its times, and drop the rows that were written twice."""
    times = _times(sheet)
    keyed = sheet.rows.assign(sweep=list(map(conditions.show, times)))
    rows, notices = copies.listed_once(sheet.path, keyed, keyed.columns.intersection(["run", "sweep"]), list(keyed))
    options.notices.extend(notices)
    return Sheet(sheet.path, rows.iloc[np.argsort(times[keyed.index.get_indexer(rows.index)], kind="stable")])


def joiners_by_run(committed: Sheet, scale: Scale, runs: Sequence[str], options: Options) -> dict[str, Joiners]:
    """Read the table `committed`. Without the column `run`, it holds for every run."""
    sheet = _in_order(committed.with_ids("run"), options)
    given = _labels(list(sheet.rows), "committed")
    for name in (name for name in sheet.rows if name not in ("run", "sweep") and not name.startswith("committed_")):
        raise InputError(
            f"{sheet.path} has the column {name}, and takes only run, sweep and committed_OPINION. Mend its name, or "
            f"give --ignore-column {name}."
        )
    # An opinion to which nobody is ever committed needs no column.
    absent = [name for name in forms.by_opinion("committed", scale) if name not in sheet.rows] * bool(given)
    agents, times = (
        _counts(Sheet(sheet.path, sheet.rows.assign(**dict.fromkeys(absent, "0"))), "committed", scale),
        _times(sheet),
    )
    if "run" not in sheet.rows:
        return dict.fromkeys(runs, Joiners(times, agents)) if agents.any() else {}
    sheet.refuse("run", ~sheet.rows["run"].isin(runs), "one of the runs")
    by_run = sheet.rows.groupby("run").indices.items()
    return {name: Joiners(times[own], agents[own]) for name, own in by_run if agents[own].any()}


def with_joiners(runs: Sequence[Run], committed: Sheet, options: Options) -> list[Run]:
    """Give runs that list their answers the joiners who stood beside them."""
    if runs[0].probes is not None:
        raise InputError(f"{committed.path} lists agents who join a society, and these are discussions.")
    schedules = joiners_by_run(committed, runs[0].scale, [run.name for run in runs], options)
    return [replace(run, joiners=schedules.get(run.name)) for run in runs]


def read_schedule(source: Any, scale: Scale) -> Joiners | None:
    """Read one schedule of joiners for a forecast or a collection, in the form of the table `committed`."""
    sheet = Sheet(
        *tables.from_file_or_frame(source, "the schedule", ["run", "sweep", *forms.by_opinion("committed", scale)])
    )
    if len(runs := sheet.rows.get("run", pd.Series([""])).unique()) > 1:
        raise InputError(f"{Path(sheet.path)} has the schedules of {len(runs):,} runs. Keep the rows of one.")
    return joiners_by_run(
        Sheet(sheet.path, sheet.rows.drop(columns="run", errors="ignore")), scale, [""], Options()
    ).get("")
