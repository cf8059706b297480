"""For how long a society is run, in which order, and what is kept of it."""

from dataclasses import dataclass, replace
from typing import Self

from doxasim.errors import InputError, require_choice, require_count
from doxasim.protocols import ORDERS, Protocol
from doxasim.society.scenario import Mixed, Scenario

ENGINES = ("auto", "cpu", "jax")


@dataclass(frozen=True)
class Schedule:
    """A run's length, its order of meetings and what is kept of it. `api.simulate` documents the options."""

    sweeps: int
    order: str = ""
    history: bool = False
    tally: bool = False
    shard: bool = False
    shared: bool = False
    """Whether each `paths.SHARING` draws have one network and one order of meetings."""
    engine: str = "auto"
    visits: bool = False
    """Whether to keep a sample of the situations in which agents answer."""
    moments: tuple[float, ...] = ()
    """Times, which need not be whole sweeps, at which the counts are wanted too."""

    def settled(self, protocol: Protocol, scenario: Scenario) -> Self:
        """Fill in the protocol's own order, and refuse what cannot be done under it in this society."""
        order = self.order or protocol.orders[0]
        if self.engine not in ENGINES:
            raise InputError(f"Unknown engine {self.engine!r}. Choose from: {', '.join(ENGINES)}. For a GPU, take jax.")
        if self.shard and self.engine == "cpu":
            raise InputError("--shard runs in JAX, so it cannot go with --engine cpu.")
        require_choice("order", order, ORDERS)
        if order not in protocol.orders:
            reason = ": it cannot move opponents or other guests" if protocol.moves_others else ""
            raise InputError(
                f"The {order} order does not suit the {protocol.name} protocol{reason}. "
                f"Use --order {' or '.join(protocol.orders)}."
            )
        if self.tally and not protocol.has_steps:
            raise InputError(f"The {protocol.name} protocol has no debates to tally.")
        if self.tally and scenario.agents * self.sweeps >= 2**31:
            raise InputError("--tally counts at most 2^31 debates in a draw. Ask for fewer agents or sweeps.")
        if self.shard and isinstance(scenario.population, Mixed):
            raise InputError("--shard splits a network's edges, and a fully mixed population has none.")
        if isinstance(scenario.population, Mixed) and scenario.agents < protocol.seats:
            raise InputError(f"A meeting of the {protocol.name} protocol needs {protocol.seats} agents.")
        if scenario.joiners is not None and protocol.seats > 1:
            is_broadcast = any(event.action == "broadcast" for event in scenario.events)
            if is_broadcast or ((scenario.joiners.agents > 0).sum(axis=1) > 1).any():
                raise InputError(
                    "Where agents meet, joiners must hold one opinion at a time, and cannot go with a broadcaster. "
                    "For two camps at once, commit agents of the society."
                )
        return replace(self, order=order, sweeps=require_count("sweeps", self.sweeps))
