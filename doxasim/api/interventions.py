"""`tipping`, which `doxasim.api` exports."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Unpack

import xarray as xr

from doxasim.api import inputs
from doxasim.api.arguments import named_when_wrong
from doxasim.api.forecasting import Society
from doxasim.api.results import deliver, draw, require_figure, require_output
from doxasim.forecast.options import Options, Request, WhatIf, listed
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.society.options import SocietyOptions

_LARGEST_SMALL = 2000


@named_when_wrong
def tipping(
    fit: PathLike | xr.DataTree,
    *,
    committed_opinion: int | str,
    committed_on: str = "random",
    sweeps: int = 100,
    draws: int | None = None,
    protocol: str | None = None,
    order: str | None = None,
    given: Mapping[str, Any] | None = None,
    topic: str | None = None,
    framing: str | None = None,
    chance: str | None = None,
    validation: PathLike | xr.Dataset | Sequence[PathLike | xr.Dataset] | None = None,
    independent: bool = False,
    seed: int = 0,
    figure: PathLike | None = None,
    output: PathLike | None = None,
    **society: Unpack[Society],
) -> xr.Dataset:
    """Find the least share of committed agents that *flips* a society: most of the others end on their side.

    Each draw has its own law and luck, and is run again with more or fewer committed agents until it is known which
    shares flip it. More need not be better, so the whole range up to 90% is searched. The interval is for one society,
    and holds both chance and the fit's uncertainty.

    Args:
        fit: A result of `calibrate`, or the name of a ready fit that `models` lists.
        committed_opinion: The challenger: the opinion that the committed agents hold, as a value or a word.
        committed_on: Which agents are committed: "random" ones, or "hubs", those with the most neighbours.
        sweeps: The time that the challenger has.
        draws: The number of societies. By default 200, or 40 if each has over 2,000 agents.
        protocol: As for `simulate`.
        order: As for `simulate`.
        given: As for `simulate`.
        topic: As for `simulate`.
        framing: As for `simulate`.
        chance: As for `simulate`.
        validation: As for `simulate`.
        independent: As for `simulate`.
        seed: The same seed gives the same result.
        figure: A .png, .svg or .pdf file to draw the chance of a flip in.
        output: A .nc file to write the result to, or a .csv file for a tidy table.
        **society: The agents, their network and their first opinions. `Society` lists the keys.

    Returns:
        `flip_chance` (share) is the chance of a flip. The attribute `median` is the least share of all agents at which
        that reaches a half. `low` and `high` are the 90% prediction interval of `threshold` (draw), or its range with
        fewer than 19 draws. Each is NaN where no share up to 90% suffices. `shares`, `free_shares` and
        `baseline_shares` are the forecast at the median.

    Example:
        >>> found = api.tipping("llama3.1-70b", committed_opinion="Q", agents=24, start=[1, 0], sweeps=20)
        >>> found.attrs["median"]
    """
    asked = {name: value for name, value in locals().items() if name != "society"} | dict(society)

    from doxasim.forecast import record
    from doxasim.forecast import tipping as search
    from doxasim.forecast.simulation import Forecast
    from doxasim.laws import table

    validations = listed(validation)
    read = [*validations, *inputs.of_fits([fit]), *inputs.of_society(society)]
    require_output(output, *read)
    require_figure(figure, output, *read)
    opened, options = table.open_fit(fit), SocietyOptions.of(society)
    request = Request(sweeps, 200 if draws is None else draws, seed, protocol, order, topic, framing, tally=False)
    request = replace(request, independent=independent, keep_graph=False, given=given or {})
    what_if = WhatIf(committed=0, committed_opinion=committed_opinion, committed_on=committed_on, chance=chance)
    forecast = Forecast.of_options(opened, Options(options, request, what_if, validations))
    if draws is None and forecast.scenario.agents > _LARGEST_SMALL:
        forecast = replace(forecast, request=replace(request, draws=40))
    call, result = record.of_call("tipping", asked | {"validation": validations}, output), search.of(forecast)
    files.put(result, "call", call)
    deliver(result, output)
    if figure is not None:
        from doxasim.report import tipping_section

        draw(tipping_section.curve, result, figure)
    return result
