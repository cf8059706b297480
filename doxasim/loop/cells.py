"""A *cell* is a situation that the loop can buy: one meeting, whose agents are given their opinions and their pasts."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from doxasim.llm.meetings import Party, Situation
from doxasim.llm.scripts.script import Script
from doxasim.protocols import Protocol
from doxasim.records.answers import UNKNOWN

_FIRST = 30
# By `steps.Neighbourhood`: how many neighbours hold the caller's opinion, and how many its partner's.
_NEIGHBOURS = ((1, 3), (3, 1), (2, 2))


def parties(protocol: Protocol) -> int:
    """Count the agents in a cell: one for each seat, or just one where agents hold no opinion, as in a game."""
    return protocol.seats if protocol.memory.holds_opinion else 1


def are_listed(protocol: Protocol) -> bool:
    """Say whether a cell is a pair of opinions. Those are so few that the first round buys them all."""
    return parties(protocol) == 2


def from_opinions(script: Script, opinions: Sequence[int], neighbourhood: int) -> Situation | None:
    """Make the cell in which agents with these opinions meet, or return None if their meeting can move nobody."""
    if script.protocol.has_steps and opinions[0] == opinions[1]:
        return None
    counts = np.bincount(opinions, _NEIGHBOURS[neighbourhood], script.scale.size) if script.aware else None
    return Situation(tuple(map(Party, opinions)), None if counts is None else tuple(map(int, counts)))


def first_round(script: Script, repeats: int, seed: int) -> Counter[Situation]:
    """Choose the first meetings: `repeats` of each pair of opinions, or else one each of many sampled cells."""
    if not are_listed(script.protocol):
        return Counter(dict.fromkeys((holding(script, one) for one in script.spread(_FIRST * repeats, seed)), 1))
    classes, opinions = range(len(_NEIGHBOURS) if script.aware else 1), range(script.scale.size)
    every = (from_opinions(script, pair, around) for around, *pair in product(classes, opinions, opinions))
    return Counter(dict.fromkeys(filter(None, every), repeats))


def holding(script: Script, situation: Situation) -> Situation:
    """Return a situation's cell: the situation without its personas, which only a view's cell keeps."""
    return situation if script.protocol.seats == 1 else situation.with_personas([UNKNOWN] * len(situation.parties))


def asked_for(script: Script, cell: Situation) -> list[Situation]:
    """List the situations that are put to the model for one meeting of a cell.

    A lone agent without a persona is asked as each persona, since asking it once may tell all. Others draw theirs.
    """
    return script.for_each_persona(cell) if cell.personas == (UNKNOWN,) else [cell]


def coordinates(script: Script, cells: Sequence[Situation]) -> dict[str, Any]:
    """Label the cells along the dimension `cell`, with what a report can group them by."""
    labels = [script.label(cell).split("|")[UNKNOWN in cell.personas :] for cell in cells]
    named, opinions = {"cell": list(map("|".join, labels))}, np.array([cell.opinions for cell in cells])
    if opinions.shape[1] == 2:
        return named | {"cell_first": ("cell", opinions[:, 0]), "cell_second": ("cell", opinions[:, 1])}
    if opinions.shape[1] > 2:
        name, values = "Different opinions in the meeting", [len(set(row)) for row in opinions]
    elif cells[0].heard is None:
        name = "Disagreements in the player's memory"
        values = [sum(len(set(met)) > 1 for met in cell.parties[0].past) for cell in cells]
    else:
        name = "Neighbours that the agent reads, at least"
        values = [2 ** sum(cell.heard or ()).bit_length() // 2 for cell in cells]
    return named | {"cell_class": ("cell", values, {"long_name": name})}
