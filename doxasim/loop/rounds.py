"""One round of the loop: fit the meetings so far, answer the question, and plan which meetings to buy next."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate import workflow
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Law
from doxasim.calibrate.recipe import Recipe
from doxasim.forecast import tipping
from doxasim.laws import table
from doxasim.laws.situations import joined_answers
from doxasim.llm.meetings import Situation
from doxasim.llm.scripts.script import Script
from doxasim.loop import cells, chances, choice, visits
from doxasim.loop.pair_rates import PairRates
from doxasim.loop.question import TIPPING, Estimate, Question, Responder
from doxasim.loop.source import Allocation, Bought, Buyer, Spending
from doxasim.loop.start import Start

# Each round adds this share to the meetings so far.
_GROWTH = 0.6
_WATCHED_AGENTS, _MOST_WATCHED = 5000, 40


class Round(NamedTuple):
    """What the loop knows once it has fitted its data so far."""

    bought: Bought
    spent: Spending
    fit: Fit
    answer: Estimate
    variances: Counter[Situation]
    """How much of the answer's variance lies in each cell, up to a factor."""


@dataclass(frozen=True)
class Loop:
    """Buys meetings round by round, where they narrow the answer to a question most."""

    script: Script
    question: Question
    source: Buyer
    first: Allocation
    budget: Spending
    seed: int
    tolerance: float = 0
    law: Law | None = None
    """By default, the one that `calibrate` would take for each round's data."""
    start: Start = field(default_factory=Start)

    def assess(self, bought: Bought) -> Round:
        """Fit the law to these meetings, answer the question, and find the cells on which the answer still depends."""
        rng, variances = np.random.default_rng([self.seed, bought.meetings.total()]), Counter[Situation]()
        data = self.start.beside(bought.data)
        law = self.law or table.for_data(None, data)
        recipe = Recipe(PairRates() if law is table.LAWS[PairRates.name] else law, seed=self.seed)
        fit = self.start.noted_in(workflow.calibrate(data, recipe))
        laws = self.question.responders(fit)
        answer = self.question.answer(laws, rng, fit.size)
        for responder in laws:
            variances.update(self._variances(responder.first(fit.size), answer.by_draw[: fit.size], rng))
        return Round(bought, self.source.spent(), fit, answer, variances)

    def _variances(self, law: Responder, by_draw: NDArray, rng: np.random.Generator) -> dict[Situation, float]:
        """Simulate a few societies, and estimate how much of the answer's variance is due to each visited cell."""
        script, few = self.script, law.first(_MOST_WATCHED)
        scenarios = [law.scenario] * int(np.clip(_WATCHED_AGENTS // law.scenario.agents, 1, few.rule.draws))
        if self.question.outcome == TIPPING:
            # A threshold is decided in the societies that are near their own.
            scenarios = [tipping.committing(law.scenario, share) for share in by_draw[: len(scenarios)]]
        listed = cells.are_listed(script.protocol)
        visited = dict.fromkeys(self.first, 0.0) | visits.weights(script, law, scenarios, self.question.sweeps, rng)
        features, weight = chances.features(law if listed else few, list(visited)), np.array(list(visited.values()))
        variances = choice.by_regression(features, by_draw, weight) if listed else choice.by_visits(features, weight)
        if script.protocol.seats == 1:
            # No two hubs read alike. So a cell is bought at a chance that goes by its error, and stands for its likes.
            variances /= (1 - rng.random(len(variances))) ** 2
        return dict(zip(visited, variances.tolist(), strict=True))

    def affordable(self, spent: Spending) -> tuple[float, str]:
        """Count the meetings that the rest of the budget buys at the dearest price, and name the tightest limit."""
        left = np.subtract(self.budget, spent) / self.source.price
        return max(0, np.floor(left.min())), Spending._fields[left.argmin()]

    def next(self, last: Round, earlier: Sequence[Spending] = ()) -> Allocation | str:
        """Plan another round, or name the rule that stops the loop.

        `earlier` is what had been spent by each round before the last. A round that cost nothing found no new prompt.
        """
        if self.tolerance and (last.answer.high - last.answer.low) / 2 <= self.tolerance:
            return "tolerance"
        most, limit = self.affordable(self.source.spent())
        meetings = last.bought.meetings
        # A round of a handful would cost more time to plan than it could repay.
        if most < max(1, meetings.total() // 100):
            return limit
        size, listed = int(min(most, max(len(self.first), round(_GROWTH * meetings.total())))), list(last.variances)
        held, variances = (np.array([by_cell[cell] for cell in listed]) for by_cell in (meetings, last.variances))
        if cells.parties(self.script.protocol) == 1 and joined_answers(last.bought.data.runs).chances is not None:
            # The model's own probabilities are the same however often it is asked.
            more = choice.likeliest_to_tell(variances * (held == 0), size)
        else:
            prices = np.array([last.bought.prices.get(cell, 1) for cell in listed])
            more = choice.allocate(variances, held + [self.start.worth[cell] for cell in listed], prices, size)
        if not more.any() or last.spent in earlier:
            return "having asked every situation that it visits"
        return meetings + Counter(dict(zip(listed, more.tolist(), strict=True)))
