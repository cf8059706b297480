"""The columns of a tidy table, which follow from its protocol, and the protocol that a table's columns suggest."""

from collections.abc import Sequence
from typing import NamedTuple

import pandas as pd

from doxasim import protocols
from doxasim.importers.columns import Layout
from doxasim.importers.headers import column_name
from doxasim.protocols import Protocol
from doxasim.scales.scale import Scale

# These conditions mean something to doxasim, and so may not change within a run.
_OF_RECIPES = (
    *("agents", "links", "minority", "homophily", "reverse", "start"),
    *("aware", "repeat", "statement", "protocol"),
)


class Form(NamedTuple):
    """The names of a table's columns. Each tuple has one for each agent in a row."""

    protocol: Protocol
    time: str
    names: Sequence[str]
    before: Sequence[str]
    """Empty if the opinion that an agent comes with is not listed, as it follows from the agent's earlier rows."""
    after: Sequence[str]
    """The name is "" for an agent whose role does not move."""
    needed: Sequence[str]
    layout: Layout

    def chances(self, scale: Scale) -> list[list[str]]:
        """Name the columns of the model's probabilities, by seat and opinion."""
        return [by_opinion(f"{name}_p" if seat else "p", scale) for seat, name in enumerate(self.names)]


def by_opinion(prefix: str, scale: Scale) -> list[str]:
    """Name a column for each opinion, as in p_yes and p_no."""
    return [column_name(f"{prefix}_{label}") for label in scale.labels]


def from_protocol(protocol: Protocol) -> Form:
    """Return the form of a protocol's table. A row is a meeting or, if meetings last for rounds, one probe."""
    roles, known = protocol.roles, ("model", "prompt")
    if protocol.memory.lasts_rounds:
        of_rows = *protocol.columns, "entropy", "level", "agent"
        layout = Layout(protocol.usual.unit, of_rows, (*known, "topic", "framing", "repeat"), ["agent"])
        return Form(protocol, "round", ["role"], (), ["opinion"], protocol.columns, layout)
    if protocol.seats == 1 or not protocol.memory.holds_opinion:
        time, names = "step" if protocol.timing.takes_turns else "sweep", ["agent"] if protocol.seats == 1 else roles
        said = ["opinion", *(f"{name}_opinion" for name in names[1:])]
        layout = Layout("run", (time, *names, *said), (*known, "memory", "topic", "reads"))
        return Form(protocol, time, names, (), said, [*[time] * (protocol.seats == 1), *names, *said], layout)
    is_debate = protocol.name in protocols.DEBATES
    # A debate's table shows itself whether opponents move, and may leave that out.
    movers, listed = (roles, roles[:1]) if is_debate else (protocol.movers, protocol.movers)
    before, after = [f"{role}_opinion" for role in roles], [f"{role}_after" * (role in movers) for role in roles]
    moves = [f"{role}_{ending}" for role in movers for ending in ("after", "step")]
    of_rows = "sweep", *before, *moves, *roles, "text", *["neighbourhood"] * protocol.has_steps
    # The size and the start are seen in the rows. A law that needs debaters' names refuses data without them.
    dispensable = "agents", "start", "chance", "text", *(roles if is_debate else ["neighbourhood"])
    layout = Layout("run", of_rows, (*known, *_OF_RECIPES, "chance"), dispensable)
    return Form(protocol, "sweep", roles, before, after, [*before, *(f"{role}_after" for role in listed)], layout)


def candidates(protocol: Protocol | None) -> list[Form]:
    """Return the form of the protocol that the user gave, or else those of the built-in ones."""
    # The table of stubborn debates is that of mutual ones.
    built_in = [one for one in protocols.BUILT_IN.values() if one != protocols.STUBBORN]
    return [from_protocol(one) for one in ([protocol] if protocol else built_in)]


def nearest(table: pd.DataFrame, name: str, protocol: Protocol | None) -> Form:
    """Return the form whose columns the table has most of. A table's name may say how many agents are in a row."""

    def merit(form: Form) -> tuple[bool, int, int, int]:
        suits_name = name != ("meetings" if len(form.names) == 1 else "opinions")
        present = table.columns.isin(form.needed).sum()
        return suits_name, present, table.columns.isin(form.names).sum(), present - len(form.needed)

    return max((form for form in candidates(protocol) if protocol or _could_hold(form, table)), key=merit)


def _could_hold(form: Form, table: pd.DataFrame) -> bool:
    """Say whether the rows suit a form. Readers answer in turn only if each step after the start has a single row."""
    if form.protocol != protocols.FORUM:
        return True
    later = table[table["step"] != "0"] if "step" in table and "sweep" not in table else table[:0]
    return len(later) > 0 and later.duplicated(later.columns.intersection(["run", "step"]).tolist()).mean() < 0.5
