"""`*.jsonl` logs: a start state, then one debate a line. Streamed, so memory does not grow with the text."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from doxasim import progress
from doxasim.errors import InputError
from doxasim.records.debates import TALLY_KEYS, DebateRun, count
from doxasim.records.importers import steps
from doxasim.records.importers.cau_names import conditions_in_name
from doxasim.records.importers.options import Options
from doxasim.records.importers.problems import first_problem
from doxasim.records.scale import LEVELS, TOP

_Opinion = Annotated[int, Field(ge=0, le=TOP)]


class _State(BaseModel):
    status: dict[str, _Opinion] = Field(min_length=2)

    def shares(self) -> NDArray:
        return np.bincount(list(self.status.values()), minlength=LEVELS) / len(self.status)


class _Pair(BaseModel):
    discussant_opinion: _Opinion
    opponent_opinion: _Opinion


class _Debate(BaseModel):
    interacting_agents: _Pair
    opinion_variation_discussant: Literal[-1, 0, 1]
    opinion_variation_opponent: Literal[-1, 0, 1]
    iteration: int


def read(path: Path, options: Options) -> list[DebateRun]:
    tally: Counter[tuple[int, ...]] = Counter()
    oddities: Counter[str] = Counter()
    shares: list[NDArray] = []
    agents, iteration, last = 0, None, ""
    for number, line in _lines(path):
        try:
            if not agents:
                agents = len(_State.model_validate_json(line).status)
            else:
                debate = _Debate.model_validate_json(line)
                if debate.iteration != iteration:
                    if iteration is not None and debate.iteration != iteration + 1:
                        raise ValueError(f"iteration {debate.iteration} follows {iteration}; a log is one run")
                    # Only the state that ends a sweep is needed, and parsing the others is most of the work.
                    shares.append(_State.model_validate_json(last).shares())
                    iteration = debate.iteration
                pair = (debate.interacting_agents.discussant_opinion, debate.interacting_agents.opponent_opinion)
                moves = debate.opinion_variation_discussant, debate.opinion_variation_opponent
                tally[len(shares) - 1, *pair, *steps.classify(*pair, *moves, oddities)] += 1
            last = line
        except ValueError as error:
            cut_off = isinstance(error, ValidationError) and error.errors()[0]["type"] == "json_invalid"
            if not (cut_off and tally and not line.endswith("\n")):
                raise InputError(f"{path}, line {number}: {first_problem(error)}.") from error
            options.notices.append(f"{path.name}: the last line is cut off; the lines before it were read.")
    if not tally:
        raise InputError(f"{path} holds no debates.")
    rows = pd.DataFrame([(*key, number) for key, number in tally.items()], columns=[*TALLY_KEYS, "count"])
    if rows["count"][rows["sweep"] == len(shares) - 1].sum() >= agents:
        shares.append(_State.model_validate_json(last).shares())
    options.notices.extend(steps.notices(path.name, oddities))
    conditions = conditions_in_name(path.name) | {"agents": agents}
    return [DebateRun(path.stem, conditions, count(rows), "exact", np.array(shares))]


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with (
        path.open(encoding="utf-8-sig", errors="replace") as file,
        progress.task(f"Reading {path.name}", path.stat().st_size) as advance,
    ):
        for number, line in enumerate(file, start=1):
            advance(len(line))
            if line.strip():
                yield number, line
