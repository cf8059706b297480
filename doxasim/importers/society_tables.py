"""Society tables: `meetings` or `opinions`, and with them perhaps `agents`, `edges` and `runs`. See `docs/data.md`."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.errors import InputError, require_choice
from doxasim.importers import cells, columns, copies, headers, hidden_runs, tables, unpacking
from doxasim.importers.columns import Layout
from doxasim.importers.headers import column_name
from doxasim.importers.options import OTHER_SCALES, Options
from doxasim.notices import Notice
from doxasim.records import conditions, societies
from doxasim.records.debates import NO_NEIGHBOURHOOD, UNKNOWN
from doxasim.records.meetings import Log
from doxasim.records.runs import SocietyRun
from doxasim.scales.scale import Scale

MAIN = {"meetings": protocols.GAME, "opinions": protocols.VIEW}
NAMES = (*MAIN, "agents", "edges", "runs")
_ENDS = ("source", "target"), ("speaker", "listener")
_LARGEST = 10**9
# A probability that was computed as the rest of rounded ones may lie so far outside 0 to 1.
_ROUNDING = 0.011
_SUFFIXES = tuple(suffix for suffix in cells.SUFFIXES if suffix != ".txt")
_ROLES = ["start", "committed"]
_OF_AGENTS = ("agent", "partner", *_ENDS[0], *_ENDS[1])
COLUMNS = (*protocols.GAME.columns, *protocols.VIEW.columns, *_OF_AGENTS, *_ROLES, "weight", "memory")


class Sheet(NamedTuple):
    """One table, or some of its rows, with what to call it in a message."""

    path: Path
    rows: pd.DataFrame

    def refuse(self, column: str, bad: Any, expected: str) -> None:
        tables.refuse_rows(self.path, self.rows[column], pd.Series(np.asarray(bad), self.rows.index), expected)

    def given(self, column: str, scale: Scale) -> pd.Series:
        """Whether each cell is filled. R writes an empty one as NA."""
        return ~self.rows[column].isin([""] if "na" in map(str.casefold, scale.words) else ["", "NA"])

    def by_run(self) -> dict[str, "Sheet"]:
        return {str(name): Sheet(self.path, rows) for name, rows in self.rows.groupby("run", sort=False)}


def files_in(folder: Path) -> dict[str, Path]:
    """The society tables that lie in a folder, if they include a main one."""
    return among(_tables_in(folder))


def among(paths: Iterable[Path]) -> dict[str, Path]:
    found: dict[str, list[Path]] = {}
    for path in filter(_is_table, paths):
        found.setdefault(unpacking.plain_name(path).stem.lower(), []).append(path)
    if not found.keys() & MAIN:
        return {}
    for name in NAMES:
        if len(found.get(name, ())) > 1:
            raise InputError(f"Both {found[name][0]} and {found[name][1]} hold the {name}. Name the files to import.")
    return {name: found[name][0] for name in NAMES if name in found}


def others_in(folder: Path) -> list[Notice]:
    """Of the tables in a society's folder that are not read. One that seems to be misnamed is refused."""
    read = files_in(folder)
    return not_read(folder, [path.name for path in _tables_in(folder) if path not in read.values()], read)


def not_read(holder: Path, others: Sequence[str], read: Collection[str]) -> list[Notice]:
    """`others` are the names of the files in a folder, or of the sheets in a workbook."""
    absent = [name for name in NAMES[2:] if name not in read]
    for other in others:
        stem, dot, suffix = other.partition(".")
        if meant := difflib.get_close_matches(stem.lower(), absent, cutoff=0.8):
            raise InputError(f"{holder} has {other} and no {meant[0]}{dot}{suffix}. Rename it, or move it away.")
    text = f"{holder.name}: these are no society tables, and were not read: {', '.join(others)}."
    return [Notice("unused-files", text)] if others else []


def _is_table(path: Path) -> bool:
    return unpacking.plain_name(path).suffix in _SUFFIXES


def _tables_in(folder: Path) -> list[Path]:
    return list(filter(_is_table, sorted(folder.iterdir())))


def main_table(table: pd.DataFrame) -> str | None:
    """Which main table a single one is, if either."""
    if "partner_opinion" in table or {"agent", "partner", "opinion"} <= set(table):
        return "meetings"
    return "opinions" if {"sweep", "agent", "opinion"} <= set(table) and "discussion" not in table else None


