"""What the rest of the package asks of a law."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.protocols import Protocol
from doxasim.records.experiments import Experiment
from doxasim.surrogate.behaviour import Behaviour, Tree
from doxasim.surrogate.readings import Averaging, Responding

if TYPE_CHECKING:
    from doxasim.calibrate.fit import Fit
    from doxasim.calibrate.recipe import Recipe


class Draws(NamedTuple):
    """Which draws of a fit to take. Runs with one seed take the same posterior draws, whatever their `run`."""

    number: int
    seed: int
    run: int = 0


class Opening(NamedTuple):
    """Discussions at round 0. The first axis of each field is the discussion."""

    opinion: Array | NDArray
    """(discussion, role), on the axis of `scales.grid`."""
    stance: Array | NDArray
    """(discussion, role): the index of the assigned stance."""
    topic: Array | NDArray
    """An index into the fit's topics."""
    framing: Array | NDArray
    """1, or -1 for the negated statement."""


Discuss = Callable[[Tree, Array, Opening], Array]
"""From one draw's parameters and a random key to opinions on the axis, by (discussion, round, role)."""


class Law(ABC):
    """How an agent responds to what it sees, and how that is fitted to data.

    To be simulated, a law offers a `behaviour` or, under the dyad protocol, a `discussion`. One that also offers
    `outcome_tables`, `memory_tables` or a `reading_table` runs on the engine's tuned paths. The first axis of all
    parameters is the draw.
    """

    name: str
    kinds: Collection[str]
    """The kinds of data that it can be fitted to."""
    default_priors: Mapping[str, str] = MappingProxyType({})
    positive: Collection[str] = ()
    """The parameters whose priors may not go below zero."""
    shares: Collection[str] = ()
    """The parameters whose priors must lie between 0 and 1."""
    default_draws = 500
    variants: Collection[str] = ("full",)
    has_levels = False
    """Whether it takes the option `by_level`."""
    has_pointwise = True
    """Whether its `fit` adds each observation's log-likelihood, if the recipe asks for that."""
    lands_alone = False
    """Whether its behaviour in debates is of the kind that `rules.Landed` describes."""
    modelled: tuple[str, ...] = ()
    """The conditions that have effects in the law itself, so that their values need no fits of their own."""
    terms: Collection[str] = ()
    """The parts that a what-if can switch off."""
    remedy = "Calibrate again with a larger --warmup, --target-accept 0.99 or a tighter --prior, or with another law."
    """What a user should try if the sampler fails."""

    @abstractmethod
    def fit(self, data: Experiment, recipe: "Recipe") -> xr.DataTree:
        """The fit to store, as `fit_files.finish` leaves it."""

    def variant(self, recipe: "Recipe") -> str:
        return recipe.variant

    def settings(self, recipe: "Recipe") -> dict[str, Any]:
        """The options that made a difference, for a fit to record."""
        chosen = {"priors": recipe.priors, "variant": recipe.variant, "by_level": recipe.by_level}
        return chosen | vars(recipe.effort)

    def of_fit(self, tree: xr.DataTree) -> "Law":
        """The law that runs this stored fit."""
        return self

    def require_suits(self, protocol: Protocol) -> None:  # noqa: B027  (most laws suit every protocol of their kind)
        """Refuse a protocol that the law is not meant for."""

    def inferred(self, fit: "Fit") -> list[str]:
        """The parts of the posterior that the data do not list, and that were inferred from how populations changed."""
        return []

    def behaviour(self, fit: "Fit", draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        """Return how one agent of this cast answers, and the parameters of that by draw."""
        raise NotImplementedError

    def offers_reading(self, fit: "Fit") -> bool:
        return False

    def reading_table(self, fit: "Fit", draws: Draws, cast: Cast) -> Averaging | Responding:
        """The same as a table, if the law offers one."""
        raise NotImplementedError

    def topics(self, fit: "Fit") -> list[str]:
        """Those that have effects of their own under the view protocol."""
        return []

    def discussion(self, fit: "Fit", draws: Draws, rounds: int, without: Sequence[str]) -> tuple[Discuss, Tree]:
        """A whole discussion, with its parameters by draw. Only laws of dyads offer it."""
        raise NotImplementedError

    def listed_memory(self, fit: "Fit") -> int:
        """How many meetings an agent remembers, if the law offers `memory_tables`, and otherwise 0."""
        return 0

    def memory_tables(self, fit: "Fit", draws: Draws) -> NDArray:
        """The chance of saying each opinion, by (draw, memory, opinion). `surrogate.memories` numbers them."""
        raise NotImplementedError

    def offers_tables(self, fit: "Fit") -> bool:
        return False

    def outcome_tables(self, fit: "Fit", draws: Draws) -> NDArray:
        """The chance of each `steps.Outcome`, by (draw, neighbourhood, discussant, opponent, outcome)."""
        raise NotImplementedError
