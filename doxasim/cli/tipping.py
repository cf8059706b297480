"""`doxasim tipping`."""

from typing import Any

from doxasim import api
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("tipping")
def command(**given: Any) -> Answer:
    """Find the least share of committed agents that brings most of the others to their side."""
    answer = answers.tipping(api.tipping(**given))
    return answer._replace(text=f"{answer.text}\nDrew {given['figure']}") if given["figure"] else answer
