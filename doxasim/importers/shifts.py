"""`*_shifts.json`: labelled debates in time order, several runs end to end with nothing between them."""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter

from doxasim.errors import InputError, require_count
from doxasim.importers.cau_names import conditions_in_name
from doxasim.importers.options import Options
from doxasim.notices import Notice
from doxasim.protocols import MUTUAL
from doxasim.records.answers import Tallies
from doxasim.records.chance import FROZEN
from doxasim.records.debates import Seen, count
from doxasim.records.experiments import Run
from doxasim.scales.scale import DEBATE_SCALE

_AGENTS = 140
_LABELS = {"accept": Seen.LABEL_ACCEPT, "reject": Seen.LABEL_REJECT, "none": Seen.LABEL_NONE}
_Opinion = Annotated[int, Field(ge=0, le=DEBATE_SCALE.top)]
_ROWS = TypeAdapter(list[tuple[_Opinion, _Opinion, Literal["accept", "reject", "none"]]])

# Distances from the start distribution, in scale steps. A first sweep differs from another run's first
# sweep only by opponents' moves and missing rows; a population that has left is twice as far.
_AT_START = 0.15
_LEFT_START = 0.3


def read(path: Path, content: object, options: Options) -> list[Run]:
    rows = pd.DataFrame(_ROWS.validate_python(content), columns=["discussant", "opponent", "label"])
    rows = rows.assign(discussant_step=rows["label"].map(_LABELS), opponent_step=Seen.UNLISTED)
    agents = require_count("agents", options.stated.get("agents", _AGENTS), least=2)
    if len(rows) < agents:
        raise InputError(
            f"{path} has {len(rows)} debates, less than one sweep of {agents} agents. "
            "State another population with --set agents=N."
        )
    stem = path.stem.removesuffix("_shifts")
    starts = run_starts(rows[["discussant", "opponent"]].to_numpy(), agents)
    runs = []
    for repeat, (begin, end) in enumerate(pairwise([*starts, len(rows)])):
        name, length = f"{stem}_{repeat}", end - begin
        tally = count(rows[begin:end].assign(sweep=np.arange(length) // agents))
        if length % agents:
            text = (
                f"{name} has {length:,} debates, not a whole number of sweeps of {agents}: it is cut short "
                "or lacks rows, so its sweeps are approximate."
            )
            options.notices.append(Notice("uneven-sweeps", text))
        conditions = conditions_in_name(path.name) | {"repeat": repeat, "agents": agents, "chance": FROZEN}
        discussants = rows["discussant"].to_numpy()[begin : end - length % agents].reshape(-1, agents)
        shares = np.eye(DEBATE_SCALE.size)[discussants].sum(axis=1) / agents
        runs.append(Run(name, MUTUAL, DEBATE_SCALE, conditions, Tallies(shares, "discussants", moves=tally)))
    return runs


def run_starts(pairs: NDArray, agents: int) -> list[int]:
    """Find the rows at which the population jumps back to the first sweep's distribution."""
    running = np.cumsum(np.vstack([np.zeros(DEBATE_SCALE.size), np.eye(DEBATE_SCALE.size)[pairs[:, 0]]]), axis=0)
    ahead = (running[agents:] - running[:-agents]) / agents
    from_start = DEBATE_SCALE.distance(ahead, ahead[0])
    starts, row = [0], 2 * agents
    while row < len(ahead):
        if from_start[row] < _AT_START and from_start[row - agents] > _LEFT_START:
            starts.append(_place_jump(pairs, ahead, row, starts[-1], agents))
            row = starts[-1] + 2 * agents
        else:
            row += 1
    return starts


def _place_jump(pairs: NDArray, ahead: NDArray, near: int, previous: int, agents: int) -> int:
    """Find the row that best divides the old population from the start, preferring a whole number of sweeps."""
    rows = np.arange(near - agents // 2, min(near + agents, len(ahead)))
    old, new = (np.log(shares + 1 / agents) for shares in (ahead[near - agents], ahead[0]))
    evidence_for_old = (old - new)[pairs[rows]].sum(axis=1)
    score = np.cumsum(evidence_for_old) - evidence_for_old
    score += np.log(10 * agents) * ((rows - previous) % agents == 0)
    return int(rows[score.argmax()])
