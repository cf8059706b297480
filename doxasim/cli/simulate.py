"""`doxasim simulate`."""

from typing import Any

from doxasim import api
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("simulate")
def command(**given: Any) -> Answer:
    """Forecast a society from a fit, or from a ready fit's name."""
    return answers.forecast(api.simulate(**given))
