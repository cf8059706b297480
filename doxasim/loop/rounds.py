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
from doxasim.llm.meetings import Situation
from doxasim.llm.scripts.script import Script
from doxasim.loop import cells, chances, choice, visits
from doxasim.loop.pair_rates import PairRates
from doxasim.loop.question import TIPPING, Estimate, Question, Responder
from doxasim.loop.source import Allocation, Bought, Buyer, Spending
from doxasim.loop.start import Start
from doxasim.records.experiments import Experiment

# Each round adds this share to the meetings so far.
_GROWTH = 0.6
_WATCHED_AGENTS, _WATCHED_SOCIETY, _MOST_WATCHED = 16_000, 1000, 40


class Round(NamedTuple):
    """What the loop knows once it has fitted its data so far."""

    bought: Bought
    spent: Spending
    fit: Fit
    answer: Estimate
    visits: Counter[Situation]
    """How much the forecast's agents are in each cell, up to a factor."""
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
    kept_back: int = 0
    """The meetings that the rounds leave of the budget, for the audit's sample."""

    def fit(self, bought: Experiment) -> Fit:
        """Fit the law to these meetings, and to what the loop knew at its start."""
        data = self.start.beside(bought)
        law = self.law or table.for_data(None, data)
        recipe = Recipe(PairRates() if law is table.LAWS[PairRates.name] else law, seed=self.seed)
        return self.start.noted_in(workflow.calibrate(data, recipe))

    def assess(self, bought: Bought) -> Round:
        """Fit the law to these meetings, answer the question, and find the cells on which the answer still depends."""
        rng, question = np.random.default_rng([self.seed, bought.meetings.total()]), self.question.rehearsal
        laws = question.responders(fit := self.fit(bought.data))
        done = Round(bought, self.source.spent(), fit, question.answer(laws, rng, fit.size), Counter(), Counter())
        for law in (responder.first(fit.size) for responder in laws):
            done.visits.update(visited := self._visits(law, done.answer.by_draw, rng))
            done.variances.update(self._variances(law, visited, done.answer.by_draw[: fit.size], rng))
        return done

    def _visits(self, law: Responder, by_draw: NDArray, rng: np.random.Generator) -> dict[Situation, float]:
        """Simulate a few societies, and weigh the cells that they visit. Only hubs that read all need a large one."""
        has_hubs = self.script.protocol.seats == 1 and law.scenario.reads is None
        watched = law.scenario if has_hubs else law.scenario.at_most(_WATCHED_SOCIETY)
        scenarios = [watched] * int(np.clip(_WATCHED_AGENTS // watched.agents, 1, min(_MOST_WATCHED, law.rule.draws)))
        if self.question.outcome == TIPPING:
            # A threshold is decided in the societies that are near their own.
            scenarios = [tipping.committing(watched, share) for share in by_draw[: len(scenarios)]]
        return dict.fromkeys(self.first, 0.0) | visits.weights(self.script, law, scenarios, self.question.sweeps, rng)

    def _variances(
        self, law: Responder, visited: dict[Situation, float], by_draw: NDArray, rng: np.random.Generator
    ) -> dict[Situation, float]:
        """Estimate how much of the answer's variance is due to each visited cell."""
        listed, weight = cells.are_listed(self.script.protocol), np.array(list(visited.values()))
        features = chances.features(law if listed else law.first(_MOST_WATCHED), list(visited))
        variances = choice.by_regression(features, by_draw, weight) if listed else choice.by_visits(features, weight)
        if self.script.protocol.seats == 1 and law.scenario.reads is None:
            # No two hubs read alike. So a cell is bought at a chance that goes by its error, and stands for its likes.
            variances /= (1 - rng.random(len(variances))) ** 2
        return dict(zip(visited, variances.tolist(), strict=True))

    def affordable(self, spent: Spending) -> tuple[float, str]:
        """Count the meetings that the rest of the budget buys at the dearest price, and name the tightest limit."""
        left = np.subtract(self.budget, spent) / self.source.price
        return max(0, np.floor(left.min()) - self.kept_back), Spending._fields[left.argmin()]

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
        if last.bought.is_read:
            # The model's own probabilities are the same however often it is asked.
            more = choice.likeliest_to_tell(variances * (held == 0), size)
        else:
            prices = np.array([last.bought.prices.get(cell, 1) for cell in listed])
            more = choice.allocate(variances, held + [self.start.worth[cell] for cell in listed], prices, size)
        # Without a memory, different cells have one prompt. Otherwise a free round took the audit's prompts.
        if not more.any() or (last.spent in earlier and not (last.bought.is_read and self.script.memory)):
            return "having asked every situation that it visits"
        return meetings + Counter(dict(zip(listed, more.tolist(), strict=True)))