def read(sheets: Mapping[str, Sheet], options: Options) -> list[SocietyRun]:
    for name in sheets:
        require_choice("society table", name, NAMES)
    if len(sheets.keys() & MAIN) != 1:
        raise InputError("Society tables need either `meetings`, for a game, or `opinions`, and not both.")
    (kind,) = sheets.keys() & MAIN
    if options.edges is not None:
        if "edges" in sheets:
            raise InputError(f"Both --network and {sheets['edges'].path} give the edges. Leave one out.")
        sheets = {**sheets, "edges": Sheet(Path("--network"), options.edges)}
    sheets = {name: _with_plain_names(sheet) for name, sheet in sheets.items()}
    main = sheets[kind]
    needed = [name for name in MAIN[kind].columns if name not in ("run", "step")]
    if not set(needed) <= set(main.rows):
        columns.refuse_near_misses(*main, [name for name in needed if name not in main.rows], options)
    tables.require_columns(main.path, main.rows, needed)
    chances = [name for name in main.rows if name.startswith(("p_", "heard_"))]
    layout = Layout("run", (*MAIN[kind].columns[1:], *chances), ("memory", "model", "prompt", "topic", "reads"))
    columns.account_for(main.path, main.rows, layout, options)
    _refuse_roles_in(main, kind, sheets.get("agents"), options)
    main = _once_each(main, kind, layout, "edges" in sheets, options)
    for name, key in ("agents", ["run", "agent"]), ("runs", ["run"]):
        if name in sheets and key[-1] in sheets[name].rows:
            rows, notices = copies.listed_once(*sheets[name], key, sheets[name].rows.columns)
            sheets[name] = Sheet(sheets[name].path, rows)
            options.notices.extend(notices)
    if "run" not in main.rows:
        main = Sheet(main.path, main.rows.assign(run=unpacking.plain_name(main.path).stem))
    main.refuse("run", main.rows["run"] == "", "the name of a run")

    if "agents" in sheets:
        columns.refuse_near_misses(*sheets["agents"], ["run", "agent", *_ROLES], options)
        traits = [name for name in sheets["agents"].rows if name not in ("run", "agent", *_ROLES)]
        if traits and not MAIN[kind].reads:
            text = f"These columns of the agents are kept as traits, which no law of games uses: {', '.join(traits)}."
            options.notices.append(Notice("unused-traits", text))
    if "edges" in sheets:
        _account_for_edges(sheets["edges"], options)
    options.notices.extend(_of_letter_case(main))

    by_run = main.by_run()
    others = {name: _of_each_run(sheets[name], by_run) for name in NAMES[2:] if name in sheets}
    stated = tables.constant_within(
        main.path,
        main.rows.drop(columns=["run", *layout.of_rows], errors="ignore"),
        main.rows["run"],
        layout.conditions,
    )
    if "runs" in sheets:
        _add_conditions(stated, sheets["runs"], others["runs"])

    scale, runs = options.scale_for(MAIN[kind]), []
    for name in _chosen(stated, options):
        agents, edges = (others.get(table, {}).get(name) for table in ("agents", "edges"))
        if "agents" in others and agents is None:
            raise InputError(f"{sheets['agents'].path} lists no agent of the run {name}.")
        make, rows = _game if kind == "meetings" else _views, _in_time_order(by_run[name], kind)
        person = _people(rows, agents, edges, scale, (stated[name] | options.stated).get("agents"))
        tie = edges and _ties(edges, person)
        runs.append(make(name, stated[name] | {"agents": len(person["name"])}, rows, person, tie, scale))
    for run in runs:
        options.note_used(scale, run.log.after if run.log else (run.tables.held or {})["opinion"])
    if "edges" in others and (lacking := [run.name for run in runs if run.tables.tie is None]):
        text = f"Runs without edges count as fully mixed: {len(lacking):,} of {len(runs):,}, such as {lacking[0]}."
        options.notices.append(Notice("no-network", text))
    return runs


def _with_plain_names(sheet: Sheet) -> Sheet:
    named = {column: tables.ids(sheet.path, sheet.rows[column]) for column in _OF_AGENTS if column in sheet.rows}
    return Sheet(sheet.path, sheet.rows.assign(**named))


