"""`doxasim validate`."""

from typing import Any

from doxasim import api
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("validate")
def command(**given: Any) -> Answer:
    """Score a fit on the runs or discussions in DATA that it has not seen."""
    return answers.validation(api.validate(**given))
