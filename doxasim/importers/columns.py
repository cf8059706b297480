"""A table's columns: the user's names for them, and what becomes of those that doxasim does not know.

A column that is constant within every unit is a condition. Any other is unused, and is named in a notice. One that
seems to hold something that doxasim would use is refused, until the user has said what it is.
"""

import difflib
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from doxasim.errors import InputError, require_choice
from doxasim.importers import headers, hidden_runs, tables
from doxasim.importers.options import Options
from doxasim.importers.tables import Sheet
from doxasim.notices import UNDERSTOOD, Notice

# A needed column is missed whatever it is called. These optional ones would be passed over under another word.
_SYNONYMS = {
    "run": "trial simulation sim seed replicate replication repetition rep realisation episode experiment session "
    "society game",
    "discussion": "conversation dialogue dyad chat pair",
    "sweep": "step time_step time t tick iteration iter round epoch generation period wave date day",
    "agent": "user participant subject player node person respondent",
    "opinion": "answer response belief attitude stance rating score position vote",
    "step": "round turn time t tick iteration interaction meeting delta change shift move variation",
    "after": "new post final new_opinion opinion_after",
    "neighbourhood": "neighbours nbhd neighbourhood_class neighbourhood_type",
    "topic": "subject issue theme",
    "framing": "frame framed negated negation polarity",
    "level": "stance assigned_stance initial_stance assigned_level",
    "model": "llm engine language_model",
    "prompt": "prompt_version prompt_variant template",
    "repeat": "replicate replication repetition rep",
    "aware": "awareness",
    "minority": "minority_share minority_fraction minority_size",
    "weight": "strength w intensity",
    "start": "initial initial_opinion start_opinion first_opinion convention",
    "committed": "committed_to committed_opinion zealot stubborn",
    "homophily": "h",
    "entropy": "h",
    "links": "m",
}
_FILLER_WORDS = {"id", "is", "name", "n", "no", "nr", "num", "number", "index", "idx"}
_WORDS_OF_THEIR_OWN = {"mode", "entry", "link", "reserve"}
_LEAST_LIKENESS = 0.82
_UNITS = ("run", "discussion")
# These only tell units apart, so a column with one value throughout changes nothing.
_LABELS = ("run", "model", "prompt", "statement", "repeat")


class Layout(NamedTuple):
    """The columns that one form of table may have."""

    unit: str | None
    """The column that names each row's run or discussion. Without one, the form takes no conditions."""
    of_rows: Sequence[str]
    conditions: Sequence[str] = ()
    dispensable: Collection[str] = ()
    """The columns whose absence changes no result in silence."""

    @property
    def known(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [self.unit, *self.of_rows, *self.conditions])))


def renamed(path: Path, table: pd.DataFrame, options: Options) -> Sheet:
    """Drop the columns that the user ignores, and give doxasim's names to those that the user maps.

    A name such as run+group stands for those columns joined.
    """
    below = f", from row {table.index[0]:,} on" if table.index[0] > 2 else ""
    options.notices.extend(
        [Notice(UNDERSTOOD, f"{path.name}: {len(table):,} rows{below}"), *tables.header_notices(path, table)]
    )
    options.rows.append(len(table))
    options.columns_seen.update(table.columns)
    options.unused.extend(table.columns.intersection(options.ignored))
    for ours, theirs in options.columns.items():
        if theirs not in table and set(parts := theirs.split("+")) <= set(table):
            options.columns_seen.add(theirs)
            first, *rest = (tables.ids(path, table[part]) for part in parts)
            table = table.drop(columns=[ours] if ours in parts else []).assign(**{theirs: first.str.cat(rest, sep="-")})
    table = table.drop(columns=list(options.ignored), errors="ignore")
    new_names = {theirs: ours for ours, theirs in options.columns.items() if theirs in table}
    for theirs, ours in new_names.items():
        if ours in table and ours not in new_names:
            joined = f" If the two together name a {ours}, give --column {ours}={ours}+{theirs}." * (ours in _UNITS)
            raise InputError(
                f"{path} has both {ours} and {theirs}.{joined} To use {theirs} alone, add --ignore-column {ours}."
            )
    return Sheet(path, table.rename(columns=new_names)).with_ids(*_UNITS)


def account_for(path: Path, table: pd.DataFrame, layout: Layout, options: Options) -> None:
    """Refuse the unknown columns that would change the result, and leave a notice of the other unused ones."""
    for ours, theirs in options.columns.items():
        if ours != theirs and ours in table:
            require_choice("column", ours, dict.fromkeys([*layout.known, "run", "sweep"]))
    absent = [name for name in layout.known if not is_given(name, table) and name not in options.stated]
    units = table[layout.unit] if layout.unit in table else pd.Series("", table.index)
    unused, hints = [], dict[str, str]()
    for name in table.columns.difference(layout.known, sort=False):
        varies, near = layout.unit is None or hidden_runs.varies(table[name], units), _near_misses(name, absent)
        for meant in near if name not in options.columns else ():
            if meant not in layout.dispensable and _could_hold(meant, table[name], layout, varies):
                raise _refusal(f"{path} lacks the column {meant}, but has {name}", name, [meant], varies)
        if varies and layout.unit == "run" and name not in options.columns:
            _refuse_hidden_ids(path, table, table[name], units)
        # The ids of meetings are read where copies are looked for.
        if varies and not headers.is_id(name):
            unused.append(name)
            hints[name] = next(iter(near or [ours for ours in layout.known if _spells(name, ours)]), "")
    options.note_unused(path, unused, hints)


