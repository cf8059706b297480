"""The forecast: what the simulated society comes to believe."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import xarray as xr

from doxasim.calibrate import outcomes, scope
from doxasim.calibrate.scores import BAND
from doxasim.records import files
from doxasim.report import opinion_plots
from doxasim.report.parts import GREY, SERIES, Plot, Section, Table, canvas

_STEADY_DRAWS = 40


def section(name: str, run: xr.Dataset, validations: Sequence[xr.Dataset]) -> Section:
    """`validations` are those of this run's fit."""
    scenario, sweeps, draws = files.get(run, "scenario"), run.sizes["sweep"] - 1, run.sizes["draw"]
    final, scale = run.isel(sweep=-1), opinion_plots.scale(run.sizes["opinion"])
    leading = int(final["shares"].mean("draw").argmax("opinion"))
    validated = files.get(run, "validated") + [
        one for validation in validations for one in scope.of_validation(validation)
    ]
    notices = scope.renewed(files.get(run, "notices"), scenario, sweeps, validated)
    if draws < _STEADY_DRAWS:
        notices.append(f"Bands from {draws} draws are rough and tend to be too narrow; {_STEADY_DRAWS} steady them.")
    lead = (
        f"After {sweeps:,} sweeps the most common opinion among {scenario['agents']:,} agents is "
        f"“{scale[leading][1]}”, held by {_interval(final['shares'][:, leading], '.0%')}. The mean opinion goes from "
        f"{float(run['mean_opinion'][:, 0].mean()):.2f} to {_interval(final['mean_opinion'], '.2f')} on the scale "
        f"from {scale[0][0]} to {scale[-1][0]}."
    )
    if changes := files.get(run, "what_if"):
        moved = _interval(final["difference"], "+.2f")
        lead += f" This is a what-if, with {' and '.join(changes)}, which moves that by {moved}."
    settings = files.get(run, "settings")
    facts = {
        key.capitalize(): str(settings[key])
        for key in ("topic", "framing", "protocol", "order", "draws")
        if settings[key]
    }
    return Section(
        f"Forecast: {name}",
        lead,
        answers=True,
        facts=_outcomes(run) | _facts(scenario, (scale[0][0], scale[-1][0])) | facts,
        notices=notices,
        plots=_plots(run) + ([_difference(run)] if changes else []),
        tables=[Table("Final shares", _final_shares(final["shares"]), folded=True)],
    )


def _outcomes(run: xr.Dataset) -> dict[str, str]:
    summary = outcomes.summary(run)
    facts = {name.capitalize(): f"{chance:.0%} of draws" for name, chance in summary["probability"].to_series().items()}
    forms = {
        "consensus_time": ("Median time to consensus", "{:.0f} sweeps"),
        "minority_survival": ("Minority still on its side", "{:.0%}"),
    }
    return facts | {
        words: form.format(summary[key].item()) for key, (words, form) in forms.items() if summary[key].notnull()
    }


def _difference(run: xr.Dataset) -> Plot:
    figure, axes = canvas(8.4, 2.4)
    axes.fill_between(run["sweep"], *run["difference"].quantile(BAND, "draw"), color=SERIES[0], alpha=0.2, linewidth=0)
    axes.plot(run["sweep"], run["difference"].mean("draw"), color=SERIES[0])
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.set(xlabel="Sweep", ylabel="Change in the mean opinion", xmargin=0)
    return Plot("What the what-if changes", "Each draw against itself without the change, with the 90% band.", figure)


def _interval(values: xr.DataArray, form: str) -> str:
    low, high = values.quantile(BAND).values
    return f"{float(values.mean()):{form}} (90% band: {low:{form}} to {high:{form}})"


def _facts(scenario: dict[str, Any], ends: tuple[int, int]) -> dict[str, str]:
    facts = {key.capitalize(): str(scenario[key]) for key in ("network", "links", "homophily") if key in scenario}
    if "start_shares" in scenario:
        return facts | {"Start shares": ", ".join(f"{share:.0%}" for share in scenario["start_shares"])}
    majority, minority = ends if scenario["reverse"] else ends[::-1]
    return facts | {"Start": f"{1 - scenario['minority']:.0%} at {majority}, {scenario['minority']:.0%} at {minority}"}


def _plots(run: xr.Dataset) -> list[Plot]:
    figure, axes = canvas(8.4, 3.6)
    opinion_plots.shares_over_time(axes, run["shares"].mean("draw").values, run["shares"].quantile(BAND, "draw").values)
    opinion_plots.add_legend(figure, run.sizes["opinion"])
    caption = "Lines are means over draws. The 90% bands hold both parameter uncertainty and chance."
    plots = [Plot("Opinion shares over time", caption, figure)]
    if (run["group_agents"] > 0).all():
        for group in run["group"].values:
            shares = run["group_shares"].sel(group=group)
            figure, axes = canvas(4.2, 2.6)
            opinion_plots.shares_over_time(axes, shares.mean("draw").values, shares.quantile(BAND, "draw").values)
            plots.append(Plot(f"The {group}", f"{int(run['group_agents'].sel(group=group)):,} agents.", figure))
    return plots


def _final_shares(shares: xr.DataArray) -> pd.DataFrame:
    low, high = shares.quantile(BAND, "draw").values
    meanings = [name for _, name, _, _ in opinion_plots.scale(shares.sizes["opinion"])]
    columns = {"opinion": shares["opinion"], "meaning": meanings, "mean share": shares.mean("draw")}
    return pd.DataFrame(columns | {"5%": low, "95%": high})
