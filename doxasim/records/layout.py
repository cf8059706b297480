"""The stored form of runs: one xarray Dataset for any protocol, and the way back from it.

Whatever a run has once lies along the dimension of the runs. Whatever it has many of lies in a *long table*: the
variables `TABLE_column` along the dimension `TABLE`, of which `TABLE_run` holds the run's `source_position`. A table,
column or array that no run has is left out. What `derived.whole` can work out is not stored.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.protocols import Protocol
from doxasim.protocols.steps import NEIGHBOURHOODS
from doxasim.records import conditions, debates, derived, files, fingerprints, origins
from doxasim.records.answers import NO_TALLIES, UNKNOWN, Answers, Counts, Probes, Tallies, concatenated
from doxasim.records.dyads import LEVEL_KEYS, TopicPrior
from doxasim.records.joiners import Joiners
from doxasim.records.origins import NEW_BATCH, Origin
from doxasim.records.run import Crowd, Place, Roster, Run, no_traits

T = TypeVar("T")
Columns = dict[str, Any]

_TRAIT = "trait_"
_LOG = ("sweep", "neighbourhood", "agent", "before", "after", "heard", "chances", "exact_before", "exact_after")
_TABLES = ("tally", "log", "held", "person", "tie", "probe", "joined", "shown")
_BY_OPINION = ("heard", "chances", "chose", "agents")
_PROBES = ("opinion", "entropy", "answers", "mass")
_STEPS = [seen.name.lower() for seen in debates.ListedStep]
_MEANINGS = {"tally_discussant_step": _STEPS, "tally_opponent_step": _STEPS, "tally_neighbourhood": NEIGHBOURHOODS}


def identified(runs: Sequence[Run]) -> tuple[list[Run], Columns]:
    """Return the runs with their tallies and hashes filled in, and the variables that store hashes and origins."""

    def worked_out(run: Run) -> tuple[Tallies, fingerprints.Hashes]:
        tallies = derived.tallies(run)
        return tallies, fingerprints.hashes(replace(run, tallies=tallies))

    found, done, seen = _for_each(runs, worked_out), [], Counter[str]()
    # A new batch is named by all that it holds, so that it does not matter how its file was saved.
    batches = defaultdict[Origin, list[str]](list)
    for run, (_, hashes) in zip(runs, found, strict=True):
        batches[run.origin].append(hashes.fingerprint)
    named = {
        origin: origin._replace(batch=files.fingerprint(*sorted(own))) if origin.batch.startswith(NEW_BATCH) else origin
        for origin, own in batches.items()
    }
    for run, (tallies, (look, _, fingerprint)) in zip(runs, found, strict=True):
        # A discussion keeps the number that it had among all those of its look that were first read with it.
        pattern = look if run.probes is None else run.pattern or fingerprints.numbered(look, seen[look])
        seen[look] += 1
        done.append(replace(run, tallies=tallies, origin=named[run.origin], pattern=pattern, fingerprint=fingerprint))
    unit = runs[0].protocol.usual.unit
    finer = "moves_hash" if runs[0].probes is None else "opinions_hash"
    variables = {
        "fingerprint": [run.fingerprint for run in done],
        "pattern": [run.pattern for run in done],
        finer: [hashes.moves if finer == "moves_hash" else hashes.look for _, hashes in found],
        "source_position": range(len(runs)),
    }
    along = {name: (unit, np.array(values)) for name, values in variables.items()}
    return done, along | origins.to_variables([run.origin for run in done], unit)


def _for_each(runs: Sequence[Run], work: Callable[[Run], T]) -> list[T]:
    """Apply a function to each run. Very short runs often share their contents, and those are worked on once."""
    known: dict[object, T] = {}
    results = []
    for run in progress.each("Checking the runs", runs):
        shared = (
            id(run.tallies),
            id(run.joiners),
            id(run.answers),
            id(run.roster),
            id(run.ties),
            id(run.counts),
            run.origin,
        )
        key = id(run) if run.probes is not None else (shared, run.conditions.get("prompt"))
        if key not in known:
            known[key] = work(run)
        results.append(known[key])
    return results


def to_dataset(
    runs: Sequence[Run], identity: Columns, societies: Sequence[Run], priors: Sequence[TopicPrior]
) -> xr.Dataset:
    """Store what `identified` returned, with the societies that the runs were held in and their model's priors."""
    protocol, scale, unit = runs[0].protocol, runs[0].scale, runs[0].protocol.usual.unit
    own = _write_shares(runs) | _write_crowds(runs) if runs[0].probes is None else _write_probes(runs)
    data = xr.Dataset(own | identity | _write_tables(runs) | _write_societies(societies, runs))
    for name, column in zip(TopicPrior._fields, zip(*priors, strict=True), strict=False):
        data[f"prior_{name}"] = ("prior", "answer")[: np.ndim(column)], np.array(column)
    stated = conditions.to_coords((run.conditions for run in runs), unit)
    conditions.require_names(stated, {*map(str, data.variables), *map(str, data.dims), "average_shares"})
    attrs = {"kind": protocol.usual.kind, "format_version": files.FORMAT_VERSION, "scale": scale.to_json()}
    return data.assign_coords(stated | {unit: _names(runs)}).assign_attrs(attrs)


