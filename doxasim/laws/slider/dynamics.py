"""How an agent moves a slider, given its own position and the mean of those that it hears. See `docs/laws.md`."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.laws import exchanges
from doxasim.protocols import Protocol
from doxasim.records.answers import UNKNOWN
from doxasim.scales.grid import Grid
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree

HEAPS = ("heaps_on_tens", "heaps_on_fives", "heaps_on_middle", "heaps_on_ends", "heaps_on_top")
PRIORS = {
    "stays": (0.0, 2.0),
    "stays_if_far": (0.0, 2.0),
    "stays_if_near": (0.0, 2.0),
    "stays_if_extreme": (0.0, 1.5),
    "stays_at_end": (0.0, 1.5),
    "stays_later": (0.0, 1.0),
    "stays_if_alone": (0.0, 1.5),
    "follows": (0.5, 0.4),
    "follows_later": (0.0, 0.2),
    "follows_if_far": (0.0, 0.3),
    "log_scatter": (-2.7, 1.0),
    "log_scatter_by_gap": (-2.0, 1.0),
    "nudges": (-1.0, 1.5),
    "nudges_later": (0.0, 1.0),
    "nudge_follows": (0.1, 0.15),
    "log_scatter_of_nudge": (-4.0, 0.8),
    "adopts": (-2.0, 2.0),
    "adopts_if_far": (0.0, 1.5),
    "log_scatter_of_adopting": (-4.5, 1.5),
    "jumps": (-2.5, 1.5),
    "jumps_later": (0.0, 1.0),
    "pull": (0.0, 2.0),
    "pull_to_ends": (0.0, 1.0),
    "heaps_on_tens": (0.0, 2.5),
    "heaps_on_fives": (0.0, 2.5),
    "heaps_on_middle": (0.0, 2.5),
    "heaps_on_ends": (0.0, 2.0),
    "heaps_on_top": (0.0, 0.75),
}
"""The mean and the standard deviation of each number's normal prior. Distances are shares of the scale's length."""
HABITS = ("pull", "stays", "follows")
"""The numbers that differ by topic, trait, role and run."""
_NEAR = 0.03


class Params(NamedTuple):
    usual: dict[str, Any]
    habits: Any
    """(persona, mover, habit): what is added to the usual ones."""


@dataclass(frozen=True)
class Slides(Behaviour):
    """An agent stays, drifts toward the mean that it hears, nudges its slider, adopts that mean, or jumps anywhere."""

    protocol: Protocol
    grid: Grid
    settles: bool
    """Whether it knows its first answer from later ones."""

    def predict(self, params: Params, view: Situation) -> Array:
        points, top = np.arange(self.grid.size), self.grid.size - 1
        own, heard = exchanges.own_and_heard(self.protocol, view)
        habits = jnp.asarray(params.habits)[view.persona, self.protocol.movers.index(view.role)]
        law = params.usual | {name: params.usual[name] + habits[place] for place, name in enumerate(HABITS)}
        is_alone, is_later = heard.sum() <= 0, view.state.get("answered", False)
        mean = jnp.where(is_alone, own, jnp.floor(heard @ points / jnp.maximum(heard.sum(), 1e-6) + 0.5))
        here, gap = own / top, (mean - own) / top

        stays = law["stays"] + law["stays_if_far"] * abs(gap) + law["stays_if_near"] * jnp.exp(-abs(gap) / _NEAR)
        stays += law["stays_if_extreme"] * abs(2 * here - 1) + law["stays_at_end"] * (own % top == 0)
        stays += law["stays_later"] * is_later + law["stays_if_alone"] * is_alone
        follows = law["follows"] + law["follows_later"] * is_later + law["follows_if_far"] * abs(gap)
        scatter = jnp.exp(law["log_scatter"]) + jnp.exp(law["log_scatter_by_gap"]) * abs(gap)
        nudged = self._around(here + law["nudge_follows"] * gap, jnp.exp(law["log_scatter_of_nudge"]))
        adopted = self._around(here + gap, jnp.exp(law["log_scatter_of_adopting"]))
        moves = self._around(here + follows * gap, scatter)
        moves += jnp.exp(law["nudges"] + law["nudges_later"] * is_later) * nudged
        moves += jnp.exp(law["adopts"] + law["adopts_if_far"] * abs(gap)) * adopted
        moves += jnp.exp(law["jumps"] + law["jumps_later"] * is_later) / top
        # An agent with neither an opinion nor a past goes by the heaps and the pull alone.
        moves = jnp.where(own == UNKNOWN, 1, moves) * jnp.exp(jnp.stack([law[x] for x in HEAPS]) @ self._heaps())
        chances = moves / moves.sum() + jnp.exp(stays) * (points == own)
        return jnp.log(chances) + law["pull"] * points / top + law["pull_to_ends"] * (2 * points / top - 1) ** 2

    def _around(self, centre: Array, scatter: Array) -> Array:
        """Return the chance of each point under a logistic distribution. The ends take all that lies beyond them."""
        borders = (np.arange(self.grid.size - 1) + 0.5) / (self.grid.size - 1)
        return jnp.diff(jax.nn.sigmoid((borders - centre) / scatter), prepend=0, append=1).clip(0)

    def _heaps(self) -> NDArray:
        """Mark by (heap, point) the round numbers. "Tens" are those of 0..100, and the like on any other range."""
        values, points = self.grid.values, np.arange(self.grid.size)
        ten = 10.0 ** math.floor(math.log10(self.grid.scale.length / 4))
        tens, fives = (np.isclose(values / unit, np.round(values / unit)) for unit in (ten, ten / 2))
        # The two ends share a heap, so that one which the data never reach is taken to be like the other.
        top = (points == points[-1]) * 0.5 - (points == 0) * 0.5
        return np.array([tens, fives & ~tens, 2 * points == points[-1], points % points[-1] == 0, top], np.float32)

    def start(self, opinion: Array, options: Array) -> Tree:
        state = {"answered": jnp.bool_(False)} if self.settles else {}
        if exchanges.are_needed(self.protocol):
            state["last"] = exchanges.start(opinion, options, 1, self.protocol.seats)
        return state

    def remember(self, view: Situation, after: Array) -> Tree:
        state = {"answered": jnp.bool_(True)} if self.settles else {}
        return state | ({"last": exchanges.remember(view.state["last"], view, after)} if "last" in view.state else {})
