"""The one reader of users' tidy tables, for every protocol. `docs/data.md` lists their columns.

It settles the table's form, the rows that count and each run's conditions. Then `meetings` or, where a meeting lasts
for rounds, `discussions` turns the rows into runs.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from doxasim.errors import InputError, require_choice
from doxasim.importers import (
    advice,
    columns,
    companions,
    copies,
    count_tables,
    discussions,
    forms,
    headers,
    hidden_runs,
    meetings,
    questions,
    reshaping,
    tables,
)
from doxasim.importers.companions import Companions
from doxasim.importers.forms import Form
from doxasim.importers.options import Found, Options
from doxasim.importers.tables import Sheet
from doxasim.notices import UNDERSTOOD, Notice
from doxasim.records import chance, conditions, dyads

MAIN = ("meetings", "opinions", *count_tables.MAIN)
"""The names that the main table may have beside others."""
NAMES = (*MAIN, *companions.NAMES, "committed")


def known_columns(options: Options) -> set[str]:
    """Return every column name that a table may use, by which its header row is told from titles above it."""
    of_forms = (name for form in forms.candidates(options.protocol) for name in form.layout.known)
    return {
        *of_forms,
        "agent",
        *companions.ROLES,
        *companions.UNDIRECTED,
        *companions.DIRECTED,
        *("weight", "source_opinion", "question", "answer", "truth"),
        *(name for word in ("heard", *count_tables.PREFIXES.values()) for name in _by_opinion(word, options)),
        *options.columns.values(),
    }


def _by_opinion(prefix: str, options: Options) -> list[str]:
    return forms.by_opinion(prefix, options.scale) if options.scale else []


def read(sheets: Mapping[str, Sheet], options: Options) -> Found:
    """Read one main table with any companions. A main table that stands alone has the name ""."""
    for name in filter(None, sheets):
        require_choice("society table", name, NAMES)
    sheets = {name or count_tables.name_of(list(sheet.rows)): sheet for name, sheet in sheets.items()}
    if sheets.keys() & count_tables.MAIN or sheets.keys() == {"committed"}:
        return count_tables.read(sheets, options)
    for name in sheets.keys() & MAIN or sheets.keys() & {""}:
        sheets = reshaping.tidied(sheets, name, options)
    if questions.are_in(sheets, options):
        sheets, options = questions.on_one_scale(sheets, options), questions.options_for(options)
    committed = sheets.pop("committed", None)
    if len(mains := sheets.keys() - companions.NAMES) != 1:
        raise InputError("Society tables need either `meetings` or `opinions`, and not both, or `probes` or `shares`.")
    if options.network is not None:
        if "edges" in sheets:
            raise InputError(f"Both --network and {sheets['edges'].path} give the edges. Leave one out.")
        sheets = {**sheets, "edges": Sheet(Path("--network"), options.network.edges)}
    (name,) = mains
    form = forms.nearest(listed := sheets[name].rows, name, options.protocol)
    scale = options.scale or form.protocol.usual.scale
    sheets = {
        key: sheet.with_ids(*form.names, "agent", *companions.UNDIRECTED, *companions.DIRECTED)
        for key, sheet in sheets.items()
    }
    if form.protocol.seats == 1:
        sheets = _with_traits_apart(sheets, name, form, options)
    beside = Companions(sheets, sheets[name], scale, options)
    main = _selected(sheets[name], beside, options)
    if main.rows.empty:
        return Found([])

    by_opinion = [column for names in (*form.chances(scale), forms.by_opinion("heard", scale)) for column in names]
    form = form._replace(
        layout=form.layout._replace(of_rows=[*form.layout.of_rows, *main.rows.columns.intersection(by_opinion)])
    )
    needed = [column for column in form.needed if not columns.is_given(column, main.rows)]
    if needed and (nearest := advice.for_table(main.path.parent if name else main.path, listed, options)):
        raise InputError(f"{main.path} fits no form of table. Its header reads: {', '.join(listed)[:120]}.{nearest}")
    columns.account_for(*main, form.layout, options)
    tables.require_columns(*main, needed, " If one has another name there, give --column KNOWN=YOURS.")
    if not form.before:
        _refuse_roles(main, form, beside, options)
        main = _listed_once(main, form, "edges" in beside.sheets, options)
    unit = form.protocol.usual.unit
    units = main.rows[unit] if unit in main.rows else pd.Series(main.stem, main.rows.index, name=unit)
    main.refuse(unit, units == "", f"the name of a {unit}")
    stated = _conditions(main, units, form, beside)
    options.note_similar(main.path, pd.Index(stated.keys()), f"{unit}s")
    reader = discussions if form.protocol.memory.lasts_rounds else meetings
    found = reader.read(main, pd.factorize(units)[0], stated, form, beside, options)
    whole = found.societies.values() if found.societies else found.runs
    if "edges" in sheets and (lacking := [run.name for run in whole if run.ties is None]):
        text = f"Runs without edges count as fully mixed: {len(lacking):,} of {len(whole):,}, such as {lacking[0]}."
        options.notices.append(Notice("no-network", text))
    return found if committed is None else Found(count_tables.with_joiners(found.runs, committed, options))


def _with_traits_apart(sheets: dict[str, Sheet], name: str, form: Form, options: Options) -> dict[str, Sheet]:
    """Move to the table `agents` the columns that differ between a run's agents, and never for one agent."""
    path, rows = sheets[name]
    keys = [key for key in ("run", "agent") if key in rows]
    if "agent" not in rows or "agents" in sheets or not rows.duplicated(keys).any():
        return sheets
    runs, others = rows.get("run", pd.Series("", rows.index)), rows.columns.difference([*keys, *form.layout.of_rows])
    moved = [
        key
        for key in others
        if not key.startswith(("p_", "heard_"))
        and hidden_runs.varies(rows[key], runs)
        and not hidden_runs.varies(rows[key], runs, rows["agent"])
        and not (headers.is_id(key) or columns.lookalikes(rows[[key]], "run"))
        # Without edges all would hear all, which is wrong if the column tells separate rooms apart.
        and ("edges" in sheets or key in options.columns or not hidden_runs.may_name_societies(key))
    ]
    if not moved:
        return sheets
    options.notices.append(Notice(UNDERSTOOD, f"{path.name}: each agent's own {', '.join(moved)}"))
    return sheets | {
        name: Sheet(path, rows.drop(columns=moved)),
        "agents": Sheet(path, rows[keys + moved].drop_duplicates()),
    }


