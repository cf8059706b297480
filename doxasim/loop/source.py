"""Real LLM meetings for the calibration loop: chosen cells in one folder, and the audit's runs in another."""

import math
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
from doxasim.llm.method import Method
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
        self,
        llm: LLM,
        folder: Path,
        seed: int,
        cells: Cells,
        meeting: Meeting,
        audit: Audit,
        seconds: float,
        tokens: float = math.inf,
    ) -> None:
        self._folder, self._cells, self._meeting, self._audit = folder, cells, meeting, audit
        self._job = Job(llm, folder / "collected", seed, False, deadline=time.monotonic() + seconds)
        self._tokens, llm = tokens, self._job.llm
        if len(self._job.settings) > 1 and meeting.terms is None:
            raise InputError("The loop takes several wordings for games and views alone. Give one, as `prompts`.")
        self._auditor = self._job.beside(replace(llm, check=False), folder / "audit")
        plan = self._plan(np.ones(1, dtype=int))
        self._of_a_meeting = costs.of_plan(plan, llm)
        of_audit = self._runs(self._job.beside(self._auditor.llm, folder, dry_run=True)).attrs
        self.fixed = Cost(of_audit["calls"], of_audit["written_tokens_without_thinking"])
        """The most that the checks of the model and the audit can cost, unless the model thinks."""
        self.fixed = self.fixed.plus(Cost(*costs.of_checks(plan, llm)[:2]))

    @property
    def price(self) -> Cost:
        """The most that a meeting costs. It rises once the first replies have shown that the model thinks."""
        cost, method = self._of_a_meeting, Method.from_folder(self._folder / "collected")
        return Cost(
            cost.calls, cost.written_tokens if method and method.thinks else cost.written_tokens_without_thinking
        )

    def collect(self, wanted: NDArray, paying: bool = True) -> xr.Dataset:
        """Without `paying`, the meetings that the journal already holds whole."""
        self._job.most_tokens = self._tokens - self.audit_spent().tokens
        return self._job.run(self._plan(wanted), self._cells.design, self._cells.conditions, paying)

    def audit(self) -> xr.Dataset:
        self._auditor.most_tokens = self._tokens - journal.spent(self._folder / "collected")[1]
        return self._runs(self._auditor)

    def spent(self) -> Cost:
        return Cost(*journal.spent(self._folder / "collected")).plus(self.audit_spent())

    def audit_spent(self) -> Cost:
        return Cost(*journal.spent(self._folder / "audit"))

    def _runs(self, job: Job) -> xr.Dataset:
        (protocol, topic, aware, rounds, terms, _), (scenarios, sweeps) = self._meeting, self._audit
        if terms is not None:
            return job.answering(protocol, topic, terms, scenarios, sweeps)
        return job.network(topic, scenarios[0], len(scenarios), sweeps, protocol, aware, rounds, Personas.read(None))

    def _plan(self, wanted: NDArray) -> plans.Plan:
        design = sorted((repeat, cell) for cell, count in enumerate(wanted) for repeat in range(count))
        return self._cells.plan(design, self._job.settings)
