"""`doxasim import`."""

from typing import Any

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("import_data", "import", required=["output"])
def command(**given: Any) -> Answer:
    """Read published files, your own tables, society tables or collections into one data file."""
    return described(api.import_data(**given))


def described(data: Any) -> Answer:
    """Say what imported or collected data hold."""
    from doxasim.records import summaries

    return Answer(*summaries.describe(data), data)
