"""`simulate`, which `doxasim.api` exports."""

import logging
from pathlib import Path

import xarray as xr

from doxasim.api import inputs
from doxasim.api.arguments import checked
from doxasim.api.declarations import flat
from doxasim.api.results import deliver, require_output
from doxasim.forecast.options import Options, Request, WhatIf
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.society.options import Society


@checked
@flat("society", "request", "what_if")
def simulate(
    fit: PathLike | xr.DataTree, *, society: Society, request: Request, what_if: WhatIf, output: PathLike | None = None
) -> xr.Dataset:
    """Forecast how opinions spread in a society whose agents follow a fitted law. No LLM is called.

    Each draw is one run with its own parameters from the posterior, so the spread between draws holds both chance and
    the fit's uncertainty. The arguments from `symmetric` to `recommender` ask *what-ifs*: the forecast is then run
    with and without the change, on the same random numbers.

    Args:
        fit: A result of `calibrate`, or the name of a ready fit that `models` lists.
        society: Who takes part.
        request: How it is run.
        what_if: What-ifs.
        output: A .nc file to write the forecast to, or a .csv file for a tidy table.

    Returns:
        The forecast, in which sweep 0 is the start.

        - `shares` (draw, sweep, opinion) is the share of agents at each opinion, and `group_shares` that in each
          `group`. The groups go by their labels, from the largest to the smallest.
        - In a game, the shares of each sweep after the start are those of all that was said in it.
        - `mean_opinion` (draw, sweep) counts words from 0. Unordered choices have no mean, so their forecasts lack it.
        - `outcome` (draw) is 0 for consensus, 1 for polarisation, 2 for fragmentation and 3 for dominance, as
          `docs/forecasts.md` defines.
        - `consensus_time` (draw) is the first sweep with a consensus, or NaN.
        - `minority_survival` (draw) is the share of the smallest group that ends on the side where that group began.
        - With a what-if, `baseline_shares` is the forecast without it, and `difference` is the change in `mean_opinion`
          or, among unordered choices, in `shares`.
        - With committed agents, the outcomes are those of the others, whose shares are `free_shares`. On an ordered
          scale, `free_difference` is how far their mean lies from the plain forecast's. `flipped` (draw) says whether
          most of them end on the committed agents' side.
        - Where agents read their neighbours or ties change, `same_side` (draw, sweep) is the share of ties within one
          side of the scale. `mean_neighbours`, `sd_neighbours` and `most_neighbours` describe how many an agent listens
          to, `share_alone` is the share with none, and `share_beyond_fit` of those who read more than any fitted agent.
        - The attribute `trust` has, as JSON, the fit's model, statement, prompt and verdict, and the held-out bands.
        - The attribute `call` has, as JSON, every option, from which `rerun` makes the forecast again.
        - `opinions` (draw, sweep, agent) comes with `history`, and `tally` with `tally`.

    Example:
        >>> run = api.simulate("llama3.1", agents=1000, homophily=0.75, committed=0.05, committed_opinion=0)
        >>> run["difference"].isel(sweep=-1).quantile([0.05, 0.5, 0.95])
    """
    from doxasim.forecast import record, run_files
    from doxasim.forecast.simulation import Forecast
    from doxasim.laws import table

    require_output(
        output, *request.validations, *inputs.of_fits([fit, *what_if.other_fits]), *inputs.of_society(society)
    )
    if request.checkpoint is not None:
        files.require_writable(Path(request.checkpoint) / "batch.npz")
    forecast = Forecast.of_options(table.open_fit(fit), Options(society, request, what_if))
    if request.history:
        opinions_kept = forecast.scenario.agents * (request.sweeps + 1) * request.draws
        size = opinions_kept * run_files.history_type(forecast.fit.grid).itemsize
        logging.getLogger("doxasim").warning(f"Each agent's history will take {size / 1e6:,.1f} MB.")
    asked = {"fit": fit, **society, **vars(request), **vars(what_if)}
    call, run = record.describe_call("simulate", asked, output), forecast.run()
    files.put(run, "call", call)
    return deliver(run, output)
