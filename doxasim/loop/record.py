"""`rounds.json`: the loop's rounds so far, and the one that it planned last, so that a rerun pays for nothing twice."""

import logging
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from doxasim.errors import InputError
from doxasim.loop import cells
from doxasim.loop.rounds import Loop, Round
from doxasim.loop.source import Allocation, Spending
from doxasim.records import files


class Entry(BaseModel):
    """One finished round. The cells are those of the first round, and then those that each round `added`."""

    meetings: list[int]
    spent: Spending
    mean: float
    low: float
    high: float
    added: list[str] = []
    sample: dict[str, int] | None = None
    """The meetings of each cell in the audit of this round's fit, once that has been drawn."""


class _Content(BaseModel):
    format_version: int = files.FORMAT_VERSION
    question: dict[str, Any]
    rounds: list[Entry] = []
    planned: list[int] | None = None


class RoundsFile:
    """The loop's finished rounds and its planned one, saved to `rounds.json` at every change."""

    def __init__(self, loop: Loop, question: Mapping[str, Any]) -> None:
        """`question` is what may not change when the loop is resumed."""
        self._path = path = loop.source.folder / "rounds.json"
        self._script, kept = loop.script, _Content(question=dict(question))
        self.last: Round | None = None
        try:
            kept = _Content.model_validate_json(path.read_bytes()) if path.exists() else kept
        except ValidationError as error:
            raise InputError(f"{path} is damaged. Delete it to plan again; finished calls are kept.") from error
        if kept.format_version > files.FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer doxasim. Upgrade doxasim.")
        if changed := [key for key in question if kept.question.get(key) != question[key]]:
            raise InputError(f"{path.parent} holds a loop with another {changed[0]}. Use a new folder.")
        self._question, self.rounds = kept.question, kept.rounds
        added = (loop.script.from_label(label) for entry in self.rounds for label in entry.added)
        self.cells = [*loop.first, *(cells.holding(loop.script, situation) for situation in added)]
        self.planned = self.by_cell(kept.planned) if kept.planned else None

    def by_cell(self, meetings: list[int]) -> Allocation:
        """Turn a list of meeting counts, in the order of `cells`, into a count for each cell."""
        return +Counter(dict(zip(self.cells, meetings, strict=False)))

    def plan(self, wanted: Allocation | None) -> None:
        """Write down the round that is about to be paid for, or that there is none."""
        known, self.planned = set(self.cells), wanted
        for cell in wanted or ():
            if cell not in known:
                self.cells.append(cell)
                self.rounds[-1].added.append(self._script.label(cell))
        planned = None if wanted is None else [wanted[cell] for cell in self.cells]
        with files.atomic(self._path) as scratch:
            scratch.write_text(_Content(question=self._question, rounds=self.rounds, planned=planned).model_dump_json())

    def sample(self, draw: Callable[[], Allocation]) -> Allocation:
        """Return the sample that audits the last round. It is drawn, and written down, only once."""
        last = self.rounds[-1]
        if last.sample is None:
            last.sample = {self._script.label(cell): meetings for cell, meetings in draw().items()}
            self.plan(self.planned)
        return Counter({cells.holding(self._script, self._script.from_label(x)): n for x, n in last.sample.items()})

    def including(self, done: Round) -> list[Entry]:
        """Return the rounds with `done` appended or, if it has the last round's meetings, with that updated."""
        answer = done.answer._asdict()
        if self.rounds and self.by_cell(self.rounds[-1].meetings) == done.bought.meetings:
            return [*self.rounds[:-1], Entry(**self.rounds[-1].model_dump() | answer)]
        meetings = [done.bought.meetings[cell] for cell in self.cells]
        return [*self.rounds, Entry(meetings=meetings, spent=done.spent, **answer)]

    def add(self, done: Round) -> None:
        """Write down a finished round, and tell the user of its answer."""
        self.rounds, self.last = self.including(done), done
        self.plan(None)
        answer = "{:.3f} ({:.3f} to {:.3f})".format(*done.answer[:3])
        logging.getLogger("doxasim").warning(f"Round {len(self.rounds)}, {done.spent.calls:,.0f} calls: {answer}")
