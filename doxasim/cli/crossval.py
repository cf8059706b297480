"""`doxasim crossval`."""

from typing import Any

from doxasim import api
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("crossval")
def command(**given: Any) -> Answer:
    """Fit and validate, leaving out each part of the data in turn."""
    return answers.validation(api.crossval(**given))
