"""For a table that fits no form: the form that is nearest by its names and contents, and the command that reads it."""

import re
import shlex
from itertools import product
from pathlib import Path

import pandas as pd

from doxasim import protocols
from doxasim.importers import columns, forms, reshaping, tables
from doxasim.importers.forms import Form
from doxasim.importers.options import Options

_CALLED = {protocols.VIEW: "opinions by agent and sweep", protocols.MUTUAL: "debates", protocols.DYAD: "dyads"}
_TRUTH = re.compile(r"(ground_)?truth|(gold|correct|right|true)(_answer|_label)?")
_MOST_COLUMNS, _MOST_ROWS = 40, 20_000


def for_table(source: Path, table: pd.DataFrame, options: Options) -> str:
    """Return a sentence or two, or nothing if no form is near."""
    table, is_wide = (
        table.iloc[:_MOST_ROWS, :_MOST_COLUMNS],
        len(reshaping.rounds_in(table)) == 1 and "opinion" not in table,
    )
    truths = list(filter(_TRUTH.fullmatch, table))
    if truths and "run" not in table:
        # In a log of questions, each question is a run by itself.
        table = table.rename(columns={"question" if "question" in table else "question_id": "run"})
    candidates = [form for form in forms.candidates(options.protocol) if form.protocol != protocols.FORUM]
    guesses = [(form, _by_names(form, table)) for form in candidates]
    form, found = max(
        guesses, key=lambda x: (_has_all(*x), len(x[1].keys() & {*x[0].needed}), x[0].protocol.seats == 1)
    )
    if not _has_all(form, found) and (view := next((x for x in guesses if x[0].protocol == protocols.VIEW), None)):
        is_wide &= "sweep" not in view[1]
        form, found = view[0], _of_wide(table, view[1]) if is_wide else _by_contents(table, view[1])
    else:
        is_wide = False
    if not _has_all(form, found):
        return ""
    found |= {"truth": truths[0]} if truths else {}
    mapped = options.columns | {ours: theirs for ours, theirs in found.items() if ours != theirs}
    words = ["doxasim", "import", str(source), *["--wide"] * (is_wide or options.wide)]
    if scale := options.scale:
        words.append(f"--scale={scale}" if scale.ordered else f"--choices={','.join(scale.words)}")
    for flag, values in {
        "--column": [f"{ours}={theirs}" for ours, theirs in mapped.items()],
        "--ignore-column": options.ignored,
        "--missing": options.missing,
    }.items():
        words += [word for value in values for word in (flag, value)]
    called = _CALLED.get(form.protocol, f"meetings of the {form.protocol.name} protocol")
    asked = "" if scale or truths else " . Add --scale or --choices for your opinions."
    command = shlex.join([*words, "-o", "data.nc"])
    return f" It is nearest to a table of {called}. If so, this reads it: {command}{asked}"


def _has_all(form: Form, found: dict[str, str]) -> bool:
    return all(name in found or name.replace("_after", "_step") in found for name in form.needed)


def _by_names(form: Form, table: pd.DataFrame) -> dict[str, str]:
    """Map the form's columns to those of the table that have their names, or names like those."""
    wanted = [
        *form.needed,
        *(name.replace("_after", "_step") for name in form.needed),
        form.layout.unit or "",
        form.time,
    ]
    found = {name: name for name in wanted if name in table}
    for name in wanted:
        free = [column for column in columns.lookalikes(table, name) if column not in found.values()]
        free.sort(key=lambda column: table[column].nunique() < 2)
        found |= {name: free[0]} if free and name not in found and not columns.is_given(name, found) else {}
    return found


def _of_wide(table: pd.DataFrame, found: dict[str, str]) -> dict[str, str]:
    """Complete the columns of a table with one for each round. Its agent is the first that tells the rows apart."""
    rounds, runs = reshaping.rounds_in(table)[0], [found["run"]] if "run" in found else []
    keys = (name for name in table if name not in (*rounds, *runs) and not table.duplicated([*runs, name]).any())
    agent = found.get("agent") or next(keys, None)
    return found | {"sweep": "sweep", "opinion": "opinion"} | ({"agent": agent} if agent else {})


def _by_contents(table: pd.DataFrame, found: dict[str, str]) -> dict[str, str]:
    """Complete a table of opinions. Its sweeps and agents cross, so that each pair has one row, and few are missing."""
    free, runs = [name for name in table if name not in found.values()], [found["run"]] if "run" in found else []
    is_time = {name: table[name].str.fullmatch(r"\d+(\.0)?|\d{4}-\d\d-\d\d.*").all() for name in free}
    sweeps = (
        [found["sweep"]] if "sweep" in found else sorted(filter(is_time.get, free), key=lambda x: table[x].nunique())
    )
    for sweep, agent in product(sweeps, [found["agent"]] if "agent" in found else free):
        sizes = table.groupby([*runs, agent]).size()
        if sweep != agent and not table.duplicated([*runs, sweep, agent]).any() and sizes.median() > 1:
            moving = [
                x for x in free if x not in (sweep, agent) and table.groupby([*runs, agent])[x].nunique().max() > 1
            ]
            opinions = sorted(
                moving, key=lambda name: (tables.as_numbers(table[name]).isna().all(), table[name].nunique())
            )
            return dict(zip(["opinion"], opinions, strict=False)) | found | {"sweep": sweep, "agent": agent}
    return found
