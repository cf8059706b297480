"""A table's columns: the user's names for them, and what becomes of those that doxasim does not know.

A column that is constant within every unit is a condition. Any other is unused, and is named in a notice. One that
seems to hold something that doxasim would use is refused, until the user has said what it is.
"""

import difflib
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from doxasim.errors import InputError, require_choice
from doxasim.importers import headers, tables
from doxasim.importers.options import Options
from doxasim.notices import Notice

_SYNONYMS = {
    "run": "trial simulation sim seed replicate replication repetition rep realisation realization episode "
    "experiment session society game",
    "sweep": "step time_step time t tick iteration iter round epoch generation period",
    "neighbourhood": "neighbours neighbors nbhd neighbourhood_class neighbourhood_type neighborhood_type",
    "discussion": "conversation dialogue dialog dyad chat pair",
    "round": "turn step time t",
    "role": "speaker agent",
    "opinion": "stance score answer",
    "topic": "subject issue theme",
    "framing": "frame framed negated is_negated negation polarity",
    "level": "stance assigned_stance initial_stance assigned_level",
    "entropy": "h",
    "model": "llm engine language_model",
    "prompt": "prompt_version prompt_variant template",
    "repeat": "replicate replication repetition rep",
    "aware": "awareness is_aware",
    "reverse": "is_reverse is_reversed",
    "homophily": "h",
    "minority": "minority_share minority_fraction minority_size",
    "links": "m",
    "step": "round turn time t tick iteration interaction meeting",
    "weight": "strength w intensity",
    "start": "initial initial_opinion start_opinion first_opinion convention",
    "committed": "is_committed committed_to committed_opinion zealot stubborn",
}
# These follow a role, as in opponent_delta.
_SYNONYMS_OF_ENDINGS = {
    "opinion": "before stance opinion_before",
    "step": "delta change shift move variation",
    "after": "new post final new_opinion opinion_after",
}
_FILLER_WORDS = {"id", "name", "n", "no", "nr", "num", "number", "index", "idx"}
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
    """Those whose absence changes no result in silence."""

    @property
    def known(self) -> list[str]:
        unit = [] if self.unit is None else [self.unit]
        return list(dict.fromkeys([*unit, *self.of_rows, *self.conditions]))


def renamed(path: Path, table: pd.DataFrame, options: Options) -> pd.DataFrame:
    """The table without the columns that the user ignores, and with doxasim's names for those that the user maps.

    A name such as run+group stands for those columns joined.
    """
    options.columns_seen.update(table.columns)
    options.unused.extend(table.columns.intersection(options.ignored))
    options.note_table(path, table)
    for ours, theirs in options.columns.items():
        if theirs not in table and set(parts := theirs.split("+")) <= set(table):
            options.columns_seen.add(theirs)
            first, *rest = (tables.ids(path, table[part]) for part in parts)
            table = table.drop(columns=[ours] if ours in parts else []).assign(**{theirs: first.str.cat(rest, sep="-")})
    table = table.drop(columns=list(options.ignored), errors="ignore")
    new_names = {theirs: ours for ours, theirs in options.columns.items() if theirs in table}
    for theirs, ours in new_names.items():
        if ours in table and ours not in new_names:
            advice = f"To use {theirs}, add --ignore-column {ours}."
            if ours in _UNITS:
                advice = (
                    f"If the two together name a {ours}, give --column {ours}={ours}+{theirs}. If {theirs} does so "
                    f"alone, add --ignore-column {ours}."
                )
            raise InputError(f"{path} has both {ours} and {theirs}. {advice}")
    table = table.rename(columns=new_names)
    return table.assign(**{unit: tables.ids(path, table[unit]) for unit in _UNITS if unit in table})


def require_seen(options: Options) -> None:
    """Refuse a column that the user has named and no table has."""
    for name in (*options.columns.values(), *options.ignored):
        require_choice("column", name, sorted(options.columns_seen))


def account_for(path: Path, table: pd.DataFrame, layout: Layout, options: Options) -> None:
    """Refuse the unknown columns that would change the result, and leave a notice of the other unused ones."""
    for ours, theirs in options.columns.items():
        if ours != theirs and ours in table:
            require_choice("column", ours, layout.known)
    absent = [name for name in layout.known if not _is_given(name, table, options)]
    units = table[layout.unit] if layout.unit in table else pd.Series("", table.index)
    unused = []
    for name in table.columns.difference(layout.known, sort=False):
        column = table[name]
        varies = layout.unit is None or (column.groupby(units).nunique() > 1).any()
        if name not in options.columns:
            for meant in _near_misses(name, absent):
                if meant not in layout.dispensable and _could_hold(meant, column, layout, varies):
                    raise _refusal(f"{path} lacks the column {meant}, but has {name}", name, [meant], varies)
            if varies and layout.unit == "run":
                _refuse_hidden_ids(path, table, column, units)
        # The ids of meetings are read where copies are looked for.
        if varies and not headers.is_id(name):
            near = _near_misses(name, absent) or _near_misses(name, layout.known, synonyms=False)
            options.unused.append(name)
            unused.append(f"{name} (did you mean {near[0]}?)" if near else name)
    if unused:
        text = (
            f"{path.name}: these columns were not used: {', '.join(unused)}. "
            "To use one, give --column KNOWN=YOURS; to pass over it, --ignore-column YOURS."
        )
        options.notices.append(Notice("unused-columns", text))


