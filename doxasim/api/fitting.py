"""`calibrate` and `compare`, which `doxasim.api` exports."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, TypedDict, Unpack

import xarray as xr

from doxasim.api.arguments import named_when_wrong
from doxasim.api.results import deliver, draw, require_figure, require_output
from doxasim.errors import InputError
from doxasim.laws.own.definition import AgentLaw
from doxasim.laws.transition.own_rates import Law
from doxasim.records import units
from doxasim.records.files import PathLike

_VALIDATION_DRAWS = 400
_COMPARED_SHARE = 0.3


class Sampling(TypedDict, total=False):
    """The options of `compare` that say how a posterior is sampled. `calibrate` documents each key."""

    priors: Mapping[str, str] | None
    by_level: bool
    chains: int
    warmup: int
    draws: int | None
    target_accept: float
    seed: int


class Fitting(Sampling, total=False):
    """The options of `calibrate` and `crossval` that say how a law is fitted. `calibrate` documents each key."""

    variant: str
    members: int
    pointwise: bool


@named_when_wrong
def calibrate(
    data: PathLike | xr.Dataset,
    law: str | Law | AgentLaw | None = None,
    *,
    where: Mapping[str, Any] | None = None,
    holdout: float | None = None,
    holdout_where: Mapping[str, Any] | None = None,
    holdout_after: int | None = None,
    holdout_agents: float | None = None,
    output: PathLike | None = None,
    **fitting: Unpack[Fitting],
) -> xr.DataTree:
    """Fit a law to data: infer how an agent's opinion moves when it meets others.

    "transition" is for debates: it gives each pair of opinions its chances of accepting, rejecting and ignoring.
    "kernel" forecasts dyads: it is a small neural network, which has no named effects. "influence" explains dyads: it
    puts each shift down to the partner's pull and biases. "memory" is for games: it gives the chance of each word, by
    what an agent said and heard lately. "response" is for agents who read their neighbours, and knows their traits and
    topics. The classical laws "voter", "majority", "bounded-confidence", "degroot" and "friedkin-johnsen" take all data
    but dyads. Posteriors are sampled with NUTS, a Markov chain method, except that the kernel law trains an ensemble of
    networks, and those of the memory and response laws are approximated. Where the edges of agents who read their
    neighbours differ between sweeps, the fit also holds who drops whom.

    If the sampler fails, so that over a tenth of its draws diverge or its chains plainly disagree, there is no fit:
    an `InputError` says what to try.

    Args:
        data: A result of `import_data` or of a `collect_` function. It must come from one LLM.
        law: A built-in law's name, or your own `Law` or `AgentLaw`. By default, "transition" for debates,
            "kernel" for dyads, "memory" for games and "response" for views. With a `variant`, `priors`, `by_level` or
            `pointwise`, which the kernel law lacks, dyads get "influence". A protocol of your own has no default.
        where: Keep only the units with these conditions, such as {"model": "llama", "homophily": [0, 0.5]}.
        holdout: The share of units to leave out of the fit, for `validate`. It takes the last repeats of each
            condition, or random units where no condition is repeated.
        holdout_where: In place of `holdout`, leave out the units with these conditions.
        holdout_after: For views with few runs: fit each run up to this sweep, so that `validate` forecasts the rest.
        holdout_agents: Or leave out the answers of this share of each run's agents. That is no clean hold-out, since
            `validate` then scores the runs that the fitted agents took part in.
        output: A .nc file to write the fit to, or a .csv file for a tidy table.
        **fitting: Any of the following keys.
            variant: The form of the law, by default "full". The transition law moves an agent one step at a time, and
                its variant "jumps" lets it land on any opinion. That form is also taken, unasked, where steps
                cannot explain the data or the scale is long. `compare` lists the influence law's variants.
            priors: Priors to replace, by the parameter's name, such as {"gamma": "HalfNormal(1)"}.
            by_level: For the influence law, let the opinion that a topic pulls toward depend on the assigned stance.
            members: The number of networks in the kernel law's ensemble, by default 16.
            pointwise: Add the group `log_likelihood`, which `arviz.loo` needs: one value for each draw and each
                meeting, answer or shift. The kernel law has none, nor has a fit to runs that list no single moves.
            chains: The number of Markov chains, by default 4.
            warmup: The steps in which each chain tunes itself, by default 300.
            draws: The posterior draws of each chain, by default 500, or 1,000 for the influence law.
            target_accept: The acceptance rate that NUTS aims for, by default 0.85. Raise it if draws diverge.
            seed: The seed of the sampler and of a random holdout, by default 0.

    Returns:
        The fit, which ArviZ can read. The group `posterior` holds the draws, and `training` the units that were fitted.
        `summary` has each parameter's `mean`, its 94% highest-density interval from `hdi_low` to `hdi_high`, its
        effective sample size `ess`, and `r_hat`, which is near 1 if the chains agree. The attributes include `law`,
        `protocol`, the counts `units`, `held_out` and `divergences`, and a `diagnosis` in words.

    Example:
        >>> fit = api.calibrate("data.nc", holdout=0.3, chains=2, output="fit.nc")
        >>> fit["summary"].to_dataset().to_dataframe()
    """
    from doxasim.calibrate import workflow
    from doxasim.calibrate.part_runs import Part
    from doxasim.calibrate.recipe import Recipe
    from doxasim.laws import table

    require_output(output, data)
    loaded = units.load(data, where)
    recipe = Recipe.of(table.for_data(law, loaded, fitting), fitting)
    part = Part(holdout_after, holdout_agents, recipe.seed)
    return deliver(workflow.calibrate(loaded, recipe, holdout, holdout_where, part).tree, output)


@named_when_wrong
def compare(
    data: PathLike | xr.Dataset,
    *,
    laws: Sequence[str | Law | AgentLaw] | str = (),
    variants: Sequence[str] = (),
    where: Mapping[str, Any] | None = None,
    holdout: float | None = None,
    holdout_where: Mapping[str, Any] | None = None,
    holdout_after: int | None = None,
    holdout_agents: float | None = None,
    sweeps: int | None = None,
    figure: PathLike | None = None,
    output: PathLike | None = None,
    **sampling: Unpack[Sampling],
) -> xr.Dataset:
    """Rank `laws` by their forecasts of the same held-out units or, without those, the influence law's variants.

    Each law is fitted as by `calibrate` and scored as by `validate`. Variants are scored by PSIS-LOO, an estimate of
    how well a fit predicts data that are left out of it. Each is scored twice: leaving out single shifts of opinion
    ("rows"), and leaving out whole discussions ("discussions"). A law or a variant whose sampler fails is left out,
    with a notice.

    Args:
        data: Data from one LLM. Without `laws`, they must be dyads.
        laws: Names of built-in laws, or laws of your own. One that cannot be fitted to the data is left out, with a
            notice.
        variants: The variants to compare with "full", by default all. These drop terms: "no-interaction", "no-decay",
            "no-topic-bias", "no-agreement-bias", "no-anchoring", "no-biases", "no-entropy" and "no-mu-squared".
            These add terms: "interaction-by-topic", "bounded-confidence" and "fading-biases". `docs/laws.md`
            explains the terms.
        where: Keep only the units with these conditions, such as {"model": "llama", "homophily": [0, 0.5]}.
        holdout: With `laws`, the share of units to hold out. It is 0.3 unless one of the next three is given.
        holdout_where: As for `calibrate`.
        holdout_after: As for `calibrate`.
        holdout_agents: As for `calibrate`.
        sweeps: With `laws`, score only this many sweeps of each run.
        figure: With `laws`, a .png or .svg file to draw the ranking in.
        output: A .nc file to write the comparison to, or a .csv file for a tidy table.
        **sampling: The keys of `calibrate`'s `**fitting`, other than `variant` and `members`. Here `draws` is 250 by
            default.

    Returns:
        With `laws`, a table along `law`, the best first. It has the `crps`, `coverage_90`, `width_90` and `verdict` of
        each, how far it is `behind` the best, and `behind_se`, the standard error of that paired difference. The
        attributes `crps_replay` and `crps_no_change` are the baselines.

        Otherwise, a table over (variant, left_out), with the best variant for whole discussions first. `elpd` is the
        expected log predictive density, where higher is better, and `difference` is its gain over the full law. `se`
        and `difference_se` are their standard errors. A score is unreliable if its `max_k` is above 0.7.

    Example:
        >>> api.compare("data.nc", laws=["transition", "voter", "degroot"])["behind"].to_series()
        >>> ranking = api.compare("dyads.nc", variants=["no-anchoring", "no-decay"])
        >>> ranking["difference"].sel(left_out="discussions").to_series()
    """
    from doxasim.calibrate import workflow
    from doxasim.calibrate.part_runs import Part
    from doxasim.calibrate.recipe import Recipe
    from doxasim.laws import table
    from doxasim.laws.influence import comparison
    from doxasim.laws.influence.law import Influence
    from doxasim.validate import ranking

    require_output(output, data)
    require_figure(figure, output, data)
    holds_out = holdout_where or any(given is not None for given in (holdout, holdout_after, holdout_agents))
    if variants if laws else holds_out or sweeps or figure:
        raise InputError("--variant cannot go with --laws, and a hold-out, --sweeps and --figure need --laws.")
    loaded, options = units.load(data, where), {"draws": 250, **sampling}
    if not laws:
        if loaded.attrs["kind"] not in Influence.kinds:
            raise InputError("The influence law's variants are for dyads. For other data, give --laws A,B.")
        return deliver(comparison.compare(loaded, Recipe.of(Influence(), options), variants), output)

    chosen = [name.strip() for name in laws.split(",")] if isinstance(laws, str) else laws
    by_name = {law if isinstance(law, str) else law.name: table.for_data(law, loaded) for law in chosen}
    if len(by_name) < len(chosen):
        raise InputError("Two of these laws have one name. List each once.")
    if options.get("by_level") and not any(law.has_levels for law in by_name.values()):
        raise InputError("Only the influence law has attractors by level. Add it to --laws, or drop --by-level.")
    recipes = ranking.recipes(by_name, options)
    part = Part(holdout_after, holdout_agents, sampling.get("seed", 0))
    share = holdout if holds_out else _COMPARED_SHARE
    fitted = partial(workflow.calibrate, loaded, holdout=share, holdout_where=holdout_where, part=part)
    result = deliver(ranking.of(loaded, recipes, fitted, sweeps, _VALIDATION_DRAWS), output)
    if figure is not None:
        from doxasim.report import ranking_section

        draw(ranking_section.plot, result, figure)
    return result
