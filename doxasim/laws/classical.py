"""The classical laws of opinion dynamics, as rivals to the others.

Each is a rule for an agent who makes up its mind anew, which returns the chance of each opinion. `Updates` adds how
often an agent does that, and noise.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from doxasim.errors import InputError
from doxasim.laws import exchanges
from doxasim.laws.parametric import Parametric
from doxasim.protocols import Protocol
from doxasim.records.answers import UNKNOWN
from doxasim.scales.grid import Grid
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree

Params = Mapping[str, Array]
_FLAT = "Beta(1, 1)"
_TINY = 1e-30


class Seen(NamedTuple):
    """The inputs of a classical update rule. Opinions are indices of the grid's points."""

    own: Array
    first: Array
    """The agent's opinion at the start."""
    shares: Array
    """The share of each opinion among those that the agent hears."""
    options: Array

    def rounded(self, position: Array) -> Array:
        """Round a position stochastically: return probabilities over the opinions whose mean is that position."""
        return jnp.maximum(1 - jnp.abs(self.options - position), 0)


def voter(params: Params, seen: Seen) -> Array:
    """Copy one of those that you hear, picked at random (Holley and Liggett 1975)."""
    return seen.shares


def majority(params: Params, seen: Seen) -> Array:
    """Take the opinion that you hear most. With one partner, this is the voter."""
    leads = seen.shares >= seen.shares.max() - 1e-6
    return leads / leads.sum()


def degroot(params: Params, seen: Seen) -> Array:
    """Average your opinion with the mean of those that you hear, which has the share `weight` (DeGroot 1974)."""
    return seen.rounded(seen.own + params["weight"] * (seen.shares @ seen.options - seen.own))


def friedkin_johnsen(params: Params, seen: Seen) -> Array:
    """Take DeGroot's average, drawn back to your first opinion by the share `anchor` (Friedkin and Johnsen 1990)."""
    average = seen.own + params["weight"] * (seen.shares @ seen.options - seen.own)
    return seen.rounded(average + params["anchor"] * (seen.first - average))


def bounded_confidence(params: Params, seen: Seen) -> Array:
    """Average only with opinions near your own (Deffuant et al. 2000; Hegselmann and Krause 2002).

    `confidence` is how near, as a share of the scale's length. An opinion less than a step past it counts in part.
    """
    within = jnp.clip(params["confidence"] * seen.options[-1] + 1 - jnp.abs(seen.options - seen.own), 0, 1)
    trusted = seen.shares * within
    pull = trusted @ (seen.options - seen.own) / (trusted.sum() + 1e-12)
    listens = jnp.max(within * (seen.shares > 0))
    return listens * seen.rounded(seen.own + params["weight"] * pull) + (1 - listens) * seen.rounded(seen.own)


@dataclass(frozen=True)
class Updates(Behaviour):
    """With the chance `noise` an agent takes any opinion. Otherwise it follows the rule at its `rate`, or stays.

    Its state has its first opinion if the rule needs that, and its last meeting if it hears nobody before it answers.
    """

    rule: Callable[[Params, Seen], Array]
    protocol: Protocol

    def predict(self, params: Params, view: Situation) -> Array:
        """Return the log chance of each next opinion, or all zeros if the agent's own is unknown."""
        (own, heard), size = exchanges.own_and_heard(self.protocol, view), len(view.options)
        seen = Seen(own, view.state.get("first", own), heard / jnp.maximum(heard.sum(), 1e-6), jnp.arange(size))
        calls = view.role == self.protocol.roles[0]
        rate = (params["rate"] if calls else params.get("partner_rate", params["rate"])) * (heard.sum() > 0)
        meant = rate * self.rule(params, seen) + (1 - rate) * seen.rounded(own)
        # An agent with neither an opinion nor a past says anything.
        return jnp.log((1 - params["noise"]) * meant + params["noise"] / size + _TINY) * (own != UNKNOWN)

    def start(self, opinion: Array, options: Array) -> Tree:
        state = {"first": exchanges.point(opinion, options).astype(jnp.int8)} if self.rule is friedkin_johnsen else {}
        if exchanges.are_needed(self.protocol):
            state["last"] = exchanges.start(opinion, options, 1, self.protocol.seats)
        return state

    def remember(self, view: Situation, after: Array) -> Tree:
        state = dict(view.state)
        if "last" in state:
            state["last"] = exchanges.remember(state["last"], view, after)
            if "first" in state:
                state["first"] = jnp.where(state["first"] == UNKNOWN, state["last"][0, 0], state["first"])
        return state


class Classical(Parametric):
    """A classical rule as a law. As a rival it treats all agents alike, unless its variant "traits" is asked for."""

    variants = ("full", "traits")
    # A law that suits the data badly has several modes, and a rival must be judged by its best.
    climbs = 16

    def __init__(self, rule: Callable[[Params, Seen], Array], *shares: str) -> None:
        """Name the law after its rule. `shares` are the rule's own parameters, each between 0 and 1."""
        self.name, self._rule = rule.__name__.replace("_", "-"), rule
        rates = {"rate": _FLAT, "partner_rate": _FLAT, "noise": "Beta(0.5, 5)"}
        self.shares = self.default_priors = rates | dict.fromkeys(shares, _FLAT)

    def form(self, protocol: Protocol, grid: Grid) -> Behaviour:
        """Return the rule's behaviour under this protocol. A rule that averages needs an ordered scale."""
        if "weight" in self.shares and not grid.scale.ordered:
            raise InputError(f"The {self.name} law averages opinions, and the choices {grid.scale} have no order.")
        return Updates(self._rule, protocol)

    def parameters(self, protocol: Protocol) -> list[str]:
        """List the parameters' names, with `partner_rate` only if the protocol's roles differ."""
        roles_differ = protocol.mover_seats != (0,) and not exchanges.are_needed(protocol)
        return [name for name in self.default_priors if roles_differ or name != "partner_rate"]


LAWS = [
    Classical(voter),
    Classical(majority),
    Classical(bounded_confidence, "weight", "confidence"),
    Classical(degroot, "weight"),
    Classical(friedkin_johnsen, "weight", "anchor"),
]
