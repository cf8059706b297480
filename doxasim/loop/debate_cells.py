"""The loop's cells for debates: a pair of unequal opinions, in one class of neighbourhood if discussants see theirs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.recipe import Recipe
from doxasim.laws.transition import fitting, pairs, run_tables
from doxasim.laws.transition.law import Transition
from doxasim.llm import debate, plans
from doxasim.llm.agents import Setting
from doxasim.loop import audit
from doxasim.loop.cells import Meeting
from doxasim.loop.pair_cells import Beliefs, PairCells, matched_dirichlet, posterior
from doxasim.protocols import MUTUAL
from doxasim.protocols.steps import NEIGHBOURHOODS, Outcome
from doxasim.records import identity
from doxasim.surrogate.rules import Tabulated

_START_DRAWS = 400
_FIT_DRAWS = 1000
# By outcome: the decision as (accept, reject, ignore), of the discussant and, after a reject, of the opponent.
_DECIDED = np.eye(3)[[0, 2, 1, 1, 1]]
_ANSWERED = np.eye(3)[[2, 2, 2, 0, 1]]
# By class of neighbourhood: how many neighbours hold the discussant's opinion, and how many the opponent's.
_NEIGHBOURS = ((1, 3), (3, 1), (2, 2))


class DebateCells(PairCells):
    law = Transition()

    def __init__(self, meeting: Meeting, start: Fit | None = None) -> None:
        super().__init__(meeting, start)
        self._mutual = meeting.protocol.moves_others
        self._pairs = pairs.of(meeting.scale)
        self._classes = len(NEIGHBOURHOODS) if meeting.aware else 1
        suffixes = [f",{name}" for name in NEIGHBOURHOODS] if meeting.aware else [""]
        self.names = [pair + suffix for suffix in suffixes for pair in self._pairs.names]
        self.opinions = np.tile([self._pairs.discussant, self._pairs.opponent], self._classes)
        self.conditions = {"statement": meeting.topic.name, "protocol": meeting.protocol.name, "aware": meeting.aware}
        known = {} if start is None else start.draws(_START_DRAWS, 0)
        self._discussant_prior = self._prior(known.get("accept"), known.get("reject"))
        self._opponent_prior = self._prior(known.get("opponent_accept"), known.get("opponent_reject"))
        self.weight = self._discussant_prior.sum(axis=1)

    def _prior(self, accept: NDArray | None, reject: NDArray | None) -> NDArray:
        """A Dirichlet for each cell, from the starting fit's draws of one role's rates."""
        if accept is None or reject is None:
            return np.zeros((len(self.names), 3))
        decisions = np.stack([accept, reject, 1 - accept - reject], axis=-1).reshape(len(accept), -1, 3)
        matched = matched_dirichlet(decisions.astype(float))
        if len(matched) == len(self.names):
            return matched
        # A start with other classes than the question's is averaged over its own.
        return np.tile(matched.reshape(-1, self._pairs.size, 3).mean(axis=0), (self._classes, 1))

    def of(self, data: xr.Dataset) -> NDArray:
        own, other = (data[f"debate_{role}_opinion"].values - self._pairs.scale.low for role in MUTUAL.roles)
        pair = self._pairs.number[own, other]
        return pair + self._pairs.size * data["debate_neighbourhood"].values if self._meeting.aware else pair

    def plan(self, design: Sequence[tuple[int, int]], settings: Sequence[Setting]) -> plans.Plan:
        chosen = []
        for repeat, cell in design:
            pair, neighbours = tuple(self.opinions[:, cell].tolist()), None
            if self._meeting.aware:
                counts = np.bincount(pair, _NEIGHBOURS[cell // self._pairs.size], self._pairs.scale.size)
                neighbours = counts.astype(int).tolist()
            chosen.append(plans.Cell(repeat, pair, neighbours))
        terms = debate.Terms(self._meeting.topic.plain, self._mutual, self._pairs.scale)
        return plans.of_debates(terms, chosen, settings)

    def rates(self, data: xr.Dataset, draws: int, rng: np.random.Generator) -> dict[str, NDArray]:
        """Draws of the transition law, as a fit holds them."""
        size = self._pairs.size
        done = data.isel(debate=data["debate_outcome"].values >= 0)
        cell, outcome, given = self.of(done), done["debate_outcome"].values, done["debate_probabilities"].values
        chosen = np.stack([_DECIDED[outcome], _ANSWERED[outcome]], axis=1)
        # A stubborn debate goes on or stops by the decisions drawn, so its last probabilities are a biased sample.
        told = np.where(np.isnan(given), chosen, given) if self._mutual else chosen
        direction = np.tile(self._pairs.upward, self._classes)
        first = posterior(cell, told[:, 0], direction, self._discussant_prior, draws, rng)
        shape = (draws, self._classes, size) if self._meeting.aware else (draws, size)
        rates = {"accept": first[..., 0].reshape(shape), "reject": first[..., 1].reshape(shape)}
        if not self._mutual:
            return rates
        # The opponent sees no neighbourhood.
        rejected = outcome >= Outcome.REJECT
        pair, prior = cell[rejected] % size, self._opponent_prior[:size]
        second = posterior(pair, told[rejected, 1], direction[:size], prior, draws, rng)
        return rates | {"opponent_accept": second[..., 0], "opponent_reject": second[..., 1]}

    def draw(self, data: xr.Dataset, draws: int, rng: np.random.Generator) -> Beliefs:
        scale = self._pairs.scale
        tables = run_tables.draw(self.rates(data, draws, rng), scale, rng)
        features = tables[:, :, self._pairs.discussant, self._pairs.opponent].reshape(draws, len(self.names), -1)
        prices = np.ones(len(self.names))
        if self._mutual:
            # After a reject the opponent answers, which doubles a debate's calls.
            prices += features[..., Outcome.REJECT :].sum(axis=-1).mean(axis=0)
        return Beliefs(Tabulated.of(tables, self._meeting.protocol, scale), features, prices)

    def fit(self, data: xr.Dataset, seed: int) -> Fit:
        protocol = self._meeting.protocol
        rates = self.rates(data, _FIT_DRAWS, np.random.default_rng(seed))
        draws = fitting.labelled(rates, protocol, self._pairs.scale, lead=("draw",))
        method = "a Dirichlet process for each cell"
        tree = fit_files.build_independent(draws, list(rates), fitting.training(data), method)
        if self._start is not None:
            tree["other_units"] = identity.to_dataset(self._start.known)
        return Fit(fit_files.finish(tree, Recipe(self.law, seed=seed), protocol, {}, []), self.law)

    def audit(self, fit: Fit, runs: xr.Dataset) -> pd.DataFrame:
        return audit.of_debates(fit, runs)