def _names(runs: Sequence[Run]) -> NDArray:
    """Return a unique label for each run: a number for a discussion, or else its name, with a suffix if repeated."""
    if runs[0].probes is not None:
        numbers = [int(run.name) for run in runs if run.name.isdecimal()]
        return np.array(numbers) if len(set(numbers)) == len(runs) else np.arange(len(runs))
    names = pd.Series([run.name for run in runs])
    count = names.groupby(names).cumcount() + 1
    return names.where(count == 1, names + " (" + count.astype(str) + ")").to_numpy(str)


def _padded(arrays: Sequence[NDArray | None], fill: Any = np.nan) -> NDArray:
    """Stack arrays, and pad smaller or missing ones with `fill`. The dtype is kept if nothing is padded."""
    given = {array.shape: array for array in arrays if array is not None}
    if len(given) == 1 and not any(array is None for array in arrays):
        return np.array(arrays)
    stacked = np.full((len(arrays), *np.max(list(given), axis=0)), fill, object if fill == "" else None)
    for row, array in zip(stacked, arrays, strict=True):
        if array is not None:
            row[tuple(map(slice, array.shape))] = array
    return stacked


def _write_shares(runs: Sequence[Run]) -> Columns:
    """Store each run's shares by sweep, its number of meetings, and how much its source lists."""
    tallies, scale = [run.tallies for run in runs], runs[0].scale
    unknown = np.full((1, scale.size), np.nan)
    seen = (np.where(run.surveyed[:, None], run.tallies.shares, np.nan) for run in runs)
    shares = _padded([own if len(own) else unknown for own in seen])
    steps = ("discussant_steps", "opponent_steps") if tallies[0].moves is not None else ()
    times = [one.times for one in tallies]
    return {
        **({"time": (("run", "sweep"), _padded(times))} if any(own is not None for own in times) else {}),
        "shares": (("run", "sweep", "opinion"), shares),
        "sweep": np.arange(shares.shape[1]),
        "opinion": scale.coordinate,
        "meetings": ("run", [one.meetings for one in tallies]),
        **{name: ("run", np.array([getattr(one, name) for one in tallies])) for name in ("states", *steps)},
    }


def _write_crowds(runs: Sequence[Run]) -> Columns:
    """Store the recipe and the shares by group of each run that is a crowd."""
    if not (groups := list(dict.fromkeys(label for run in runs if run.crowd for label in run.crowd.groups))):
        return {}
    shares = np.full((len(runs), max(len(run.tallies.shares) for run in runs), len(groups), runs[0].scale.size), np.nan)
    for own, run in zip(shares, runs, strict=True):
        if run.crowd:
            own[: len(run.crowd.shares), list(map(groups.index, run.crowd.groups))] = run.crowd.shares
    return {
        "group_shares": (("run", "sweep", "group", "opinion"), shares),
        "group": groups,
        "recipe": ("run", np.array([run.crowd.recipe if run.crowd else "" for run in runs])),
    }


