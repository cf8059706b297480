"""`doxasim demo`."""

from pathlib import Path
from typing import Any

from doxasim import api
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("demo")
def command(**given: Any) -> Answer:
    """Forecast a million agents with a ready fit, fit and check a real sample, and write a report."""
    text, fields, run = answers.forecast(api.demo(**given))
    page = str(Path(given["output"]) / "report.html")
    return Answer(f"{text}\nOpen {page} in a browser", fields | {"report": page}, run)
