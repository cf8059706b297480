"""Fits the influence law to dyads, with the quantities that explain it: attractors and effect sizes."""

from collections.abc import Mapping
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate import fit_files
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws.discussions import starts
from doxasim.laws.influence import dynamics, model
from doxasim.laws.influence.model import VARIANTS, Layout, Rows
from doxasim.laws.influence.posterior import Posterior, sample
from doxasim.notices import Notice
from doxasim.records import dyads
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import DYAD_SCALE

_DRAWS = ("chain", "draw")
_EFFECT_DRAWS = 50


def prepare(data: Experiment, recipe: Recipe) -> tuple[Rows, Layout]:
    """Return the rows that the law is fitted to, and the layout of its parameters."""
    usable = starts.usable(data)
    levels = data.conditions.reindex(columns=list(dyads.LEVEL_KEYS), fill_value="")[data.complete]
    if recipe.by_level and (levels == "").any(axis=None):
        raise InputError("Attractors by level need each agent's start level, which these data lack. Drop --by-level.")
    layout = Layout(usable.topics, recipe.by_level, data.scale)
    rows = model.rows(usable, layout)
    if (rows.after == rows.now.own).all():
        raise InputError("No opinion ever changes in these discussions, so there is nothing to fit.")
    return rows, layout


def draw(rows: Rows, layout: Layout, recipe: Recipe) -> Posterior:
    """Sample the posterior of the recipe's variant."""
    shaped = model.shaped_priors(recipe.prior_texts(), VARIANTS[recipe.variant], layout)
    return sample(rows, shaped, recipe.effort, recipe.seed)


def fit(data: Experiment, recipe: Recipe) -> xr.DataTree:
    rows, layout = prepare(data, recipe)
    values, stats, mode_log_density = draw(rows, layout, recipe)
    posterior = labelled(values, layout)
    posterior = posterior.merge(_identified(posterior, data)).merge(_effects(values, rows))
    tree = fit_files.from_chains(posterior, stats, variant=recipe.variant, mode_log_density=mode_log_density)
    tree["constant_data"] = starts.constants(data)
    if recipe.pointwise:
        each = ({name: value[at] for name, value in values.items()} for at in np.ndindex(stats["lp"].shape))
        fit_files.add_pointwise(
            tree, map(jax.jit(partial(model.pointwise, data=rows)), each), np.arange(len(rows.after))
        )
    texts = {name: recipe.prior_texts()[name] for name in values}
    return fit_files.finish(tree, recipe, data, texts, data.failure_notices + _notices(posterior, rows, layout))


def labelled(values: Mapping[str, NDArray], layout: Layout) -> xr.Dataset:
    """Give the parameters' draws named and labelled dimensions."""
    own_dim = {"b_topic": "target", "alpha": "topic"}
    variables = {name: ((*_DRAWS, own_dim.get(name))[: value.ndim], value) for name, value in values.items()}
    posterior = xr.Dataset(variables)
    labels = {"target": layout.attractors, "topic": layout.topics}
    return posterior.assign_coords({dim: names for dim, names in labels.items() if dim in posterior.dims})


def _identified(posterior: xr.Dataset, data: Experiment) -> xr.Dataset:
    """Return the combinations of parameters that data fix, however little they say of each one."""
    fixed = xr.Dataset()
    if "tau" in posterior:
        fixed["first_round_interaction"] = posterior["alpha"] * np.exp(-1 / posterior["tau"])
    if "beta_topic" in posterior:
        fixed["total_pull"] = posterior["beta_topic"] + posterior.get("beta_agree", 0)
        agreement = posterior.get("beta_agree", 0) * posterior.get("b_agree", 0)
        attractors = {
            f"{target},{framing}": (
                sign * posterior["beta_topic"] * posterior["b_topic"].sel(target=target, drop=True) + agreement
            )
            / fixed["total_pull"]
            for target in posterior["target"].values
            for framing, sign in dyads.FRAMINGS.items()
            if framing in data.conditions["framing"].values
        }
        on_axis = xr.Dataset(attractors).to_dataarray("framed_target").transpose(*_DRAWS, ...)
        fixed["attractor"] = data.protocol.grid(data.scale).from_axis(on_axis)
    return fixed


