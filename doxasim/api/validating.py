"""`validate` and `crossval`, which `doxasim.api` exports."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import xarray as xr

from doxasim.api import inputs
from doxasim.api.arguments import checked
from doxasim.api.declarations import flat
from doxasim.api.results import deliver, require_output
from doxasim.calibrate.recipe import Fitting, Recipe
from doxasim.errors import require_seed
from doxasim.laws.own.definition import AgentLaw
from doxasim.laws.transition.own_rates import Law
from doxasim.records.experiments import Experiment
from doxasim.records.files import PathLike

_DRAWS = 400


@dataclass(frozen=True)
class Scoring:
    """What is scored, and where the validation goes.

    Args:
        where: Keep only the units with these conditions, such as {"model": "llama", "homophily": [0, 0.5]}.
        sweeps: Score only this many sweeps after the start of each run. By default, all are scored.
        output: A .nc file to write the validation to, or a .csv file for a tidy table.
    """

    where: Mapping[str, Any] | None = None
    sweeps: int | None = None
    output: PathLike | None = None


@checked
@flat("scoring")
def validate(
    fit: PathLike | xr.DataTree, data: PathLike | xr.Dataset, *, scoring: Scoring, draws: int = _DRAWS, seed: int = 0
) -> xr.Dataset:
    """Say whether a fit can be trusted, by forecasting real runs or discussions that it has not seen.

    Each forecast is set beside two baselines: *no change*, in which every opinion stays as it began, and *replay*,
    which takes other real units of a like condition as the forecast. `docs/validation.md` defines the scores and the
    verdict.

    Args:
        fit: A result of `calibrate`, or the name of a ready fit that `models` lists.
        data: Data of the fit's protocol and scale. The units that were fitted are skipped, and some must be left.
        scoring: What is scored.
        draws: The number of simulations of each unit, at least 20.
        seed: The seed of the simulations.

    Returns:
        The validation. The attribute `verdict` is "passes", "rough", "fails" or "too little data", and `reason`
        explains it. `crps` is the forecast's error, and `crps_no_change` and `crps_replay` are the baselines', so lower
        is better. `coverage_90` is how often the forecast's 90% band holds the real value, and `width_90` is that
        band's width. All of these are attributes for all units together, and variables for each unit. Runs that name
        their agents also have `agent_crps`, for each agent's own opinion. Where agents read their neighbours or change
        their ties, `same_side_crps` scores the share of ties within one side of the scale.

    Example:
        >>> fit = api.calibrate("data.nc", holdout=0.3)
        >>> api.validate(fit, "data.nc").attrs["verdict"]
    """
    from doxasim.laws import table
    from doxasim.validate import workflow

    require_output(scoring.output, data, *inputs.fit_files([fit]))
    opened, loaded = table.open_fit(fit), Experiment.load(data, scoring.where)
    return deliver(workflow.validate(opened, loaded, scoring.sweeps, draws, require_seed(seed)), scoring.output)


@checked
@flat("scoring", "fitting")
def crossval(
    data: PathLike | xr.Dataset,
    law: str | Law | AgentLaw | None = None,
    *,
    by: str = "run",
    scoring: Scoring,
    fitting: Fitting,
) -> xr.Dataset:
    """Cross-validate a law: leave out each part of the data in turn, fit the rest, and forecast that part.

    Use this where the data are too few to hold some out for good. It takes one fit for each part.

    Args:
        data: A result of `import_data` or of a `collect_` function.
        law: The law to fit, as for `calibrate`.
        by: What to leave out: each "run", each "start" (the first opinions), or each value of a condition such as
            "homophily". For dyads, "run" leaves out a fifth of the repeats at a time.
        scoring: What is scored.
        fitting: How each fit is made.

    Returns:
        A validation like that of `validate`, pooled over the parts. It speaks for the same law fitted to all of the
        data, so `simulate` accepts it as that fit's `validation`.

    Example:
        >>> validation = api.crossval("data.nc", by="homophily", chains=2)
        >>> validation.attrs["verdict"]
    """
    from doxasim.laws import table
    from doxasim.validate import workflow

    require_output(scoring.output, data)
    loaded = Experiment.load(data, scoring.where)
    recipe = Recipe(table.for_data(law, loaded, vars(fitting)), **vars(fitting))
    return deliver(workflow.crossval(loaded, recipe, by, scoring.sweeps, _DRAWS), scoring.output)
