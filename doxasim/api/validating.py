"""`validate` and `crossval`, which `doxasim.api` exports."""

from collections.abc import Mapping
from typing import Any, Unpack

import xarray as xr

from doxasim.api import inputs
from doxasim.api.arguments import named_when_wrong
from doxasim.api.fitting import Fitting
from doxasim.api.results import deliver, require_output
from doxasim.errors import require_seed
from doxasim.laws.own.definition import AgentLaw
from doxasim.laws.transition.own_rates import Law
from doxasim.records import units
from doxasim.records.files import PathLike

_VALIDATION_DRAWS = 400


@named_when_wrong
def validate(
    fit: PathLike | xr.DataTree,
    data: PathLike | xr.Dataset,
    *,
    where: Mapping[str, Any] | None = None,
    sweeps: int | None = None,
    draws: int = _VALIDATION_DRAWS,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Say whether a fit can be trusted, by forecasting real runs or discussions that it has not seen.

    Each forecast is set beside two baselines: *no change*, in which every opinion stays as it began, and *replay*,
    which takes other real units of a like condition as the forecast. `docs/validation.md` defines the scores and the
    verdict.

    Args:
        fit: A result of `calibrate`, or the name of a ready fit that `models` lists.
        data: Data of the fit's protocol and scale. The units that were fitted are skipped, and some must be left.
        where: Keep only the units with these conditions, such as {"model": "llama", "homophily": [0, 0.5]}.
        sweeps: Score only this many sweeps from the start of each run. By default, all are scored.
        draws: The number of simulations of each unit, at least 20.
        seed: The seed of the simulations.
        output: A .nc file to write the validation to, or a .csv file for a tidy table.

    Returns:
        The validation. The attribute `verdict` is "passes", "rough", "fails" or "too little data", and `reason`
        explains it. `crps` is the forecast's error, and `crps_no_change` and `crps_replay` are the baselines', so lower
        is better. `coverage_90` is how often the forecast's 90% band holds the real value, and `width_90` is that
        band's width. All of these are attributes for all units together, and variables for each unit. Views also have
        `agent_crps`, for each agent's own opinion, and on a network `same_side_crps`, for the
        share of ties within one side of the scale.

    Example:
        >>> fit = api.calibrate("data.nc", holdout=0.3)
        >>> api.validate(fit, "data.nc").attrs["verdict"]
    """
    from doxasim.laws import table
    from doxasim.validate import workflow

    require_output(output, data, *inputs.of_fits([fit]))
    opened = table.open_fit(fit)
    loaded = units.load(data, where)
    return deliver(workflow.validate(opened, loaded, sweeps, draws, require_seed(seed)), output)


@named_when_wrong
def crossval(
    data: PathLike | xr.Dataset,
    law: str | Law | AgentLaw | None = None,
    *,
    by: str = "run",
    where: Mapping[str, Any] | None = None,
    sweeps: int | None = None,
    output: PathLike | None = None,
    **fitting: Unpack[Fitting],
) -> xr.Dataset:
    """Cross-validate a law: leave out each part of the data in turn, fit the rest, and forecast that part.

    Use this where the data are too few to hold some out for good. It takes one fit for each part.

    Args:
        data: A result of `import_data` or of a `collect_` function. It must come from one LLM.
        law: The law to fit, as for `calibrate`.
        by: What to leave out: each "run", each "start" (the first opinions), or each value of a condition such as
            "homophily". For dyads, "run" leaves out a fifth of the repeats at a time.
        where: Keep only the units with these conditions, such as {"model": "llama", "homophily": [0, 0.5]}.
        sweeps: Score only this many sweeps from the start of each run. By default, all are scored.
        output: A .nc file to write the validation to, or a .csv file for a tidy table.
        **fitting: How each fit is made. `calibrate` lists the keys.

    Returns:
        A validation like that of `validate`, pooled over the parts. It speaks for the same law fitted to all of the
        data, so `simulate` accepts it as that fit's `validation`.

    Example:
        >>> validation = api.crossval("data.nc", by="homophily", chains=2)
        >>> validation.attrs["verdict"]
    """
    from doxasim.calibrate.recipe import Recipe
    from doxasim.laws import table
    from doxasim.validate import workflow

    require_output(output, data)
    loaded = units.load(data, where)
    recipe = Recipe.of(table.for_data(law, loaded, fitting), fitting)
    return deliver(workflow.crossval(loaded, recipe, by, sweeps, _VALIDATION_DRAWS), output)
