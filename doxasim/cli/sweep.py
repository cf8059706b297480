"""`doxasim sweep`."""

from typing import Any

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("sweep")
def command(**given: Any) -> Answer:
    """Forecast a study's grid of scenarios. The same command resumes."""
    result = api.sweep(**given)
    fields = {"cells": result["draws"].size, "axes": dict(result["draws"].sizes), "report": result.attrs["report"]}
    return Answer("{cells:,} cells\nOpen {report} in a browser".format(**fields), fields, result)
