"""A protocol is an exposure, a timing and a memory, with names for the agents who take part in a meeting."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

from doxasim.errors import InputError, require_choice
from doxasim.protocols.exposures import Exposure, Partners
from doxasim.protocols.memories import Memory
from doxasim.protocols.timings import ORDERS, AtOnce, InTurn, Timing
from doxasim.scales.grid import Grid
from doxasim.scales.scale import DEBATE_SCALE, Scale

BUILT_IN: dict[str, "Protocol"] = {}
"""The protocols that ship with the package, by name. `doxasim.protocols` fills it."""
_MOST_ROLES = 8


@dataclass(frozen=True)
class Usual:
    """A protocol's defaults: its terms in files and messages, and its columns, scale, law and prompts."""

    kind: str = "meetings"
    """The attribute `kind` of its stored data."""
    unit: str = "run"
    """What is fitted or held out whole."""
    meetings: str = "meetings"
    columns: tuple[str, ...] = ()
    """The columns that its table needs, if they do not follow from the roles."""
    scale: Scale = DEBATE_SCALE
    law: str = "response"
    prompts: tuple[str, ...] = ("meeting", "meeting_heard", "meeting_unheard", "answer_lead", "traits")
    """The templates that its collections use. Stored hashes rest on them and on their order."""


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
        exposure: Whom an agent hears. By default, all others in its meeting.
        timing: When a sweep's meetings take place. By default they are all at once if only the first role moves, and
            otherwise in turn.
        memory: What an agent brings to a meeting. By default, its opinion.
        usual: The names and defaults that a built-in protocol has in tables, files and messages.

    Example:
        >>> panel = api.Protocol("panel", roles=["chair", "left", "right"], movers=["chair", "left"])
        >>> panel.columns
        ('chair_opinion', 'left_opinion', 'right_opinion', 'chair_after', 'left_after')
    """

    name: str
    roles: Sequence[str]
    movers: Sequence[str] = ()
    _: KW_ONLY
    exposure: Exposure = field(default_factory=Partners)
    timing: Timing = None  # type: ignore[assignment]
    memory: Memory = field(default_factory=Memory)
    usual: Usual = field(default_factory=Usual, repr=False)

    def __post_init__(self) -> None:
        roles = tuple(self.roles)
        if isinstance(self.roles, str) or not 2 <= len(set(roles)) == len(roles) <= _MOST_ROLES:
            raise InputError(f"The protocol {self.name} needs a list of 2 to {_MOST_ROLES} different roles.")
        for role in roles:
            if not re.fullmatch(r"[a-z][a-z0-9_]*", str(role)) or role in ("run", "sweep"):
                raise InputError(
                    f"A role names columns, so {role!r} must be one lower-case word, and not run or sweep."
                )
        if self.name in BUILT_IN:
            raise InputError(f"There already is a protocol called {self.name}. Give yours another name.")
        movers = [self.movers] if isinstance(self.movers, str) else list(self.movers) or roles[:1]
        for mover in movers:
            require_choice("role", mover, roles)
        object.__setattr__(self, "roles", roles)
        object.__setattr__(self, "movers", tuple(role for role in roles if role in movers))
        if self.timing is None:
            object.__setattr__(self, "timing", AtOnce(ORDERS) if self.movers == roles[:1] else InTurn())

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that a table of such meetings needs.

        It may also have `run`, `sweep`, conditions, and a column named after each role that holds its agent's name.
        """
        by_role = (*(f"{role}_opinion" for role in self.roles), *(f"{role}_after" for role in self.movers))
        return self.usual.columns or by_role

    @property
    def seats(self) -> int:
        """The number of agents who take part in one meeting."""
        return self.exposure.seats(self.roles)

    @property
    def mover_seats(self) -> tuple[int, ...]:
        """The movers' places among the roles."""
        return tuple(self.roles.index(role) for role in self.movers)

    @property
    def moves_others(self) -> bool:
        """Whether a meeting can move another agent of the society than the one that called it."""
        return self.timing.takes_turns and self.mover_seats != (0,)

    @property
    def orders(self) -> tuple[str, ...]:
        """The orders in which the engine may run a sweep. The first is the default."""
        return self.timing.orders

    @property
    def has_steps(self) -> bool:
        """Whether the caller answers once to one partner's opinion, so that its move is a step toward or away."""
        hears_partner = self.seats == 2 and self.exposure.audible(2)[0, 1]
        return bool(hears_partner) and not self.memory.lasts_rounds

    def grid(self, scale: Scale) -> Grid:
        """Return the points at which opinions on this scale are counted."""
        return self.memory.grid(scale)

    def can_share_agents(self, other: "Protocol") -> bool:
        """Whether both protocols have the same roles, exposure and memory. Movers and timing may differ."""
        return (self.roles, self.exposure, self.memory) == (other.roles, other.exposure, other.memory)

    def includes(self, other: "Protocol") -> bool:
        """Whether a law that was fitted under this protocol knows every move of the other one."""
        return self.can_share_agents(other) and set(other.movers) <= set(self.movers)
