"""The step form of the transition law, as whole-run inference takes it. `docs/laws.md` gives the mathematics."""

from collections.abc import Callable
from functools import partial

import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.calibrate.whole_runs import Model, Values, features_of
from doxasim.laws.transition import model, run_tables
from doxasim.laws.transition.dynamics import Params
from doxasim.laws.transition.evidence import Evidence
from doxasim.laws.transition.model import Priors
from doxasim.libraries import dist, numpyro
from doxasim.protocols import Protocol
from doxasim.surrogate.rules import Tabulated

Rates = Callable[[Evidence, Priors], Params]

# Repeats and the mismatch leave a count this much less telling than so many independent debates.
_WORTH_OF_A_DEBATE = 0.2


def pooled_rates(evidence: Evidence, priors: Priors) -> Params:
    """The rates that no run lists share one scale, since whole runs say little of each."""
    pairs = evidence.pairs
    debates = np.bincount(evidence.accepts.pair, evidence.accepts.debates, pairs.size)
    accept = model.logits("accept", priors, model.centredness(_WORTH_OF_A_DEBATE * debates), pairs)
    scale = numpyro.sample("unlisted_scale", priors["unlisted_scale"])

    def unlisted(rate: str) -> Array:
        raw = numpyro.sample(f"{rate}_raw", dist.Normal().expand((pairs.size,)))
        return model.typical_logits(rate, priors, pairs) + scale * raw

    accept = model.probability(accept + _shifts("accept", evidence, priors))
    none = jnp.zeros(pairs.size)
    if not evidence.mutual and not pairs.can_step_away.any():
        return Params(accept, 0 * accept, none, none)
    reject = (1 - accept) * model.probability(unlisted("reject") + _shifts("reject", evidence, priors))
    if not evidence.mutual:
        return Params(accept, reject, none, none)
    moves, toward = (model.probability(unlisted(rate)) for rate in ("opponent_moves", "opponent_toward"))
    return Params(accept, reject, moves * toward, moves * (1 - toward))


def _shifts(rate: str, evidence: Evidence, priors: Priors) -> Array:
    """Of a logit by (class, pair). A neighbourhood may act otherwise on a step up than on a step down."""
    if not evidence.aware:
        return jnp.zeros((1, 1))
    shifts = []
    for name in f"{rate}_aligned", f"{rate}_misaligned":
        shift = jnp.full(evidence.pairs.size, numpyro.sample(name, priors[name]))
        if evidence.pairs.scale.ordered:
            shift += numpyro.sample(f"{name}_drift", priors[f"{name}_drift"]) * evidence.pairs.upward
        shifts.append(shift)
    by_class = jnp.stack([*shifts, jnp.zeros(evidence.pairs.size)])
    return by_class - by_class.mean(axis=0)


def of(evidence: Evidence, priors: Priors, protocol: Protocol, rates: Rates = pooled_rates) -> Model:
    scale = evidence.pairs.scale

    def rule(values: Values, frozen: bool, rng: np.random.Generator) -> Tabulated:
        return Tabulated.of(run_tables.draw(values, scale, rng), protocol, scale, frozen)

    return Model(partial(_features, evidence, priors, rates), rule)


def _features(evidence: Evidence, priors: Priors, rates: Rates) -> Array:
    """The chance of each move by pair, over the classes, and how far each class differs from that by direction."""
    law, pairs = rates(evidence, priors), evidence.pairs
    for name, value in law._asdict().items():
        numpyro.deterministic(name, value if evidence.aware else value.ravel())
    moves = [law.accept, law.reject, law.reject * law.opponent_accept, law.reject * law.opponent_reject]
    by_class = features_of(jnp.stack(moves))
    features = [by_class.mean(axis=1).ravel()]
    if evidence.aware:
        apart = by_class[:2, :2] - by_class[:2, 2:]
        features += [apart.mean(axis=-1).ravel(), (apart * pairs.upward).mean(axis=-1).ravel()]
    return jnp.concatenate(features)
