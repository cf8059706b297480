"""`tipping`, which `doxasim.api` exports."""

from dataclasses import replace

import xarray as xr

from doxasim.api import inputs
from doxasim.api.arguments import checked
from doxasim.api.declarations import flat
from doxasim.api.results import deliver, draw, require_figure, require_output
from doxasim.forecast.options import Options, Request, Runs, WhatIf
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.society.options import Society

_LARGEST_SMALL, _DRAWS_IF_SMALL, _DRAWS_IF_LARGE = 2000, 200, 40


@checked
@flat("society", "runs")
def tipping(
    fit: PathLike | xr.DataTree,
    *,
    committed_opinion: int | str,
    committed_on: str = "random",
    draws: int | None = None,
    chance: str | None = None,
    society: Society,
    runs: Runs,
    figure: PathLike | None = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Find the least share of committed agents that *flips* a society: most of the others end on their side.

    Each draw has its own law and luck, and is run again with more or fewer committed agents until it is known which
    shares flip it. More need not be better, so the whole range up to 90% is searched. The interval is for one society,
    and holds both chance and the fit's uncertainty.

    Args:
        fit: A result of `calibrate`, or the name of a ready fit that `models` lists.
        committed_opinion: The challenger: the opinion that the committed agents hold, as a value or a word.
        committed_on: Which agents are committed: "random" ones, or "hubs", those with the most neighbours.
        draws: The number of societies. By default 200, or 40 if each has over 2,000 agents.
        chance: Whether a repeated meeting has new luck ("fresh") or the same ("frozen"). By default, as in the fit.
        society: Who takes part.
        runs: How it is run. The sweeps are the time that the challenger has.
        figure: A .png, .svg or .pdf file to draw the chance of a flip in.
        output: A .nc file to write the result to, or a .csv file for a tidy table.

    Returns:
        `flip_chance` (share) is the chance of a flip. The attribute `median` is the least share of all agents at which
        that reaches a half. `low` and `high` are the 90% prediction interval of `threshold` (draw), or its range with
        fewer than 19 draws. Each is NaN where no share up to 90% suffices. `shares`, `free_shares` and
        `baseline_shares` are the forecast at the median.

    Example:
        >>> found = api.tipping("llama3.1-70b", committed_opinion="Q", agents=24, start=[1, 0], sweeps=20)
        >>> found.attrs["median"]
    """
    from doxasim.forecast import record
    from doxasim.forecast import tipping as search
    from doxasim.forecast.simulation import Forecast
    from doxasim.laws import table

    read = [*runs.validations, *inputs.of_fits([fit]), *inputs.of_society(society)]
    require_output(output, *read)
    require_figure(figure, output, *read)
    request = Request(
        **vars(replace(runs, draws=_DRAWS_IF_SMALL if draws is None else draws)), tally=False, keep_graph=False
    )
    what_if = WhatIf(committed=0, committed_opinion=committed_opinion, committed_on=committed_on, chance=chance)
    forecast = Forecast.of_options(table.open_fit(fit), Options(society, request, what_if))
    if draws is None and forecast.scenario.agents > _LARGEST_SMALL:
        forecast = replace(forecast, request=replace(request, draws=_DRAWS_IF_LARGE))
    challenge = {"committed_opinion": committed_opinion, "committed_on": committed_on, "chance": chance}
    asked = {"fit": fit, **society, **vars(runs), **challenge, "draws": draws}
    call, result = record.describe_call("tipping", asked, output), search.of(forecast)
    files.put(result, "call", call)
    deliver(result, output)
    if figure is not None:
        from doxasim.report import tipping_section

        draw(tipping_section.curve, result, figure)
    return result
