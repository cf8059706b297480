"""The processed CSVs of Brockers et al.: one row for each opinion shift, a discussion's rows together."""

from pathlib import Path

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.importers import columns, copies, tables
from doxasim.importers.columns import Layout
from doxasim.importers.dyad_arrays import PRIOR_FILES, TOPICS
from doxasim.importers.options import Options
from doxasim.protocols import DYAD
from doxasim.records.answers import Probes
from doxasim.records.dyads import LEVEL_KEYS
from doxasim.records.experiments import Run
from doxasim.scales.scale import DYAD_SCALE

COLUMNS = ("dx", "x_i", "h_i", "delta", "t", "is_initiator")
_TOPIC_COLUMNS = dict(zip(("is_climate", "is_ai", "is_gwd"), TOPICS, strict=True))
# The partner's columns repeat what its own row says.
_OF_PARTNER = ("x_j", "h_j", "init_x_j")
LAYOUT = Layout(None, (*COLUMNS, *_TOPIC_COLUMNS, "init_x_i", *_OF_PARTNER), dispensable=_OF_PARTNER)
_ROUNDING = 1e-3
_END = 2


def read(path: Path, table: pd.DataFrame, options: Options) -> list[Run]:
    """Read the discussions, whose opinions are each round's start and the last one's end."""
    columns.account_for(path, table, LAYOUT, options)
    tables.require_columns(path, table, COLUMNS)
    before = tables.numbers(path, table["x_i"], -_END - _ROUNDING, _END + _ROUNDING, "an opinion from -2 to 2")
    after = before + tables.as_numbers(table["dx"])
    tables.refuse_rows(path, table["dx"], ~(after.abs() <= _END + _ROUNDING), "a shift that ends from -2 to 2")
    entropy = tables.numbers(path, table["h_i"], -_ROUNDING, np.log(5) + _ROUNDING, "an entropy in nats, up to 1.61")
    framing = tables.as_numbers(table["delta"])
    tables.refuse_rows(path, table["delta"], framing.abs() != 1, "1 or -1")
    rounds = _rounds(path, table)

    def by_discussion(column: pd.Series) -> np.ndarray:
        return column.to_numpy().reshape(-1, rounds, 2)

    starts, ends = by_discussion(before), by_discussion(after)
    jumps = np.pad(np.abs(starts[:, 1:] - ends[:, :-1]) > _ROUNDING, ((0, 0), (1, 0), (0, 0)))
    tables.refuse_rows(path, table["x_i"], pd.Series(jumps.ravel(), table.index), "the round before's x_i + dx")
    opinions = np.clip(np.concatenate([starts, ends[:, -1:]], axis=1), -_END, _END)
    entropies = np.pad(by_discussion(entropy), ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
    stated = pd.DataFrame({"framing": np.where(by_discussion(framing)[:, 0, 0] > 0, "plain", "negated")})
    stated["topic"] = by_discussion(_topics(path, table))[:, 0, 0]
    stated["model"] = next((model for model in PRIOR_FILES if path.stem == f"{model}_data"), None)
    if "init_x_i" in table:
        levels = tables.whole_numbers(path, table["init_x_i"], (-_END, _END), "a level from -2 to 2")
        stated[list(LEVEL_KEYS)] = by_discussion(levels)[:, 0]
    # Each discussion stands for one meeting, which goes by the number of its first row.
    whole = pd.util.hash_pandas_object(pd.DataFrame(opinions.reshape(len(stated), -1)), index=False).to_numpy()
    cell = pd.util.hash_pandas_object(stated, index=False).to_numpy()
    others = table.drop(columns=LAYOUT.known, errors="ignore").iloc[:: 2 * rounds]
    same = np.zeros(len(stated), int)
    meetings = copies.Meetings(same, same, cell, cell, copies.hashed(cell, whole))
    kept = ~copies.among_meetings(path, others, meetings)
    options.notices.extend(copies.dropped(path, table.index[~kept.repeat(2 * rounds)]))
    listed = zip(stated[kept].to_dict("records"), map(Probes, opinions[kept], entropies[kept]), strict=True)
    return [Run("", DYAD, DYAD_SCALE, own, probes=probes) for own, probes in listed]


def _rounds(path: Path, table: pd.DataFrame) -> int:
    t = tables.whole_numbers(path, table["t"], (0, 10**4), "a round, counted from 0")
    rounds, position = t.max() + 1, np.arange(len(table))
    order = "in order: each discussion lists its rounds from 0, the initiator's row first"
    tables.refuse_rows(path, table["t"], t != position // 2 % rounds, order)
    tables.refuse_rows(path, table["is_initiator"], tables.as_numbers(table["is_initiator"]) != 1 - position % 2, order)
    if len(table) % (2 * rounds):
        raise InputError(f"{path} ends in the middle of a discussion; each needs {2 * rounds} rows.")
    return rounds


def _topics(path: Path, table: pd.DataFrame) -> pd.Series:
    """Return the topic whose column is 1. Other columns may hold anything, as one published file's do."""
    marked = pd.DataFrame(
        {topic: tables.as_numbers(table[name]) == 1 for name, topic in _TOPIC_COLUMNS.items() if name in table},
        index=table.index,
    )
    if not marked.any(axis=None):
        return pd.Series(None, table.index, dtype=object)
    if (unclear := marked.sum(axis=1) != 1).any():
        raise InputError(f"{path}, row {unclear.idxmax()}: exactly one of {', '.join(_TOPIC_COLUMNS)} must be 1.")
    return marked.idxmax(axis=1)
