"""`*.jsonl` logs: a start state, then one debate a line. Streamed, so memory does not grow with the text."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from doxasim import progress
from doxasim.errors import InputError
from doxasim.importers import copies
from doxasim.importers.cau_names import conditions_in_name
from doxasim.importers.options import Options
from doxasim.importers.problems import first_problem
from doxasim.notices import Notice
from doxasim.protocols import steps
from doxasim.records import chance, debates
from doxasim.records.meetings import Log
from doxasim.records.runs import DebateRun, Graph, NamedGraph
from doxasim.scales.scale import DEBATE_SCALE

_Opinion = Annotated[int, Field(ge=0, le=DEBATE_SCALE.top)]


class _State(BaseModel):
    status: dict[str, _Opinion] = Field(min_length=2)

    def shares(self) -> NDArray:
        return np.bincount(list(self.status.values()), minlength=DEBATE_SCALE.size) / len(self.status)


class _Pair(BaseModel):
    discussant: str | int = ""
    opponent: str | int = ""
    discussant_opinion: _Opinion
    opponent_opinion: _Opinion


class _Debate(BaseModel):
    interacting_agents: _Pair
    opinion_variation_discussant: Literal[-1, 0, 1]
    opinion_variation_opponent: Literal[-1, 0, 1]
    iteration: int
    opponent_statement: Any = None
    discussant_answer: Any = None
    opponent_answer: Any = None

    def text_hash(self) -> int:
        return zlib.crc32(ascii((self.opponent_statement, self.discussant_answer, self.opponent_answer)).encode())

    def opinions(self) -> tuple[int, int, int, int]:
        """Both agents' opinions before the debate, and then after it."""
        discussant, opponent = self.interacting_agents.discussant_opinion, self.interacting_agents.opponent_opinion
        after = discussant + self.opinion_variation_discussant, opponent + self.opinion_variation_opponent
        if min(after) < 0 or max(after) > DEBATE_SCALE.top:
            raise ValueError("a step leaves the scale")
        return discussant, opponent, *after


def read(path: Path, options: Options) -> list[DebateRun]:
    rows: list[tuple[int, ...]] = []
    numbers = {"": debates.UNKNOWN}
    shares: list[NDArray] = []
    agents, iteration, last, graph = 0, None, "", None
    around = options.graph and _neighbours(options.graph)
    for number, line in _lines(path):
        try:
            if not agents:
                start = _State.model_validate_json(line).status
                agents, graph = len(start), options.graph and _graph(options.graph, start)
            else:
                debate = _Debate.model_validate_json(line)
                if debate.iteration != iteration:
                    if iteration is not None and debate.iteration != iteration + 1:
                        raise ValueError(f"iteration {debate.iteration} follows {iteration}; a log is one run")
                    # Only the state that ends a sweep is needed, and parsing the others is most of the work.
                    shares.append(_State.model_validate_json(last).shares())
                    iteration = debate.iteration
                place = _neighbourhood(around, debate.interacting_agents, last) if around else debates.NO_NEIGHBOURHOOD
                names = debate.interacting_agents.discussant, debate.interacting_agents.opponent
                who = [numbers.setdefault(str(name), len(numbers)) for name in names]
                rows.append((len(shares) - 1, place, *who, *debate.opinions(), debate.text_hash(), number))
            last = line
        except ValueError as error:
            cut_off = isinstance(error, ValidationError) and error.errors()[0]["type"] == "json_invalid"
            if not (cut_off and rows and not line.endswith("\n")):
                raise InputError(f"{path}, line {number}: {first_problem(error)}.") from error
            text = f"{path.name}: the last line is cut off; the lines before it were read."
            options.notices.append(Notice("cut-off", text))
    if not rows:
        raise InputError(f"{path} holds no debates.")
    table = _once_each(path, np.array(rows), options)
    log, texts = Log(table[:, 0], table[:, 1], table[:, 2:4], table[:, 4:6], table[:, 6:8]), table[:, 8]
    if (log.sweep == len(shares) - 1).sum() >= agents:
        shares.append(_State.model_validate_json(last).shares())
    seen = debates.classify(DEBATE_SCALE, log.before, log.after)
    conditions = conditions_in_name(path.name) | {"agents": agents}
    options.notices.extend(seen.notices(path.name))
    repeats = [chance.Repeats.of(log, texts)]
    conditions |= chance.shown_by(repeats, [conditions | options.stated])
    options.notices.extend(chance.notices(path.name, repeats, [conditions | options.stated]))
    tally = debates.count(debates.rows(log.sweep, log.before, seen, log.neighbourhood, chance.repeated(log)))
    return [DebateRun(path.stem, conditions, "exact", np.array(shares), graph, tally=tally)]


def _once_each(path: Path, table: NDArray, options: Options) -> NDArray:
    """The debates without those that a resumed job logged twice. The last column has the numbers of their lines."""
    lines, who = pd.DataFrame(index=table[:, -1]), table[:, 2:4]
    turn = copies.hashed(table[:, 0], who[:, 0]) if (who != debates.UNKNOWN).all() else None
    situation, whole = copies.hashed(table[:, 0], table[:, 2:6]), copies.hashed(table[:, 0], table[:, 2:9])
    meetings = copies.Meetings(np.zeros(len(table), int), table[:, 0], copies.hashed(table[:, 2:6]), situation, whole)
    copy = copies.among_meetings(path, lines, meetings, turn)
    options.notices.extend(copies.dropped(path, lines.index[copy]))
    return table[~copy]


def _graph(named: NamedGraph, start: dict[str, int]) -> Graph:
    if strangers := sorted(set(start) ^ set(named.names)):
        raise ValueError(f"{strangers[0]} is in only one of the log and the network")
    return Graph(np.array(named.edges), named.group, np.array([start[name] for name in named.names]))


def _neighbours(graph: NamedGraph) -> dict[str, set[str]]:
    around: dict[str, set[str]] = {name: set() for name in graph.names}
    for one, other in np.take(graph.names, graph.edges).T.tolist():
        around[one].add(other)
        around[other].add(one)
    return around


def _neighbourhood(around: dict[str, set[str]], pair: _Pair, line_before: str) -> int:
    """From the state before the debate, which the line before it holds."""
    names, state = around.get(str(pair.discussant), set()), _State.model_validate_json(line_before).status
    if str(pair.opponent) not in names or not names <= state.keys():
        raise ValueError(f"{pair.discussant} debates {pair.opponent}, so the network is not this log's")
    leaning = steps.leanings(DEBATE_SCALE)[pair.discussant_opinion, pair.opponent_opinion]
    return int(steps.neighbourhood_of(sum(leaning[state[name]] for name in names)))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    with (
        path.open(encoding="utf-8-sig", errors="replace") as file,
        progress.task(f"Reading {path.name}", path.stat().st_size) as advance,
    ):
        for number, line in enumerate(file, start=1):
            advance(len(line))
            if line.strip():
                yield number, line
