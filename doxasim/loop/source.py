"""Real LLM meetings for the calibration loop: chosen cells in one folder, and the audit's runs in another."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from doxasim.llm import journal, planning
from doxasim.llm.collector import Collector
from doxasim.llm.meetings import Meeting, Situation
from doxasim.llm.method import Method
from doxasim.llm.options import LLM
from doxasim.llm.scripts.script import Script
from doxasim.loop import cells
from doxasim.loop.budget import Cost
from doxasim.loop.rounds import Bought, Plan
from doxasim.records.experiments import Experiment
from doxasim.society.scenario import Scenario


class Audit(NamedTuple):
    """The whole runs on which the loop's fit is checked."""

    script: Script
    scenarios: Sequence[Scenario]
    """One for each run."""
    sweeps: int


class LLMSource:
    """Buys the loop's meetings and its audit from one model, within a budget of seconds and of tokens."""

    def __init__(
        self, llm: LLM, folder: Path, seed: int, script: Script, audit: Audit, seconds: float, tokens: float = math.inf
    ) -> None:
        self._folder, self._script, self._tokens = folder, script, tokens
        self._collector = Collector(llm, folder / "collected", seed, deadline=time.monotonic() + seconds)
        self._auditor = self._collector.beside(replace(self._collector.llm, check=False), folder / "audit")
        self._runs = planning.for_societies(*audit, seed)
        self.wordings = [setting.wording for setting in self._collector.settings]
        cell = next(iter(cells.first_round(script, 1, seed)))
        plan = self._plan(Counter([cell]))
        self._of_a_meeting = self._collector.meeting_cost(plan)
        self._times = len(self.wordings) * len(cells.asked_for(script, cell))
        self.fixed = Cost(*self._auditor.cost(self._runs)[:2]).plus(Cost(*self._collector.check_cost(plan)[:2]))
        """The most that the checks of the model and the audit can cost, unless the model thinks."""

    @property
    def price(self) -> Cost:
        """The most that a meeting costs. It rises once the first replies have shown that the model thinks."""
        cost, method = self._of_a_meeting, Method.from_folder(self._folder / "collected")
        tokens = cost.written_tokens if method and method.thinks else cost.written_tokens_without_thinking
        return Cost(self._times * cost.calls, self._times * tokens)

    def collect(self, wanted: Plan, paying: bool = True) -> Bought:
        """Hold the wanted meetings. Without `paying`, return only those that the journal already holds whole."""
        self._collector.most_tokens = self._tokens - self.audit_spent().tokens
        collected = self._collector.run(self._plan(wanted), paying)
        by_cell = defaultdict[Situation, list[Meeting]](list)
        for meeting in collected.meetings:
            by_cell[cells.holding(self._script, meeting.situation)].append(meeting)
        meetings = +Counter({cell: len({one.repeat for one in by_cell[cell]}) for cell in wanted})
        # Each turn of a meeting is a call. A cell with few meetings is taken to cost about what the others do.
        usual = fmean(len(one.said) for one in collected.meetings)
        prices = {cell: fmean([usual, *(len(one.said) for one in by_cell[cell])]) / usual for cell in meetings}
        return Bought(collected.data, meetings, prices)

    def audit(self) -> Experiment:
        """Hold the audit's runs, or read them back."""
        self._auditor.most_tokens = self._tokens - journal.spent(self._folder / "collected")[1]
        return self._auditor.run(self._runs).data

    def spent(self) -> Cost:
        return Cost(*journal.spent(self._folder / "collected")).plus(self.audit_spent())

    def audit_spent(self) -> Cost:
        return Cost(*journal.spent(self._folder / "audit"))

    def _plan(self, wanted: Plan) -> planning.Plan:
        """Order the meetings so that every cell has one before any has two."""
        repeats = ((repeat, cell) for repeat in range(max(wanted.values())) for cell in wanted if repeat < wanted[cell])
        asked = [(repeat, situation) for repeat, cell in repeats for situation in cells.asked_for(self._script, cell)]
        return planning.for_situations(self._script, asked)
