"""Buys real LLM meetings for the loop: chosen cells, the audit's whole runs and its sample, each in a folder."""

import time
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from doxasim.laws.situations import joined_answers
from doxasim.llm import journal, planning
from doxasim.llm.collector import Collected, Collector
from doxasim.llm.costs import Cost
from doxasim.llm.meetings import Meeting, Situation
from doxasim.llm.method import Method
from doxasim.llm.options import LLM
from doxasim.llm.scripts.script import Script
from doxasim.loop import cells
from doxasim.records.experiments import Experiment

Allocation = Counter[Situation]
"""The meetings of each cell, with those of earlier rounds."""
PARTS = CHOSEN, RUNS, SAMPLE = "collected", "audit", "sample"
AUDITED_SHARE = 0.15
"""The share of a budget that is kept for the audit's sample."""
# A meeting's seed goes by its repeat, so the sample's repeats begin where no round reaches.
_FRESH = 10**6
_NEXT_TO_NOTHING = 1e-12


class Spending(NamedTuple):
    """Amounts spent or allowed. Tokens are those that the model writes."""

    calls: float = 0
    tokens: float = 0
    money: float = 0

    def plus(self, other: "Spending", times: float = 1) -> "Spending":
        return Spending(*(own + times * more for own, more in zip(self, other, strict=True)))


class Bought(NamedTuple):
    """All meetings that the loop has collected."""

    data: Experiment
    meetings: Allocation
    prices: dict[Situation, float]
    """What a cell's meetings have cost, relative to the others."""

    @property
    def is_read(self) -> bool:
        """Whether each cell is one agent whose probabilities the model has told, so that asking again tells nothing."""
        return cells.parties(self.data.protocol) == 1 and joined_answers(self.data.runs).chances is not None


class Buyer:
    """Buys the loop's meetings and its audit from one model, within a budget of seconds and of tokens."""

    def __init__(self, llm: LLM, folder: Path, seed: int, script: Script, seconds: float, tokens: float) -> None:
        self.folder, self._script, self._tokens, now = folder, script, tokens, time.monotonic()
        self._llm = llm
        first = Collector(llm, folder / CHOSEN, seed, deadline=now + seconds * (1 - AUDITED_SHARE))
        others = (first.beside(replace(first.llm, check=False), folder / x, now + seconds) for x in (RUNS, SAMPLE))
        self._collectors = dict(zip(PARTS, [first, *others], strict=True))
        self.wordings = [setting.wording for setting in first.settings]
        cell = next(iter(cells.first_round(script, 1, seed)))
        plan = self._plan(Counter([cell]))
        self._of_a_meeting = first.meeting_cost(plan)
        self._times = len(self.wordings) * len(cells.asked_for(script, cell))
        self.design = first.design(plan.design)
        self.check = self._spending(first.check_cost(plan))
        """The most that the check of the model can cost, unless the model thinks."""

    @property
    def price(self) -> Spending:
        """The most that a meeting costs. It rises once the first replies have shown that the model thinks."""
        cost, method = self._of_a_meeting, Method.from_folder(self.folder / CHOSEN)
        tokens = cost.written_tokens if method and method.thinks else cost.written_tokens_without_thinking
        return Spending(self._times * cost.calls, self._times * tokens, self.usual_price.money)

    @property
    def usual_price(self) -> Spending:
        """What a meeting is expected to cost. Its money goes by the calls so far, since the purse guards the budget."""
        usual = Spending().plus(self._spending(self._of_a_meeting), self._times)
        spent = self.spent() if self._llm.price else Spending()
        each = usual.calls * spent.money / spent.calls if spent.calls else usual.money
        return usual._replace(money=max(each, _NEXT_TO_NOTHING))

    @property
    def gives_probabilities(self) -> bool:
        """Whether the model does, as far as is known."""
        method = Method.from_folder(self.folder / CHOSEN)
        return not (self._llm.read_replies or (method and method.writes_answers))

    @property
    def is_priced(self) -> bool:
        return bool(self._llm.price)

    def most_money(self, meetings: float) -> float:
        """Return the most that so many meetings can cost, whatever the model does."""
        return meetings * self._times * self._of_a_meeting.most_money(self._llm)

    def _spending(self, cost: Cost) -> Spending:
        return Spending(cost.calls, cost.written_tokens_without_thinking, cost.usual_money(self._llm))

    def cost(self, runs: planning.Plan) -> Spending:
        """Return the most that whole runs can cost, unless the model thinks."""
        return self._spending(self._collectors[RUNS].most(runs))

    def collect(self, wanted: Allocation, paying: bool = True, part: str = CHOSEN) -> Bought:
        """Hold the wanted meetings. Without `paying`, return only those that the journal already holds whole."""
        collected = self._run(part, self._plan(wanted, _FRESH * (part == SAMPLE)), paying)
        by_cell = defaultdict[Situation, list[Meeting]](list)
        for meeting in collected.meetings:
            by_cell[cells.holding(self._script, meeting.situation)].append(meeting)
        meetings = +Counter({cell: len({one.repeat for one in by_cell[cell]}) for cell in wanted})
        # Each turn of a meeting is a call. A cell with few meetings is taken to cost about what the others do.
        usual = fmean(len(one.said) for one in collected.meetings)
        prices = {cell: fmean([usual, *(len(one.said) for one in by_cell[cell])]) / usual for cell in meetings}
        return Bought(collected.data, meetings, prices)

    def whole_runs(self, plan: planning.Plan) -> Experiment:
        """Hold the audit's runs, or read them back."""
        return self._run(RUNS, plan, paying=True).data

    def spent(self, parts: Collection[str] = PARTS) -> Spending:
        """Add up what the journals in these folders have paid for."""
        calls, tokens = map(sum, zip(*(journal.spent(self.folder / part) for part in parts), strict=True))
        return Spending(calls, tokens, self._collectors[CHOSEN].purse.spent if CHOSEN in parts else 0)

    def _run(self, part: str, plan: planning.Plan, paying: bool) -> Collected:
        self._collectors[part].most_tokens = self._tokens - self.spent({*PARTS} - {part}).tokens
        return self._collectors[part].run(plan, paying)

    def _plan(self, wanted: Allocation, first: int = 0) -> planning.Plan:
        """Plan the wanted meetings, so that every cell has one before any has two. Repeats count from `first`."""
        repeats = ((repeat, cell) for repeat in range(max(wanted.values())) for cell in wanted if repeat < wanted[cell])
        asked = [(first + repeat, one) for repeat, cell in repeats for one in cells.asked_for(self._script, cell)]
        return planning.for_situations(self._script, asked)