def _refuse_roles_in(main: Sheet, kind: str, agents: Sheet | None, options: Options) -> None:
    """A start or a commitment in the main table would be passed over, and the first answers taken for the start."""
    rows = main.rows
    runs = rows.get("run", pd.Series("", rows.index))
    has_sweep_0 = kind == "opinions" and (tables.as_numbers(rows["sweep"]) == 0).any()
    for role in ["committed"] if has_sweep_0 else _ROLES:
        for name in columns.lookalikes(rows, role) if agents is None or role not in agents.rows else ():
            is_of_agents = (rows[name].groupby([runs, rows["agent"]]).nunique() == 1).all()
            if is_of_agents and (rows[name].groupby(runs).nunique() > 1).any() and options.columns.get(name) != name:
                raise InputError(
                    f"{main.path} has the column {name}, but `{role}` is read only from the table `agents`. Move it "
                    f"there, with a row for each agent, or give --ignore-column {name}."
                )


def _once_each(main: Sheet, kind: str, layout: Layout, has_edges: bool, options: Options) -> Sheet:
    """The main table without the rows that were written twice. One that mixes several societies is refused."""
    path, rows = main
    time, seats = "step" if kind == "meetings" else "sweep", ["agent", "partner"]
    if time in rows:
        rows = rows.assign(**{time: tables.names(rows[time])})
        hidden_runs.refuse_by_key(path, rows, ("run", time, "agent"), layout.of_rows)
    if kind == "meetings" and not (has_edges and time in rows):
        hidden_runs.refuse_by_agents(path, rows, seats, layout.of_rows, time in rows)
    if kind == "opinions" and not has_edges:
        hidden_runs.refuse_by_agents(path, rows, (), layout.of_rows, is_timed=True)
    if time in rows:
        said = ["partner", "opinion", "partner_opinion"]
        rows, notices = copies.listed_once(path, rows, ["run", time, "agent"], [*said, *layout.conditions])
    else:
        run = pd.factorize(rows.get("run", pd.Series("", rows.index)))[0]
        who = [pd.factorize(rows[name])[0] for name in seats]
        words = [pd.factorize(rows[name])[0] for name in ("opinion", "partner_opinion")]
        pair = copies.hashed(run, *who)
        others = rows.drop(columns=layout.known, errors="ignore")
        copy = copies.among_meetings(
            path, others, copies.Meetings(run, 0 * run, pair, pair, copies.hashed(pair, *words))
        )
        rows, notices = rows[~copy], copies.dropped(path, rows.index[copy])
    options.notices.extend(notices)
    return Sheet(path, rows)


def _account_for_edges(edges: Sheet, options: Options) -> None:
    """An unknown column may hold the sweep, and without that the edges of all sweeps would be read as one graph."""
    known = ["run", *_ends(edges), "sweep", "weight"]
    columns.refuse_near_misses(*edges, known, options)
    if unused := [name for name in edges.rows if name not in known]:
        for name in filter(headers.is_time, unused if "sweep" not in edges.rows else ()):
            if edges.rows[name].nunique() > 1:
                raise InputError(
                    f"{edges.path} has times in the column {name}. If they number the sweeps, give --column "
                    f"sweep={name}. To join the edges of all times in one graph, give --ignore-column {name}."
                )
        options.unused.extend(unused)
        text = f"{edges.path.name}: these columns were not used: {', '.join(unused)}. Edges may have sweep and weight."
        options.notices.append(Notice("unused-columns", text))


def _of_letter_case(main: Sheet) -> list[Notice]:
    names = pd.Series(pd.unique(main.rows.filter(["agent", "partner"]).to_numpy().ravel()))
    alike = names[names.str.casefold().duplicated(keep=False)].sort_values(key=lambda own: own.str.casefold())
    text = (
        f"{main.path.name}: names that differ only in letter case are different agents, as {' and '.join(alike[:2])}."
    )
    return [Notice("similar-names", text)] if len(alike) else []


def _of_each_run(sheet: Sheet, runs: Mapping[str, Sheet]) -> dict[str, Sheet]:
    """A table without a column `run` holds for every run."""
    if "run" not in sheet.rows:
        return dict.fromkeys(runs, sheet)
    sheet.refuse("run", ~sheet.rows["run"].isin(list(runs)), f"a run of {next(iter(runs.values())).path.name}")
    return sheet.by_run()


