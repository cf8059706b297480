"""Priors of the influence law and its variants, and dyad data as the rows that it explains."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.laws.influence import dynamics
from doxasim.libraries import dist, numpyro
from doxasim.records import dyads
from doxasim.scales.grid import Grid
from doxasim.scales.scale import DYAD_SCALE, Scale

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


class Layout(NamedTuple):
    """What the entries of the vector parameters stand for."""

    topics: list[str]
    by_level: bool
    scale: Scale = DYAD_SCALE

    @property
    def attractors(self) -> list[str]:
        if not self.by_level:
            return self.topics
        return [f"{topic},{level}" for topic in self.topics for level in self.scale.labels]


def rows(data: xr.Dataset, layout: Layout) -> Rows:
    opinion = Grid(layout.scale).to_axis(data["opinion"].values)
    discussion, before, role = np.nonzero(np.isfinite(opinion[:, 1:]))
    topic = np.array([layout.topics.index(name) for name in dyads.labels(data, "topic")])[discussion]
    framing = np.array([dyads.FRAMINGS[name] for name in data["framing"].values])[discussion]
    attractor = topic
    if layout.by_level:
        attractor = topic * layout.scale.size + levels(data)[discussion, role] - layout.scale.low
    now = dynamics.Situation(
        own=opinion[discussion, before, role],
        other=opinion[discussion, before, 1 - role],
        entropy=np.nan_to_num(data["entropy"].values[discussion, before, role]),
        round=before + 1,
        anchor=opinion[discussion, 0, 0],
        responds=role,
        topic=np.arange(len(layout.topics))[:, None] == topic,
        attractor=(np.arange(len(layout.attractors))[:, None] == attractor) * framing,
    )
    now, after = jax.tree.map(lambda column: column.astype(np.float32), (now, opinion[discussion, before + 1, role]))
    return Rows(now, after, discussion)


def levels(data: xr.Dataset) -> NDArray:
    """Each agent's assigned start level, (discussion, role)."""
    if not all(key in data.coords and data[key].notnull().all() for key in dyads.LEVEL_KEYS):
        raise InputError("Attractors by level need each agent's start level, which these data lack. Drop --by-level.")
    return np.column_stack([data[key].values for key in dyads.LEVEL_KEYS]).astype(int)


def shaped_priors(priors: Mapping[str, dist.Distribution], variant: Variant, layout: Layout) -> dict:
    """The prior of each parameter that this variant has, with that parameter's shape."""
    shapes = {"b_topic": (len(layout.attractors),), "alpha": (len(layout.topics),) if variant.alpha_by_topic else ()}
    names = [name for name in (*PAPER_PRIORS, *variant.extra) if name not in variant.without]
    return {name: priors[name].expand(shapes.get(name, ())) for name in names}


def model(data: Rows, priors: Mapping[str, dist.Distribution]) -> None:
    values = {name: numpyro.sample(name, prior) for name, prior in priors.items()}
    numpyro.factor("shifts", pointwise(values, data).sum(dtype=float))


def pointwise(values: Mapping[str, Array], data: Rows) -> Array:
    """Each row's log-likelihood. Rows are single precision, which halves the cost; their sum need not be."""
    params = dynamics.Params(**{name: jnp.asarray(value, jnp.float32) for name, value in values.items()})
    return dynamics.log_prob(params, data.now, jnp.asarray(data.after))
