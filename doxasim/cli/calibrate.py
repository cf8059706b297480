"""`doxasim calibrate`."""

import json
from typing import Any

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("calibrate", required=["output"])
def command(**given: Any) -> Answer:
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
        f"{pooled.rename_axis(None).to_string(float_format='{:.4g}'.format)}\n"
        f"Fitted {fields['units']:,} units and held out {held_out}. {fit.attrs['diagnosis']}"
    )
    if "keeper" in fit.attrs:
        fields["keeper"] = fit.attrs["keeper"]
        text += f"\nTies change. The end that keeps a replaced tie: {fields['keeper']}"
    fields["inferred"] = json.loads(fit.attrs["inferred"])
    if fields["inferred"]:
        text += f"\nInferred from how the populations changed, and not measured: {', '.join(fields['inferred'])}"
    return Answer(text, fields | {"parameters": table.to_dict("index")}, fit)