def _add_conditions(stated: dict[str, dict[str, Any]], whole: Sheet, by_run: Mapping[str, Sheet]) -> None:
    rows = whole.rows
    repeated = rows["run"].duplicated() if "run" in rows else np.arange(len(rows)) > 0
    whole.refuse(rows.columns[0], repeated, "listed once")
    typed = rows.drop(columns="run", errors="ignore").apply(tables.as_conditions)
    for name, own in stated.items():
        if name not in by_run:
            raise InputError(f"{whole.path} has no row for the run {name}.")
        for key, cell in typed.loc[by_run[name].rows.index[0]].items():
            value = conditions.parse(cell, key)
            if own.setdefault(key, value) != value:
                by_run[name].refuse(key, [True], f"{conditions.show(own[key])}, as in that run's own rows")


def _chosen(stated: Mapping[str, Mapping[str, Any]], options: Options) -> list[str]:
    """The runs that the filters keep. One folder may hold experiments on several scales, so this comes first."""
    units = pd.DataFrame([{**own, **options.stated} for own in stated.values()], index=list(stated), dtype=object)
    kept = np.ones(len(units), dtype=bool)
    for key in options.where.keys() & set(units):
        kept &= conditions.is_among(units[key].map(conditions.show), options.where[key], key)
    if not kept.any():
        options.passed_over.append(units)
    return list(units.index[kept])


def _in_time_order(main: Sheet, kind: str) -> Sheet:
    """Rows of one time are sorted by name. Meetings without a `step` happened in the order of their rows."""
    time = "step" if kind == "meetings" else "sweep"
    if time not in main.rows:
        return main
    return Sheet(main.path, main.rows.iloc[np.lexsort((main.rows["agent"].to_numpy(str), _counted(main, time)))])


def _people(main: Sheet, agents: Sheet | None, edges: Sheet | None, scale: Scale, size: Any) -> dict[str, NDArray]:
    """Agents are numbered as they first appear, so that the order of `agents` does not identify a run."""
    seats = [column for column in ("agent", "partner") if column in main.rows]
    for column in seats:
        main.refuse(column, main.rows[column] == "", "an agent's name")
    names = pd.Index(pd.unique(main.rows[seats].to_numpy().ravel()))
    if agents is None:
        # A game may end before every agent has played.
        if edges is not None and "partner" in seats:
            ends = edges.rows[list(_ends(edges))].to_numpy().ravel()
            names = names.union(pd.unique(ends[ends != ""]), sort=False)
        silent = max(0, int(size) - len(names)) if isinstance(size, int | float) else 0
        names = names.append(pd.Index([f"unnamed {number + 1}" for number in range(silent)], dtype=names.dtype))
        listed = pd.DataFrame(index=names)
    else:
        tables.require_columns(agents.path, agents.rows, ["agent"])
        agents.refuse(
            "agent", agents.rows["agent"].duplicated() | (agents.rows["agent"] == ""), "listed once in its run"
        )
        for column in seats:
            main.refuse(column, ~main.rows[column].isin(agents.rows["agent"]), f"listed in {agents.path.name}")
        names = names.union(agents.rows["agent"].sort_values(), sort=False)
        listed = agents.rows.drop(columns="run", errors="ignore").set_index("agent")
        for column in listed.columns.intersection(_ROLES):
            indices = tables.opinions(
                agents.path, agents.rows[column][agents.given(column, scale)], scale, ", or empty"
            )
            listed[column] = indices.reindex(agents.rows.index, fill_value=UNKNOWN).to_numpy()
    if size not in (None, len(names)):
        where = f"{main.path}: the run {main.rows['run'].iloc[0]}"
        raise InputError(f"{where} has {len(names):,} agents, but states agents={conditions.show(size)}.")

    person = {"name": names.to_numpy(str)} | dict.fromkeys(_ROLES, np.full(len(names), UNKNOWN))
    for column, values in listed.loc[names].items():
        if column in _ROLES:
            person[column] = values.to_numpy(int)
        else:
            person[societies.TRAIT + column.replace("/", "_")] = values.to_numpy(str)
    return person


def _ends(edges: Sheet) -> tuple[str, str]:
    ends = _ENDS[1] if set(_ENDS[1]) & set(edges.rows) else _ENDS[0]
    if not set(ends) <= set(edges.rows):
        raise InputError(
            f"{edges.path} needs the columns source and target or, if it is directed, speaker and listener. "
            f"It has {', '.join(edges.rows.columns)[:120]}. To map one, give --column, as in speaker=followed."
        )
    return ends


