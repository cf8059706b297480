"""Real LLM meetings for the calibration loop: chosen cells in one folder, and the audit's runs in another."""

import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.loop.beliefs import DebateCells, DyadCells
from doxasim.calibrate.loop.budget import Cost
from doxasim.llm import collection, journal, plans
from doxasim.llm.options import LLM
from doxasim.llm.prompts import Topic
from doxasim.records import dyads
from doxasim.records.scale import LEVELS
from doxasim.study.collect_job import Job
from doxasim.surrogate.scenario import Scenario

# By class of neighbourhood: how many neighbours hold the discussant's opinion, and how many the opponent's.
_NEIGHBOURS = ((1, 3), (3, 1), (2, 2))


class LLMSource:
    """`meeting` has the protocol, `aware` and `rounds`, and `audit` the scenario, its runs and their sweeps."""

    def __init__(
        self,
        llm: LLM,
        folder: Path,
        seed: int,
        cells: DebateCells | DyadCells,
        topic: Topic,
        meeting: Mapping[str, Any],
        audit: tuple[Scenario, int, int],
        seconds: float,
    ) -> None:
        self._folder, self._cells, self._topic, self._meeting, self._audit = folder, cells, topic, meeting, audit
        self._job = Job(llm, folder / "collected", seed, False, deadline=time.monotonic() + seconds)
        self._auditor = self._job.beside(replace(llm, check=False), folder / "audit")
        plan = self._plan(np.ones(len(cells.names), dtype=int))
        self.price = Cost(*(part / plan.meetings for part in collection.cost(plan, not llm.read_replies)[:2]))
        scenario, runs, sweeps = audit
        checks = Cost(*collection.cost_of_checks(plan, llm)[:2]).plus(
            Cost(*collection.cost_of_checks(plan, self._auditor.llm)[:2])
        )
        self.fixed = checks.plus(self.price, scenario.agents * runs * sweeps)
        """The most that the checks of the model and the audit can cost."""

    def collect(self, wanted: NDArray, paying: bool = True) -> xr.Dataset:
        """Without `paying`, the meetings that the journal already holds whole."""
        meeting = self._meeting
        stated = {"statement": self._topic.name, "protocol": meeting["protocol"], "aware": meeting["aware"]}
        design = {"collection": "loop", "topics": [self._topic], **meeting}
        return self._job.run(self._plan(wanted), design, {} if meeting["protocol"] == "dyad" else stated, paying)

    def audit(self) -> xr.Dataset:
        scenario, runs, sweeps = self._audit
        options = (self._meeting[key] for key in ("protocol", "aware", "rounds"))
        return self._auditor.network(self._topic, scenario, runs, sweeps, *options)

    def spent(self) -> Cost:
        return Cost(*journal.spent(self._folder / "collected")).plus(self.audit_spent())

    def audit_spent(self) -> Cost:
        return Cost(*journal.spent(self._folder / "audit"))

    def _plan(self, wanted: NDArray) -> plans.Plan:
        cells, setting = self._cells, self._job.setting
        design = sorted((repeat, cell) for cell, count in enumerate(wanted) for repeat in range(count))
        if isinstance(cells, DyadCells):
            levels = (cells.opinions.T - dyads.END).tolist()
            talks = [plans.Talk(repeat, self._topic, "plain", tuple(levels[cell])) for repeat, cell in design]
            return plans.of_dyads(talks, self._meeting["rounds"], setting, priors=False)
        pairs = [tuple(pair) for pair in cells.opinions.T.tolist()]
        around = (
            [None] * len(pairs)
            if cells.classes is None
            else [
                np.bincount(pair, _NEIGHBOURS[kind], LEVELS).astype(int).tolist()
                for pair, kind in zip(pairs, cells.classes, strict=True)
            ]
        )
        chosen = [plans.Cell(repeat, pairs[cell], around[cell]) for repeat, cell in design]
        return plans.of_debates(self._topic, chosen, self._meeting["protocol"] == "mutual", setting)