def _write_probes(runs: Sequence[Run]) -> Columns:
    """Store each discussion's probes by round and role, and its place in any society."""
    probes, unit = [run.probes for run in runs if run.probes], runs[0].protocol.usual.unit
    variables: Columns = {"role": list(runs[0].protocol.roles), "answer": runs[0].scale.coordinate}
    for name, arrays in zip(_PROBES, zip(*probes, strict=True), strict=True):
        if any(array is not None for array in arrays):
            values = _padded(arrays).astype(float)
            variables[name] = (unit, "round", "role", "answer")[: values.ndim], values
    opinion, rounds = variables["opinion"][1], np.array([len(one.opinion) - 1 for one in probes])
    variables.setdefault("entropy", (variables["opinion"][0], opinion * np.nan))
    complete = np.isfinite(opinion).all(axis=2).sum(axis=1) == rounds + 1
    if any(run.place for run in runs):
        places = np.array([run.place or [UNKNOWN] * len(Place._fields) for run in runs]).T
        variables |= {f"meeting_{name}": (unit, column) for name, column in zip(Place._fields, places, strict=True)}
    return variables | {"round": np.arange(opinion.shape[1]), "rounds": (unit, rounds), "complete": (unit, complete)}


def _write_tables(runs: Sequence[Run]) -> Columns:
    """Store the long tables, with the rows of all runs end to end."""
    by_run, variables = _for_each(runs, _tables), dict[str, Any]()
    for table in dict.fromkeys(name for tables in by_run for name in tables):
        parts = {position: tables[table] for position, tables in enumerate(by_run) if table in tables}
        lengths = [len(next(iter(part.values()))) for part in parts.values()]
        variables[f"{table}_run"] = table, np.repeat(list(parts), lengths)
        for column in dict.fromkeys(key for part in parts.values() for key in part):
            values: Any = concatenated([part.get(column) for part in parts.values()], lengths)
            name, by_opinion = f"{table}_{column}", ["opinion"] * (column in _BY_OPINION)
            dims = *[table, "seat"][: values.ndim - len(by_opinion)], *by_opinion
            words = _MEANINGS.get(name)
            flags = words and {"flag_values": list(range(len(words))), "flag_meanings": " ".join(words)}
            variables[name] = dims, values.astype(np.int32) if values.dtype.kind in "iub" else values, flags
    return variables


def _tables(run: Run) -> dict[str, Columns]:
    """Return one run's rows of each long table."""
    tables: dict[str, Columns] = {}
    if run.tallies.moves is not None:
        tables["tally"] = dict(zip([*debates.TALLY_KEYS, "count"], run.tallies.moves.to_numpy().T, strict=True))
    if run.joiners is not None:
        tables["joined"] = run.joiners._asdict() | {"sweep": run.joiners.sweep.astype(float)}
    if run.counts is not None:
        return tables | {"probe": run.counts._asdict()}
    if run.answers is not None and run.probes is None and not run.tallies.only_counted and not run.is_sampled:
        listed = {name: column for name in _LOG if (column := getattr(run.answers, name)) is not None}
        tables |= {"held": _held(run, listed)} if run.protocol.seats == 1 else {"log": listed}
    if run.roster is not None:
        tables["person"] = _write_roster(run.roster)
    if run.ties is not None:
        tables["tie"] = dict(run.ties)
    if run.exposures is not None:
        tables["shown"] = dict(run.exposures)
    return tables


def _held(run: Run, listed: Columns) -> Columns:
    """Return the rows of `held`, for agents who answer alone: one opinion each, with the starts first as sweep 0."""
    held: Columns = dict(zip(("sweep", "agent", "opinion"), run.stated_opinions(), strict=True))
    lengths = len(held["sweep"]) - len(listed["sweep"]), len(listed["sweep"])
    for name in listed.keys() & {"chances", "heard"}:
        held[name] = concatenated([None, listed[name].reshape(-1, run.scale.size).astype(np.float32)], lengths)
    if "exact_after" in listed:
        held["exact"] = concatenated([None, listed["exact_after"][:, 0]], lengths)
    return held


def _write_roster(roster: Roster) -> Columns:
    """Return a roster as the columns of the table `person`."""
    columns = {"name": np.asarray(roster.name, str), "start": roster.start, "committed": roster.committed}
    columns |= {"group": roster.group} if roster.group.any() else {}
    columns |= {} if roster.exact is None else {"exact": roster.exact}
    columns |= {} if roster.held_out is None else {"fitted": ~roster.held_out}
    traits = roster.traits.items() if roster.traits.size else ()
    return columns | {_TRAIT + str(name).replace("/", "_"): column.to_numpy(str) for name, column in traits}


