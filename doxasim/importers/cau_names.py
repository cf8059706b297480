"""The conditions that Cau et al. put in their file names."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doxasim.records.chance import FROZEN
from doxasim.scales.scale import DEBATE_SCALE

_NAME = re.compile(
    r"(?P<reverse>reverse_)?(?P<aware>opinion_distr_)?(?P<statement>theseus_[a-z]+)_(?P<model>[^_]+)"
    r"(?:_(?P<repeat>\d+))?(?:_(?P<start>polarized|unbalanced))?"
    r"(?:_PAH-min(?P<minority>[\d.]+)-h(?P<homophily>[\d.]+))?(?:_shifts)?"
)
_LINKS = 3


def conditions_in_name(name: str) -> dict[str, Any]:
    """Return the conditions in a file's name, or none if the name does not follow the authors' pattern."""
    found = _NAME.fullmatch(Path(name).stem)
    if not found:
        return {}
    conditions = {"model": found["model"], "statement": found["statement"], "aware": bool(found["aware"])}
    # Their code fixes the LLM's seed, and its prompts hold the agents' names.
    conditions["chance"] = FROZEN
    if found["repeat"]:
        conditions["repeat"] = int(found["repeat"])
    if not found["minority"]:
        return conditions | {"start": found["start"] or "balanced"}
    network = network_conditions(float(found["minority"]), float(found["homophily"]), bool(found["reverse"]))
    return conditions | network


def network_conditions(minority: float, homophily: float, reverse: bool) -> dict[str, Any]:
    return {"minority": minority, "homophily": homophily, "links": _LINKS, "reverse": reverse}


def camp_shares(agents: int, minority: float, reverse: bool) -> NDArray:
    """Return the start of a network run: the majority at 6 and the minority at 0, or the reverse."""
    shares = np.zeros(DEBATE_SCALE.size)
    shares[-1 if reverse else 0] = round(minority * agents) / agents
    shares[0 if reverse else -1] = 1 - shares.sum()
    return shares
