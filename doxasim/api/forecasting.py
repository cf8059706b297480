"""`simulate`, `tipping`, `hysteresis` and `rerun`, which `doxasim.api` exports."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim import notices
from doxasim.api import inputs
from doxasim.api.arguments import checked
from doxasim.api.declarations import flat
from doxasim.api.results import deliver, draw, require_figure, require_output
from doxasim.errors import InputError, require_count
from doxasim.forecast import record
from doxasim.forecast.options import Options, Request, Runs, WhatIf
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.experiments import Experiment
from doxasim.records.files import PathLike
from doxasim.scales.scale import ANSWERS
from doxasim.society.options import Society

_LARGEST_SMALL, _DRAWS_IF_SMALL, _DRAWS_IF_LARGE = 2000, 200, 40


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
        - `consensus_time` (draw) is the first sweep with a consensus, or NaN. `unanimity_time` is when all first agree.
        - `minority_survival` (draw) is the share of the smallest group that ends on the side where that group began.
        - With a what-if, `baseline_shares` is the forecast without it, and `difference` is the change in `mean_opinion`
          or, among unordered choices, in `shares`.
        - With committed agents, the outcomes are those of the others, whose shares are `free_shares`. On an ordered
          scale, `free_difference` is how far their mean lies from the plain forecast's. `flipped` (draw) says whether
          most of them end on the committed agents' side, and `flip_time` is the first sweep at which they are there.
          Both come with any committed agents, also those of events. Joiners count in no share.
        - Where agents read their neighbours or ties change, `same_side` (draw, sweep) is the share of ties within one
          side of the scale. `mean_neighbours`, `sd_neighbours` and `most_neighbours` describe how many an agent listens
          to, `share_alone` is the share with none, and `share_beyond_fit` of those who read more than any fitted agent.
        - The attribute `trust` has, as JSON, the fit's model, statement, prompt and verdict, and the held-out bands.
        - The attribute `call` has, as JSON, every option, from which `rerun` makes the forecast again.
        - Where agents follow several fits, `final_shares_by_fit` (draw, fit, opinion) is where the free ones end.
        - `opinions` (draw, sweep, agent) comes with `history`, and `tally` with `tally`.

        For a fit of questions with a right answer, it has `vote_accuracy`, `agent_accuracy`, `talked_out` and
        `talked_into` by (draw, sweep), and `calls` (sweep), as `docs/questions.md` defines them.

    Example:
        >>> run = api.simulate("llama3.1", agents=1000, homophily=0.75, committed=0.05, committed_opinion=0)
        >>> run["difference"].isel(sweep=-1).quantile([0.05, 0.5, 0.95])
    """
    from doxasim.forecast import run_files
    from doxasim.forecast.accuracy import Deliberations
    from doxasim.forecast.simulation import Forecast
    from doxasim.laws import table

    read = [*request.validations, *inputs.fit_files([fit, *what_if.other_fits]), *inputs.society_files(society)]
    require_output(output, what_if.schedule, what_if.committed_on, *read)
    if request.checkpoint is not None:
        files.require_writable(Path(request.checkpoint) / "batch.npz")
    opened = table.open_fit(fit)
    forecast = (Deliberations if opened.scale == ANSWERS else Forecast).from_options(
        opened, Options(society, request, what_if)
    )
    if request.history:
        opinions_kept = forecast.scenario.agents * (request.sweeps + 1) * request.draws
        size = opinions_kept * run_files.history_type(forecast.fit.grid).itemsize
        logging.getLogger("doxasim").warning(f"Each agent's history will take {size / 1e6:,.1f} MB.")
    asked = {"fit": fit, **society, **vars(request), **vars(what_if)}
    call, run = record.describe_call("simulate", asked, output), forecast.run()
    files.put(run, "call", call)
    return deliver(run, output)


