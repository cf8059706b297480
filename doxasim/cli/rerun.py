"""`doxasim rerun`."""

from typing import Any

from doxasim import api
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("rerun")
def command(**given: Any) -> Answer:
    """Make a forecast or a tipping point again, from what its file records."""
    result = api.rerun(**given)
    text, fields, _ = answers.forecast(result) if result.attrs["kind"] == "run" else answers.tipping(result)
    same = bool(result.attrs["same_numbers"])
    return Answer(
        f"{text}\nThe numbers are {'the same' if same else 'not the same'}", fields | {"same_numbers": same}, result
    )
