"""Whether a meeting that is held again has new luck, and the test of that in data that name their agents.

Under *fresh* chance it has. Under *frozen* chance the same agents at the same opinions give the same meeting every
time, as they do when an LLM's seed is fixed or its replies are cached.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.libraries import stats
from doxasim.notices import Notice
from doxasim.records import conditions
from doxasim.records.answers import Answers

FRESH, FROZEN = CHANCES = ("fresh", "frozen")
_FALSE_ALARMS = 0.01
_BEYOND_DOUBT = 1e-6


def from_conditions(stated: Mapping[Any, Any]) -> str:
    """Return `FROZEN` if a run's conditions or a result's attributes say chance=frozen, and otherwise `FRESH`."""
    return FROZEN if str(stated.get("chance")).lower() == FROZEN else FRESH


def earlier(answers: Answers) -> NDArray:
    """Return for each meeting the index of the last one with the same agents and situation, or -1 if unknown."""
    if not answers.names_agents:
        return np.full(len(answers.sweep), -1)
    heard = [] if answers.heard is None else [np.nan_to_num(answers.heard)]
    situation = _numbered(answers.agent, answers.before, answers.neighbourhood, *heard)
    order, last = np.argsort(situation, kind="stable"), np.full(len(situation), -1)
    again = np.diff(situation[order]) == 0
    last[order[1:][again]] = order[:-1][again]
    return last


class Repeats(NamedTuple):
    """Counts of the meetings that repeat an earlier one and could have gone otherwise."""

    number: int = 0
    alike: int = 0
    """How many of them went as the earlier one did."""
    expected: float = 0.0
    """How many would under fresh chance."""

    @property
    def p_value(self) -> float:
        """The binomial p-value of `alike` under fresh chance. It is conservative for unequal rates (Hoeffding)."""
        return float(stats.binom.sf(self.alike - 1, self.number, self.expected / self.number)) if self.number else 1.0


def repeats(answers: Answers, texts: NDArray | None = None) -> Repeats:
    """Count one run's repeated meetings. `texts` has what was said in each meeting, or a number that stands for it."""
    if len(answers.sweep) < 2 or (last := earlier(answers)).max() < 0:
        return Repeats()
    again, before = np.flatnonzero(last >= 0), last[last >= 0]
    cell = _numbered(answers.before, answers.neighbourhood)
    result = _numbered(cell, answers.after)
    if texts is not None:
        said = _numbered(cell, pd.factorize(texts)[0])
        recurs = said[again] == said[before]
        # Texts that never recur may hold a time or a number. One that recurs with another outcome is a template.
        if recurs.any() and (result[again] == result[before])[recurs].all():
            result = _numbered(result, said)
    # Under fresh chance, a repeat is like any other meeting of its cell.
    by_luck = (np.bincount(result)[result[before]] - 1) / (np.bincount(cell)[cell[before]] - 1)
    alike, telling = result[again] == result[before], by_luck < 1
    return Repeats(int(telling.sum()), int(alike[telling].sum()), float(by_luck[telling].sum()))


def _numbered(*columns: NDArray) -> NDArray:
    """Return one number for each distinct row."""
    rows = np.ascontiguousarray(np.column_stack(columns))
    return np.unique(rows.view(f"V{rows.itemsize * rows.shape[1]}").ravel(), return_inverse=True)[1]


def verdict(source: str, by_run: list[Repeats], stated: list[dict[str, Any]]) -> tuple[dict[str, str], list[Notice]]:
    """Test whether repeated meetings had identical outcomes, and compare that with each run's stated `chance`.

    Return the condition chance=frozen if no run states its chance and the data prove it, and any notices.
    """
    found, notices = Repeats(*map(sum, zip(*by_run, strict=True))), []
    is_unstated = all(own.get("chance") is None for own in stated)
    shown = {"chance": FROZEN} if is_unstated and found.alike == found.number and found.p_value < _BEYOND_DOUBT else {}
    for kind in CHANCES:
        if runs := [
            (counts, own) for counts, own in zip(by_run, stated, strict=True) if from_conditions(own | shown) == kind
        ]:
            # Agents who see their neighbours are in a new situation whenever one of those has moved.
            aware = any(conditions.show(own.get("aware")) == "true" for _, own in runs)
            notices += _notices(source, [counts for counts, _ in runs], kind == FROZEN, aware)
    return shown, notices


def _notices(source: str, by_run: list[Repeats], frozen: bool, aware: bool) -> list[Notice]:
    """Return a notice if the outcomes of repeated meetings confirm frozen chance, or contradict the stated kind."""
    found = Repeats(*map(sum, zip(*by_run, strict=True)))
    counted = f"{source}: {found.alike:,} of {found.number:,} repeated meetings went just as the last one did"
    wholly = sum(run.alike == run.number and run.p_value < _FALSE_ALARMS / len(by_run) for run in by_run)
    if wholly and found.alike < found.number and not aware:
        text = (
            f"{counted}, but in {wholly:,} of {len(by_run):,} runs all did. So chance was frozen in only some runs. "
            "Give the table a column `chance` that says fresh or frozen for each."
        )
        return [Notice("partly-frozen", text)]
    if frozen and found.alike < found.number and not aware:
        text = f"{counted}, but under frozen chance all would. If the seed was not fixed, use --set chance=fresh."
        return [Notice("chance-not-frozen", text)]
    if found.p_value >= _FALSE_ALARMS:
        return []
    text = f"{counted}, where fresh chance gives about {found.expected:,.1f}. "
    if frozen:
        return [Notice("frozen-as-stated", f"{text}So chance was frozen, as these data record.")]
    if found.alike == found.number:
        text += "So chance was frozen, as by a fixed seed or cached replies. Record that with --set chance=frozen."
    else:
        text += (
            "Either agents differ in lasting ways, or chance was frozen while their prompts stayed the same. "
            "Record the latter with --set chance=frozen."
        )
    return [Notice("frozen-chance", text)]
