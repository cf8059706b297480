"""The tidy CSV of dyads: one row for each probe of an agent."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from doxasim.errors import InputError
from doxasim.importers import copies, hidden_runs, tables
from doxasim.importers.columns import Layout
from doxasim.importers.options import OTHER_SCALES, Options
from doxasim.protocols import DYAD
from doxasim.records.dyads import FRAMINGS, LEVEL_KEYS, ROLES, Discussion
from doxasim.scales.scale import Scale

COLUMNS = DYAD.columns
_KNOWN_CONDITIONS = ("topic", "framing", "model", "repeat")
LAYOUT = Layout("discussion", (*COLUMNS, "entropy", "level"), (*_KNOWN_CONDITIONS, "prompt"))
_MOST_ROUNDS = 100


def read(path: Path, table: pd.DataFrame, options: Options) -> list[Discussion]:
    tables.require_columns(path, table, COLUMNS)
    scale = options.scale_for(DYAD)
    if not scale.ordered:
        raise InputError(f"The dyad protocol needs an ordered scale, and {scale} is none. Give --scale.")
    tables.refuse_rows(path, table["discussion"], table["discussion"] == "", "the name of a discussion")
    key = "discussion", "round", "role"
    table = table.assign(round=tables.names(table["round"]), role=tables.choices(path, table["role"], ROLES))
    hidden_runs.refuse_by_key(path, table, key, LAYOUT.of_rows)
    table, notices = copies.listed_once(path, table, key, ["opinion", *LAYOUT.conditions])
    options.notices.extend(notices)
    index, names = pd.factorize(table["discussion"])
    first, most = options.start_round, options.start_round + _MOST_ROUNDS
    round_ = tables.whole_numbers(path, table["round"], (first, most), f"from {first} to {most}") - first
    role = table["role"].map(ROLES.index)
    probes = pd.DataFrame({"index": index, "round": round_, "role": role})
    tables.refuse_rows(path, table["round"], probes.duplicated(), "listed once for each discussion and role")
    if round_.min() > 0:
        raise InputError(
            f"{path} has no round {first}, which is the opinion before the discussion. If round {first + round_.min()} "
            f"holds that, give --start-round {first + round_.min()}. If not, add those opinions as round {first}."
        )

    def spread(name: str, parse: Callable[[pd.Series], pd.Series]) -> np.ndarray:
        """A column by (discussion, round, role), with NaN for empty cells and absent rows."""
        values = np.full((len(names), round_.max() + 1, len(ROLES)), np.nan)
        if name in table:
            given = ~table[name].isin([mark for mark in tables.MISSING if mark not in scale.words])
            values[tuple(probes[given].to_numpy().T)] = parse(table[name][given])
        return values

    opinions = spread("opinion", lambda column: _opinions(path, column, scale))
    levels = spread("level", lambda column: tables.opinions(path, column, scale, OTHER_SCALES) + scale.low)[:, 0]
    entropies = spread("entropy", lambda column: _entropies(path, column, scale))
    options.note_used(scale, np.rint(opinions[np.isfinite(opinions)]).astype(int) - scale.low)
    if "framing" in table:
        table = table.assign(framing=tables.choices(path, table["framing"], FRAMINGS))
    others = table.drop(columns=list(LAYOUT.of_rows), errors="ignore")
    shared = tables.constant_within(path, others, table["discussion"], _KNOWN_CONDITIONS)
    rounds = round_.groupby(index).max()
    if (rounds == 0).any():
        raise InputError(f"{path}: discussion {names[rounds.idxmin()]} has no round after round {first}.")
    return [
        Discussion(
            {"framing": "plain"} | shared[name] | dict(zip(LEVEL_KEYS, level, strict=True)),
            opinion[: last + 1],
            entropy[: last + 1],
            scale=scale,
        )
        for name, last, level, opinion, entropy in zip(names, rounds, levels, opinions, entropies, strict=True)
    ]


def _opinions(path: Path, column: pd.Series, scale: Scale) -> pd.Series:
    """A number may lie between the scale's points."""
    if scale.words:
        return tables.opinions(path, column, scale, OTHER_SCALES)
    return tables.numbers(path, column, scale.low, scale.low + scale.top, f"on the scale {scale}{OTHER_SCALES}")


def _entropies(path: Path, column: pd.Series, scale: Scale) -> pd.Series:
    greatest = np.log(scale.size)
    return tables.numbers(path, column, 0, greatest + 1e-3, f"an entropy in nats, up to {greatest:.2f}")
