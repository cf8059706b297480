"""The step form's prior where it is inferred from whole runs. `docs/laws.md` gives the mathematics."""

import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.calibrate.whole_runs import softened_logits
from doxasim.laws.transition import dynamics, model
from doxasim.laws.transition.dynamics import Params
from doxasim.laws.transition.evidence import Evidence
from doxasim.laws.transition.model import Priors, Rates
from doxasim.libraries import dist, numpyro

# Repeats and the mismatch leave a count this much less telling than so many independent debates.
_WORTH_OF_A_DEBATE = 0.2


def pooled_rates(evidence: Evidence, priors: Priors) -> Params:
    """Draw the built-in law's rates. Those that no run lists share one scale, since whole runs say little of each."""
    pairs = evidence.pairs
    debates = np.bincount(evidence.accepts.pair, evidence.accepts.debates, pairs.size)
    accept = model.logits("accept", priors, model.centredness(_WORTH_OF_A_DEBATE * debates), pairs)
    scale = numpyro.sample("unlisted_scale", priors["unlisted_scale"])

    def unlisted(rate: str) -> Array:
        raw = numpyro.sample(f"{rate}_raw", dist.Normal().expand((pairs.size,)))
        return model.typical_logits(rate, priors, pairs) + scale * raw + _shifts(rate, evidence, priors)

    return model.from_logits(evidence, accept + _shifts("accept", evidence, priors), unlisted)


def _shifts(rate: str, evidence: Evidence, priors: Priors) -> Array:
    """Draw how a neighbourhood shifts a logit, by (class, pair). It may act otherwise on a step up than down."""
    if not evidence.aware or rate.startswith("opponent"):
        return jnp.zeros(1)
    shifts = []
    for name in f"{rate}_aligned", f"{rate}_misaligned":
        shift = jnp.full(evidence.pairs.size, numpyro.sample(name, priors[name]))
        if evidence.pairs.scale.ordered:
            shift += numpyro.sample(f"{name}_drift", priors[f"{name}_drift"]) * evidence.pairs.upward
        shifts.append(shift)
    by_class = jnp.stack([*shifts, jnp.zeros(evidence.pairs.size)])
    return by_class - by_class.mean(axis=0)


def prior(evidence: Evidence, priors: Priors, rates: Rates = pooled_rates) -> tuple[Array, Array]:
    """Draw a table of outcomes, and its features.

    Those are each move's chance by pair, over the classes, and how far each class differs from that by direction.
    """
    law, pairs = rates(evidence, priors), evidence.pairs
    moves = [law.accept, law.reject, law.reject * law.opponent_accept, law.reject * law.opponent_reject]
    by_class = softened_logits(jnp.stack(moves))
    features = [by_class.mean(axis=1).ravel()]
    if evidence.aware:
        apart = by_class[:2, :2] - by_class[:2, 2:]
        features += [apart.mean(axis=-1).ravel(), (apart * pairs.upward).mean(axis=-1).ravel()]
    model.record(law, evidence)
    return dynamics.table(law)[:, pairs.number], jnp.concatenate(features)
