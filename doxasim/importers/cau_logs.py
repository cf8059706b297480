"""The `*.jsonl` logs of Cau et al.: a start state, then one debate a line. They are streamed, to save memory."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import BaseModel, Field, ValidationError

from doxasim import progress
from doxasim.errors import InputError
from doxasim.importers import copies
from doxasim.importers.cau import Opinion, conditions_in_name
from doxasim.importers.options import Graph, Options
from doxasim.importers.problems import first_problem
from doxasim.notices import Notice
from doxasim.protocols import MUTUAL, steps
from doxasim.records import chance, debates, ties
from doxasim.records.answers import UNKNOWN, Answers, Tallies
from doxasim.records.experiments import Roster, Run
from doxasim.scales.scale import DEBATE_SCALE


class _State(BaseModel):
    """A line of a log, of which only every agent's opinion is read."""

    status: dict[str, Opinion] = Field(min_length=2)

    def shares(self) -> NDArray:
        return np.bincount(list(self.status.values()), minlength=DEBATE_SCALE.size) / len(self.status)


class _Pair(BaseModel):
    discussant: str | int = ""
    opponent: str | int = ""
    discussant_opinion: Opinion
    opponent_opinion: Opinion


class _Debate(BaseModel):
    """A line of a log that holds a debate."""

    interacting_agents: _Pair
    opinion_variation_discussant: Literal[-1, 0, 1]
    opinion_variation_opponent: Literal[-1, 0, 1]
    iteration: int
    opponent_statement: Any = None
    discussant_answer: Any = None
    opponent_answer: Any = None

    def text_hash(self) -> int:
        """Return a checksum of the debate's three texts, by which copies and repeats are found."""
        return zlib.crc32(ascii((self.opponent_statement, self.discussant_answer, self.opponent_answer)).encode())

    def opinions(self) -> tuple[int, int, int, int]:
        """Return both agents' opinions before the debate, and then after it."""
        discussant, opponent = self.interacting_agents.discussant_opinion, self.interacting_agents.opponent_opinion
        after = discussant + self.opinion_variation_discussant, opponent + self.opinion_variation_opponent
        if min(after) < 0 or max(after) > DEBATE_SCALE.top:
            raise ValueError("a step leaves the scale")
        return discussant, opponent, *after


def read(path: Path, options: Options) -> list[Run]:
    """Read a log as one run, and keep only the counts of its debates and the opinion shares at each sweep."""
    rows: list[tuple[int, ...]] = []
    numbers = {"": UNKNOWN}
    shares: list[NDArray] = []
    agents, iteration, last, roster, tie = 0, None, "", None, None
    around = options.network and _neighbours(options.network)
    for number, line in _lines(path):
        try:
            if not agents:
                start = _State.model_validate_json(line).status
                agents = len(start)
                roster, tie = _society(options.network, start) if options.network else (None, None)
            else:
                debate = _Debate.model_validate_json(line)
                if debate.iteration != iteration:
                    if iteration is not None and debate.iteration != iteration + 1:
                        raise ValueError(f"iteration {debate.iteration} follows {iteration}; a log is one run")
                    # Only the state that ends a sweep is needed, and parsing the others is most of the work.
                    shares.append(_State.model_validate_json(last).shares())
                    iteration = debate.iteration
                place = _neighbourhood(around, debate.interacting_agents, last) if around else UNKNOWN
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
    table = np.array(rows)
    answers = Answers.listed(table[:, 0], table[:, 2:4], table[:, 4:6], table[:, 6:8], table[:, 1])
    texts, lines = table[:, 8], pd.DataFrame(index=table[:, 9])
    # A neighbourhood is worked out from the line before, so it may differ in a copy.
    copy = copies.among_answers(path, lines, 0 * texts, answers._replace(neighbourhood=0 * texts), texts)
    answers, conditions = answers.take(~copy), conditions_in_name(path.name) | {"agents": agents}
    if (answers.sweep == len(shares) - 1).sum() >= agents:
        shares.append(_State.model_validate_json(last).shares())
    shown, of_chance = chance.verdict(path.name, [chance.repeats(answers, texts[~copy])], [conditions | options.stated])
    off_rule = debates.classify(DEBATE_SCALE, answers.before, answers.after).notices(path.name)
    options.notices.extend(copies.dropped(path, lines.index[copy]) + off_rule + of_chance)
    tallies = Tallies(np.array(shares), "exact", moves=debates.from_answers(DEBATE_SCALE, answers))
    return [Run(path.stem, MUTUAL, DEBATE_SCALE, conditions | shown, tallies, roster=roster, ties=tie)]


def _society(graph: Graph, start: dict[str, int]) -> tuple[Roster, dict[str, NDArray]]:
    """Return the roster and the ties of a log that was run on this graph."""
    if strangers := sorted(set(start) ^ set(graph.names)):
        raise ValueError(f"{strangers[0]} is in only one of the log and the network")
    source, target = (pd.Index(graph.names).get_indexer(graph.edges.iloc[:, end]) for end in (0, 1))
    roster = Roster.numbered(np.array([start[name] for name in graph.names]), graph.group)
    return roster._replace(name=graph.names), ties.as_table(ties.Ties.from_ends(source, target, both_ways=True))


def _neighbours(graph: Graph) -> dict[str, set[str]]:
    around: dict[str, set[str]] = {name: set() for name in graph.names}
    for one, other, *_ in graph.edges.to_numpy().tolist():
        around[one].add(other)
        around[other].add(one)
    return around


def _neighbourhood(around: dict[str, set[str]], pair: _Pair, line_before: str) -> int:
    """Classify how the discussant's neighbours lean before the debate; refuse a pair with no tie."""
    names, state = around.get(str(pair.discussant), set()), _State.model_validate_json(line_before).status
    if str(pair.opponent) not in names or not names <= state.keys():
        raise ValueError(f"{pair.discussant} debates {pair.opponent}, so the network is not this log's")
    leaning = steps.leanings(DEBATE_SCALE)[pair.discussant_opinion, pair.opponent_opinion]
    return int(steps.neighbourhood_of(sum(leaning[state[name]] for name in names)))


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield the file's filled lines with their numbers, and show the progress."""
    with (
        path.open(encoding="utf-8-sig", errors="replace") as file,
        progress.task(f"Reading {path.name}", path.stat().st_size) as advance,
    ):
        for number, line in enumerate(file, start=1):
            advance(len(line))
            if line.strip():
                yield number, line
