"""Meetings of two agents, counted by their opinions and steps. Such a table of counts is a *tally*."""

from collections.abc import Mapping
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.notices import Notice
from doxasim.protocols import steps
from doxasim.records import chance
from doxasim.records.answers import UNKNOWN, Answers
from doxasim.scales.scale import Scale


class ListedStep(IntEnum):
    """What a source lists about one agent's step. The first three are `steps.STEPS`."""

    TOWARD = 0
    AWAY = 1
    STAYED = 2
    NOT_TOWARD = 3
    UNLISTED = 4
    LABEL_ACCEPT = 5
    LABEL_REJECT = 6
    LABEL_NONE = 7


CELL = ["discussant", "opponent"]
TALLY_KEYS = ["sweep", *CELL, "discussant_step", "opponent_step", "neighbourhood", "repeated"]
"""`repeated` is 1 for a debate of the same agents and opinions as an earlier one, and `UNKNOWN` without names."""
_COLUMNS = pd.Index([*TALLY_KEYS, "count"])


class Classified(NamedTuple):
    """Both agents' steps in each debate, and which debates broke the step rule. Each field is by debate."""

    discussant_step: NDArray
    opponent_step: NDArray
    equals_moved: NDArray
    """An agent moved although both held one opinion. This counts as no step."""
    unprovoked: NDArray
    """The opponent moved although the discussant cannot have rejected. This counts as no step."""

    def notices(self, source: str) -> list[Notice]:
        """Return notices that count the moves which the step rule does not allow."""
        counts = {
            "debates between equals moved an agent": self.equals_moved.sum(),
            "opponents moved without a reject": self.unprovoked.sum(),
        }
        return [
            Notice("off-rule-steps", f"{source}: {number:,} {what}, against the step rule; they count as no step.")
            for what, number in counts.items()
            if number
        ]


def classify(scale: Scale, before: NDArray, after: NDArray) -> Classified:
    """Classify both agents' steps from opinions by (debate, role). The opponent's `after` may be `UNKNOWN`."""
    discussant, opponent = before.T.astype(int)
    listed = after[:, 1] != UNKNOWN
    first = steps.seen_step(scale, discussant, opponent, after[:, 0])
    second = steps.seen_step(scale, opponent, discussant, np.where(listed, after[:, 1], opponent))

    equals_moved = (discussant == opponent) & ((first != ListedStep.STAYED) | (second != ListedStep.STAYED))
    first[equals_moved] = second[equals_moved] = ListedStep.STAYED

    no_room = steps.move(scale, discussant, opponent, -1) == discussant
    may_have_rejected = (first == ListedStep.AWAY) | ((first == ListedStep.STAYED) & no_room)
    unprovoked = (second != ListedStep.STAYED) & ~may_have_rejected
    second[unprovoked] = ListedStep.STAYED
    return Classified(first, np.where(listed, second, ListedStep.UNLISTED), equals_moved, unprovoked)


def count(columns: Mapping[str, Any]) -> pd.DataFrame:
    """Make a tally from columns of `TALLY_KEYS` with one row for each debate, or whose rows have a `count`."""
    given = {"neighbourhood": UNKNOWN, "repeated": UNKNOWN, "count": 1, **columns}
    *keys, counts = np.broadcast_arrays(*(np.asarray(given[name], np.int64) for name in _COLUMNS))
    return as_tally(summed(np.column_stack(keys), counts))


def summed(rows: NDArray, counts: NDArray) -> NDArray:
    """Return the distinct rows in order, each followed by the sum of its counts."""
    if len(rows) > 1:
        order = np.lexsort(rows.T[::-1])
        rows = rows[order]
        firsts = np.flatnonzero(np.append(True, (rows[1:] != rows[:-1]).any(axis=1)))
        rows, counts = rows[firsts], np.add.reduceat(counts[order], firsts)
    return np.concatenate([rows, counts[:, None]], axis=1)


def from_answers(scale: Scale, answers: Answers) -> pd.DataFrame:
    """Count meetings of two agents by their sweep, opinions, steps and neighbourhood."""
    answers = answers.take(answers.after[:, 0] != UNKNOWN)
    seen = classify(scale, answers.before, answers.after)
    repeated = chance.earlier(answers) >= 0 if answers.names_agents else UNKNOWN
    keys = answers.sweep, *answers.before.T, seen.discussant_step, seen.opponent_step, answers.neighbourhood, repeated
    return count(dict(zip(TALLY_KEYS, keys, strict=True)))


def as_tally(rows: NDArray) -> pd.DataFrame:
    """Name the columns of an array that holds `TALLY_KEYS` and a count."""
    return pd.DataFrame(rows, columns=_COLUMNS)


def to_answers(scale: Scale, tally: pd.DataFrame) -> Answers:
    """Expand a tally of observed steps into one row for each debate. The agents and their order stay unknown."""
    listed = tally.loc[tally.index.repeat(tally["count"])]
    before = listed[CELL].to_numpy()
    seen = listed[["discussant_step", "opponent_step"]].to_numpy()
    pull = (seen == ListedStep.TOWARD) * 1 - (seen == ListedStep.AWAY) * 1
    after = np.where(seen == ListedStep.UNLISTED, UNKNOWN, steps.move(scale, before, before[:, ::-1], pull))
    sweep, neighbourhood = listed[["sweep", "neighbourhood"]].to_numpy().T
    return Answers.listed(sweep, np.full_like(before, UNKNOWN), before, after, neighbourhood)


def counts_by(tally: pd.DataFrame, *keys: str) -> NDArray:
    """Return each distinct sweep, pair of opinions and `keys` in order, followed by its number of debates."""
    values = tally.to_numpy()
    return summed(values[:, [TALLY_KEYS.index(key) for key in ("sweep", *CELL, *keys)]], values[:, -1])


def listings(tally: pd.DataFrame) -> tuple[str, str]:
    """Return how fully a tally records each role's steps, as `Tallies.discussant_steps` and `opponent_steps`."""
    first, second = tally.to_numpy()[:, 3:5].max(axis=0, initial=0)
    vague = "toward only" if first == ListedStep.NOT_TOWARD else "labels"
    return (
        "observed" if first <= ListedStep.STAYED else vague,
        "unlisted" if second == ListedStep.UNLISTED else "observed",
    )
