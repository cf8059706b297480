"""`calibrate` and `compare`, which `doxasim.api` exports."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import xarray as xr

from doxasim.api.arguments import checked
from doxasim.api.declarations import flat
from doxasim.api.results import deliver, draw, require_figure, require_output
from doxasim.calibrate.recipe import Fitting, Recipe, Sampling
from doxasim.calibrate.splits import Split
from doxasim.errors import InputError
from doxasim.laws.own.definition import AgentLaw
from doxasim.laws.transition.own_rates import Law
from doxasim.records.experiments import Experiment
from doxasim.records.files import PathLike

_VALIDATION_DRAWS = 400
_COMPARED_SHARE = 0.3


@checked
@flat("split", "fitting")
def calibrate(
    data: PathLike | xr.Dataset,
    law: str | Law | AgentLaw | None = None,
    *,
    split: Split,
    fitting: Fitting,
    output: PathLike | None = None,
) -> xr.DataTree:
    """Fit a law to data: infer how an agent's opinion moves when it meets others.

    "transition" is for debates: it gives each pair of opinions its chances of accepting, rejecting and ignoring.
    "kernel" forecasts dyads with an ensemble of small neural networks, and "influence" explains them by the partner's
    pull and biases. "memory" is for games: it gives the chance of each word, by what an agent said and heard lately.
    "response" suits every protocol, and knows most of the agents' traits and topics. Its rivals, the classical laws
    "voter", "majority", "bounded-confidence", "degroot" and "friedkin-johnsen", suit every protocol too.
    Where the agents' ties differ between sweeps, the fit also holds who drops whom.

    Posteriors are sampled with NUTS, a Markov chain method, but those of the memory and response laws are approximated.
    If the sampler fails, so that over a tenth of its draws diverge or its chains plainly disagree, there is no fit:
    an `InputError` says what to try.

    Args:
        data: A result of `import_data` or of a `collect_` function.
        law: A built-in law's name, or your own `Law` or `AgentLaw`, which may be given as "FILE.py:NAME". By default
            it is "transition" for debates, "kernel" for dyads, "memory" for games, and "response" for any other
            protocol and wherever agents answer differently by their traits. With a `variant`, `priors`, `by_level` or
            `pointwise`, which the kernel law lacks, dyads get "influence".
        split: Which data are fitted.
        fitting: How the law is fitted.
        output: A .nc file to write the fit to, or a .csv file for a tidy table.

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
    from doxasim.laws import table

    require_output(output, data)
    loaded, options = Experiment.load(data, split.where), vars(fitting)
    recipe = Recipe(table.for_data(law, loaded, options, partial(split.training, seed=fitting.seed)), **options)
    return deliver(workflow.calibrate(loaded, recipe, split).tree, output)


@checked
@flat("split", "sampling")
def compare(
    data: PathLike | xr.Dataset,
    *,
    laws: Sequence[str | Law | AgentLaw] = (),
    variants: Sequence[str] = (),
    split: Split,
    sweeps: int | None = None,
    draws: int = 250,
    sampling: Sampling,
    figure: PathLike | None = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Rank `laws` by their forecasts of the same held-out units or, without those, the influence law's variants.

    Each law is fitted as by `calibrate` and scored as by `validate`. Variants are scored by PSIS-LOO, an estimate of
    how well a fit predicts data that are left out of it. Each is scored twice: leaving out single shifts of opinion
    ("rows"), and leaving out whole discussions ("discussions"). A law or a variant whose sampler fails is left out,
    with a notice.

    Args:
        data: Data from one LLM. Without `laws`, they must be dyads.
        laws: Names of built-in laws, or laws of your own, which may be given as "FILE.py:NAME". One that cannot be
            fitted to the data is left out, with a notice.
        variants: The variants to compare with "full", by default all. These drop terms: "no-interaction", "no-decay",
            "no-topic-bias", "no-agreement-bias", "no-anchoring", "no-biases", "no-entropy" and "no-mu-squared".
            These add terms: "interaction-by-topic", "bounded-confidence" and "fading-biases". `docs/laws.md`
            explains the terms.
        split: Which data are fitted. With `laws`, 30% of the units are held out by default.
        sweeps: With `laws`, score only this many sweeps of each run.
        draws: The posterior draws of each chain.
        sampling: How the posteriors are sampled.
        figure: With `laws`, a .png or .svg file to draw the ranking in.
        output: A .nc file to write the comparison to, or a .csv file for a tidy table.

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
    from doxasim.laws import table
    from doxasim.laws.influence import comparison
    from doxasim.validate import ranking

    require_output(output, data)
    require_figure(figure, output, data)
    if variants if laws else split.holds_out or sweeps or figure:
        raise InputError("--variant cannot go with --laws, and a hold-out, --sweeps and --figure need --laws.")
    loaded, options = Experiment.load(data, split.where), vars(replace(sampling, draws=draws))
    if not laws:
        if (influence := table.named("influence")).unmet_need(loaded.protocol):
            raise InputError("The influence law's variants are for dyads. For other data, give --laws A,B.")
        return deliver(comparison.compare(loaded, Recipe(influence, **options), variants), output)

    listed = [one for law in laws for one in (map(str.strip, law.split(",")) if isinstance(law, str) else [law])]
    chosen = [table.for_protocol(law, loaded.protocol) for law in listed]
    by_name = {law.name if law in table.LAWS.values() else law.variant(Recipe(law)): law for law in chosen}
    if len(by_name) < len(chosen):
        raise InputError("Two of these laws have one name. List each once.")
    if sampling.by_level and not any(law.has_levels for law in chosen):
        raise InputError("Only the influence law has attractors by level. Add it to --laws, or drop --by-level.")
    fitted = partial(workflow.calibrate, loaded, split=split if split.holds_out else Split(holdout=_COMPARED_SHARE))
    result = deliver(ranking.rank(loaded, ranking.recipes(by_name, options), fitted, sweeps, _VALIDATION_DRAWS), output)
    if figure is not None:
        from doxasim.report import ranking_section

        draw(ranking_section.plot, result, figure)
    return result
