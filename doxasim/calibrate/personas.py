"""The traits that a fit knows, and how a society's own are read in their terms."""

import math
import re
from collections.abc import Mapping, Sequence
from itertools import pairwise
from types import MappingProxyType
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import tables
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.society.traits import Traits

# A trait with more different numbers than this is cut into `_RANGES`.
_MOST_NUMBERS, _RANGES = 8, 5
_MOST_VALUES = 300
NO_VALUE = ("", "NA")
CONDITION = "/"
"""Marks a condition in a table that also has traits, whose names cannot hold a slash."""
HIDDEN = "hidden type"
"""The trait that a fit gives to agents who differ by something that the data do not name."""


class Cast(NamedTuple):
    """Who answers in a forecast, and under which conditions."""

    personas: pd.DataFrame
    """One row for each value of `Situation.persona`, and one column of text for each trait."""
    topic: str
    opening: NDArray
    """The share of agents at each opinion at the start."""
    conditions: Mapping[str, str] = MappingProxyType({})
    """The value of each condition that could change a law, as text."""


NOBODY = Cast(pd.DataFrame(index=[0]), "", np.zeros(0))
"""The cast of a forecast that states neither traits nor conditions."""


class Vocabulary(NamedTuple):
    """The traits and trait values that a fit knows, onto which the traits of a forecast's agents are mapped."""

    fitted: Traits
    cuts: dict[str, list[float]]
    """Where each numeric trait is cut into ranges. One without any cut is taken as the number that it is."""

    @classmethod
    def learn(cls, table: pd.DataFrame) -> tuple[Self, list[Notice]]:
        """Build it from a table of agents: bin numeric traits, and drop those with no or too many values."""
        table, cuts, unused = table[[name for name in table if not name.startswith(CONDITION)]], {}, []
        for trait, texts in table.items():
            given = texts[~texts.isin(NO_VALUE)]
            numbers = tables.as_numbers(given)
            if np.isfinite(numbers).all() and numbers.nunique() > _MOST_NUMBERS:
                inner = np.quantile(numbers, np.linspace(0, 1, _RANGES + 1)[1:-1], method="lower")
                cuts[str(trait)] = np.unique(inner).tolist()
            elif not 0 < given.nunique() <= _MOST_VALUES:
                unused.append(str(trait))
        text = f"These traits are empty or have over {_MOST_VALUES} values, and are not used: {', '.join(unused)}."
        fitted = Traits.from_table(_in_ranges(table.drop(columns=unused), cuts), resampled=True)
        return cls(fitted, cuts), [Notice("unused-traits", text)] if unused else []

    def store(self, fit: xr.DataTree) -> None:
        """Add the fitted personas to a fit, with the number of agents that had each."""
        personas, agents = self.fitted.personas, np.bincount(self.fitted.rows)
        variables = {"label": (("persona", "trait"), personas.to_numpy(str)), "agents": ("persona", agents)}
        if self.traits:
            fit["personas"] = xr.Dataset(variables, {"trait": self.traits})
            files.put(fit, "trait_cuts", self.cuts)

    @classmethod
    def from_fit(cls, fit: xr.DataTree) -> Self | None:
        """Read the vocabulary that a fit has stored, or return None if its law uses no traits."""
        if "personas" not in fit.children:
            return None
        stored = fit["personas"].to_dataset()
        personas = pd.DataFrame(stored["label"].values, columns=stored["trait"].values.tolist(), dtype=object)
        rows = np.repeat(np.arange(len(personas), dtype=np.int32), stored["agents"].values)
        return cls(Traits(personas, rows, resampled=True, uncertain=HIDDEN in personas), files.get(fit, "trait_cuts"))

    @property
    def traits(self) -> list[str]:
        return list(self.fitted.personas.columns)

    def read(self, given: Traits) -> Traits:
        """Return a society's traits with only the fit's columns, and with numbers binned as in the fit."""
        return given.relabelled(self.in_ranges(given.personas))

    def in_ranges(self, table: pd.DataFrame) -> pd.DataFrame:
        """Keep only the fit's traits of a table of agents, with numbers as their ranges."""
        return _in_ranges(table.reindex(columns=self.traits, fill_value=""), self.cuts)

    def notices(self, given: Traits) -> list[Notice]:
        """Refuse a table without any of the fit's traits, and say where it differs from them."""
        lacking = [trait for trait in self.traits if trait not in given.personas]
        if lacking == self.traits:
            raise InputError(f"The table of traits needs a column for one of the fit's: {', '.join(self.traits)}.")
        notices, read = [], self.read(given).personas
        if lacking:
            text = f"The table of traits lacks {', '.join(lacking)}, so all agents are average in that."
            notices.append(Notice("missing-traits", text))
        new = [
            f"{trait}={value}"
            for trait in self.traits
            if self.cuts.get(trait) != []
            for value in sorted(set(read[trait]) - set(self.fitted.personas[trait]) - {""})
        ]
        if new:
            text = f"The fit has never seen {_some(new)}. Check the spelling: no effect was fitted for a new value."
            notices.append(Notice("new-traits", text))
        return notices


def _in_ranges(table: pd.DataFrame, cuts: dict[str, list[float]]) -> pd.DataFrame:
    """Blank the missing values, and replace each number of a trait in `cuts` by the name of its range."""
    table = table.mask(table.isin(NO_VALUE), "")
    for trait, edges in cuts.items():
        numbers, empty = tables.as_numbers(table[trait]), table[trait] == ""
        if (bad := numbers.isna() & ~empty).any():
            raise InputError(f"The trait {trait} was fitted as a number, and cannot be {table[trait][bad].iloc[0]!r}.")
        if edges:
            inner = (f"over {low:g}, up to {high:g}" for low, high in pairwise(edges))
            names = np.array([f"up to {edges[0]:g}", *inner, f"over {edges[-1]:g}"], dtype=object)
            table = table.assign(**{trait: np.where(empty, "", names[np.searchsorted(edges, numbers)])})
    return table


def order(value: str) -> tuple[float, str]:
    """Return a key that sorts ranges from the lowest, and other values by their text."""
    lowest = re.fullmatch(r"over (-?[\d.]+(?:e[+-]\d+)?)(?:, up to .*)?", value)
    return float(lowest[1]) if lowest else -math.inf, value


def _some(names: Sequence[str]) -> str:
    """Join the first five names, and say how many more there are."""
    return ", ".join(names[:5]) + (f" and {len(names) - 5:,} more" if len(names) > 5 else "")