def _selected(main: Sheet, beside: Companions, options: Options) -> Sheet:
    """Keep the rows that meet the filters. One table may hold experiments on several scales, so this comes first."""
    if not options.where:
        return main
    table, kept = beside.stated(main).assign(**dict(main.rows.items())), np.ones(len(main.rows), bool)
    for key in (options.where.keys() & set(table)) - options.stated.keys():
        codes, texts = pd.factorize(table[key])
        shown = tables.as_conditions(pd.Series(texts, name=key)).map(conditions.show)
        kept &= conditions.is_among(shown, options.where[key], key)[codes]
    if not kept.any():
        options.passed_over.append(table)
    return main.take(kept)


def _refuse_roles(main: Sheet, form: Form, beside: Companions, options: Options) -> None:
    """Refuse a `start` or `committed` column in the main table, since those are read only from `agents`."""
    rows, agents = main.rows, beside.sheets.get("agents")
    runs = rows.get("run", pd.Series("", rows.index))
    has_start = form.time != "step" and (tables.as_numbers(rows[form.time]) == 0).any()
    for role in companions.ROLES[int(has_start) :] if "agent" in rows else ():
        for name in columns.lookalikes(rows, role) if agents is None or role not in agents.rows else ():
            is_of_agents = not hidden_runs.varies(rows[name], runs, rows["agent"])
            if is_of_agents and hidden_runs.varies(rows[name], runs) and options.columns.get(name) != name:
                raise InputError(
                    f"{main.path} has the column {name}, but `{role}` is read only from the table `agents`. Move it "
                    f"there, with a row for each agent, or give --ignore-column {name}."
                )


def _listed_once(main: Sheet, form: Form, has_edges: bool, options: Options) -> Sheet:
    """Drop the copies from a table in which the run, the time and the first agent identify a row."""
    if form.time not in main.rows:
        return main
    path, rows = main.path, main.rows.assign(**{form.time: main.counts(form.time)})
    if "role" in form.names:
        rows["role"] = tables.choices(path, rows["role"], form.protocol.roles)
    key, used = (form.protocol.usual.unit, form.time, form.names[0]), form.layout.of_rows
    hidden_runs.refuse_by_key(path, rows, key, used)
    if not has_edges and key[0] == "run":
        hidden_runs.refuse_by_agents(path, rows, form.names if len(form.names) > 1 else (), used, is_timed=True)
    rows, notices = copies.listed_once(path, rows, key, [*form.names[1:], *form.after, *form.layout.conditions])
    options.notices.extend(notices)
    return Sheet(path, rows)


def _conditions(main: Sheet, units: pd.Series, form: Form, beside: Companions) -> dict[str, dict[str, Any]]:
    """Return each run's conditions: the other columns that are constant within runs, and its row of `runs`."""
    others = main.rows.drop(columns=[str(units.name), *form.layout.of_rows], errors="ignore")
    if "framing" in others and "framing" in form.layout.conditions:
        others["framing"] = tables.choices(main.path, others["framing"], dyads.FRAMINGS)
    # Under these two names, a table may also keep something of each meeting's own.
    required = set(form.layout.conditions) - {"prompt", "chance"}
    if "chance" in others and others["chance"].str.lower().isin(chance.CHANCES).any():
        required.add("chance")
    stated = tables.constant_within(main.path, others, units, required)
    if "prompt" in others and "prompt" not in stated[units.iloc[0]] and 2 * others["prompt"].nunique() <= len(others):
        joined = f"{units.name}+prompt" if units.name in main.rows else "prompt"
        raise InputError(
            f"In {main.path}, the prompt changes within a {units.name}. If it names the version of the prompt, give "
            f"--column {units.name}={joined}. If it is each meeting's own text, give --ignore-column prompt."
        )
    if "runs" in beside.sheets:
        firsts, path = ~units.duplicated().to_numpy(), beside.sheets["runs"].path
        for name, listed in tables.constant_within(path, beside.stated(main.take(firsts)), units[firsts], ()).items():
            for key, value in listed.items():
                if (own := stated[name].setdefault(key, value)) != value:
                    raise InputError(
                        f"{path}: {key} is {conditions.show(value)!r} for the {units.name} {name}, but must be "
                        f"{conditions.show(own)}, as in its own rows."
                    )
    return stated
