"""Priors and likelihood of the transition law's step form, in NumPyro. `docs/laws.md` gives the mathematics."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import gammaln
from numpy.typing import NDArray

from doxasim.laws.transition import dynamics
from doxasim.laws.transition.dynamics import Params
from doxasim.laws.transition.evidence import Accepts, Evidence, Stretches, flows
from doxasim.laws.transition.pairs import Pairs
from doxasim.libraries import dist, numpyro
from doxasim.protocols.steps import NEIGHBOURHOODS

Priors = Mapping[str, "dist.Distribution"]
Rates = Callable[[Evidence, Priors], Params]

# Each rate is a probability for each pair of opinions. The value is the prior of its mean logit.
_RATES = {
    "accept": "Normal(0, 1.5)",
    "reject": "Normal(0, 2.5)",  # among those that do not accept
    "opponent_moves": "Normal(0, 2.5)",  # after a reject
    "opponent_toward": "Normal(0, 2.5)",  # among opponents that move
    "label_kept": "Normal(2, 1.5)",  # that an accept or reject label is the decision that was applied
    "label_flipped": "Normal(0, 1.5)",  # that a label which was not kept is the opposite decision
}
# Against a mixed neighbourhood.
_SHIFTED = NEIGHBOURHOODS[:2]
DEFAULT_PRIORS = {
    **{f"{rate}_mean": prior for rate, prior in _RATES.items()},
    **{f"{rate}_drift": "Normal(0, 1.5)" for rate in _RATES},
    **{f"{rate}_scale": "HalfNormal(1)" for rate in _RATES},
    **{f"{rate}_{shift}": "Normal(0, 1.5)" for rate in ("accept", "reject") for shift in _SHIFTED},
    **{f"{rate}_{shift}_drift": "Normal(0, 0.7)" for rate in ("accept", "reject") for shift in _SHIFTED},
    **{f"{rate}_neighbourhood_scale": "HalfNormal(1)" for rate in ("accept", "reject")},
    "spread_median": "HalfNormal(0.2)",
    "spread_scale": "HalfNormal(0.7)",
    "unlisted_scale": "LogNormal(0.4, 0.2)",
    "slack": "HalfNormal(1)",
}
POSITIVE = {name for name in DEFAULT_PRIORS if not name.endswith(("_mean", "_drift", "aligned"))}

# Deviations of the classes that sum to zero, so that they do not trade off against the pair's own logit.
_CONTRASTS = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])
_LEAST_SPREAD = 1e-3
_LARGEST_LOGIT = 15.0
_HALF_CENTRED_AT = 30.0
_ROUNDING_VARIANCE = 0.25


def pooled_rates(evidence: Evidence, priors: Priors) -> Params:
    """Draw the built-in law's rates: a free table, whose sparse cells borrow from the others."""
    centred = dict(zip(_RATES, centred_rates(evidence), strict=False))

    def draw(rate: str) -> Array:
        return logits(rate, priors, centred[rate], evidence.pairs) + _shifts(rate, priors, evidence)

    return from_logits(evidence, draw("accept"), draw)


def from_logits(evidence: Evidence, of_accepting: Array, draw: Callable[[str], Array]) -> Params:
    """Build the rates from their logits. `draw` is asked for those of each further rate that can move somebody."""
    accept, none = jnp.atleast_2d(_probability(of_accepting)), jnp.zeros(evidence.pairs.size)
    if not evidence.mutual and not evidence.pairs.can_step_away.any():
        return Params(accept, 0 * accept, none, none)
    reject = (1 - accept) * _probability(draw("reject"))
    if not evidence.mutual:
        return Params(accept, reject, none, none)
    moves, toward = _probability(draw("opponent_moves")), _probability(draw("opponent_toward"))
    return Params(accept, reject, moves * toward, moves * (1 - toward))


def record(by_pair: Params, evidence: Evidence) -> None:
    """Record the rates as sites of the NumPyro model, so that a fit holds their draws."""
    for name, value in by_pair._asdict().items():
        numpyro.deterministic(name, value if evidence.aware else value.ravel())


