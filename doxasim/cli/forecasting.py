"""The commands that forecast a society."""

from typing import Any

from doxasim import api
from doxasim.api.spellings import Spelling, words
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("simulate")
def simulate(**given: Any) -> Answer:
    """Forecast a society from a fit, or from a ready fit's name."""
    return answers.forecast(api.simulate(**given))


@command_for("tipping", committed_on=Spelling(metavar="WHO,..."))
def tipping(**given: Any) -> Answer:
    """Find the least share of committed agents that brings most of the others to their side."""
    answer = answers.tipping(api.tipping(**given))
    return answer._replace(text=f"{answer.text}\nDrew {given['figure']}") if given["figure"] else answer


@command_for("hysteresis", between=Spelling(metavar="A,B", parse=words, once=True))
def hysteresis(**given: Any) -> Answer:
    """Push a society from one side to the other and back, to see where it tips and whether that lasts."""
    answer = answers.hysteresis(api.hysteresis(**given))
    return answer._replace(text=f"{answer.text}\nDrew {given['figure']}") if given["figure"] else answer


@command_for("rerun")
def rerun(**given: Any) -> Answer:
    """Make a forecast or a tipping point again, from what its file records."""
    result = api.rerun(**given)
    describe = {"tipping": answers.tipping, "placements": answers.tipping, "hysteresis": answers.hysteresis}
    text, fields, _ = describe.get(result.attrs["kind"], answers.forecast)(result)
    same = bool(result.attrs["same_numbers"])
    return Answer(
        f"{text}\nThe numbers are {'the same' if same else 'not the same'}", fields | {"same_numbers": same}, result
    )
