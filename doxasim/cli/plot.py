"""`doxasim plot`."""

from typing import Any

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.report import named_files
from doxasim.cli.running import Answer


@command_for("plot", required=["output"], without=["ax"])
def command(results: tuple[str, ...], **given: Any) -> Answer:
    """Draw one figure of the report. Several forecasts are compared in one."""
    title = api.plot(named_files(results), **given).get_label()
    return Answer(f"Drew “{title}”", {"figure": given["output"], "title": title})