@checked
@flat("society", "runs")
def tipping(
    fit: PathLike | xr.DataTree,
    *,
    committed_opinion: int | str,
    committed_on: Any = "random",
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
        committed_on: Which agents are committed: "random" ones; "hubs", who have the most neighbours; or "bridges", who
            have the most in other groups. A table with the columns "node" and "score" commits the highest scores.
            Several placements, as in ["random", "hubs"], are compared on the same societies.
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
        `baseline_shares` are the forecast at the median. With several placements, `flip_chance`, `threshold`, `median`,
        `low` and `high` are variables along `placement`.

    Example:
        >>> found = api.tipping("llama3.1-70b", committed_opinion="Q", agents=24, start=[1, 0], sweeps=20)
        >>> found.attrs["median"]
    """
    from doxasim.forecast import tipping_points
    from doxasim.forecast.simulation import Forecast
    from doxasim.forecast.tipping import search
    from doxasim.laws import table

    placed = _placements(committed_on)
    read = [*placed.values(), *runs.validations, *inputs.fit_files([fit]), *inputs.society_files(society)]
    require_output(output, *read)
    require_figure(figure, output, *read)
    request = Request(
        **vars(replace(runs, draws=_DRAWS_IF_SMALL if draws is None else draws)), tally=False, keep_graph=False
    )
    challenge: dict[str, Any] = {"committed_opinion": committed_opinion, "chance": chance}
    opened, forecasts = table.open_fit(fit), {}
    for name, on in placed.items():
        forecast = Forecast.from_options(
            opened, Options(society, request, WhatIf(committed=0, committed_on=on, **challenge))
        )
        is_large = draws is None and forecast.scenario.agents > _LARGEST_SMALL
        forecasts[name] = replace(forecast, request=replace(request, draws=_DRAWS_IF_LARGE)) if is_large else forecast
    challenge["committed_on"] = list(placed.values()) if len(placed) > 1 else on
    asked = {"fit": fit, **society, **vars(runs), **challenge, "draws": draws}
    call, found = record.describe_call("tipping", asked, output), {name: search(x) for name, x in forecasts.items()}
    result = tipping_points.side_by_side(found) if len(found) > 1 else found[name]
    files.put(result, "call", call)
    deliver(result, output)
    if figure is not None:
        from doxasim.report import tipping_section

        draw(tipping_section.curve if len(placed) == 1 else tipping_section.placements_plot, result, figure)
    return result


def _placements(given: Any) -> dict[str, Any]:
    """Name each of one or more placements. A text may list several, with commas between them."""
    listed = given if isinstance(given, list | tuple) else [given]
    listed = [
        x for one in listed for x in (one.split(",") if isinstance(one, str) and not Path(one).exists() else [one])
    ]
    named = {Path(one).stem if isinstance(one, str | Path) else "scores": one for one in listed}
    if not listed or len(named) < len(listed):
        raise InputError("--committed-on needs one or more placements, each with a name of its own.")
    return named


@checked
@flat("society", "runs")
def hysteresis(
    fit: PathLike | xr.DataTree,
    *,
    between: Sequence[int | str] = (),
    most: float = 1.0,
    data: PathLike | xr.Dataset | None = None,
    sweeps: int = 240,
    draws: int | None = None,
    society: Society,
    runs: Runs,
    figure: PathLike | None = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Find at which pressures a society tips each way, and whether a flip outlasts those who caused it.

    *Joiners* are committed agents who stand beside the society's own, and the *pressure* is their number for each of
    its agents. The society starts at the first of two opinions, with the most joiners for it. They leave one by one,
    and after a rest, joiners for the second opinion come. Then it all goes back the same way.

    Args:
        fit: A result of `calibrate`, or the name of a ready fit that `models` lists.
        between: The two opinions that the joiners hold. By default, the first and the last of the scale.
        most: The greatest pressure. At 1, there are as many joiners as agents.
        data: Real runs with joiners, to draw over the forecast. Those under other conditions are left out.
        sweeps: The length of the whole loop. Each of its two rests takes a twelfth of that.
        draws: The number of societies. By default 100, or 40 for each topic or other condition if there are several.
        society: Who takes part. It needs no start.
        runs: How it is run.
        figure: A .png, .svg or .pdf file to draw the loop in or, for over 12 topics, which of them lock in.
        output: A .nc file to write the result to, or a .csv file for a tidy table.

    Returns:
        `share` (draw, sweep) is the share of agents on the second opinion's side, of those on either, at each sweep's
        `pressure`, which is negative for the first opinion. `tips_at` (draw, direction) is the pressure at which the
        majority changes sides on the way "up" and on the way "down", and is infinite beyond the loop. `outlasts` (draw,
        side) says whether that side stays ahead of the other through the rest after its joiners have left. `locked_in`
        (draw) says whether both do.

    Example:
        >>> loop = api.hysteresis("llama3.1", agents=200, most=0.5, sweeps=48, draws=20)
        >>> loop["locked_in"].mean()
    """
    from doxasim.forecast import hysteresis
    from doxasim.forecast.simulation import Forecast
    from doxasim.laws import table

    read = [data, *runs.validations, *inputs.fit_files([fit]), *inputs.society_files(society)]
    require_output(output, *read)
    require_figure(figure, output, *read)
    if not 0 < most <= 100 or society.keys() & {"start", "group_start", "opinions", "reverse"}:
        raise InputError("--most must be above 0 and at most 100, and the loop makes its own start, so give none.")
    opened, real = table.open_fit(fit), None if data is None else Experiment.load(data)
    opened.scale.require_same(real.scale if real else opened.scale, "The fit", "the data")
    sides, length = (
        hysteresis.two_opinions(opened.scale, between),
        require_count("sweeps", sweeps, hysteresis.LEAST_SWEEPS),
    )
    started = replace(society, start=[float(opinion == sides[0]) for opinion in range(opened.scale.size)])
    request = Request(**vars(replace(runs, sweeps=length, draws=draws or 10**6)), tally=False, keep_graph=False)
    forecast = Forecast.from_options(opened, Options(started, request))
    forecast = replace(
        forecast, request=replace(request, draws=draws or max(100, _DRAWS_IF_LARGE * len(forecast.turns)))
    )
    asked = {"fit": fit, **society, **vars(runs), "between": between, "most": most, "data": data}
    call = record.describe_call("hysteresis", asked | {"sweeps": length, "draws": draws}, output)
    files.put(result := hysteresis.trace(forecast, sides, most, real), "call", call)
    deliver(result, output)
    if figure is not None:
        from doxasim.report import hysteresis_section

        draw(hysteresis_section.main_plot, result, figure)
    return result


@checked
def rerun(
    result: PathLike | xr.Dataset, *, inputs: Mapping[str, Any] | None = None, output: PathLike | None = None
) -> xr.Dataset:
    """Make a forecast or a tipping point again, from the options that it records.

    Its inputs are looked for where they lay, as seen from the result's folder and then from the working one. Any
    that is missing or has changed is named, and nothing is run.

    Args:
        result: A result of `simulate`, `tipping` or `hysteresis`.
        inputs: The inputs that have moved, or were only in memory, by the names that the refusal gives them, such as
            {"fit": "old/fit.nc", "network": graph}.
        output: A .nc file to write the new result to, or a .csv file for a tidy table.

    Returns:
        The new result. In memory, its attribute `same_numbers` is 1 if its shares equal the first one's. If they do
        not, as may happen under other versions of the libraries, a notice says so.

    Example:
        >>> again = api.rerun("run.nc", output="again.nc")
    """
    require_output(output, result)
    first = files.load(result, "run", "tipping", "hysteresis", "accuracy", "placements")
    command, options = record.restore_call(first, inputs or {})
    again = {"simulate": simulate, "tipping": tipping, "hysteresis": hysteresis}[command](**options, output=output)  # type: ignore[operator]
    compared = next(name for name in ("shares", "vote_accuracy", "share", "threshold") if name in first.data_vars)
    again.attrs["same_numbers"] = int(again[compared].equals(first[compared]))
    if not again.attrs["same_numbers"]:
        then, now = (files.get(one, "versions") | files.get(one, "inputs") for one in (first, again))
        changed = [name for name in now if now[name] != then.get(name)]
        text = f"The numbers differ from the first run's. What has changed: {', '.join(changed) or 'nothing recorded'}."
        notices.log([Notice("rerun-differs", text)])
        files.put_notices(again, [*files.notices_of(again), Notice("rerun-differs", text)])
    return again
