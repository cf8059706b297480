"""Fits and runs the influence law, and adds the quantities that explain a fit: attractors and effect sizes."""

from collections.abc import Mapping, Sequence
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate import fit_files
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Discuss, Draws
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.laws.discussions import starts
from doxasim.laws.discussions.rounds import DiscussionLaw, play
from doxasim.laws.influence import dynamics, model
from doxasim.laws.influence.dynamics import Speaker
from doxasim.laws.influence.model import Rows
from doxasim.laws.influence.posterior import sample
from doxasim.notices import Notice
from doxasim.records import dyads
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import DYAD_SCALE
from doxasim.surrogate.behaviour import Tree

_DRAWS = ("chain", "draw")
_EFFECT_DRAWS = 50


class Influence(DiscussionLaw):
    name = "influence"
    default_priors = model.DEFAULT_PRIORS
    positive = model.POSITIVE
    # Its draws cost little beside compiling it.
    default_draws = 1000
    variants = tuple(model.VARIANTS)
    has_levels = True
    terms = tuple(dynamics.TERMS)
    remedy = (
        "If opinions mostly stay exactly where they are, as whole numbers do, this law's normal shifts cannot describe "
        "them at any effort: calibrate with --law kernel. Otherwise try a larger --warmup and --target-accept 0.99."
    )

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        (rows, speaker), texts = model.rows(data, recipe.by_level), recipe.prior_texts()
        priors = model.shaped_priors(texts, model.VARIANTS[recipe.variant], speaker)
        values, stats, height = sample(rows, priors, recipe.effort, recipe.seed)
        posterior = labelled(values, speaker)
        posterior = posterior.merge(_identified(posterior, data)).merge(_effects(values, rows))
        tree = fit_files.from_chains(posterior, stats, variant=recipe.variant, mode_log_density=height)
        tree["constant_data"] = starts.constants(data)
        if recipe.pointwise:
            each = ({name: value[at] for name, value in values.items()} for at in np.ndindex(stats["lp"].shape))
            log_chances = map(jax.jit(partial(model.pointwise, data=rows)), each)
            fit_files.add_pointwise(tree, log_chances, np.arange(len(rows.after)))
        notices = data.failure_notices + _notices(posterior, rows, speaker)
        return fit_files.finish(tree, recipe, data, {name: texts[name] for name in values}, notices)

    def discussion(
        self, fit: Fit, draws: Draws, rounds: int, without: Sequence[str], cast: Cast = NOBODY
    ) -> tuple[Discuss, Tree]:
        picked, entropies = fit.draws(draws.number, draws.seed), fit.constants["entropy"].values
        names = {*dynamics.Params._fields} & {*picked} - {dynamics.TERMS[term] for term in without}
        drawn = dynamics.Params(**{name: picked[name] for name in names}), np.tile(entropies, (draws.number, 1, 1))
        speaker = Speaker(fit.grid, tuple(fit.constants["topic"].values), fit.settings["by_level"])
        return partial(play, speaker, rounds), jax.tree.map(np.float32, drawn)


def labelled(values: Mapping[str, NDArray], speaker: Speaker) -> xr.Dataset:
    """Give the parameters' draws named and labelled dimensions."""
    own_dim = {"b_topic": "target", "alpha": "topic"}
    posterior = xr.Dataset({name: ((*_DRAWS, own_dim.get(name))[: x.ndim], x) for name, x in values.items()})
    labels = {"target": speaker.attractors, "topic": list(speaker.topics)}
    return posterior.assign_coords({dim: names for dim, names in labels.items() if dim in posterior.dims})


def _identified(posterior: xr.Dataset, data: Experiment) -> xr.Dataset:
    """Return the identifiable combinations of parameters: first-round interaction, total pull and attractors."""
    fixed = xr.Dataset()
    if "tau" in posterior:
        fixed["first_round_interaction"] = posterior["alpha"] * np.exp(-1 / posterior["tau"])
    if "beta_topic" in posterior:
        fixed["total_pull"] = posterior["beta_topic"] + posterior.get("beta_agree", 0)
        framings = [framing for framing in dyads.FRAMINGS if framing in data.conditions["framing"].values]
        sign = xr.DataArray([dyads.FRAMINGS[framing] for framing in framings], dims="framing")
        agreement = posterior.get("beta_agree", 0) * posterior.get("b_agree", 0)
        on_axis = ((posterior["beta_topic"] * posterior["b_topic"] * sign + agreement) / fixed["total_pull"]).values
        attractors = data.protocol.grid(data.scale).from_axis(on_axis.reshape(*on_axis.shape[:2], -1))
        fixed["attractor"] = (*_DRAWS, "framed_target"), attractors
        fixed["framed_target"] = [f"{target},{one}" for target in posterior["target"].values for one in framings]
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
    pooled = {name: by_draw.mean(axis=0) for name, by_draw in jax.device_get(jax.lax.map(moments, some)).items()}
    spread = {name: np.sqrt(max(square - mean**2, 0)) for name, (mean, square) in pooled.items()}

    def along(dim: str, by_name: Mapping[str, NDArray]) -> xr.DataArray:
        return xr.DataArray(np.stack(list(by_name.values()), axis=-1), {dim: list(by_name)}, (*_DRAWS, dim))

    terms = {term: np.atleast_3d(values[name]).mean(axis=2) for term, name in dynamics.TERMS.items() if name in values}
    noises, shifts = [name for name in ("gamma", "epsilon") if name in values], np.std(rows.after - rows.now.own)
    effects = {
        "effect": along("term", {term: terms[term] * spread[term] / shifts for term in terms}),
        "noise_effect": along("noise", {name: values[name] * spread[name] for name in noises}),
        "mean_scaled_noise_effect": along("noise", {name: values[name] * pooled[name][0] for name in noises}),
    }
    return xr.Dataset(effects)


def _notices(posterior: xr.Dataset, rows: Rows, speaker: Speaker) -> list[Notice]:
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
    if "b_topic" in posterior and (unseen := list(np.compress(~now.attractor.any(axis=1), speaker.attractors))):
        texts.append(f"No agent starts at {'; '.join(unseen)}, so b_topic keeps its prior there.")
    notices = [Notice("not-identified", text) for text in texts]
    if speaker.grid.scale != DYAD_SCALE:
        text = f"Attractors are on the scale {speaker.grid.scale}. The other parameters treat its ends as -2 and 2."
        notices.append(Notice("parameter-units", text))
    return notices