def refuse_near_misses(path: Path, table: pd.DataFrame, known: Sequence[str], options: Options) -> None:
    """For a table that keeps any other column as it is."""
    absent = [name for name in known if name not in table]
    for name in table.columns.difference([*known, *options.columns], sort=False):
        for meant in _near_misses(name, absent):
            raise _refusal(f"{path} lacks the column {meant}, but has {name}", name, [meant], varies=False)


def lookalikes(table: pd.DataFrame, ours: str) -> list[str]:
    """The table's columns that have this name, another spelling of it, or a synonym."""
    return [name for name in table if _near_misses(name, [ours])]


def _is_given(name: str, table: pd.DataFrame, options: Options) -> bool:
    if name.endswith(("_step", "_after")):
        role = name.rpartition("_")[0]
        return f"{role}_step" in table or f"{role}_after" in table
    return name in table or name in options.stated


def _near_misses(name: str, known: Sequence[str], synonyms: bool = True) -> list[str]:
    """The known columns of which `name` is another spelling or, after those, a synonym."""
    found = [ours for ours in known if _spells(name, ours)]
    if synonyms:
        found += [ours for ours in known if any(_spells(name, other) for other in _synonyms(ours))]
    return found


def _synonyms(ours: str) -> list[str]:
    role, _, ending = ours.rpartition("_")
    if role:
        return [f"{role}_{other}" for other in _SYNONYMS_OF_ENDINGS.get(ending, "").split()]
    return _SYNONYMS.get(ours, "").split()


def _spells(name: str, ours: str) -> bool:
    """Whether the names differ only by typing errors, punctuation, the order of words, or a word such as "id"."""
    words = [word for word in re.findall(r"[^\W_]+", name) if word not in _FILLER_WORDS]
    our_words = ours.split("_")
    joined = "".join(our_words)
    if "".join(words) in (joined, f"{joined}s", f"{joined}id", f"{joined}name") or sorted(words) == sorted(our_words):
        return True
    # Word by word, since opponent_text is as near to opponent_step as a typing error would be.
    return len(words) == len(our_words) and all(map(_is_mistyped, words, our_words))


def _is_mistyped(word: str, ours: str) -> bool:
    if word in _WORDS_OF_THEIR_OWN:
        return False
    return sorted(word) == sorted(ours) or difflib.SequenceMatcher(None, word, ours).ratio() >= _LEAST_LIKENESS


def _could_hold(meant: str, column: pd.Series, layout: Layout, varies: bool) -> bool:
    """Whether the values fit the column that the name suggests, and would matter there."""
    values = column.nunique()
    one_for_each_row = values == len(column) > 1
    if meant == "sweep":
        return varies and not one_for_each_row and _counts_up(column)
    if meant in _LABELS and values == 1:
        return False
    return meant in layout.of_rows or not one_for_each_row


def _counts_up(column: pd.Series) -> bool:
    """Whether the values are the whole numbers from 0 or 1 on, as no clock's are."""
    numbers = sorted(tables.as_numbers(pd.Series(column.unique())))
    return numbers in (list(range(len(numbers))), list(range(1, len(numbers) + 1)))


def _refuse_hidden_ids(path: Path, table: pd.DataFrame, column: pd.Series, runs: pd.Series) -> None:
    """Refuse a column of any name whose values number runs or sweeps."""
    name = str(column.name)
    same_run = runs == runs.shift()
    changes = same_run & (column != column.shift())
    if "sweep" in table:
        restarts = same_run & (tables.as_numbers(table["sweep"]).diff() < 0)
        # In a table that is sorted by agent, the sweeps also begin again, but each agent has one row in each.
        has_crowds = table.duplicated([name, "sweep"]).any()
        if restarts.any() and changes.equals(restarts) and has_crowds:
            raise _refusal(f"In {path}, the sweeps begin again wherever {name} changes", name, ["run"], True, table)
        return
    sizes = column.groupby([runs, column]).size()
    in_blocks = changes.sum() + (~same_run).sum() == len(sizes)
    evenly = (sizes.groupby(level=0).nunique() == 1).all()
    if in_blocks and evenly and sizes.min() > 1 and _counts_up(column):
        meant = ["sweep"] if "run" in table else ["run", "sweep"]
        raise _refusal(f"In {path}, {name} numbers equal blocks of rows", name, meant, True, table)


def _refusal(cause: str, name: str, meant: Sequence[str], varies: bool, present: Collection[str] = ()) -> InputError:
    """A column that is `present` is joined with `name`, since replacing it could merge units."""
    mapping = " or ".join(f"--column {ours}={f'{ours}+' * (ours in present)}{name}" for ours in meant)
    keep = "" if varies else f", or --column {name}={name} to keep it as it is"
    return InputError(
        f"{cause}. If it holds the {' or '.join(meant)}, give {mapping}. If not, give --ignore-column {name}{keep}."
    )
