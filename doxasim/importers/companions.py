"""The tables `runs`, `agents`, `edges` and `exposures`, which may stand beside the main table."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import columns, copies, exposures, headers, tables
from doxasim.importers.options import Options
from doxasim.importers.tables import Sheet
from doxasim.records.answers import UNKNOWN
from doxasim.records.run import Roster, no_traits
from doxasim.scales.scale import Scale

NAMES = ("agents", "edges", "runs", "exposures")
ROLES = ("start", "committed")
UNDIRECTED, DIRECTED = ("source", "target"), ("speaker", "listener")
_UNITS = ("discussion", "run")


class Companions:
    """The checked companions of a main table. One without a `run` column applies to every run."""

    def __init__(self, sheets: Mapping[str, Sheet], main: Sheet, scale: Scale, options: Options) -> None:
        self.sheets, self._scale = {name: sheets[name] for name in NAMES if name in sheets}, scale
        self._options = options
        self._by_run: dict[str, Mapping[str, NDArray]] = {}
        for name, sheet in self.sheets.items():
            keys = [unit for unit in _UNITS if unit in sheet.rows]
            for unit in keys:
                listed = main.rows.get(unit, [main.stem])
                sheet.refuse(unit, ~sheet.rows[unit].isin(listed), f"a {unit} of {main.path.name}")
            if name == "edges":
                _account_for_edges(sheet, options)
            elif name == "agents":
                columns.refuse_near_misses(*sheet, ["run", "agent", *ROLES], options)
                tables.require_columns(*sheet, ["agent"])
                sheet.refuse("agent", sheet.rows["agent"] == "", "an agent's name")
            if name == "exposures":
                tables.require_columns(*sheet, ["run"] * (main.rows.get("run", pd.Series()).nunique() > 1))
                self.sheets[name] = exposures.checked(sheet, options)
            elif name != "edges":
                rows, notices = copies.listed_once(*sheet, keys + ["agent"] * (name == "agents"), list(sheet.rows))
                self.sheets[name] = Sheet(sheet.path, rows)
                options.notices.extend(notices)
            if "run" in keys:
                self._by_run[name] = self.sheets[name].rows.groupby("run").indices

    def of_run(self, table: str, run: str) -> Sheet | None:
        """Return the rows of a table that hold for one run, or None if there are none."""
        if table not in self._by_run:
            return self.sheets.get(table)
        rows = self._by_run[table].get(run)
        return None if rows is None else self.sheets[table].take(rows)

    def stated(self, main: Sheet) -> pd.DataFrame:
        """Return the cells of the table `runs` that belong to each row of the main table."""
        if (sheet := self.sheets.get("runs")) is None:
            return pd.DataFrame(index=main.rows.index)
        unit = next((unit for unit in _UNITS if unit in sheet.rows), None)
        own = main.rows[unit] if unit in main.rows else pd.Series(main.stem, main.rows.index)
        keys = sheet.rows[unit] if unit else pd.Series(main.stem, sheet.rows.index)
        sheet.refuse(sheet.rows.columns[0], keys.duplicated(), "listed once")
        if ((places := pd.Index(keys).get_indexer(own)) < 0).any():
            raise InputError(f"{sheet.path} has no row for the {unit} {own.iloc[places.argmin()]}.")
        return sheet.rows.drop(columns=unit or []).iloc[places].set_axis(main.rows.index)

    def roster(self, run: str, names: NDArray, size: Any = None, meets: bool = True) -> Roster:
        """Return a run's agents. The `names` of its rows come first, so that the order of `agents` does not matter.

        Where agents meet, a run may end before all have met. Then the edges name the others, or its `size` counts them.
        """
        agents, edges, index = self.of_run("agents", run), self.of_run("edges", run), pd.Index(names)
        if agents is not None:
            index = index.union(agents.rows["agent"].sort_values(), sort=False)
            return self.described(agents.take(pd.Index(agents.rows["agent"]).get_indexer(index)))
        if "agents" in self.sheets:
            raise InputError(f"{self.sheets['agents'].path} lists no agent of the run {run}.")
        if edges is not None and meets:
            ends = edges.rows[list(_ends(edges))].to_numpy().ravel()
            index = index.union(pd.unique(ends[ends != ""]), sort=False)
        silent = range(int(size) - len(index) if isinstance(size, int | float) else 0)
        names = np.array([*index, *(f"unnamed {number + 1}" for number in silent)])
        return Roster.numbered(np.full(len(names), UNKNOWN))._replace(name=names)

    def described(self, agents: Sheet) -> Roster:
        """Turn rows of the table `agents` into a roster. Any column that doxasim does not know is a trait."""
        start, committed = (agents.opinions(role, self._scale, ", or empty", optional=True) for role in ROLES)
        traits = agents.rows.drop(columns=[*_UNITS, "agent", *ROLES], errors="ignore").reset_index(drop=True)
        traits = traits.astype(object) if traits.size else no_traits(len(start))
        roster = Roster(agents.rows["agent"].to_numpy(str), start, committed, np.zeros(len(start), int), traits)
        return roster if (exact := agents.exact(["start"], self._scale)) is None else roster._replace(exact=exact[:, 0])

    def posts(self, run: str, roster: Roster, span: tuple[int, float]) -> dict[str, NDArray] | None:
        """Return the posts that a run's agents were shown, if there is a table of those."""
        if "exposures" not in self.sheets:
            return None
        if (sheet := self.of_run("exposures", run)) is None:
            raise InputError(f"{self.sheets['exposures'].path} lists no post of the run {run}.")
        return exposures.of_run(sheet, roster.name, self._scale, span, self._options)

    def require_listed(self, main: Sheet, seats: Sequence[str]) -> NDArray | None:
        """Return the row of `agents` for each (row, seat) of the main table, refusing an agent who has none."""
        if (agents := self.sheets.get("agents")) is None:
            return None
        keys = [unit for unit in _UNITS if unit in agents.rows and unit in main.rows]
        listed = pd.MultiIndex.from_frame(agents.rows[[*keys, "agent"]])
        found = [listed.get_indexer(pd.MultiIndex.from_frame(main.rows[[*keys, seat]])) for seat in seats]
        for seat, places in zip(seats, found, strict=True):
            main.refuse(seat, places < 0, f"listed in {agents.path.name}")
        return np.column_stack(found)

    def ties(self, run: str, roster: Roster, start: int, last: float) -> dict[str, NDArray] | None:
        """Return a run's ties, each once and in order. `start` and `last` are the user's numbers of its sweeps.

        A loop is no tie, nor is an edge of weight 0 or a row with only one end.
        """
        if (edges := self.of_run("edges", run)) is None:
            return None
        sides, names = list(_ends(edges)), pd.Index(roster.name)
        edges = edges.take((edges.rows[sides] != "").all(axis=1).to_numpy())
        ends = np.column_stack([names.get_indexer(edges.rows[side]) for side in sides])
        for side, numbers in zip(sides, ends.T, strict=True):
            edges.refuse(side, numbers < 0, "an agent of its run")
        sweep, directed = np.full(len(ends), UNKNOWN), sides[0] == DIRECTED[0]
        if "sweep" in edges.rows and (edges.rows["sweep"] != "").any():
            sweep = edges.counts("sweep") - start
            if not 0 <= sweep.min() <= last - start:
                when = "before its first" if sweep.min() < 0 else "after its last"
                raise InputError(f"The edges of the run {run} begin in sweep {sweep.min() + start}, {when} opinions.")
        weight = tables.weights(edges.path, edges.rows.get("weight", pd.Series("", edges.rows.index))).to_numpy()
        if not (kept := (ends[:, 0] != ends[:, 1]) & (weight > 0)).any():
            raise InputError(f"{edges.path} has no edge between two different agents in one of its runs.")
        rows, weight = np.column_stack([sweep, ends if directed else np.sort(ends, axis=1)])[kept], weight[kept]
        distinct, first, which = np.unique(rows, axis=0, return_index=True, return_inverse=True)
        clash = weight != weight[first][which.ravel()]
        edges.take(kept).refuse("weight", clash, "the one that an earlier row gives this edge")
        tie = dict(zip(("sweep", "source", "target"), distinct.T, strict=True))
        return (
            tie
            | {"directed": np.full(len(first), int(directed))}
            | ({"weight": weight[first]} if np.ptp(weight) else {})
        )


