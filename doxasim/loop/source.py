"""Buys real LLM meetings for the loop: chosen cells in one folder, and the audit's whole runs in another."""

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
from doxasim.records.experiments import Experiment

Allocation = Counter[Situation]
"""The meetings of each cell, with those of earlier rounds."""


class Spending(NamedTuple):
    """Amounts spent or allowed. Tokens are those that the model writes."""

    calls: float = 0
    tokens: float = 0

    def plus(self, other: "Spending", times: float = 1) -> "Spending":
        return Spending(*(own + times * more for own, more in zip(self, other, strict=True)))


class Bought(NamedTuple):
    """All meetings that the loop has collected."""

    data: Experiment
    meetings: Allocation
    prices: dict[Situation, float]
    """What a cell's meetings have cost, relative to the others."""


class Buyer:
    """Buys the loop's meetings and its audit from one model, within a budget of seconds and of tokens."""

    def __init__(
        self, llm: LLM, folder: Path, seed: int, script: Script, audit: planning.Plan, seconds: float, tokens: float
    ) -> None:
        self.folder, self._script, self._audit, self._tokens = folder, script, audit, tokens
        self.audited: Experiment | None = None
        self._collector = Collector(llm, folder / "collected", seed, deadline=time.monotonic() + seconds)
        self._auditor = self._collector.beside(replace(self._collector.llm, check=False), folder / "audit")
        self.wordings = [setting.wording for setting in self._collector.settings]
        cell = next(iter(cells.first_round(script, 1, seed)))
        plan = self._plan(Counter([cell]))
        self._of_a_meeting = self._collector.meeting_cost(plan)
        self._times = len(self.wordings) * len(cells.asked_for(script, cell))
        self.fixed = Spending(*self._auditor.cost(audit)[:2]).plus(Spending(*self._collector.check_cost(plan)[:2]))
        """The most that the checks of the model and the audit can cost, unless the model thinks."""

    @property
    def price(self) -> Spending:
        """The most that a meeting costs. It rises once the first replies have shown that the model thinks."""
        cost, method = self._of_a_meeting, Method.from_folder(self.folder / "collected")
        tokens = cost.written_tokens if method and method.thinks else cost.written_tokens_without_thinking
        return Spending(self._times * cost.calls, self._times * tokens)

    def collect(self, wanted: Allocation, paying: bool = True) -> Bought:
        """Hold the wanted meetings. Without `paying`, return only those that the journal already holds whole."""
        self._collector.most_tokens = self._tokens - self.spent(["audit"]).tokens
        collected = self._collector.run(self._plan(wanted), paying)
        by_cell = defaultdict[Situation, list[Meeting]](list)
        for meeting in collected.meetings:
            by_cell[cells.holding(self._script, meeting.situation)].append(meeting)
        meetings = +Counter({cell: len({one.repeat for one in by_cell[cell]}) for cell in wanted})
        # Each turn of a meeting is a call. A cell with few meetings is taken to cost about what the others do.
        usual = fmean(len(one.said) for one in collected.meetings)
        prices = {cell: fmean([usual, *(len(one.said) for one in by_cell[cell])]) / usual for cell in meetings}
        return Bought(collected.data, meetings, prices)

    def audit(self) -> None:
        """Hold the audit's runs or read them back, and keep them as `audited`."""
        self._auditor.most_tokens = self._tokens - self.spent(["collected"]).tokens
        self.audited = self.audited or self._auditor.run(self._audit).data

    def spent(self, parts: Sequence[str] = ("collected", "audit")) -> Spending:
        """Add up what the journals in these folders have paid for."""
        return Spending(*map(sum, zip(*(journal.spent(self.folder / part) for part in parts), strict=True)))

    def _plan(self, wanted: Allocation) -> planning.Plan:
        """Plan the collection of the wanted meetings, ordered so that every cell has one before any has two."""
        repeats = ((repeat, cell) for repeat in range(max(wanted.values())) for cell in wanted if repeat < wanted[cell])
        asked = [(repeat, situation) for repeat, cell in repeats for situation in cells.asked_for(self._script, cell)]
        return planning.for_situations(self._script, asked)
