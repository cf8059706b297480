"""The tidy CSV of dyads: one row for each probe of an agent."""

from pathlib import Path

import numpy as np
import pandas as pd

from doxasim.errors import InputError, require_choice
from doxasim.records import tables
from doxasim.records.dyads import END, FRAMINGS, LEVEL_KEYS, ROLES, Discussion
from doxasim.records.importers.options import Options

REQUIRED = ("discussion", "round", "role", "opinion")
_SCALES = {"-2..2": 0, "1..5": 3}
_MOST_ROUNDS = 100


def read(path: Path, table: pd.DataFrame, options: Options) -> list[Discussion]:
    tables.require_columns(path, table, REQUIRED)
    scale = options.scale or "-2..2"
    require_choice("dyad scale", scale, _SCALES)
    on_scale = f"on the scale {scale} (--scale takes {' or '.join(_SCALES)})"
    low, high = _SCALES[scale] - END, _SCALES[scale] + END
    tables.refuse_rows(path, table["discussion"], table["discussion"] == "", "the name of a discussion")
    index, names = pd.factorize(table["discussion"])
    round_ = tables.whole_numbers(path, table["round"], (0, _MOST_ROUNDS), f"from 0 to {_MOST_ROUNDS}")
    role = tables.choices(path, table["role"], ROLES).map(ROLES.index)
    probes = pd.DataFrame({"index": index, "round": round_, "role": role})
    tables.refuse_rows(path, table["round"], probes.duplicated(), "listed once for each discussion and role")
    if round_.min() > 0:
        raise InputError(f"{path} has no round 0, which is the opinion before the discussion.")

    def spread(name: str, low: float, high: float, expected: str) -> np.ndarray:
        """(discussion, round, role), with NaN for empty cells and absent rows."""
        values = np.full((len(names), round_.max() + 1, len(ROLES)), np.nan)
        if name in table:
            given = table[name] != ""
            values[tuple(probes[given].to_numpy().T)] = tables.numbers(path, table[name][given], low, high, expected)
        return values

    opinions = spread("opinion", low, high, on_scale) - _SCALES[scale]
    entropies = spread("entropy", 0, np.log(5) + 1e-3, "an entropy in nats, up to 1.61")
    levels = spread("level", low, high, on_scale)[:, 0] - _SCALES[scale]
    if "level" in table:
        tables.refuse_rows(path, table["level"], tables.as_numbers(table["level"]) % 1 > 0, "a whole number")
    if "framing" in table:
        table = table.assign(framing=tables.choices(path, table["framing"], FRAMINGS))
    others = table.drop(columns=[*REQUIRED, "entropy", "level"], errors="ignore")
    shared = tables.constant_within(path, others, table["discussion"], ("topic", "framing", "model", "repeat"))
    rounds = round_.groupby(index).max()
    if (rounds == 0).any():
        raise InputError(f"{path}: discussion {names[rounds.idxmin()]} has no round after round 0.")
    return [
        Discussion(
            {"framing": "plain"} | shared[name] | dict(zip(LEVEL_KEYS, level, strict=True)),
            opinion[: last + 1],
            entropy[: last + 1],
        )
        for name, last, level, opinion, entropy in zip(names, rounds, levels, opinions, entropies, strict=True)
    ]
