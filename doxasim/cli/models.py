"""`doxasim models`."""

from typing import Any

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("models")
def command(**given: Any) -> Answer:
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