def _numbers(sheet: Sheet, column: str, person: societies.Table) -> NDArray:
    numbers = pd.Index(person["name"]).get_indexer(sheet.rows[column])
    sheet.refuse(column, numbers < 0, "an agent of its run")
    return numbers


def _counted(sheet: Sheet, column: str) -> NDArray:
    return tables.whole_numbers(sheet.path, sheet.rows[column], (0, _LARGEST), "a whole number from 0").to_numpy()


def _ties(edges: Sheet, person: societies.Table) -> dict[str, NDArray]:
    """Each once and in order, without loops. An edge of weight 0 is none, nor is a row with only one end."""
    edges = Sheet(edges.path, edges.rows[(edges.rows[list(_ends(edges))] != "").all(axis=1)])
    ends = np.column_stack([_numbers(edges, column, person) for column in _ends(edges)])
    directed = _ends(edges) == _ENDS[1]
    changing = "sweep" in edges.rows and (edges.rows["sweep"] != "").any()
    sweep = _counted(edges, "sweep") if changing else np.full(len(ends), UNKNOWN)
    weight = np.ones(len(ends))
    if "weight" in edges.rows:
        weight = tables.weights(edges.path, edges.rows["weight"]).to_numpy()
    kept = (ends[:, 0] != ends[:, 1]) & (weight > 0)
    if not kept.any():
        raise InputError(f"{edges.path} has no edge between two different agents in one of its runs.")
    rows = np.column_stack([sweep, ends if directed else np.sort(ends, axis=1)])[kept]
    distinct, first, which = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    weight = weight[kept]
    if "weight" in edges.rows:
        clash = weight != weight[first][which.ravel()]
        Sheet(edges.path, edges.rows[kept]).refuse("weight", clash, "the one that an earlier row gives this edge")
    sweep, source, target = distinct.T
    tie = {"source": source, "target": target, "directed": np.full(len(sweep), int(directed)), "sweep": sweep}
    return tie | ({"weight": weight[first]} if np.ptp(weight) else {})


def _said(sheet: Sheet, column: str, speaker: NDArray, person: societies.Table, scale: Scale) -> NDArray:
    said = tables.opinions(sheet.path, sheet.rows[column], scale, OTHER_SCALES).to_numpy()
    committed = person["committed"][speaker]
    sheet.refuse(column, (committed != UNKNOWN) & (committed != said), "the opinion that this agent is committed to")
    return said


def _game(
    name: str, stated: dict[str, Any], main: Sheet, person: societies.Table, tie: societies.Table | None, scale: Scale
) -> SocietyRun:
    who = np.column_stack([_numbers(main, column, person) for column in ("agent", "partner")])
    main.refuse("partner", who[:, 0] == who[:, 1], "another agent than the one it meets")
    said = [_said(main, key, who[:, seat], person, scale) for seat, key in enumerate(("opinion", "partner_opinion"))]
    if tie is not None:
        linked = {frozenset(ends) for ends in zip(tie["source"].tolist(), tie["target"].tolist(), strict=True)}
        main.refuse("partner", [frozenset(pair) not in linked for pair in who.tolist()], "the agent's neighbour")
    if "step" in main.rows:
        # Meetings of one step happen at once.
        twice = pd.DataFrame({"step": _counted(main, "step").repeat(2), "agent": who.ravel()}).duplicated().to_numpy()
        main.refuse("step", twice.reshape(-1, 2).any(axis=1), "one in which neither agent has another meeting")
    elif _lists_both_sides(who, np.column_stack(said)):
        raise InputError(
            f"{main.path}: the run {name} lists each meeting from both sides. Keep one row for each meeting or, if "
            "all are meant, number them in a column `step`."
        )
    if stated.get(societies.SCRIPTED) is True and (chances := _by_opinion(main, "p", scale)) is not None:
        # The rows are in order, so each agent is left with those of its last.
        person = {**person, "chances": np.full((len(person["name"]), scale.size), np.nan, np.float32)}
        person["chances"][who[:, 0]] = chances
    known = societies.Tables(person, tie)
    sweep, nowhere = np.arange(len(who)) // known.agents, np.full(len(who), NO_NEIGHBOURHOOD)
    log = Log(sweep, nowhere, who, person["start"][who], np.column_stack(said))
    shares = societies.shares_said(scale, log, known)
    return SocietyRun(name, stated, "said", shares, scale=scale, log=log, tables=known)


