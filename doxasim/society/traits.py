"""The agents' traits. A *persona* is one combination of them, such as a model together with a role."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import tables
from doxasim.netgen.network_files import NODE_COLUMNS, named_once
from doxasim.notices import log
from doxasim.records import files


@dataclass(frozen=True)
class Traits:
    """The personas of a society, and which agent has which."""

    personas: pd.DataFrame
    """One row for each persona, and one column of text for each trait."""
    rows: NDArray
    """The persona of each agent or, if they are `resampled`, of each row that agents are drawn from."""
    resampled: bool = False
    uncertain: bool = False
    """Whether the pool is only a sample, so that each society draws the shares of its personas first."""

    @classmethod
    def from_table(cls, table: pd.DataFrame, resampled: bool = False) -> Self:
        """Find the personas in a table with a row for each agent, or for each member of a pool of agents."""
        if table.columns.empty:
            return cls(pd.DataFrame(index=[0]), np.zeros(len(table), np.int32), resampled)
        rows = table.groupby(list(table.columns), sort=False).ngroup().to_numpy(np.int32)
        return cls(table.drop_duplicates().reset_index(drop=True), rows, resampled)

    def relabelled(self, personas: pd.DataFrame) -> "Traits":
        """Return the traits with this table in place of `personas`. Personas with equal rows are merged."""
        merged = Traits.from_table(personas)
        return Traits(merged.personas, merged.rows[self.rows], self.resampled)

    def deal(self, agents: int, rng: np.random.Generator) -> NDArray:
        """Return each agent's persona, which is drawn at random if the rows are a pool."""
        if self.uncertain:
            return rng.choice(len(self.personas), agents, p=rng.dirichlet(np.bincount(self.rows))).astype(np.int32)
        return rng.choice(self.rows, agents) if self.resampled else self.rows

    @property
    def fingerprint(self) -> str:
        return files.fingerprint(self.personas.to_json(), str(self.resampled), self.rows)


def read(source: Any, agents: int, names: NDArray | None) -> Traits:
    """Read a table of traits. Its rows go to the agents by name or in order, or else they are a pool to draw from."""
    path, table = tables.from_file_or_frame(source, "the traits", (*NODE_COLUMNS, "description"))
    table = table.rename(columns=lambda name: name.replace("/", "_"))
    key = next((name for name in NODE_COLUMNS if name in table), None)
    if key is None:
        log(tables.header_notices(path, table))
    elif key == "name" and names is None and len(table) != agents:
        # People in a pool that agents are drawn from may share a name, so only whole rows can be copies.
        table = named_once(path, table, key, [], also_by=table.columns.drop(key))
    else:
        table = named_once(path, table, key, table.columns)
    if key is None or (names is None and len(table) != agents):
        return Traits.from_table(table.drop(columns=[key] if key else []), resampled=len(table) != agents)
    table = table.drop(columns=key).set_axis(table[key])
    wanted = pd.Index((np.arange(agents) if names is None else names).astype(str))
    missing = wanted.difference(table.index, sort=False)
    if not len(missing):
        return Traits.from_table(table.loc[wanted])
    if names is None:
        return Traits.from_table(table)
    raise InputError(
        f"{path} lacks the agent {missing[0]}, and {len(missing):,} in all. To draw the agents from its rows at "
        f"random, leave out its column {key}."
    )