def _effects(values: Mapping[str, NDArray], rows: Rows) -> xr.Dataset:
    """Return effect sizes: each coefficient times its predictor's spread, or mean (the paper's Appendix E)."""

    def moments(one: Mapping[str, Array]) -> dict[str, Array]:
        params = dynamics.Params(**one)
        mean, _ = dynamics.moments(params, rows.now)
        terms = dynamics.predictors(params, rows.now) | dynamics.noise_predictors(params, rows.now, mean)
        return {name: jnp.array([jnp.mean(x), jnp.mean(x**2)]) for name, (_, x) in terms.items()}

    flat = {name: value.reshape(-1, *value.shape[2:]).astype(np.float32) for name, value in values.items()}
    some = {name: value[:: max(1, len(value) // _EFFECT_DRAWS)] for name, value in flat.items()}
    pooled = {
        name: np.asarray(value).mean(axis=0) for name, value in jax.jit(lambda x: jax.lax.map(moments, x))(some).items()
    }
    spread = {name: np.sqrt(max(square - mean**2, 0)) for name, (mean, square) in pooled.items()}

    shift_spread = np.std(rows.after - rows.now.own)
    standardised = {
        term: values[name].reshape(*values[name].shape[:2], -1).mean(axis=-1) * spread[term] / shift_spread
        for term, name in dynamics.TERMS.items()
        if name in values
    }
    noises = [name for name in ("gamma", "epsilon") if name in values]
    groups = {
        ("effect", "term"): standardised,
        ("noise_effect", "noise"): {name: values[name] * spread[name] for name in noises},
        ("mean_scaled_noise_effect", "noise"): {name: values[name] * pooled[name][0] for name in noises},
    }
    return xr.Dataset(
        {
            name: xr.DataArray(np.stack(list(group.values()), axis=-1), {dim: list(group)}, (*_DRAWS, dim))
            for (name, dim), group in groups.items()
        }
    )


def _notices(posterior: xr.Dataset, rows: Rows, layout: Layout) -> list[Notice]:
    """Say which parameters the data cannot tell apart, and what they are measured in."""
    now, texts = rows.now, []
    if "beta_topic" in posterior and "beta_agree" in posterior:
        both_framings = ((now.attractor > 0).any(axis=1) & (now.attractor < 0).any(axis=1)).any()
        texts.append(
            "The data fix beta_topic + beta_agree (total_pull) and each attractor. How the pull splits between the "
            "two biases, and so each b and their effect sizes, rests on the bounds of b."
            if both_framings
            else "No topic comes in both framings, so the data cannot tell the topic bias from the agreement bias. "
            "They fix total_pull and each attractor."
        )
    if "tau" in posterior and (posterior["alpha"].std(_DRAWS) > 0.25 * abs(posterior["alpha"].mean(_DRAWS))).any():
        texts.append("The data do not fix alpha and tau apart; read first_round_interaction, alpha exp(-1/tau).")
    if "epsilon" in posterior and not (now.entropy * (now.round > 1)).any():
        texts.append("The data have no entropy after the first round, so epsilon keeps its prior.")
    if "b_topic" in posterior and (unseen := list(np.compress(~now.attractor.any(axis=1), layout.attractors))):
        texts.append(f"No agent starts at {'; '.join(unseen)}, so b_topic keeps its prior there.")
    notices = [Notice("not-identified", text) for text in texts]
    if layout.scale != DYAD_SCALE:
        text = f"Attractors are on the scale {layout.scale}. The other parameters treat its ends as -2 and 2."
        notices.append(Notice("parameter-units", text))
    return notices