def model(evidence: Evidence, priors: Priors, rates: Rates = pooled_rates) -> None:
    """Score listed debates and stretches. `rates` draws the discussant's by (class, pair), the opponent's by pair."""
    listings, pairs = evidence.listings, evidence.pairs
    accept, reject, *opponent = rates(evidence, priors)

    # Where the data are labels, `accept` and `reject` so far describe those, and the law follows from them.
    labels = jnp.stack([accept, reject, 1 - accept - reject])
    if evidence.has_labels:
        applied = _applied(priors, pairs)
        accept, reject = (labels[:, None] * applied[:, :, None]).sum(axis=0)
    law = Params(accept, reject, *opponent)
    record(law, evidence)

    cell = listings.discussant, listings.opponent
    pair = pairs.number[cell]
    listed = jnp.exp(dynamics.log_prob(law, (listings.neighbourhood, pair), listings.possible))
    outcomes = dynamics.table(law)[listings.neighbourhood, pair] * listings.possible / listed[:, None]
    if evidence.has_labels:
        is_label, given_label = listings.label >= 0, dynamics.table(Params(applied[:, 0], applied[:, 1], *opponent))
        listed = jnp.where(is_label, labels[listings.label, 0, pair], listed)
        outcomes = jnp.where(is_label[:, None], given_label[listings.label, pair], outcomes)

    # Accepts vary from run to run; the other listings are fixed shares of what is left.
    is_accept = (listings.label == 0) | ((listings.label < 0) & listings.possible[:, 0])
    log_left = jnp.log1p(-labels[0])[listings.neighbourhood, pair]
    numpyro.factor("others", np.where(is_accept, 0, listings.debates) @ (jnp.log(listed) - log_left))
    # One run cannot show how runs differ.
    spread = _spread(priors, pairs) if evidence.runs > 1 else jnp.zeros(pairs.size)
    numpyro.factor("accepts", _beta_binomial(evidence.accepts, labels[0], run_concentration(spread)))
    if evidence.stretches is not None:
        caused = [flow[cell] for flow in flows(pairs.scale)]
        _balance(evidence.stretches, caused, outcomes, numpyro.sample("slack", priors["slack"]))


def _spread(priors: Priors, pairs: Pairs) -> Array:
    """Draw how far each pair's accept rate differs between runs."""
    typical, scale = (numpyro.sample(name, priors[name]) for name in ("spread_median", "spread_scale"))
    raw = numpyro.sample("spread_raw", dist.Normal().expand((pairs.size,)))
    return numpyro.deterministic("spread", typical * jnp.exp(scale * raw))


def _beta_binomial(accepts: Accepts, rate: Array, concentration: Array) -> Array:
    """Return the log-likelihood of the accepts, with each run's own rates integrated out."""
    cell = accepts.neighbourhood * rate.shape[1] + accepts.pair
    mean, weight = rate.ravel(), jnp.tile(concentration, len(rate))
    return (
        _rising(weight * mean, cell, accepts.accepted)
        + _rising(weight * (1 - mean), cell, accepts.debates - accepts.accepted)
        - _rising(weight, cell, accepts.debates)
    )


def _rising(weight: Array, cell: NDArray, count: NDArray) -> Array:
    """Sum log rising factorials, of which a beta-binomial is a ratio. Equal terms are computed once."""
    (cell, count), times = np.unique(np.stack([cell, count])[:, count > 0], axis=1, return_counts=True)
    cell = cell.astype(int)
    return (gammaln(weight[cell] + count) - gammaln(weight)[cell]) @ times


def run_concentration(spread: Any) -> Any:
    """Return the concentration of the beta from which each run draws its own accept rates."""
    return 1 / (spread**2 + _LEAST_SPREAD**2)


def _applied(priors: Priors, pairs: Pairs) -> Array:
    """Draw P(accept) and P(reject) as applied, by (label, decision, pair). No label means no step."""
    unseen = np.zeros((2, pairs.size))
    kept = _probability(logits("label_kept", priors, unseen, pairs))
    flipped = (1 - kept) * _probability(logits("label_flipped", priors, unseen, pairs))
    return jnp.array([[kept[0], flipped[0]], [flipped[1], kept[1]], unseen])


def _shifts(name: str, priors: Priors, evidence: Evidence) -> Array:
    """Draw how a neighbourhood shifts a discussant's logit, by (class, pair): all pairs alike, and each a little."""
    if not evidence.aware or name.startswith("opponent"):
        return jnp.zeros(1)
    shifts = jnp.array([*(numpyro.sample(f"{name}_{shift}", priors[f"{name}_{shift}"]) for shift in _SHIFTED), 0])
    scale = numpyro.sample(f"{name}_neighbourhood_scale", priors[f"{name}_neighbourhood_scale"])
    raw = numpyro.sample(f"{name}_neighbourhood_raw", dist.Normal().expand((len(_CONTRASTS), evidence.pairs.size)))
    return shifts[:, None] - shifts.mean() + scale * _CONTRASTS.T @ raw


