"""What is known of each cell, as a posterior that needs no sampler and so no compiling.

A meeting gives a vector of probabilities: the LLM's own, or a single 1 where only its choice is known. A cell's law
is the mean of all such vectors, and a Dirichlet process gives that mean's posterior whatever their distribution: the
vectors weighted by Gamma(1) draws, plus a Dirichlet prior. For choices alone this is the Dirichlet-multinomial.
"""

from itertools import product
from typing import NamedTuple, Protocol

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import dyad_runs, fits, run_tables
from doxasim.calibrate.debate_evidence import DISCUSSANT, OPPONENT, PAIR, PAIRS
from doxasim.calibrate.transition_model import UPWARD
from doxasim.records import dyads
from doxasim.records.scale import NEIGHBOURHOODS, Outcome
from doxasim.surrogate.discussion import GRID, bin_of
from doxasim.surrogate.rules import Discussed, Tabulated

# In meetings: how much a cell borrows from others like it.
_BORROWED = 1.5
_START_DRAWS = 400
_ENDS = 64
# Each outcome's decision as (accept, reject, ignore), for the discussant and, after a reject, the opponent.
_DECIDED, _ANSWERED = np.eye(3)[[0, 2, 1, 1, 1]], np.eye(3)[[2, 2, 2, 0, 1]]


class Draws(NamedTuple):
    rules: Tabulated | Discussed
    features: NDArray
    """(draw, cell, feature): what each draw holds true of each cell."""


class Cells(Protocol):
    names: list[str]
    opinions: NDArray
    """(2, cell): both agents' opinions, counted from the low end."""
    weight: NDArray
    """(cell,): the meetings that the starting fit is worth."""

    def of(self, data: xr.Dataset) -> NDArray:
        """The cell of each meeting."""

    def draw(self, data: xr.Dataset, draws: int, rng: np.random.Generator) -> Draws: ...


class DebateCells:
    """A cell is a pair of unequal opinions, in one class of neighbourhood if discussants see theirs."""

    def __init__(self, mutual: bool, aware: bool, start: xr.DataTree | None = None) -> None:
        self._mutual, self._classes = mutual, len(NEIGHBOURHOODS) if aware else 1
        self.opinions = np.tile([DISCUSSANT, OPPONENT], self._classes)
        self.classes = np.repeat(np.arange(self._classes), PAIRS) if aware else None
        suffixes = [f",{name}" for name in NEIGHBOURHOODS] if aware else [""]
        self.names = [f"{i},{j}{suffix}" for suffix in suffixes for i, j in zip(DISCUSSANT, OPPONENT, strict=True)]
        self._priors = np.zeros((2, len(self.names), 3))
        if start is not None:
            known = fits.draws(start, _START_DRAWS, 0)
            for agent, prior in zip(("", "opponent_"), self._priors, strict=True):
                if f"{agent}accept" in known:
                    accept, reject = (known[agent + name].reshape(_START_DRAWS, -1) for name in ("accept", "reject"))
                    matched = _matched(np.stack([accept, reject, 1 - accept - reject], axis=-1).astype(float))
                    # A start with other classes than the question's is averaged over its own.
                    fitting = len(matched) == len(prior)
                    prior[:] = (
                        matched if fitting else np.tile(matched.reshape(-1, PAIRS, 3).mean(axis=0), (self._classes, 1))
                    )
        self.weight = self._priors[0].sum(axis=1)

    def of(self, data: xr.Dataset) -> NDArray:
        pair = PAIR[data["debate_discussant_opinion"].values, data["debate_opponent_opinion"].values]
        return pair + PAIRS * data["debate_neighbourhood"].values * (self._classes > 1)

    def rates(self, data: xr.Dataset, draws: int, rng: np.random.Generator) -> dict[str, NDArray]:
        """Draws of the transition law, as a fit holds them."""
        done = data["debate_outcome"].values >= 0
        cell, outcome, given = (
            self.of(data)[done],
            data["debate_outcome"].values[done],
            data["debate_probabilities"].values[done],
        )
        chosen = np.stack([_DECIDED[outcome], _ANSWERED[outcome]], axis=1)
        # A stubborn debate goes on or stops by the decisions drawn, so its last probabilities are a biased sample.
        told = np.where(np.isnan(given) | (not self._mutual), chosen, given)
        rejected, direction = outcome >= Outcome.REJECT, np.tile(UPWARD > 0, self._classes).astype(int)
        first = _posterior(cell, told[:, 0], direction, self._priors[0], draws, rng)
        shape = (draws, self._classes, PAIRS) if self._classes > 1 else (draws, PAIRS)
        rates = {"accept": first[..., 0].reshape(shape), "reject": first[..., 1].reshape(shape)}
        if not self._mutual:
            return rates
        # The opponent sees no neighbourhood.
        second = _posterior(
            cell[rejected] % PAIRS, told[rejected, 1], direction[:PAIRS], self._priors[1, :PAIRS], draws, rng
        )
        return rates | {"opponent_accept": second[..., 0], "opponent_reject": second[..., 1]}

    def draw(self, data: xr.Dataset, draws: int, rng: np.random.Generator) -> Draws:
        tables = run_tables.draw(self.rates(data, draws, rng), rng)
        features = tables[:, :, DISCUSSANT, OPPONENT].reshape(draws, len(self.names), -1)
        return Draws(Tabulated.of(tables, self._mutual), features)