def _write_societies(societies: Sequence[Run], runs: Sequence[Run]) -> Columns:
    """Store every agent's opinion at every sweep, with each society's roster and ties, in arrays of one size."""
    if not societies:
        return {}
    opinions = [
        one.opinions() * one.scale.step + one.scale.low if one.probes is None else one.probes.opinion
        for one in societies
    ]
    held = Counter(run.place.society for run in runs if run.place)
    variables: Columns = {
        "society": np.arange(len(societies)),
        "society_name": ("society", [one.name for one in societies]),
        "society_discussions": ("society", [held[number] for number in range(len(societies))]),
        "society_opinions": (("society", "state", "agent"), _padded(opinions)),
    }
    agents = [_write_roster(one.roster) if one.roster else {} for one in societies]
    links = [dict(one.ties or {}) for one in societies]
    if any(links):
        ends = [np.array([own.pop("source"), own.pop("target")]) if own else None for own in links]
        variables["society_edges"] = ("society", "end", "link"), _padded(ends, UNKNOWN)
        variables["society_groups"] = ("society", "agent"), _padded([x.roster and x.roster.group for x in societies], 0)
    for dim, tables in ("agent", agents), ("link", links):
        for key, like in {key: column for own in tables for key, column in own.items()}.items():
            fill = "" if like.dtype.kind == "U" else np.nan if key == "weight" else UNKNOWN
            variables[f"society_{dim}_{key}"] = ("society", dim), _padded([own.get(key) for own in tables], fill)
    return variables


def to_runs(data: xr.Dataset, protocol: Protocol) -> list[Run]:
    """Read the runs as they were stored. What a fit kept of its data gives runs without answers."""
    scale, unit = files.scale_of(data), protocol.usual.unit
    values = {str(name): variable.values for name, variable in data.data_vars.items() if unit in variable.dims}
    tables = {name: _rows_by_run(data, name, unit) for name in _TABLES}
    stated, sources, runs = conditions.table(data, unit), origins.from_variables(data), []
    keys, patterns, prints = list(stated), values["pattern"].tolist(), values["fingerprint"].tolist()
    places = [values[f"meeting_{key}"] for key in Place._fields if f"meeting_{key}" in values]
    for index, (name, row) in enumerate(zip(stated.index.tolist(), stated.to_numpy(), strict=True)):
        own = {name: by_run[index] for name, by_run in tables.items()}
        answers, roster = _read_answers(own), _read_roster(own["person"]) if own["person"] else None
        if roster is not None and own["held"]:
            first, start = own["held"]["sweep"] == 0, roster.start.copy()
            start[own["held"]["agent"][first]] = own["held"]["opinion"][first]
            roster = roster._replace(start=start)
        probes, place = None, Place(*(int(column[index]) for column in places)) if places else None
        if protocol.memory.lasts_rounds:
            tallies, probes = NO_TALLIES._replace(meetings=int(values["rounds"][index])), _read_probes(values, index)
        else:
            tallies = _read_tallies(values, index, own["tally"])
        runs.append(
            Run(
                name=str(name),
                protocol=protocol,
                scale=scale,
                conditions={key: value for key, value in zip(keys, row, strict=True) if value is not None},
                tallies=tallies,
                answers=answers,
                roster=roster,
                ties=own["tie"] or None,
                probes=probes,
                origin=sources[index],
                pattern=patterns[index],
                fingerprint=prints[index],
                place=place if place and place.society != UNKNOWN else None,
                crowd=_read_crowd(data, index, len(tallies.shares)),
                counts=Counts(**own["probe"]) if own["probe"] else None,
                joiners=Joiners(**own["joined"]) if own["joined"] else None,
                exposures=own["shown"] or None,
            )
        )
    return runs


def _rows_by_run(data: xr.Dataset, table: str, unit: str) -> list[Columns]:
    """Return each run's columns of a long table that is in the order of the runs. A run without rows has none."""
    if f"{table}_run" not in data:
        return [{}] * data.sizes[unit]
    columns = {str(name).removeprefix(f"{table}_"): x.values for name, x in data.items() if table in x.dims}
    bounds = np.searchsorted(columns.pop("run"), np.arange(data.sizes[unit] + 1)).tolist()
    return [{key: column[low:high] for key, column in columns.items() if high > low} for low, high in pairwise(bounds)]


