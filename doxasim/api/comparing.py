"""`contrast` and `robustness`, which `doxasim.api` exports."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import xarray as xr

from doxasim.api import fitting
from doxasim.api import inputs as given_inputs
from doxasim.api.arguments import checked
from doxasim.api.reporting import Results
from doxasim.api.results import deliver, draw, require_figure, require_output
from doxasim.errors import InputError, require_count
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.records.files import PathLike

# A law whose held-out score is within so many standard errors of the best is not ruled out.
_ERRORS = 2
_RIVALS = ("response", "voter", "majority", "bounded-confidence", "degroot", "friedkin-johnsen")


@checked
def contrast(
    results: Results,
    *,
    outcome: str | None = None,
    opinion: int | str | None = None,
    between: Mapping[str, Any] | None = None,
    where: Mapping[str, Any] | None = None,
    repeats: int = 12,
    inputs: Mapping[str, Any] | None = None,
    figure: PathLike | None = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Find how much two scenarios differ in an outcome: the second minus the first, with its interval.

    The interval is that of the expected difference, so it holds the fit's uncertainty and leaves out the chance of a
    single run. To tell those apart, the scenarios are run again from what their files record, a few times on the same
    posterior draws and luck. Four scenarios give a difference of differences: the last two's minus the first two's.

    Args:
        results: Two or four forecasts or tipping points, or one sweep. A mapping gives them names.
        outcome: "final_mean", "average_mean", "final_share", "spread", "minority_survival" or "same_side"; the chance
            of "consensus", "polarisation", "fragmentation" or "dominance", or of having "flipped"; "consensus_time",
            "unanimity_time" or "flip_time", where never counts as the last sweep; a tipping point's "threshold"; or for
            questions, "vote_accuracy", "agent_accuracy", "talked_out" or "talked_into". By default, the first of
            these that the scenarios have, or the threshold of tipping points.
        opinion: The opinion whose final share is the outcome.
        between: For a sweep, an axis and its two values, such as {"homophily": [0.5, 0.9]}. With a second axis, the
            effect of the first is compared between the two values of the second.
        where: For a sweep, the value on each other axis that has several.
        repeats: The most times that each scenario is run. Fewer are used where chance is small.
        inputs: The inputs that have moved, as for `rerun`.
        figure: A .png, .svg or .pdf file to draw the contrast in.
        output: A .nc file to write the result to, or a .csv file for a tidy table.

    Returns:
        `difference` (draw, repeat) has the paired differences, whose mean is the expected one. `interval` (bound) is
        its 90% interval, and `single_run` the band of the difference between single runs. `mean` and `band` are each
        `scenario`'s own outcome.

    Example:
        >>> runs = [api.simulate("llama3.1", agents=500, minority=0.3, homophily=x) for x in (0.5, 0.9)]
        >>> api.contrast(runs, outcome="minority_survival")["interval"]
    """
    from doxasim.forecast import contrast, remaking

    named = given_inputs.named_results(results)
    require_output(output, *(source for _, source in named))
    require_figure(figure, output)
    loaded = [(name, files.load(one, "run", "accuracy", "tipping", "sweep")) for name, one in named]
    kinds, first = {one.attrs["kind"] for _, one in loaded}, loaded[0][1]
    if kinds == {"sweep"} and len(loaded) == 1:
        cells = _cells(between or {})
        scenarios = {
            conditions.describe(x): remaking.options_of_cell(first, inputs or {}, {**(where or {}), **x}) for x in cells
        }
    elif "sweep" in kinds or len(loaded) not in (2, 4) or between or where:
        raise InputError("Give two or four forecasts, or else one sweep with --between AXIS=A,B.")
    else:
        if len(dict(loaded)) < len(loaded):
            loaded = [(f"{name} ({place})", one) for place, (name, one) in enumerate(loaded, start=1)]
        scenarios = {name: remaking.options_of(one, inputs or {}) for name, one in loaded}
    outcome = outcome or ("threshold" if kinds == {"tipping"} else None)
    result = contrast.between(scenarios, outcome, opinion, require_count("repeats", repeats, 2, 1000))
    files.put_notices(result, files.notices_of(result) + contrast.inherited_notices(dict(loaded)))
    deliver(result, output)
    if figure is not None:
        from doxasim.report import comparison_sections

        draw(comparison_sections.contrast_plot, result, figure)
    return result


