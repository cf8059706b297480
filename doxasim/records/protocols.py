"""A protocol says who meets whom, who may move, in which orders a sweep can run, and what its table holds."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from doxasim.errors import InputError, require_choice
from doxasim.records import files
from doxasim.records.grid import Grid
from doxasim.records.scale import DEBATE_SCALE, DYAD_SCALE, Scale

ORDERS = ("synchronous", "sequential", "blocked")
_MOST_ROLES = 8


@dataclass(frozen=True)
class Protocol:
    """How agents meet. Give it to `import_data`; the data, their fits and their forecasts then remember it.

    In each sweep every agent takes the first role once. The other roles go to different neighbours of it, drawn at
    random. An agent with too few neighbours calls no meeting.

    Args:
        name: What to call the protocol in messages and reports.
        roles: The names of the 2 to 8 agents in a meeting, in lower case.
        movers: The roles that may change their opinion. They decide in the order of `roles`. By default only the
            first role moves.

    Example:
        >>> panel = api.Protocol("panel", roles=["chair", "left", "right"], movers=["chair", "left"])
        >>> panel.columns
        ('chair_opinion', 'left_opinion', 'right_opinion', 'chair_after', 'left_after')
    """

    name: str
    roles: Sequence[str]
    movers: Sequence[str] = ()

    kind: ClassVar[str] = "meetings"
    """The kind of data that this protocol makes."""
    default_scale: ClassVar[Scale] = DEBATE_SCALE
    is_debate: ClassVar[bool] = False
    """Whether a meeting is one of a discussant and an opponent, whose steps can be tallied."""
    has_rounds: ClassVar[bool] = False
    """Whether a meeting is a discussion of several rounds, on a topic in a framing."""
    is_game: ClassVar[bool] = False
    """Whether both agents speak at once from their memories, so that a sweep is known by all that is said in it."""
    reads: ClassVar[bool] = False
    """Whether an agent reads all of its neighbours at once, and meets none."""

    def __post_init__(self) -> None:
        roles = tuple(self.roles)
        if isinstance(self.roles, str) or not 2 <= len(set(roles)) == len(roles) <= _MOST_ROLES:
            raise InputError(f"The protocol {self.name} needs a list of 2 to {_MOST_ROLES} different roles.")
        for role in roles:
            if not re.fullmatch(r"[a-z][a-z0-9_]*", str(role)) or role in ("run", "sweep"):
                raise InputError(
                    f"A role names columns, so {role!r} must be one lower-case word, and not run or sweep."
                )
        if type(self) is Protocol and self.name in BUILT_IN:
            raise InputError(f"There already is a protocol called {self.name}. Give yours another name.")
        movers = [self.movers] if isinstance(self.movers, str) else list(self.movers) or roles[:1]
        for mover in movers:
            require_choice("role", mover, roles)
        object.__setattr__(self, "roles", roles)
        object.__setattr__(self, "movers", tuple(role for role in roles if role in movers))

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a table of such meetings needs.

        It may also have `run`, `sweep`, conditions, and a column named after each role that holds its agent's name.
        """
        return (*(f"{role}_opinion" for role in self.roles), *(f"{role}_after" for role in self.movers))

    @property
    def mover_seats(self) -> tuple[int, ...]:
        """The movers' places among the roles."""
        return tuple(self.roles.index(role) for role in self.movers)

    @property
    def moves_others(self) -> bool:
        """Whether a meeting can move another agent of the society than the one that called it."""
        return self.mover_seats != (0,)

    @property
    def orders(self) -> tuple[str, ...]:
        """In the synchronous order all meetings happen at once, so each may move only its own caller."""
        return ORDERS[1:] if self.moves_others else ORDERS

    def grid(self, scale: Scale) -> Grid:
        return Grid(scale)

    def includes(self, other: "Protocol") -> bool:
        """Whether a law that was fitted under this protocol knows every move of the other one."""
        return (self.kind, self.roles) == (other.kind, other.roles) and set(other.movers) <= set(self.movers)


class Debate(Protocol):
    """A discussant hears an opponent, and decides once."""

    kind = "debates"
    is_debate = True


class Dyad(Protocol):
    """Two agents discuss for some rounds. In a society, only the caller keeps the opinion that it ends with."""

    kind = "dyads"
    default_scale = DYAD_SCALE
    has_rounds = True

    @property
    def columns(self) -> tuple[str, ...]:
        return "discussion", "round", "role", "opinion"

    @property
    def moves_others(self) -> bool:
        return False

    @property
    def orders(self) -> tuple[str, ...]:
        return ORDERS[:1]

    def grid(self, scale: Scale) -> Grid:
        return Grid.fine(scale)


class Game(Protocol):
    """A random agent meets a neighbour. Neither sees the other's opinion before it has given its own."""

    kind = "games"
    is_game = True

    @property
    def columns(self) -> tuple[str, ...]:
        return "run", "step", "agent", "partner", "opinion", "partner_opinion"


class View(Protocol):
    """All agents at once read the opinions of those that they listen to, and answer."""

    kind = "views"
    reads = True

    @property
    def orders(self) -> tuple[str, ...]:
        return ORDERS[:1]

    @property
    def columns(self) -> tuple[str, ...]:
        return "run", "sweep", "agent", "opinion"


STUBBORN = Debate("stubborn", ("discussant", "opponent"))
MUTUAL = Debate("mutual", ("discussant", "opponent"), movers=("discussant", "opponent"))
DYAD = Dyad("dyad", ("initiator", "responder"), movers=("initiator", "responder"))
GAME = Game("game", ("agent", "partner"), movers=("agent", "partner"))
VIEW = View("view", ("listener", "speaker"))
BUILT_IN = {protocol.name: protocol for protocol in (STUBBORN, MUTUAL, DYAD, GAME, VIEW)}
DEBATES = {protocol.name: protocol for protocol in (STUBBORN, MUTUAL)}


def named(protocol: str | Protocol, among: dict[str, Debate] | None = None) -> Protocol:
    """A built-in protocol by its name. An object stays as it is."""
    if isinstance(protocol, Protocol):
        return protocol
    require_choice("protocol", protocol, among or BUILT_IN)
    return BUILT_IN[protocol]


def attributes(protocol: Protocol) -> dict[str, str]:
    """What a result records of its protocol."""
    return {"protocol": protocol.name, "roles": json.dumps({"roles": protocol.roles, "movers": protocol.movers})}


def of(result: files.Stored) -> Protocol:
    """The protocol that a result records."""
    name = result.attrs["protocol"]
    return BUILT_IN[name] if name in BUILT_IN else Protocol(name, **files.get(result, "roles"))