def _read_tallies(values: Columns, index: int, counts: Columns) -> Tallies:
    """Read one run's shares, and its rows of the table `tally`, which are the `counts`."""
    shares = values["shares"][index]
    rows = [counts[name] for name in (*debates.TALLY_KEYS, "count")] if counts else None
    times = values["time"][index] if "time" in values else np.full(1, np.nan)
    return Tallies(
        shares,
        times=times[np.isfinite(times)] if np.isfinite(times[0]) else None,
        average=values["average_shares"][index] if "average_shares" in values else None,
        moves=None if rows is None else debates.as_tally(np.array(rows, np.int64).T),
        meetings=int(values["meetings"][index]),
        **{key: values[key][index] for key in ("states", "discussant_steps", "opponent_steps") if key in values},
    ).with_shares(shares)


def _read_crowd(data: xr.Dataset, index: int, sweeps: int) -> Crowd | None:
    if "group_shares" not in data or np.isnan(shares := data["group_shares"].values[index, :sweeps]).all():
        return None
    return Crowd(data["group"].values.tolist(), shares, str(data["recipe"].values[index]))


def _read_probes(values: Columns, index: int) -> Probes | None:
    """Read one discussion's probes, unless a fit has left them out."""
    rows = index, slice(values["rounds"][index] + 1)
    return Probes._make(values[x][rows] if x in values else None for x in _PROBES) if "opinion" in values else None


def _read_answers(tables: Mapping[str, Columns]) -> Answers | None:
    """Read one run's answers from its rows of the table `log` or `held`."""
    if not tables["held"]:
        return Answers.listed(**tables["log"]) if tables["log"] else None
    held = {name: column[tables["held"]["sweep"] > 0] for name, column in tables["held"].items()}
    agent, after = held["agent"][:, None], held["opinion"][:, None]
    chances = held["chances"][:, None] if "chances" in held else None
    exact, unknown = held["exact"][:, None] if "exact" in held else None, np.full_like(after, UNKNOWN)
    return Answers.listed(held["sweep"] - 1, agent, unknown, after, None, held.get("heard"), chances, None, exact)


def _read_roster(columns: Columns) -> Roster:
    """Read one run's rows of the table `person`."""
    traits = {key.removeprefix(_TRAIT): column for key, column in columns.items() if key.startswith(_TRAIT)}
    table = pd.DataFrame(traits, dtype=object) if traits else no_traits(len(columns["name"]))
    group = np.nan_to_num(columns.get("group", 0 * columns["start"])).astype(int)
    held_out = columns["fitted"] == 0 if "fitted" in columns else None
    return Roster(columns["name"], columns["start"], columns["committed"], group, table, held_out, columns.get("exact"))


def to_societies(data: xr.Dataset, discussions: Sequence[Run]) -> dict[int, Run]:
    """Read, by their numbers, the societies of which all discussions are there."""
    held: dict[int, list[Run]] = {}
    for run in discussions if "society" in data.dims else ():
        if run.place is not None:
            held.setdefault(run.place.society, []).append(run)
    whole = [number for number in sorted(held) if len(held[number]) == data["society_discussions"].values[number]]
    return {number: _read_society(data.isel(society=number), held[number]) for number in whole}


def _read_society(own: xr.Dataset, discussions: Sequence[Run]) -> Run:
    """Read one society as a run, whose conditions are those that all of its discussions share."""

    def columns(dim: str, rows: NDArray) -> Columns:
        prefix = f"society_{dim}_"
        return {str(key).removeprefix(prefix): x.values[rows] for key, x in own.items() if str(key).startswith(prefix)}

    known, first = own["society_opinions"].notnull().values, discussions[0]
    opinion, listed = own["society_opinions"].values[known[:, 0]][:, known[0]], None
    if "society_edges" in own and (linked := own["society_edges"].values[0] != UNKNOWN).any():
        listed = dict(zip(("source", "target"), own["society_edges"].values[:, linked], strict=True))
        listed |= columns("link", linked)
    roster = _read_roster(columns("agent", known[0]))
    stated = {
        key: value
        for key, value in first.conditions.items()
        if key not in LEVEL_KEYS and all(run.conditions.get(key) == value for run in discussions)
    }
    stated["rounds"] = max(run.meetings for run in discussions)
    name = str(own["society_name"].item())
    society = Run(name, first.protocol, first.scale, stated, roster=roster, ties=listed, probes=Probes(opinion))
    shares = (society.opinions()[..., None] == np.arange(society.grid.size)).mean(axis=1)
    tallies = Tallies(shares, "exact", shares.mean(axis=0), meetings=len(discussions))
    return replace(society, tallies=tallies, pattern=files.fingerprint(opinion), origin=first.origin)
