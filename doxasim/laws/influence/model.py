"""Priors of the influence law and its variants, and dyad data as the rows that it explains."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate import priors
from doxasim.errors import InputError
from doxasim.laws.discussions import starts
from doxasim.laws.influence import dynamics
from doxasim.laws.influence.dynamics import Speaker
from doxasim.records import dyads
from doxasim.records.experiments import Experiment

# Table 2 of the paper, but for `beta_topic`, which the paper's own fits kept above zero.
PAPER_PRIORS = {
    "alpha": "Normal(0, 1)",
    "tau": "HalfNormal(1)",
    "beta_topic": "HalfNormal(1)",
    "b_topic": "Uniform(-2, 2)",
    "beta_agree": "HalfNormal(1)",
    "b_agree": "Uniform(-2, 2)",
    "beta_anchor": "Normal(0, 1)",
    "sigma_0": "HalfNormal(1)",
    "gamma": "HalfNormal(20)",
    "epsilon": "HalfNormal(1)",
}
DEFAULT_PRIORS = PAPER_PRIORS | {"confidence": "Uniform(0, 5)", "bias_decay": "Normal(0, 1)"}
POSITIVE = {"tau", "sigma_0", "gamma", "epsilon", "confidence"}


class Variant(NamedTuple):
    """The parameters that a variant drops from the paper's law, and those that it adds."""

    without: tuple[str, ...] = ()
    extra: tuple[str, ...] = ()
    alpha_by_topic: bool = False


_TOPIC, _AGREE = ("beta_topic", "b_topic"), ("beta_agree", "b_agree")
VARIANTS = {
    "full": Variant(),
    "no-interaction": Variant(("alpha", "tau")),
    "no-decay": Variant(("tau",)),
    "no-topic-bias": Variant(_TOPIC),
    "no-agreement-bias": Variant(_AGREE),
    "no-anchoring": Variant(("beta_anchor",)),
    "no-biases": Variant((*_TOPIC, *_AGREE, "beta_anchor")),
    "no-entropy": Variant(("epsilon",)),
    "no-mu-squared": Variant(("gamma",)),
    "interaction-by-topic": Variant(alpha_by_topic=True),
    "bounded-confidence": Variant(extra=("confidence",)),
    "fading-biases": Variant(extra=("bias_decay",)),
}


class Rows(NamedTuple):
    """One row for each opinion shift, in float32."""

    now: dynamics.Situation
    after: NDArray
    discussion: NDArray


def rows(data: Experiment, by_level: bool) -> tuple[Rows, Speaker]:
    """Return the opinion shifts to fit, each with its situation, and the `Speaker` that built those situations."""
    usable = starts.usable(data)
    levels = data.conditions.reindex(columns=list(dyads.LEVEL_KEYS), fill_value="")[data.complete]
    if by_level and (levels == "").any(axis=None):
        raise InputError("Attractors by level need each agent's start level, which these data lack. Drop --by-level.")
    speaker, (turns, discussion) = Speaker(usable.grid, tuple(usable.topics), by_level), usable.turns()
    now = speaker.situation(turns, np.nan_to_num(usable.entropy[usable.evidence]))
    if ((after := turns.own(turns.round)) == now.own).all():
        raise InputError("No opinion ever changes in these discussions, so there is nothing to fit.")
    return Rows(jax.tree.map(np.float32, now), after, discussion), speaker


def shaped_priors(texts: Mapping[str, str], variant: Variant, speaker: Speaker) -> dict:
    """Return the prior of each parameter that this variant has, with that parameter's shape."""
    shapes = {"b_topic": (len(speaker.attractors),), "alpha": (len(speaker.topics),) if variant.alpha_by_topic else ()}
    names = [name for name in (*PAPER_PRIORS, *variant.extra) if name not in variant.without]
    return {name: priors.parse(texts[name]).expand(shapes.get(name, ())) for name in names}


def pointwise(values: Mapping[str, Array], data: Rows) -> Array:
    """Return each row's log-likelihood in single precision, which halves the cost."""
    params = dynamics.Params(**{name: jnp.asarray(value, jnp.float32) for name, value in values.items()})
    return dynamics.log_prob(params, data.now, jnp.asarray(data.after))
