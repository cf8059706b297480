"""The options of an experiment with real LLM agents. `preparing` checks them, and reads the files that they name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from doxasim.protocols import Protocol


@dataclass(frozen=True)
class Subject:
    """What the agents hold an opinion about, and who they are told that they are.

    Args:
        topic: "theseus", "climate_change", "ai_dangers" or "wealth_distribution". With `statement`, a name for it. The
            default is "theseus", and a game needs none.
        statement: Your own statement or question.
        choices: Unordered opinions, such as "bus,train,car". For ordered ones, give `scale`.
        personas: A CSV file or DataFrame with a persona in each row. An agent is told the column `description` or,
            without it, all of its row. The other columns are its traits in a fit. Rows go to the agents by the column
            `agent`, or in order if there are as many, or else at random.
    """

    topic: str | None = None
    statement: str | None = None
    choices: str | Sequence[str] | None = None
    personas: Any = None


@dataclass(frozen=True)
class Design(Subject):
    """All that describes an experiment under any protocol, apart from the model and the amount of data.

    Args:
        memory: How many of its last meetings a player of a game is shown, by default 5, or how many of its own last
            answers any other agent is shown, by default 1. Debates and dyads have no memory.
        rounds: The number of rounds in each discussion of a dyad.
        aware: In debates, tell each discussant which opinions its neighbours hold.
        unfollow: In a view, ask every agent of each neighbour, before each sweep, whether it goes on following it. A
            stranger replaces one that is dropped.
        committed: The share of agents who always give `committed_opinion`. They still argue for it.
        committed_opinion: The opinion of the committed agents.
        committed_on: Which agents are committed: "random" ones; "hubs", who have the most neighbours; or "bridges", who
            have the most in other groups.
        schedule: In a fully mixed view or forum, a table of committed agents who stand beside the others. It has the
            columns sweep and committed_OPINION, with a row for each change.
        feed: In a view or forum, the feed that chooses the posts: "chronological", "popular", "alike", "opposed" or
            "extreme". An agent reads `reads` posts in a sweep.
        feed_strength: The post that the feed favours most is e to this power times as likely as the least.
            By default 3.
        feed_beyond: The share of the feed's posts that come from all agents, and not only from those who are followed.
    """

    memory: int | None = None
    rounds: int = 5
    aware: bool = False
    unfollow: bool = False
    committed: float | None = None
    committed_opinion: int | str | None = None
    committed_on: str = "random"
    schedule: Any = None
    feed: str | None = None
    feed_strength: float | None = None
    feed_beyond: float | None = None
    protocol: str | Protocol = "mutual"
    negation: str | None = None
    framing: str | None = None
    """The one framing of the topic that is used, as a topic of its own."""
    society: Mapping[str, Any] = field(default_factory=dict)
    """The keys of `api.Society`. Outside any society, only `scale` counts."""
