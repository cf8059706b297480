"""What games and views share: an agent is shown its own past, and the data are written as society tables too."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import dispatch
from doxasim.importers.options import Options
from doxasim.llm.assembly import Recorded
from doxasim.llm.meetings import Party, Played, Situation
from doxasim.llm.scripts.poll import Poll
from doxasim.records import ties
from doxasim.records.answers import UNKNOWN
from doxasim.records.conditions import SCRIPTED
from doxasim.records.dyads import TopicPrior
from doxasim.records.experiments import Experiment

NO_PAST = "none"


class Recall(Poll):
    """A poll that shows each agent its past meetings. Outside a society, it asks one agent at a time."""

    writes_tables = True

    @property
    def has_table(self) -> bool:
        return not self.unfollow

    def design(self, collection: dict[str, Any]) -> dict[str, Any]:
        design = super().design(collection) | {"scale": self.scale.to_json()}
        design["collection"], _ = design.pop("protocol"), design.pop("aware")
        return design | ({"unfollow": self.unfollow} if "society" in design else {"situations": True})

    def _written(self, situation: Situation) -> str:
        meetings = ("/".join(str(self.scale.values[x]) for x in answers) for answers in situation.parties[0].past)
        return ",".join(meetings) or NO_PAST

    def _parties(self, listed: str, opinion: Callable[[str], int]) -> tuple[Party, ...]:
        holds_opinion, seats = self.protocol.memory.holds_opinion, self.protocol.seats
        if not holds_opinion and listed.strip().lower() == NO_PAST:
            return (Party(),)
        meetings = [meeting.split("/", seats - 1) for meeting in listed.split(",")]
        if len(meetings) > max(self.memory, 1) or any(len(answers) != seats for answers in meetings):
            return ()
        past = tuple(tuple(map(opinion, answers)) for answers in meetings)
        return (Party(past[-1][0] if holds_opinion else UNKNOWN, past),)

    @abstractmethod
    def _tables(self, run: Played, agents: pd.DataFrame) -> dict[str, pd.DataFrame]:
        """Return a run's table of meetings or opinions, and its table `agents` with this protocol's additions."""

    def record(self, played: Sequence[Played], priors: Sequence[TopicPrior] = ()) -> Recorded:
        """Make the society tables, and read the data from them, so that both are known as the same runs."""
        by_run = {run.name: self._with_companions(run) for run in played if run.completed}
        if not by_run:
            raise InputError("Every meeting failed, so there are no data. The replies are in journal.jsonl.")
        tables = {}
        for name in next(iter(by_run.values())):
            rows = pd.concat({run: own[name] for run, own in by_run.items()}, names=["run"])
            tables[name] = rows.reset_index("run").reset_index(drop=True).convert_dtypes()
        # A trait that is named under `columns` is never taken for a misspelling of a known column.
        options = Options(
            scale=self.scale, protocol=self.protocol, columns={trait: trait for trait in played[0].roster.traits}
        )
        return Recorded(Experiment.load(dispatch.read([tables], options)), tables)

    def _with_companions(self, run: Played) -> dict[str, pd.DataFrame]:
        """Make all tables of one run."""
        roster, stated = run.roster, run.conditions | ({} if run.sweeps else {SCRIPTED: True})
        agents = pd.DataFrame({"agent": roster.name, "committed": self._labels[roster.committed]}).join(roster.traits)
        tables = self._tables(run, agents) | {"runs": pd.DataFrame([stated])}
        if run.joiners is not None:
            joined = pd.DataFrame(run.joiners.agents, columns=self.scale.labels).add_prefix("committed_")
            tables["committed"] = joined.assign(sweep=run.joiners.sweep)
        if run.ties:
            edges = pd.DataFrame(ties.joined([ties.as_table(own, sweep) for sweep, own in enumerate(run.ties)]))
            ends = ("source", "target") if run.ties[0].both_ways else ("speaker", "listener")
            named = pd.DataFrame(roster.name[edges[["source", "target"]]], columns=ends)
            tables["edges"] = named.join(edges.filter(["weight", "sweep"] if len(run.ties) > 1 else ["weight"]))
        return tables

    @property
    def _labels(self) -> NDArray:
        """Each opinion as a table writes it. The last, which `UNKNOWN` selects, is empty."""
        return np.array([*self.scale.labels, ""], dtype=object)

    def _by_opinion(self, prefix: str, values: Any) -> dict[str, float]:
        """Return a row's cells with one number for each opinion, or no cells if the numbers are not known."""
        if values is None or np.isnan(values).any():
            return {}
        return {f"{prefix}_{x}": value for x, value in zip(self.scale.labels, np.ravel(values).round(6), strict=True)}
