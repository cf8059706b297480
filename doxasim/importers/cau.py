"""The JSON files of Cau et al., and the conditions that their names hold. `cau_logs` reads their logs.

`opinion_proba_results.json` says for each network run how often each pair of opinions ended in a step toward.
`*_shifts.json` lists labelled debates in time order, several runs end to end with nothing between them.
`agents_*.json` has each agent's name and start opinion.
"""

import json
import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, Field, StringConstraints, TypeAdapter, ValidationError

from doxasim.errors import InputError, require_count, require_memory
from doxasim.importers.options import Options
from doxasim.importers.problems import first_problem
from doxasim.notices import Notice
from doxasim.protocols import MUTUAL
from doxasim.records.answers import UNKNOWN, Tallies
from doxasim.records.chance import FROZEN
from doxasim.records.debates import CELL, ListedStep, count
from doxasim.records.run import Run
from doxasim.scales.scale import DEBATE_SCALE

Opinion = Annotated[int, Field(ge=0, le=DEBATE_SCALE.top)]

_NAME = re.compile(
    r"(?P<reverse>reverse_)?(?P<aware>opinion_distr_)?(?P<statement>theseus_[a-z]+)_(?P<model>[^_]+)"
    r"(?:_(?P<repeat>\d+))?(?:_(?P<start>polarized|unbalanced))?"
    r"(?:_PAH-min(?P<minority>[\d.]+)-h(?P<homophily>[\d.]+))?(?:_shifts)?"
)
_LINKS = 3
_AGENTS_ON_NETWORKS = 100
_AGENTS_FULLY_MIXED = 140
_LABELS = {"accept": ListedStep.LABEL_ACCEPT, "reject": ListedStep.LABEL_REJECT, "none": ListedStep.LABEL_NONE}
# Distances from the start distribution, in scale steps. A first sweep differs from another run's first
# sweep only by opponents' moves and missing rows; a population that has left is twice as far.
_AT_START = 0.15
_LEFT_START = 0.3
_BYTES_IN_MEMORY_PER_BYTE = 30


class _Conditions(BaseModel):
    prefix: str
    scenario: str
    model: str
    run_id: int
    min: float = Field(ge=0, le=1)
    h: float = Field(ge=0, le=1)


class _Cell(BaseModel):
    toward: int = Field(ge=0, lt=2**31)
    total: int = Field(ge=0, lt=2**31)


class _Entry(BaseModel):
    """One run in a file of counts: its conditions, and its counts by pair of opinions."""

    params: _Conditions
    probabilities: dict[Annotated[str, StringConstraints(pattern=r"^\([0-6], [0-6]\)$")], _Cell]


class _Agent(BaseModel):
    name: str | int
    status: float | str


def read(path: Path, options: Options) -> list[Run]:
    """Read a JSON file of Cau et al., which holds either a list of labelled debates or counts for each run."""
    require_memory(f"Reading {path}", path.stat().st_size * _BYTES_IN_MEMORY_PER_BYTE)
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not whole JSON: {error}.") from error
    reader, form = (_shifts, "a list of shifts") if isinstance(content, list) else (_counts, "toward counts")
    try:
        return reader(path, content, options)
    except ValidationError as error:
        raise InputError(f"{path} cannot be read as {form}: {first_problem(error)}.") from error


def read_agents(path: Path) -> list[tuple[str | int, float | str]]:
    """Read each agent's name and start opinion."""
    try:
        agents = TypeAdapter(list[_Agent]).validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise InputError(f"{path} cannot be read as a list of agents: {first_problem(error)}.") from error
    return [(agent.name, agent.status) for agent in agents]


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
    """Return the conditions that describe one of the authors' networks."""
    return {"minority": minority, "homophily": homophily, "links": _LINKS, "reverse": reverse}


def camp_shares(agents: int, minority: float, reverse: bool) -> NDArray:
    """Return the start of a network run: the majority at 6 and the minority at 0, or the reverse."""
    shares = np.zeros(DEBATE_SCALE.size)
    shares[-1 if reverse else 0] = round(minority * agents) / agents
    shares[0 if reverse else -1] = 1 - shares.sum()
    return shares


def _counts(path: Path, content: object, options: Options) -> list[Run]:
    """Make a run without a time axis from each entry of counts."""
    agents, runs = require_count("agents", options.stated.get("agents", _AGENTS_ON_NETWORKS), least=2), []
    for name, entry in TypeAdapter(dict[str, _Entry]).validate_python(content).items():
        rows = []
        for pair, cell in entry.probabilities.items():
            if cell.toward > cell.total:
                raise InputError(f"{path}: in {name}, {pair} has more steps toward than debates.")
            for step, number in (ListedStep.TOWARD, cell.toward), (ListedStep.NOT_TOWARD, cell.total - cell.toward):
                if number:
                    rows.append((UNKNOWN, int(pair[1]), int(pair[4]), step, ListedStep.UNLISTED, number))
        if not rows:
            options.notices.append(Notice("empty-run", f"{name} holds no debates and was left out."))
            continue
        tally = count(pd.DataFrame(rows, columns=["sweep", *CELL, "discussant_step", "opponent_step", "count"]))
        params, reverse = entry.params, "reverse" in entry.params.prefix
        stated: dict[str, Any] = {"model": params.model, "statement": params.scenario}
        stated |= {"aware": "opinion_distr" in params.prefix, "repeat": params.run_id, "agents": agents}
        stated |= {"chance": FROZEN} | network_conditions(params.min, params.h, reverse)
        tallies = Tallies(camp_shares(agents, params.min, reverse)[None], "average", moves=tally)
        runs.append(Run(name.removesuffix(".jsonl"), MUTUAL, DEBATE_SCALE, stated, tallies))
    return runs


def _shifts(path: Path, content: object, options: Options) -> list[Run]:
    """Part a list of labelled debates into its runs."""
    listed = TypeAdapter(list[tuple[Opinion, Opinion, Literal["accept", "reject", "none"]]]).validate_python(content)
    rows = pd.DataFrame(listed, columns=["discussant", "opponent", "label"])
    rows = rows.assign(discussant_step=rows["label"].map(_LABELS), opponent_step=ListedStep.UNLISTED)
    agents = require_count("agents", options.stated.get("agents", _AGENTS_FULLY_MIXED), least=2)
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
    """Return the first row of each concatenated run, found where the opinions jump back to the start distribution."""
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
    """Return the most likely row near `near` at which a new run begins, preferring a whole number of sweeps."""
    rows = np.arange(near - agents // 2, min(near + agents, len(ahead)))
    old, new = (np.log(shares + 1 / agents) for shares in (ahead[near - agents], ahead[0]))
    evidence_for_old = (old - new)[pairs[rows]].sum(axis=1)
    score = np.cumsum(evidence_for_old) - evidence_for_old
    score += np.log(10 * agents) * ((rows - previous) % agents == 0)
    return int(rows[score.argmax()])
