"""Tables of questions that have a right answer. Their answers go onto one scale, which knows only right and wrong.

Within a run, equal wrong answers get one number. The run keeps what they were in its condition `answers`.
"""

import json
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.importers import tables
from doxasim.importers.options import Options
from doxasim.importers.tables import Sheet
from doxasim.scales.scale import ANSWERS

_USUAL_NAMES = {"round": "sweep", "answer": "opinion", "question": "topic", "question_id": "topic"}
_WITH_THOUSANDS, _NUMBER = re.compile(r"-?\d{1,3}(,\d{3})+(\.\d+)?"), re.compile(r"[-+]?(\d{1,30}([.,]\d*)?|\.\d+)")


def are_in(sheets: Mapping[str, Sheet], options: Options) -> bool:
    """Say whether the tables give a truth for agents' answers. On a range of numbers, it is a plain condition."""
    main = sheets.get("opinions") or sheets.get("")
    if main is None or {"partner", "discussion"} & {*main.rows} or not {"opinion", "answer"} & {*main.rows}:
        return False
    has_truth = "truth" in options.stated or any("truth" in sheet.rows for sheet in sheets.values())
    return has_truth and (options.scale is None or bool(options.scale.words))


def options_for(options: Options) -> Options:
    """Return the options for tables that are on one scale, without the columns that only questions have."""
    own = {*_USUAL_NAMES, "truth", "options"}
    return replace(options, scale=ANSWERS, columns={x: name for x, name in options.columns.items() if x not in own})


def plain(answer: str) -> str:
    """Spell an answer so that equal ones look alike: in lower case, and a number by its value."""
    text = " ".join(unicodedata.normalize("NFKC", answer).replace("\N{MINUS SIGN}", "-").casefold().split())
    text = text.removesuffix(".") or text
    text = text.replace(",", "") if _WITH_THOUSANDS.fullmatch(text) else text
    return f"{Decimal(text.replace(',', '.')).normalize() + 0:f}" if _NUMBER.fullmatch(text) else text


def on_one_scale(sheets: Mapping[str, Sheet], options: Options) -> dict[str, Sheet]:
    """Return the tables under the names of society tables, with all answers on the scale `ANSWERS`."""
    named = {name or "opinions": _renamed(sheet) for name, sheet in sheets.items()}
    main = named["opinions"]
    run = main.rows.get("run", pd.Series(main.stem, main.rows.index))
    holder, truth = _stated("truth", named, run, options)
    holder.refuse("truth", holder.rows["truth"].isin(tables.MISSING), "the right answer")
    truth = _spelt(truth)
    main.refuse("truth", truth != truth.groupby(run).transform("first"), "the same throughout its run")
    answer, (offered, count) = _spelt(main.rows["opinion"]), _options(named, run, options)
    for name, column in {"truth": truth, "opinion": answer}.items():
        is_foreign = [bool(own) and given not in ("", *own) for given, own in zip(column, offered, strict=True)]
        if any(is_foreign):
            row = column.index[np.argmax(is_foreign)]
            raise InputError(
                f"{main.path}, row {row}: the {name.replace('opinion', 'answer')} {column[row][:40]!r} of the question "
                f"{run[row][:40]} is not among its options, {', '.join(offered[row])[:80]}. Mend it or leave it out."
            )
    listed = {}
    for name, rows in run.groupby(run).groups.items():
        listed[name] = list(dict.fromkeys([truth[rows[0]], *filter(None, answer[rows])]))
        if len(listed[name]) > min(ANSWERS.size, count[rows[0]] or ANSWERS.size):
            most = count[rows[0]] or ANSWERS.size
            raise InputError(
                f"{main.path}: the question {name[:40]} has over {most} different answers, with its truth."
            )

    def numbered(answers: pd.Series, runs: pd.Series) -> list[str]:
        for name, given in zip(runs, answers, strict=True):
            if given and given not in listed.setdefault(name, [""]):
                listed[name].append(given)
        return [x and ANSWERS.words[listed[name].index(x)] for name, x in zip(runs, answers, strict=True)]

    for name, sheet in named.items():
        for key in sheet.rows.columns.intersection(["start", "committed"]) if name in ("opinions", "agents") else ():
            tables.require_columns(*sheet, ["run"] * ("run" in main.rows), " Answers differ by question.")
            own = numbered(_spelt(sheet.rows[key]), sheet.rows.get("run", pd.Series(main.stem, sheet.rows.index)))
            named[name] = Sheet(sheet.path, named[name].rows.assign(**{key: own}))
    made = {"opinion": numbered(answer, run), "answers": run.map({x: json.dumps(own) for x, own in listed.items()})}
    made |= {"truth": truth, "options": count.map(str)} if count.any() else {"truth": truth}
    kept = {
        x: Sheet(one.path, one.rows.drop(columns=["truth", "options"], errors="ignore")) for x, one in named.items()
    }
    return kept | {"opinions": Sheet(main.path, kept["opinions"].rows.assign(**made))}


def _renamed(sheet: Sheet) -> Sheet:
    """Give the usual names of a log of questions those of society tables. Without runs, each question is one."""
    rows = sheet.rows
    for usual, ours in _USUAL_NAMES.items():
        rows = rows if ours in rows else rows.rename(columns={usual: ours})
    return Sheet(sheet.path, rows.assign(run=rows["topic"]) if "run" not in rows and "topic" in rows else rows)


def _spelt(column: pd.Series) -> pd.Series:
    return column.map({x: "" if x in tables.MISSING else plain(x) for x in column.unique()})


def _stated(key: str, sheets: Mapping[str, Sheet], run: pd.Series, options: Options) -> tuple[Sheet, pd.Series]:
    """Return the table that states a condition of the runs, and its value for each row of the main table."""
    main, runs = sheets["opinions"], sheets.get("runs")
    if key in options.stated:
        main = Sheet(main.path, main.rows.assign(**{key: str(options.stated[key])}))
    if key in main.rows or runs is None or key not in runs.rows:
        return main, main.rows.get(key, pd.Series("", run.index))
    by_run = dict(zip(runs.rows.get("run", run[:1]), runs.rows[key], strict=False))
    main.refuse("run", ~run.isin(by_run), f"a run of {runs.path.name}")
    return runs, run.map(by_run)


def _options(sheets: Mapping[str, Sheet], run: pd.Series, options: Options) -> tuple[pd.Series, pd.Series]:
    """Return by row the options of its question, as far as they are listed, and their number, or 0 if it is open."""
    common, stated = (
        list(map(plain, options.scale.words if options.scale else ())),
        _stated("options", sheets, run, options)[1],
    )
    offered = stated.map({x: list(map(plain, listed_options(x))) or common for x in stated.unique()})
    count = stated.where(stated.str.fullmatch(r"\d{1,6}"), offered.map(len).astype(str)).astype(int)
    return offered, count


def listed_options(cell: str) -> list[str]:
    """Read the options in a cell, which are a JSON list or have | between them. A cell without either lists none."""
    try:
        listed = json.loads(cell) if cell.startswith("[") else cell.split("|")
    except ValueError:
        listed = re.findall(r"'([^']*)'", cell)
    return [str(option).strip() for option in listed] if len(listed) > 1 else []
