"""Real LLM meetings for the calibration loop: chosen cells in one folder, and the audit's runs in another."""

import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.llm import collection, journal, plans
from doxasim.llm.job import Job
from doxasim.llm.options import LLM
from doxasim.loop.budget import Cost
from doxasim.loop.cells import Cells, Meeting
from doxasim.society.scenario import Scenario


class Audit(NamedTuple):
    """The whole runs on which the loop's fit is checked."""

    scenario: Scenario
    runs: int
    sweeps: int


class LLMSource:
    def __init__(
        self, llm: LLM, folder: Path, seed: int, cells: Cells, meeting: Meeting, audit: Audit, seconds: float
    ) -> None:
        self._folder, self._cells, self._meeting, self._audit = folder, cells, meeting, audit
        self._job = Job(llm, folder / "collected", seed, False, deadline=time.monotonic() + seconds)
        self._auditor = self._job.beside(replace(llm, check=False), folder / "audit")
        plan = self._plan(np.ones(len(cells.names), dtype=int))
        one_of_each = collection.cost(plan, not llm.read_replies)
        self.price = Cost(one_of_each.calls / plan.meetings, one_of_each.written_tokens / plan.meetings)
        checks = Cost()
        for job in self._job, self._auditor:
            cost = collection.cost_of_checks(plan, job.llm)
            checks = checks.plus(Cost(cost.calls, cost.written_tokens))
        self.fixed = checks.plus(self.price, audit.scenario.agents * audit.runs * audit.sweeps)
        """The most that the checks of the model and the audit can cost."""

    def collect(self, wanted: NDArray, paying: bool = True) -> xr.Dataset:
        """Without `paying`, the meetings that the journal already holds whole."""
        protocol, topic, aware, rounds = self._meeting
        design = {"collection": "loop", "topics": [topic], "protocol": protocol.name, "aware": aware, "rounds": rounds}
        return self._job.run(self._plan(wanted), design, self._cells.conditions, paying)

    def audit(self) -> xr.Dataset:
        protocol, topic, aware, rounds = self._meeting
        return self._auditor.network(topic, *self._audit, protocol, aware, rounds)

    def spent(self) -> Cost:
        return Cost(*journal.spent(self._folder / "collected")).plus(self.audit_spent())

    def audit_spent(self) -> Cost:
        return Cost(*journal.spent(self._folder / "audit"))

    def _plan(self, wanted: NDArray) -> plans.Plan:
        design = sorted((repeat, cell) for cell, count in enumerate(wanted) for repeat in range(count))
        return self._cells.plan(design, self._job.setting)
