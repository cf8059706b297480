"""`doxasim compare`."""

from typing import Any

from doxasim import api
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer
from doxasim.cli.spellings import Spelling


@command_for("compare", laws=Spelling("--law --laws", "A,B,..."))
def command(**given: Any) -> Answer:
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
