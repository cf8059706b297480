"""The influence law of Brockers et al.: an agent's shift in one round of a discussion is normal, with

    mean = alpha exp(-t / tau) (other - own)                      interaction
         + beta_topic (framing b_topic - own)                     topic bias
         + beta_agree (b_agree - own)                             agreement bias
         + beta_anchor (initiator at round 0 - own)               anchoring, for the responder
    sd   = sigma_0 + gamma mean^2 + epsilon entropy

where t is 1 in the first round, and entropy, in nats, counts from the second round on. Opinions are on the axis of
`scales.grid`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.stats import norm

from doxasim.laws.discussions.rounds import Turns
from doxasim.scales.grid import AXIS_END, Grid

# Each term of the mean, with its coefficient.
TERMS = {"interaction": "alpha", "topic": "beta_topic", "agreement": "beta_agree", "anchoring": "beta_anchor"}
_CONFIDENCE_EDGE = 0.25


class Params(NamedTuple):
    """One draw of the parameters. One that is None drops out of the law."""

    sigma_0: Any
    alpha: Any = None
    """One value, or one for each topic."""
    tau: Any = None
    beta_topic: Any = None
    b_topic: Any = None
    """One value for each attractor: a topic, or a topic and start level."""
    beta_agree: Any = None
    b_agree: Any = None
    beta_anchor: Any = None
    gamma: Any = None
    epsilon: Any = None
    confidence: Any = None
    """The distance past which a partner has no influence."""
    bias_decay: Any = None
    """The rate at which all biases fade, by round."""


class Situation(NamedTuple):
    """One agent as a round begins. Each field has one entry for each such row."""

    own: Any
    other: Any
    entropy: Any
    round: Any
    anchor: Any
    """The initiator's opinion at round 0."""
    responds: Any
    topic: Any
    """(topic, row): 1 for the row's topic."""
    attractor: Any
    """(attractor, row): the framing, 1 or -1, for the row's attractor."""


def predictors(params: Params, now: Situation) -> dict[str, tuple[Array, Array]]:
    """Return each term of the mean that the law has, as its coefficient and what that multiplies."""
    terms = {}
    if params.alpha is not None:
        pull = now.other - now.own
        if params.confidence is not None:
            pull *= jax.nn.sigmoid((params.confidence - jnp.abs(pull)) / _CONFIDENCE_EDGE)
        if params.tau is not None:
            pull *= jnp.exp(-now.round / params.tau)
        terms["interaction"] = params.alpha @ now.topic if jnp.ndim(params.alpha) else params.alpha, pull
    fade = 1 if params.bias_decay is None else jnp.exp(-params.bias_decay * (now.round - 1))
    if params.beta_topic is not None:
        terms["topic"] = params.beta_topic, fade * (params.b_topic @ now.attractor - now.own)
    if params.beta_agree is not None:
        terms["agreement"] = params.beta_agree, fade * (params.b_agree - now.own)
    if params.beta_anchor is not None:
        terms["anchoring"] = params.beta_anchor, fade * now.responds * (now.anchor - now.own)
    return terms


def noise_predictors(params: Params, now: Situation, mean: Array) -> dict[str, tuple[Array, Array]]:
    """Return each varying term of the standard deviation, as its coefficient and what that multiplies."""
    terms = {"gamma": (params.gamma, mean**2), "epsilon": (params.epsilon, now.entropy * (now.round > 1))}
    return {name: term for name, term in terms.items() if term[0] is not None}


def moments(params: Params, now: Situation) -> tuple[Array, Array]:
    """Return the shift's mean and standard deviation."""
    mean = sum((weight * value for weight, value in predictors(params, now).values()), jnp.zeros_like(now.own))
    return mean, params.sigma_0 + sum(weight * value for weight, value in noise_predictors(params, now, mean).values())


def log_prob(params: Params, now: Situation, after: Array) -> Array:
    """Return the log density of the next opinion as the paper fits it, with no regard for the scale's ends."""
    return norm.logpdf(after - now.own, *moments(params, now))


@dataclass(frozen=True)
class Speaker:
    """Reads an agent's situation from its discussion, and draws its next opinion."""

    grid: Grid
    topics: tuple[str, ...]
    by_level: bool

    @property
    def attractors(self) -> list[str]:
        """The names of the entries of `b_topic`."""
        levels = [f",{level}" for level in self.grid.scale.labels] if self.by_level else [""]
        return [topic + level for topic in self.topics for level in levels]

    def situation(self, turns: Turns, entropy: Any) -> Situation:
        """Return what the law knows of each agent: the opinions as they stood when the round began."""
        (opening, history, round_, role), topic = turns, turns.opening.topic
        attractor = topic * self.grid.scale.size + turns.stance(role) if self.by_level else topic
        is_topic = topic == np.arange(len(self.topics))[:, None]
        framing = (attractor == np.arange(len(self.attractors))[:, None]) * opening.framing
        own, other = turns.own(round_ - 1), turns.other(round_ - 1)
        return Situation(own, other, entropy, round_, history[:, 0, 0], role, is_topic, framing)

    def __call__(self, drawn: tuple[Params, Array], key: Array, turns: Turns) -> Array:
        """Draw the next opinion, stopped at the scale's ends.

        The law does not say what entropy comes next, so `drawn` also has those of the data, by (point, quantile).
        """
        (params, entropies), (sureness, noise), own = drawn, jax.random.split(key), turns.own(turns.round - 1)
        entropy = entropies[self.grid.point_of(own), jax.random.randint(sureness, own.shape, 0, entropies.shape[1])]
        mean, sd = moments(params, self.situation(turns, entropy))
        return jnp.clip(own + mean + sd * jax.random.normal(noise, own.shape), -AXIS_END, AXIS_END)