def require_linked(main: Sheet, seats: Sequence[str], agent: NDArray, tie: Mapping[str, NDArray] | None) -> None:
    """Refuse a meeting with a guest who is no neighbour of its caller. `agent` is by (row of `main`, seat)."""
    if tie is not None:
        ends = np.array([tie["source"], tie["target"]], np.int64)
        linked = np.append(ends[0] << 32 | ends[1], ends[1] << 32 | ends[0])
        for seat, guest in zip(seats[1:], agent.T[1:], strict=True):
            main.refuse(seat, ~np.isin(agent[:, 0].astype(np.int64) << 32 | guest, linked), "the agent's neighbour")


def _ends(edges: Sheet) -> tuple[str, str]:
    """Return the names of the two columns that hold the edges' ends."""
    ends = DIRECTED if set(DIRECTED) & set(edges.rows) else UNDIRECTED
    if not set(ends) <= set(edges.rows):
        raise InputError(
            f"{edges.path} needs the columns source and target or, if it is directed, speaker and listener. "
            f"It has {', '.join(edges.rows.columns)[:120]}. To map one, give --column, as in speaker=followed."
        )
    return ends


def _account_for_edges(edges: Sheet, options: Options) -> None:
    """Refuse an edge table's columns that seem misnamed or may hold the sweep, and note the other unused ones."""
    known = ["run", *_ends(edges), "sweep", "weight"]
    columns.refuse_near_misses(*edges, known, options)
    unused = [name for name in edges.rows if name not in known]
    for name in unused if "sweep" not in edges.rows else ():
        if headers.is_time(name) and edges.rows[name].nunique() > 1:
            raise InputError(
                f"{edges.path} has times in the column {name}. If they number the sweeps, give --column "
                f"sweep={name}. To join the edges of all times in one graph, give --ignore-column {name}."
            )
    options.note_unused(edges.path, unused)
