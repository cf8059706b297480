"""A *memory* says what an agent brings to a meeting, and so what its opinion is."""

from dataclasses import dataclass
from typing import ClassVar

from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale


@dataclass(frozen=True)
class Memory:
    """The agent holds an opinion on the scale, which is its last answer. It may be shown a few earlier answers too."""

    usual_length: int = 1
    """How many of its last answers or meetings an agent is shown, unless the experiment says otherwise."""

    holds_opinion: ClassVar[bool] = True
    """Whether an agent has an opinion between meetings. If not, a sweep's shares count all that was said in it."""
    lasts_rounds: ClassVar[bool] = False
    """Whether a meeting is a discussion of several rounds, on a topic in a framing, which is forgotten at its end."""
    counted: ClassVar[str] = "agents"
    """What a share is a share of."""

    def grid(self, scale: Scale) -> Grid:
        """Return the points at which the opinions of such agents are counted."""
        return Grid(scale)


class Exchanges(Memory):
    """The agent holds no opinion. It is shown what it said and what it heard in its last few meetings."""

    holds_opinion = False
    counted = "words said"


class Conversation(Memory):
    """The agent starts each discussion afresh from its nearest stance, and remembers all of its rounds.

    Its opinion is a mean over the answers that it might give, and can lie between the points of the scale.
    """

    lasts_rounds = True

    def grid(self, scale: Scale) -> Grid:
        return Grid.fine(scale)