def _probability(logit: Array) -> Array:
    return jax.nn.sigmoid(jnp.clip(logit, -_LARGEST_LOGIT, _LARGEST_LOGIT))


def logits(name: str, priors: Priors, centred: NDArray, pairs: Pairs) -> Array:
    """Draw one logit for each pair, normal around a mean that depends on the direction.

    NUTS wants well-observed cells centred and empty ones non-centred, so `centred` sets each between 0 and 1.
    """
    shape = (*centred.shape[:-1], 1) if centred.ndim > 1 else ()
    centre = typical_logits(name, priors, pairs, shape)
    scale = numpyro.sample(f"{name}_scale", priors[f"{name}_scale"].expand(shape))
    raw = numpyro.sample(f"{name}_raw", dist.Normal(centred * centre, scale**centred))
    return centre + scale ** (1 - centred) * (raw - centred * centre)


def centredness(counts: NDArray) -> NDArray:
    """Say how far to centre the logit of a pair with so many debates, from 0 to 1."""
    return counts**2 / (counts**2 + _HALF_CENTRED_AT**2)


def typical_logits(name: str, priors: Priors, pairs: Pairs, shape: tuple[int, ...] = ()) -> Array:
    """Draw the mean logit of a rate, which on an ordered scale differs between steps up and down."""
    mean = numpyro.sample(f"{name}_mean", priors[f"{name}_mean"].expand(shape))
    if not pairs.scale.ordered:
        return mean
    return mean + numpyro.sample(f"{name}_drift", priors[f"{name}_drift"].expand(shape)) * pairs.upward


def centred_rates(evidence: Evidence) -> NDArray:
    """Say how far to centre each pair's logit of accepting, rejecting, the opponent's moving, and its direction."""
    listings, pairs = evidence.listings, evidence.pairs
    accepted, ignored, stayed, came, went = listings.possible.T
    may_reject, is_step = stayed | came | went, listings.label < 0
    answered = may_reject & ~ignored & ~(stayed & came & went)
    telling_and_hits = [
        (np.ones_like(is_step), np.where(is_step, accepted, listings.label == 0)),
        (
            (listings.label > 0) | (~accepted & (ignored != may_reject)),
            np.where(is_step, may_reject, listings.label == 1),
        ),
        (answered, ~stayed),
        (answered & ~stayed, came),
    ]
    pair, centred = pairs.number[listings.discussant, listings.opponent], []
    for telling, hit in telling_and_hits:
        trials, hits = (np.bincount(pair, listings.debates * mask, pairs.size) for mask in (telling, telling & hit))
        centred.append(centredness(trials) * _reliability(hits, trials, pairs))
    return np.array(centred)


def _reliability(hits: NDArray, trials: NDArray, pairs: Pairs) -> NDArray:
    """Estimate the share of each pair's observed logit that is not noise, as DerSimonian and Laird do.

    Where all pairs have one rate, centred logits would make a funnel, however many debates there are.
    """
    observed = np.log((hits + 0.5) / (trials - hits + 0.5))
    precision = (trials > 0) / (1 / (hits + 0.5) + 1 / (trials - hits + 0.5))
    excess = weight = 0.0
    for direction in np.unique(pairs.upward[trials > 0]):
        own = precision * (pairs.upward == direction)
        excess += own @ (observed - np.average(observed, weights=own)) ** 2 - np.count_nonzero(own) + 1
        weight += own.sum() - own @ own / own.sum()
    ratio = precision * max(excess, 0) / max(weight, 1e-9)
    return ratio / (1 + ratio)


def _balance(stretches: Stretches, caused: list[NDArray], outcomes: Array, slack: Array) -> None:
    """Score the population's change over each stretch, as the sum of its debates' steps, listed or not.

    `caused` has each role's flow by (listing, outcome, boundary). This is conditional on the listings, so no evidence
    counts twice.
    """
    own, other = caused
    own_mean, other_mean = (jnp.einsum("lo,lob->lb", outcomes, flow) for flow in (own, other))
    both, both_mean = own + other, own_mean + other_mean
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
