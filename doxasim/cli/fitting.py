"""The commands that fit laws, score them, and list the ready fits."""

import json
from typing import Any

from doxasim import api
from doxasim.api.spellings import Spelling
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("calibrate", required=["output"])
def calibrate(**given: Any) -> Answer:
    """Fit a law to data."""
    fit = api.calibrate(**given)
    table = fit["summary"].to_dataset().to_dataframe()
    fields = {key: fit.attrs[key] for key in ("law", "protocol", "units", "held_out", "divergences")}
    # The rates of each pair of opinions are for the report; a terminal gets the parameters that pool them.
    by_pair = tuple(f"{name}[" for name, values in fit["posterior"].data_vars.items() if "pair" in values.dims)
    pooled = table[~table.index.str.startswith(by_pair)].dropna(axis=1, how="all").round({"ess": 0})
    held_out = f"{fields['held_out']:,}"
    if given["holdout_after"]:
        held_out = f"their sweeps after {given['holdout_after']:,}"
    if given["holdout_agents"]:
        held_out = f"{given['holdout_agents']:.0%} of their agents, which is no clean hold-out"
    text = (
        f"{pooled.rename_axis(None).to_string(float_format='{:.4g}'.format, max_rows=80)}\n"
        f"Fitted {fields['units']:,} units and held out {held_out}. {fit.attrs['diagnosis']}"
    )
    if "keeper" in fit.attrs:
        fields["keeper"] = fit.attrs["keeper"]
        text += f"\nTies change. The end that keeps a replaced tie: {fields['keeper']}"
    fields["inferred"] = json.loads(fit.attrs["inferred"])
    if fields["inferred"]:
        text += f"\nInferred from how the populations changed, and not measured: {', '.join(fields['inferred'])}"
    return Answer(text, fields | {"parameters": table.to_dict("index")}, fit)


@command_for("compare", laws=Spelling("--law --laws", "A,B,..."))
def compare(**given: Any) -> Answer:
    """Rank --laws on held-out runs (by default 30%), or else the influence law's variants."""
    comparison = api.compare(**given)
    if given["laws"]:
        return answers.ranking(comparison)
    tables = {}
    for unit in ("discussions", "rows"):
        scores = comparison.sel(left_out=unit, drop=True).to_dataframe()
        tables[unit] = scores.sort_values("elpd", ascending=False)
    text = "\n\n".join(
        f"Leaving out {unit}:\n{table.rename_axis(None).to_string(float_format='{:,.2f}'.format)}"
        for unit, table in tables.items()
    )
    fields = {f"by_{unit}": table.to_dict("index") for unit, table in tables.items()}
    return Answer(text, {"ranking": comparison["variant"].values, **fields}, comparison)


@command_for("validate")
def validate(**given: Any) -> Answer:
    """Score a fit on the runs or discussions in DATA that it has not seen."""
    return answers.validation(api.validate(**given))


@command_for("crossval")
def crossval(**given: Any) -> Answer:
    """Fit and validate, leaving out each part of the data in turn."""
    return answers.validation(api.crossval(**given))


@command_for("models")
def models(**given: Any) -> Answer:
    """List the ready fits, with their source and held-out score."""
    table = api.models(**given).to_dataframe()
    scores = (
        table.drop(columns=["source", "method", "caveat"]).rename_axis(None).to_string(float_format="{:.3f}".format)
    )
    sources = [
        f"{', '.join(rows.index)}: {source}; held out {method}. {caveat}".strip()
        for (source, method, caveat), rows in table.groupby(["source", "method", "caveat"], sort=False)
    ]
    return Answer("\n".join([scores, "", *sources]), {"models": table.to_dict("index")})
