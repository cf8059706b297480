"""`opinion_proba_results.json`: for each network run, how often each pair ended in a step toward."""

from pathlib import Path
from typing import Annotated

import pandas as pd
from pydantic import BaseModel, Field, StringConstraints, TypeAdapter

from doxasim.errors import InputError, require_count
from doxasim.importers.cau_names import camp_shares, network_conditions
from doxasim.importers.options import Options
from doxasim.notices import Notice
from doxasim.protocols import MUTUAL
from doxasim.records.answers import Tallies
from doxasim.records.chance import FROZEN
from doxasim.records.debates import CELL, NO_SWEEP, Seen, count
from doxasim.records.experiments import Run
from doxasim.scales.scale import DEBATE_SCALE

_AGENTS = 100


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
    params: _Conditions
    probabilities: dict[Annotated[str, StringConstraints(pattern=r"^\([0-6], [0-6]\)$")], _Cell]


def read(path: Path, content: object, options: Options) -> list[Run]:
    runs = []
    for name, entry in TypeAdapter(dict[str, _Entry]).validate_python(content).items():
        rows = []
        for pair, cell in entry.probabilities.items():
            if cell.toward > cell.total:
                raise InputError(f"{path}: in {name}, {pair} has more steps toward than debates.")
            for step, number in (Seen.TOWARD, cell.toward), (Seen.NOT_TOWARD, cell.total - cell.toward):
                if number:
                    rows.append((NO_SWEEP, int(pair[1]), int(pair[4]), step, Seen.UNLISTED, number))
        if rows:
            tally = count(pd.DataFrame(rows, columns=["sweep", *CELL, "discussant_step", "opponent_step", "count"]))
            runs.append(_run(name.removesuffix(".jsonl"), entry.params, tally, options))
        else:
            options.notices.append(Notice("empty-run", f"{name} holds no debates and was left out."))
    return runs


def _run(name: str, params: _Conditions, tally: pd.DataFrame, options: Options) -> Run:
    agents = require_count("agents", options.stated.get("agents", _AGENTS), least=2)
    reverse = "reverse" in params.prefix
    conditions = {
        "model": params.model,
        "statement": params.scenario,
        "aware": "opinion_distr" in params.prefix,
        "repeat": params.run_id,
        "agents": agents,
        "chance": FROZEN,
        **network_conditions(params.min, params.h, reverse),
    }
    start = camp_shares(agents, params.min, reverse)
    return Run(name, MUTUAL, DEBATE_SCALE, conditions, Tallies(start[None], "average", moves=tally))