class DyadCells:
    """A cell is the initiator's and the responder's stance, on one topic in one framing. It knows where both end."""

    def __init__(self, topic: str, framing: str, start: xr.DataTree | None = None) -> None:
        self.opinions = np.indices((len(dyads.ANSWERS),) * 2).reshape(2, -1)
        self.names = [f"{i},{j},{topic},{framing}" for i, j in product(dyads.ANSWERS, repeat=2)]
        self._priors = np.zeros((2, len(self.names), len(GRID)))
        if start is not None:
            ends = dyad_runs.ends(start, topic, framing, min(_START_DRAWS // 8, fits.size(start)), 0)
            # Those ends pool both roles, so each role gets half of their weight.
            pooled = _matched((ends[..., None] == np.arange(len(GRID))).mean(axis=-2)) / 2
            self._priors[:] = np.reshape([pooled, pooled.swapaxes(0, 1)], self._priors.shape)
        self.weight = self._priors[0].sum(axis=1)

    def of(self, data: xr.Dataset) -> NDArray:
        return (dyads.levels(data) + dyads.END) @ [len(dyads.ANSWERS), 1]

    def draw(self, data: xr.Dataset, draws: int, rng: np.random.Generator) -> Draws:
        done, stances = dyads.complete(data), len(dyads.ANSWERS)
        cell, ends = self.of(done), np.eye(len(GRID))[bin_of(done["opinion"].values[:, -1])]
        roles = [
            _posterior(cell, ends[:, role], self.opinions[role], self._priors[role], draws, rng) for role in (0, 1)
        ]
        first, second = (role.reshape(draws, stances, stances, -1) for role in roles)
        below = np.cumsum(first + second.swapaxes(1, 2), axis=-1)[..., None, :-1] / 2
        table = (below < ((np.arange(_ENDS) + 0.5) / _ENDS)[:, None]).sum(axis=-1, dtype=np.uint8)
        moments = np.concatenate([role @ np.column_stack([GRID, GRID**2]) for role in roles], axis=-1)
        return Draws(Discussed(table[:, None]), moments)


def _posterior(
    cell: NDArray, told: NDArray, alike: NDArray, prior: NDArray, draws: int, rng: np.random.Generator
) -> NDArray:
    """(draw, cell, choice). Cells with one value of `alike` borrow from each other."""
    cells, choices = prior.shape
    totals, own = np.zeros((draws, cells, choices)), np.zeros((cells, choices))
    for index in np.unique(cell):
        vectors, times = np.unique(told[cell == index], axis=0, return_counts=True)
        totals[:, index], own[index] = rng.gamma(times, size=(draws, len(times))) @ vectors, times @ vectors
    # A cell with many meetings speaks for the others no louder than one with a few.
    votes = own / (own.sum(axis=1, keepdims=True) + _BORROWED)
    pooled = (alike[:, None] == alike) @ votes + 2 / choices
    totals += rng.gamma(prior + _BORROWED * pooled / pooled.sum(axis=1, keepdims=True), size=totals.shape)
    return totals / totals.sum(axis=-1, keepdims=True)


def _matched(draws: NDArray) -> NDArray:
    """The Dirichlet with the mean and the total variance of these draws of probabilities."""
    mean, variance = np.maximum(np.mean(draws, axis=0), 0), np.var(draws, axis=0).sum(axis=-1, keepdims=True)
    return mean * np.clip((mean * (1 - mean)).sum(axis=-1, keepdims=True) / (variance + 1e-12) - 1, 0, 1e6)