def _cells(between: Mapping[str, Any]) -> list[dict[str, Any]]:
    """List the two or four cells, with the first axis changing fastest."""
    pairs = [
        values for values in between.values() if isinstance(values, list | tuple) and len({*values}) == len(values) == 2
    ]
    if not 1 <= len(between) == len(pairs) <= 2:
        raise InputError("--between takes one or two axes of the sweep, each with two values, as in homophily=0.5,0.9.")
    return [dict(zip(reversed(list(between)), values, strict=True)) for values in product(*reversed(pairs))]


@checked
def robustness(
    result: PathLike | xr.Dataset,
    *,
    data: PathLike | xr.Dataset | None = None,
    laws: Sequence[str] = (),
    fits: Sequence[PathLike | xr.DataTree] = (),
    effort: float = 3.0,
    inputs: Mapping[str, Any] | None = None,
    figure: PathLike | None = None,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Find which conclusions of a forecast hold when one assumption at a time is changed.

    The forecast is made again along a ladder of sizes, with the other kind of chance, in the other order, on other
    families of networks, and under each wording or other condition of its fit, as far as those apply to it.

    Args:
        result: A result of `simulate`.
        data: The data of its fit. With them, the built-in laws are ranked as by `compare`, and each that is within two
            standard errors of the best is tried too. That takes the time of those fits, on top of `effort`.
        laws: With `data`, the laws to rank. By default, the response law and the five classical ones.
        fits: Other fits to try, such as those of other laws.
        effort: About how many times the forecast's meetings to spend. A small forecast counts as 100 million.
        inputs: The inputs that have moved, as for `rerun`.
        figure: A .png, .svg or .pdf file to draw the variants in.
        output: A .nc file to write the result to, or a .csv file for a tidy table.

    Returns:
        A table along `variant`, with its `assumption` and that one's `value`. `mean`, `low` and `high` are of the final
        mean opinion, or of the leading choice's share. `chance` is that of each `outcome`, and `effect` a what-if's.
        `overturns` says whether
        each `conclusion` of the forecast fails there. `moves_mean` and `moves_chance` mark clear changes from the
        variant `against`, which differs only in that assumption.

    Example:
        >>> run = api.simulate("llama3.1", agents=1000, minority=0.3, homophily=0.75, reverse=True)
        >>> api.robustness(run, figure="robustness.png")["overturns"].any("variant")
    """
    from doxasim.forecast import remaking, robustness, scope, trust
    from doxasim.laws import table

    require_output(output, result, data, *given_inputs.fit_files(fits))
    require_figure(figure, output, result)
    if not 0 < effort <= 1000:
        raise InputError("--effort must be above 0 and at most 1,000.")
    if laws and data is None:
        raise InputError("--laws goes with --data. To try a fit that you have, give --fit.")
    run = files.load(result, "run")
    options = remaking.options_of(run, inputs or {})
    others = {name: table.open_fit(one) for name, one in (given_inputs.named_results(fits) if fits else ())}
    for other in others.values():
        options["fit"].scale.require_same(other.scale, "The forecast", "another fit")
    notices = [notice for notice in files.notices_of(run) if notice.code in (*scope.CODES, *trust.CODES)]
    if data is not None:
        others |= {name: table.open_fit(fit) for name, fit in _not_ruled_out(data, options["fit"], laws).items()}
        notices += [] if others else [Notice("laws-ruled-out", "The data rule out each of the other laws.")]
    elif not others:
        notices.append(Notice("one-law", "No other law was tried. To try those that the data allow, give --data."))
    checked = robustness.check(run, options, others, effort)
    files.put_notices(checked, notices)
    deliver(checked, output)
    if figure is not None:
        from doxasim.report import comparison_sections

        draw(comparison_sections.robustness_plot, checked, figure)
    return checked


def _not_ruled_out(data: PathLike | xr.Dataset, fit: Any, laws: Sequence[str]) -> dict[str, xr.DataTree]:
    """Fit each other law that forecasts held-out runs about as well as the best, to all of the data."""
    from doxasim.laws import table

    where = fit.settings.get("where") or {}
    named = [name for text in laws for name in text.split(",")] or _RIVALS
    ranking = fitting.compare(data, laws=list(dict.fromkeys([*{fit.law.name} & {*table.LAWS}, *named])), where=where)
    ruled_out = ranking["behind"] > _ERRORS * ranking["behind_se"]
    rivals = [name for name in ranking["law"].values[~ruled_out.values].tolist() if name != fit.law.name]
    return {name: fitting.calibrate(data, name, where=where) for name in rivals}
