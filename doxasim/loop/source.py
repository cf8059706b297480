"""Real LLM meetings for the calibration loop: chosen cells in one folder, and the audit's runs in another."""

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.llm import costs, journal, plans
from doxasim.llm.job import Job
from doxasim.llm.options import LLM
from doxasim.llm.personas import Personas
from doxasim.loop.budget import Cost
from doxasim.loop.cells import Cells, Meeting
from doxasim.society.scenario import Scenario


class Audit(NamedTuple):
    """The whole runs on which the loop's fit is checked."""

    scenarios: Sequence[Scenario]
    """One for each run."""
    sweeps: int


class LLMSource:
    def __init__(
        self, llm: LLM, folder: Path, seed: int, cells: Cells, meeting: Meeting, audit: Audit, seconds: float
    ) -> None:
        self._folder, self._cells, self._meeting, self._audit = folder, cells, meeting, audit
        self._job = Job(llm, folder / "collected", seed, False, deadline=time.monotonic() + seconds)
        if len(self._job.settings) > 1 and meeting.terms is None:
            raise InputError("The loop takes several wordings for games and views alone. Give one, as `prompts`.")
        self._auditor = self._job.beside(replace(llm, check=False), folder / "audit")
        plan = self._plan(np.ones(1, dtype=int))
        self.price = Cost(*costs.of_plan(plan)[:2])
        of_audit = self._runs(self._job.beside(llm, folder, dry_run=True)).attrs
        self.fixed = Cost(of_audit["calls"], of_audit["written_tokens"])
        """The most that the checks of the model and the audit can cost."""
        for job in self._job, self._auditor:
            self.fixed = self.fixed.plus(Cost(*costs.of_checks(plan, job.llm)[:2]))

    def collect(self, wanted: NDArray, paying: bool = True) -> xr.Dataset:
        """Without `paying`, the meetings that the journal already holds whole."""
        return self._job.run(self._plan(wanted), self._cells.design, self._cells.conditions, paying)

    def audit(self) -> xr.Dataset:
        return self._runs(self._auditor)

    def spent(self) -> Cost:
        return Cost(*journal.spent(self._folder / "collected")).plus(self.audit_spent())

    def audit_spent(self) -> Cost:
        return Cost(*journal.spent(self._folder / "audit"))

    def _runs(self, job: Job) -> xr.Dataset:
        (protocol, topic, aware, rounds, terms), (scenarios, sweeps) = self._meeting, self._audit
        if terms is not None:
            return job.answering(protocol, topic, terms, scenarios, sweeps)
        return job.network(topic, scenarios[0], len(scenarios), sweeps, protocol, aware, rounds, Personas.read(None))

    def _plan(self, wanted: NDArray) -> plans.Plan:
        design = sorted((repeat, cell) for cell, count in enumerate(wanted) for repeat in range(count))
        return self._cells.plan(design, self._job.settings)
