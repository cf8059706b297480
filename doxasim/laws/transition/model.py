"""The likelihood of single debates under the transition law's step form. `docs/laws.md` gives the mathematics."""

import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax import Array
from jax.scipy.special import gammaln
from numpy.typing import NDArray

from doxasim.laws.transition import dynamics
from doxasim.laws.transition.dynamics import Params
from doxasim.laws.transition.evidence import Evidence, Listings, Stretches
from doxasim.laws.transition.pairs import Pairs
from doxasim.laws.transition.prior import Prior, Rough
from doxasim.libraries import numpyro

_ROUNDING_VARIANCE = 0.25


def model(evidence: Evidence, prior: Prior) -> None:
    """Draw the law from its prior, and score the listed debates and the population's changes."""
    listings, accepts, stretches = evidence
    cell, is_label = (listings.neighbourhood, listings.pair), listings.label >= 0
    accept, reject, *opponent = prior.for_debates(rough_logits(listings, prior.pairs))

    # Where the data are labels, `accept` and `reject` so far describe those, and the law follows from them.
    labels = jnp.stack([accept, reject, 1 - accept - reject])
    if is_label.any():
        applied = prior.applied()
        accept, reject = (labels[:, None] * applied[:, :, None]).sum(axis=0)
    outcomes = dynamics.table(prior.record(Params(accept, reject, *opponent)))[cell] * listings.possible
    listed = outcomes.sum(axis=1)
    outcomes /= listed[:, None]
    if is_label.any():
        given_label = dynamics.table(Params(applied[:, 0], applied[:, 1], *opponent))
        listed = jnp.where(is_label, labels[listings.label, 0, listings.pair], listed)
        outcomes = jnp.where(is_label[:, None], given_label[listings.label, listings.pair], outcomes)

    # Accepts vary from run to run; the other listings are fixed shares of what is left.
    others = np.where(listings.accepted, 0, listings.debates)
    numpyro.factor("others", others @ (jnp.log(listed) - jnp.log1p(-labels[0])[cell]))
    spread = jnp.zeros(prior.pairs.size)
    if len(accepts.index.unique("run")) > 1:
        log_ratio = prior.sample("spread_scale") * prior.standard_normal("spread")
        spread = numpyro.deterministic("spread", prior.sample("spread_median") * jnp.exp(log_ratio))
    numpyro.factor("accepts", _beta_binomial(accepts, labels[0], dynamics.run_concentration(spread)))
    if stretches is not None:
        _balance(stretches, listings.flows, outcomes, prior.sample("slack"))


def _beta_binomial(accepts: pd.DataFrame, rate: Array, concentration: Array) -> Array:
    """Return the log-likelihood, up to a constant, of how many debates in each run ended with the discussant accepting.

    For each neighbourhood and pair of opinions, a run has its own chance of accepting. That chance has a beta
    distribution with the mean `rate` and this `concentration`, and is integrated out.
    """
    around, pair, _, accepted, debates = accepts.reset_index().to_numpy().T
    cell, mean, weight = around * rate.shape[1] + pair, rate.ravel(), jnp.tile(concentration, len(rate))

    def rising(weight: Array, count: NDArray) -> Array:
        """Sum log rising factorials, of which a beta-binomial is a ratio. Equal terms are computed once."""
        (at, count), times = np.unique(np.stack([cell, count])[:, count > 0], axis=1, return_counts=True)
        return (gammaln(weight[at.astype(int)] + count) - gammaln(weight)[at.astype(int)]) @ times

    return rising(weight * mean, accepted) + rising(weight * (1 - mean), debates - accepted) - rising(weight, debates)


def rough_logits(listings: Listings, pairs: Pairs) -> list[Rough]:
    """Estimate four logits and their precisions from the counts of each pair of opinions, to guide the sampler.

    They are the logits of the chances that the discussant accepts, that it rejects if it does not accept, that the
    opponent moves after a rejection, and that this move is toward the discussant. Each uses the debates that show it.
    """
    accepted, ignored, stayed, came, went = listings.possible.T
    may_reject, is_step = stayed | came | went, listings.label < 0
    answered = may_reject & ~ignored & ~(stayed & came & went)
    tells_reject = (listings.label > 0) | (~accepted & (ignored != may_reject))
    telling_and_hits = [
        (True, listings.accepted),
        (tells_reject, np.where(is_step, may_reject, listings.label == 1)),
        (answered, ~stayed),
        (answered & ~stayed, came),
    ]
    rough = []
    for telling, hit in telling_and_hits:
        trials, hits = (np.bincount(listings.pair, listings.debates * x, pairs.size) for x in (telling, telling & hit))
        logit = np.log((hits + 0.5) / (trials - hits + 0.5))
        rough.append(Rough(logit, precision=trials / (2 + 2 * np.cosh(logit))))
    return rough


def _balance(stretches: Stretches, flows: NDArray, outcomes: Array, slack: Array) -> None:
    """Add to the model the likelihood of how the population's opinions changed in each span of sweeps.

    The change is the sum of the agents' steps in that span's debates, and is taken to be normal. `slack` is the
    standard deviation of any further change that the debates do not explain.

    The likelihood is conditional on what the source lists about each debate, so no evidence counts twice.
    """
    own_mean, other_mean = jnp.einsum("lo,rlob->rlb", outcomes, flows)
    both, both_mean = flows.sum(axis=0), own_mean + other_mean
    covariance = jnp.einsum("lo,loab->lab", outcomes, both[..., None] * both[..., None, :])
    covariance -= both_mean[:, :, None] * both_mean[:, None, :]
    residual = stretches.flow - stretches.debates @ own_mean - stretches.answers @ other_mean
    spread = jnp.einsum("sl,lab->sab", stretches.debates, covariance)
    unexplained = (_ROUNDING_VARIANCE + slack**2) * np.eye(residual.shape[1])
    numpyro.factor("flow", _normal_log_prob(residual, spread + unexplained))


def _normal_log_prob(residual: Array, covariance: Array) -> Array:
    """Sum the log densities of many small multivariate normals, axis by axis, which is far cheaper than LAPACK."""
    total = jnp.zeros(())
    for _ in range(residual.shape[1]):
        variance, first = covariance[:, :1, 0], residual[:, :1]
        total -= (first**2 / variance + jnp.log(2 * np.pi * variance)).sum() / 2
        gain = covariance[:, 1:, 0] / variance
        residual = residual[:, 1:] - gain * first
        covariance = covariance[:, 1:, 1:] - gain[:, :, None] * covariance[:, :1, 1:]
    return total
