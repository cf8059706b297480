"""The course of a loop's spending: its rounds, and the whole runs or the sample that audit it."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from doxasim.errors import OutOfTimeError
from doxasim.llm.planning import Plan
from doxasim.loop import sample_audit
from doxasim.loop.record import RoundsFile
from doxasim.loop.rounds import Loop
from doxasim.loop.sample_audit import LEAST_MEETINGS
from doxasim.loop.source import AUDITED_SHARE, RUNS, SAMPLE, Allocation, Bought, Spending
from doxasim.records.experiments import Experiment, Run

_MOST_SAMPLED = 500


class Audit(NamedTuple):
    """The whole runs that may audit a loop."""

    runs: Plan | None
    is_fixed: bool
    """Whether they are held whatever they cost. Otherwise a sample of situations may take their place."""
    prompts: int = 0
    """The most distinct prompts that they have, if their agents answer from a table."""


@dataclass
class Course:
    """A loop under way, with what it has bought for its audit."""

    loop: Loop
    audit: Audit
    record: RoundsFile
    runs: Experiment | None = None
    sample: tuple[Allocation, list[Run]] | None = None
    is_sampled: bool = False

    def spend(self) -> str:
        """Buy round after round, and return the name of the rule that stops the loop.

        A resumed loop finishes the round that it had planned or else fits its last one again, since the law may be
        another.
        """
        source, record = self.loop.source, self.record
        wanted: Allocation | str = self.loop.first
        if record.rounds:
            last = record.rounds[-1]
            self._begin_audit(source.collect(record.by_cell(last.meetings), paying=False))
            # What was paid for since the last round is part of the planned one, so count from that round.
            most = self.loop.affordable(last.spent.plus(source.spent([RUNS]), times=len(record.rounds) == 1))[0]
            is_affordable = record.planned and record.planned.total() - sum(last.meetings) <= most
            wanted = record.planned if record.planned and is_affordable else record.by_cell(last.meetings)
        try:
            while not isinstance(wanted, str):
                record.plan(wanted)
                record.add(done := self.loop.assess(source.collect(wanted)))
                self._begin_audit(done.bought)
                wanted = self.loop.next(done, [entry.spent for entry in record.rounds[:-1]])
        except OutOfTimeError:
            return "seconds"
        return wanted

    def _begin_audit(self, bought: Bought) -> None:
        """Buy the whole runs right after the first round if the budget allows, or else keep back some for a sample."""
        loop, source, plan = self.loop, self.loop.source, self.audit.runs
        if self.runs or self.is_sampled:
            return
        if plan and (self.audit.is_fixed or self._can_afford(plan, bought)):
            self.runs = source.whole_runs(plan)
            return
        meetings = np.clip(AUDITED_SHARE * np.divide(loop.budget, source.price).min(), LEAST_MEETINGS, _MOST_SAMPLED)
        self.loop, self.is_sampled = replace(loop, kept_back=int(meetings)), True

    def _can_afford(self, plan: Plan, bought: Bought) -> bool:
        """Say whether whole runs fit into the budget: into half of it, unless the rounds can use their prompts too."""
        budget, source = self.loop.budget, self.loop.source
        if bought.is_read and self.audit.prompts:
            most = source.spent().plus(source.price, self.audit.prompts / self.loop.script.personas.size)
            return bool(np.less_equal(most, budget).all())
        cost = Spending().plus(source.cost(plan), times=plan.samples)
        return bool(np.less_equal(cost, np.minimum(np.divide(budget, 2), np.subtract(budget, source.spent()))).all())

    def buy_sample(self) -> None:
        """Draw the audit's sample from the last round's visits, if it has no whole runs, and hold its meetings."""
        if not (self.is_sampled and (last := self.record.last)):
            return
        loop, rng = self.loop, np.random.default_rng([self.loop.seed, last.bought.meetings.total(), 1])
        meetings = int(min(loop.kept_back, replace(loop, kept_back=0).affordable(loop.source.spent())[0]))
        asked = self.record.sample(lambda: sample_audit.drawn(last, meetings, rng))
        self.sample = asked, loop.source.collect(asked, part=SAMPLE).data.runs if asked else []
