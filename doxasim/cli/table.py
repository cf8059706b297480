"""`doxasim table`."""

from typing import Any

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("table", required=["output"])
def command(**given: Any) -> Answer:
    """Write a tidy table of a result, for R, pandas or a spreadsheet."""
    rows = api.table(**given)
    return Answer(
        f"{len(rows):,} rows of {', '.join(rows.columns)}", {"rows": len(rows), "columns": list(rows.columns)}
    )