def refuse_near_misses(path: Path, table: pd.DataFrame, known: Sequence[str], options: Options) -> None:
    """Refuse a column that seems to stand for a `known` one, in a table that keeps any other column as it is."""
    for name in table.columns.difference([*known, *options.columns], sort=False):
        for meant in _near_misses(name, [ours for ours in known if ours not in table]):
            raise _refusal(f"{path} lacks the column {meant}, but has {name}", name, [meant], varies=False)


def lookalikes(table: pd.DataFrame, ours: str) -> list[str]:
    """Return the table's columns that have this name, another spelling of it, or a synonym."""
    return [name for name in table if _near_misses(name, [ours])]


def is_given(name: str, table: Collection[str]) -> bool:
    """Say whether the table has a column. An agent's step and its opinion afterwards stand for each other."""
    role, _, ending = name.rpartition("_")
    return name in table or (ending in ("step", "after") and (f"{role}_step" in table or f"{role}_after" in table))


def _near_misses(name: str, known: Sequence[str]) -> list[str]:
    """Return the known columns of which `name` is another spelling or, after those, a synonym."""

    def is_synonym(ours: str) -> bool:
        role, mark, ending = ours.rpartition("_")
        return any(_spells(name, role + mark + other) for other in _SYNONYMS.get(ending, "").split())

    return [ours for ours in known if _spells(name, ours)] + list(filter(is_synonym, known))


def _spells(name: str, ours: str) -> bool:
    """Say whether the names differ only by typing errors, punctuation, the order of words, or a word such as "id"."""
    words, our_words = [word for word in headers.words(name) if word not in _FILLER_WORDS], ours.split("_")
    endings = ("", "s", "id", "name")
    if "".join(words) in ("".join(our_words) + ending for ending in endings) or sorted(words) == sorted(our_words):
        return True
    # Word by word, since opponent_text is as near to opponent_step as a typing error would be.
    return len(words) == len(our_words) and all(map(_is_mistyped, words, our_words))


def _is_mistyped(word: str, ours: str) -> bool:
    is_near = sorted(word) == sorted(ours) or difflib.SequenceMatcher(None, word, ours).ratio() >= _LEAST_LIKENESS
    return is_near and word not in _WORDS_OF_THEIR_OWN


def _could_hold(meant: str, column: pd.Series, layout: Layout, varies: bool) -> bool:
    """Say whether the column's values are plausible for the known column `meant`, and would change the result."""
    values = column.nunique()
    one_for_each_row = values == len(column) > 1
    if meant == "sweep":
        return varies and not one_for_each_row and _counts_up(column)
    return not (meant in _LABELS and values == 1) and (meant in layout.of_rows or not one_for_each_row)


def _counts_up(column: pd.Series) -> bool:
    """Say whether the distinct values are consecutive whole numbers from 0 or 1, unlike timestamps."""
    numbers = sorted(tables.as_numbers(pd.Series(column.unique())))
    return numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))


def _refuse_hidden_ids(path: Path, table: pd.DataFrame, column: pd.Series, runs: pd.Series) -> None:
    """Refuse a column of any name whose values number runs or sweeps."""
    name, same_run = str(column.name), runs == runs.shift()
    changes = same_run & (column != column.shift())
    if "sweep" in table:
        restarts = same_run & (tables.as_numbers(table["sweep"]).diff() < 0)
        # In a table that is sorted by agent, the sweeps also begin again, but each agent has one row in each.
        if restarts.any() and changes.equals(restarts) and table.duplicated([name, "sweep"]).any():
            raise _refusal(f"In {path}, the sweeps begin again wherever {name} changes", name, ["run"], True, table)
        return
    sizes = column.groupby([runs, column]).size()
    in_blocks = changes.sum() + (~same_run).sum() == len(sizes)
    if in_blocks and (sizes.groupby(level=0).nunique() == 1).all() and sizes.min() > 1 and _counts_up(column):
        meant = ["sweep"] if "run" in table else ["run", "sweep"]
        raise _refusal(f"In {path}, {name} numbers equal blocks of rows", name, meant, True, table)


def _refusal(cause: str, name: str, meant: Sequence[str], varies: bool, present: Collection[str] = ()) -> InputError:
    """Return the error that asks the user to map or ignore a column. A `present` one is joined, not replaced."""
    mapping = " or ".join(f"--column {ours}={f'{ours}+' * (ours in present)}{name}" for ours in meant)
    keep = "" if varies else f", or --column {name}={name} to keep it as it is"
    return InputError(
        f"{cause}. If it holds the {' or '.join(meant)}, give {mapping}. If not, give --ignore-column {name}{keep}."
    )