def _lists_both_sides(who: NDArray, said: NDArray) -> bool:
    """Whether the rows, with their two seats swapped, are the same rows. Among two agents, luck can do that."""
    rows, swapped = (sorted(np.hstack([who[:, ::way], said[:, ::way]]).tolist()) for way in (1, -1))
    return who.max() > 1 and rows == swapped


def _views(
    name: str, stated: dict[str, Any], main: Sheet, person: societies.Table, tie: societies.Table | None, scale: Scale
) -> SocietyRun:
    """An empty opinion is a sweep that the agent missed."""
    main = Sheet(main.path, main.rows[main.given("opinion", scale)])
    sweep, agent = _counted(main, "sweep"), _numbers(main, "agent", person)
    if not len(sweep) or len(np.unique(sweep)) != np.ptp(sweep) + 1:
        raise InputError(f"{main.path}: the run {name} needs opinions in sweeps that are numbered without gaps.")
    held = {"sweep": sweep, "agent": agent, "opinion": _said(main, "opinion", agent, person, scale)}
    main.refuse("sweep", pd.DataFrame(held).duplicated(["sweep", "agent"]), "listed once for each agent")
    for key, prefix in {"chances": "p", "heard": "heard"}.items():
        if (values := _by_opinion(main, prefix, scale)) is not None:
            held[key] = values
    held = _with_starts(main, held, person)
    sweep, order = held["sweep"], np.lexsort((held["agent"], held["sweep"]))
    held = {key: values[order] for key, values in (held | {"sweep": sweep - sweep.min()}).items()}
    if tie is not None and (tie["sweep"] != UNKNOWN).all():
        if tie["sweep"].min() < sweep.min():
            raise InputError(f"The run {name} has edges of sweep {tie['sweep'].min()}, before its first opinions.")
        if tie["sweep"].min() > sweep.max():
            raise InputError(
                f"The edges of the run {name} begin in sweep {tie['sweep'].min()}, after its last opinions."
            )
        tie = {**tie, "sweep": tie["sweep"] - sweep.min()}
    shares = societies.shares_held(scale, held)
    return SocietyRun(name, stated, "exact", shares, scale=scale, tables=societies.Tables(person, tie, held))


def _with_starts(main: Sheet, held: dict[str, NDArray], person: societies.Table) -> dict[str, NDArray]:
    """The agents' starts are their opinions in sweep 0, and are added to those that the table lists."""
    if (person["start"] == UNKNOWN).all():
        return held
    start = np.where(person["committed"] != UNKNOWN, person["committed"], person["start"])
    first, own = held["sweep"].min(), start[held["agent"]]
    if first != 1:
        differs = (held["sweep"] == first) & (own != UNKNOWN) & (own != held["opinion"])
        main.refuse(
            "opinion",
            differs,
            "the agent's `start`, as it must be in sweep 0. If this is its first answer, number the sweeps from 1",
        )
    if first > 1:
        return held
    agents = np.setdiff1d(np.flatnonzero(start != UNKNOWN), held["agent"][held["sweep"] == 0])
    added = {"sweep": np.zeros(len(agents), int), "agent": agents, "opinion": start[agents]}
    return {
        key: np.concatenate(
            [values, added[key] if key in added else np.full((len(agents), values.shape[1]), np.nan, values.dtype)]
        )
        for key, values in held.items()
    }


def _by_opinion(main: Sheet, prefix: str, scale: Scale) -> NDArray | None:
    """The columns `p_<opinion>` or `heard_<opinion>`, if the table has any."""
    names = [column_name(f"{prefix}_{label}") for label in scale.labels]
    if not any(name.startswith("p_") if prefix == "p" else name in names for name in main.rows):
        return None
    tables.require_columns(main.path, main.rows, names)
    most, what = (1, "a probability") if prefix == "p" else (_LARGEST, "a number of neighbours")
    given = (main.rows[name][main.given(name, scale)] for name in names)
    numbers = [tables.numbers(main.path, one, -_ROUNDING, most + _ROUNDING, what).clip(0, most) for one in given]
    return np.column_stack([one.reindex(main.rows.index).to_numpy(np.float32) for one in numbers])
