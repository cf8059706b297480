"""What a budget is expected to buy. The loop is rehearsed without any call, on draws of a fit in the model's place."""

from collections import Counter
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np
import xarray as xr

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.llm import planning
from doxasim.llm.meetings import Meeting, Situation
from doxasim.loop import cells, start
from doxasim.loop.rounds import Loop
from doxasim.loop.source import Allocation, Bought, Spending
from doxasim.records import files
from doxasim.records.answers import UNKNOWN

_TRUTHS = 3


@dataclass
class _Rehearsal:
    """Takes the place of the loop's buyer. One draw of a fit answers for the model."""

    loop: Loop
    fit: Fit
    truth: int
    price: Spending
    held: dict[tuple[int, Situation], list[Meeting]] = field(default_factory=dict)

    def spent(self) -> Spending:
        return self.loop.source.check.plus(self.price, len(self.held))

    def collect(self, wanted: Allocation) -> Bought:
        script, source, rng = self.loop.script, self.loop.source, np.random.default_rng([self.truth, len(self.held)])
        new = [(repeat, cell) for cell in wanted for repeat in range(wanted[cell]) if (repeat, cell) not in self.held]
        for repeat, cell in new:
            self.held[repeat, cell] = [
                start.imagined(script, one, wording, rng, UNKNOWN in one.personas)
                for one, wording in product(cells.asked_for(script, cell), source.wordings)
            ]
        law = self.loop.question.responder(self.fit, {"topic": script.topic.name})
        law = law._replace(rule=law.rule.take(np.array([self.truth % law.rule.draws])))
        is_read = source.gives_probabilities and cells.parties(script.protocol) == 1
        start.draw([one for key in new for one in self.held[key]], self.fit, law, script, rng, is_read)
        played = planning.in_batches(script, [one for meetings in self.held.values() for one in meetings])
        for run in played:
            run.conditions = script.conditions() | run.conditions
        return Bought(script.record(played).data.collected(source.design, []), Counter(wanted), {})


def rehearse(loop: Loop, fit: Fit, society: Spending) -> xr.Dataset:
    """Return the width of the answer's interval by round, for a few draws. `society` is one real run's cost."""
    courses = []
    with progress.task("Rehearsing the loop", _TRUTHS) as advance:
        for truth in range(_TRUTHS):
            with progress.hidden():
                courses.append(_course(loop, _Rehearsal(loop, fit, truth, loop.source.usual_price)))
            advance(1)
    result = xr.concat(courses, "truth", join="outer")
    last = _last(result)
    result.attrs.update(outcome=loop.question.outcome, **last, society_calls=society.calls, society_money=society.money)
    return files.stamp(result, "plan", seed=loop.seed, inputs={"fit": fit.identity}, scale=fit.scale)


def _course(real: Loop, source: _Rehearsal) -> xr.Dataset:
    """Play the rounds until a rule stops them. As in the real loop, the last answer is at the question's own size."""
    loop, rounds, spent = replace(real, source=source), [], list[Spending]()  # type: ignore[arg-type]
    wanted: Allocation | str = loop.first
    while not isinstance(wanted, str):
        rounds.append(last := loop.assess(source.collect(wanted)))
        wanted = loop.next(last, spent)
        spent.append(last.spent)
    answers, question = [one.answer for one in rounds], loop.question
    if question.rehearsal is not question:
        answers[-1] = question.answer(question.responders(last.fit), np.random.default_rng(loop.seed), last.fit.size)
    by_round = {"width": [one.high - one.low for one in answers]}
    by_round |= {name: [getattr(one, name) for one in spent] for name in ("calls", "money")}
    return xr.Dataset({name: ("round", own) for name, own in by_round.items()}, {"round": 1 + np.arange(len(rounds))})


def _last(result: xr.Dataset) -> dict[str, float]:
    """Return the median over the rehearsals of the last round's width, calls and money."""
    return result.to_dataframe().dropna().groupby("truth").last().median().to_dict()
