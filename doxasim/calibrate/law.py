"""What the rest of the package asks of a law."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.errors import InputError
from doxasim.protocols import Protocol
from doxasim.records.experiments import Experiment
from doxasim.scales.grid import Grid
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree, afterwards, choose, play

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
    persona: Array | NDArray | None = None
    """(discussion, role): a row of the cast's personas. By default all agents have the first."""


Discuss = Callable[[Tree, Array, Opening], Array]
"""A function from one draw's parameters and a random key to opinions on the axis, by (discussion, round, role)."""


class Law(ABC):
    """How an agent responds to what it sees, and how that is fitted to data.

    The engine derives all that it needs from the law's `behaviour`. `laws.parametric` has a default for `fit`.
    """

    name: str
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
    fits_shares = False
    """Whether it can be fitted to runs that have only shares at some times, as `sampled_runs` describes them."""
    modelled: tuple[str, ...] = ()
    """The conditions that have effects in the law itself, so that their values need no fits of their own."""
    models_all_conditions = False
    """Whether it takes care of every condition itself, so that none gets a fit of its own."""
    terms: Collection[str] = ()
    """The parts that a what-if can switch off."""
    remedy = "Calibrate again with a larger --warmup, --target-accept 0.99 or a tighter --prior, or with another law."
    """What a user should try if the sampler fails."""
    source = ""
    """The code of a user's law. A fit keeps it for reading, and it is never run from there."""

    @abstractmethod
    def fit(self, data: Experiment, recipe: "Recipe") -> xr.DataTree:
        """Fit the law to the answers that are evidence, and return the result of `fit_files.finish`."""

    def behaviour(self, fit: "Fit", draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        """Return how one agent of this cast answers, and its parameters by draw.

        A law whose opinions lie between the points of the grid has a `discussion` of its own in place of this.
        """
        raise NotImplementedError

    def discussion(
        self, fit: "Fit", draws: Draws, rounds: int, without: Sequence[str], cast: Cast = NOBODY
    ) -> tuple[Discuss, Tree]:
        """Return a function that plays whole discussions, and its parameters by draw."""
        behaviour, params = self.behaviour(fit, draws, cast)
        return partial(_discuss, behaviour, fit.protocol, fit.grid, rounds), params

    def unmet_need(self, protocol: Protocol) -> str | None:
        """Name what the law needs and this protocol lacks, or return None if the law suits the protocol."""
        return None

    def require_suits(self, protocol: Protocol) -> None:
        if need := self.unmet_need(protocol):
            raise InputError(f"The {self.name} law needs {need}, and so does not suit the {protocol.name} protocol.")

    def variant(self, recipe: "Recipe") -> str:
        """Name the form of the law that this recipe fits."""
        return recipe.variant

    def settings(self, recipe: "Recipe") -> dict[str, Any]:
        """Return the options that make a difference to this law, for a fit to record."""
        return {"priors": recipe.priors, "variant": recipe.variant, "by_level": recipe.by_level} | vars(recipe.effort)

    def inferred(self, fit: "Fit") -> list[str]:
        """List the parts of the posterior that were inferred from how populations changed, and not measured."""
        return []

    def covered(self, fit: "Fit") -> NDArray | None:
        """Return the situations that the fitted data had, as `visits.sampled` writes them, or None if unknown."""
        return np.asarray(fit.tree["covered/situations"]) if "covered" in fit.tree.children else None

    def topics(self, fit: "Fit") -> list[str]:
        """List the fitted topics if the law pools their effects, and so can forecast a new one, or else none."""
        return []


@partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _discuss(
    behaviour: Behaviour, protocol: Protocol, grid: Grid, rounds: int, params: Tree, key: Array, opening: Opening
) -> Array:
    """Play discussions in which each round is one meeting. An agent's state lasts as long as its discussion."""
    options, first = jnp.asarray(grid.values), jnp.asarray(opening.opinion)

    def one_discussion(start: Array, persona: Array, chances: Array) -> Array:
        def one_round(carry: tuple[Array, list[Tree]], chances: Array) -> tuple[tuple[Array, list[Tree]], Array]:
            def decide(turn: int, view: Situation) -> Array:
                return choose(behaviour.predict(params, view), chances[turn])

            views, decisions = play(protocol, options, *carry, decide, personas=persona)
            states = list(
                map(behaviour.remember, afterwards(protocol, views, decisions), options[jnp.array(decisions)])
            )
            return (jnp.array(decisions), states), jnp.array(decisions)

        return jax.lax.scan(one_round, (start, [behaviour.start(options[one], options) for one in start]), chances)[1]

    persona = jnp.zeros(first.shape, int) if opening.persona is None else jnp.asarray(opening.persona)
    later = jax.vmap(one_discussion)(grid.point_of(first), persona, jax.random.uniform(key, (len(first), rounds, 2)))
    return jnp.concatenate([first[:, None], jnp.asarray(grid.axis)[later]], axis=1)
