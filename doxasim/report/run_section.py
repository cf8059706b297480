"""The forecast: what the simulated society comes to believe."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import xarray as xr

from doxasim.calibrate import scope
from doxasim.calibrate.debate_validation import BAND
from doxasim.records import files
from doxasim.records.scale import OPINION_NAMES
from doxasim.report import opinion_plots
from doxasim.report.parts import Plot, Section, Table, canvas

_STEADY_DRAWS = 40


def section(name: str, run: xr.Dataset, validations: Sequence[xr.Dataset]) -> Section:
    """`validations` are those of this run's fit."""
    scenario, sweeps, draws = files.get(run, "scenario"), run.sizes["sweep"] - 1, run.sizes["draw"]
    final = run.isel(sweep=-1)
    leading = int(final["shares"].mean("draw").argmax("opinion"))
    share, mean = final["shares"].sel(opinion=leading), final["mean_opinion"]
    validated = [scenario for validation in validations for scenario in scope.validated(validation)]
    notices = files.get(run, "notices") + scope.notices(scenario, sweeps, validated or files.get(run, "validated", []))
    if draws < _STEADY_DRAWS:
        notices.append(f"Bands from {draws} draws are rough and tend to be too narrow; {_STEADY_DRAWS} steady them.")
    return Section(
        f"Forecast: {name}",
        f"After {sweeps:,} sweeps the most common opinion among {scenario['agents']:,} agents is "
        f"“{OPINION_NAMES[leading]}”, held by {_interval(share, '.0%')}. The mean opinion goes from "
        f"{float(run['mean_opinion'][:, 0].mean()):.2f} to {_interval(mean, '.2f')} on the scale from 0 to 6.",
        answers=True,
        facts=_facts(scenario)
        | {"Protocol": run.attrs["protocol"], "Order": run.attrs["order"], "Draws": f"{draws:,}"},
        notices=list(dict.fromkeys(notices)),
        plots=_plots(run),
        tables=[Table("Final shares", _final_shares(final["shares"]), folded=True)],
    )


def _interval(values: xr.DataArray, form: str) -> str:
    low, high = values.quantile(BAND).values
    return f"{float(values.mean()):{form}} (90% band: {low:{form}} to {high:{form}})"


def _facts(scenario: dict[str, Any]) -> dict[str, str]:
    facts = {key.capitalize(): str(scenario[key]) for key in ("network", "links", "homophily") if key in scenario}
    if "start_shares" in scenario:
        return facts | {"Start shares": ", ".join(f"{share:.0%}" for share in scenario["start_shares"])}
    majority, minority = (0, 6) if scenario["reverse"] else (6, 0)
    return facts | {"Start": f"{1 - scenario['minority']:.0%} at {majority}, {scenario['minority']:.0%} at {minority}"}


def _plots(run: xr.Dataset) -> list[Plot]:
    figure, axes = canvas(8.4, 3.6)
    opinion_plots.shares_over_time(axes, run["shares"].mean("draw").values, run["shares"].quantile(BAND, "draw").values)
    opinion_plots.add_legend(figure)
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
    columns = {"opinion": shares["opinion"], "meaning": OPINION_NAMES, "mean share": shares.mean("draw")}
    return pd.DataFrame(columns | {"5%": low, "95%": high})
