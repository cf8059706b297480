"""Where a fit is off on runs that it never saw, and what to collect about it."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.laws import situations
from doxasim.libraries import stats
from doxasim.llm.scripts.script import Script
from doxasim.loop import chances
from doxasim.loop.question import Responder
from doxasim.records.answers import UNKNOWN, Answers
from doxasim.records.experiments import Run

_OFF = 2.5
_MOST_NAMED = 5


def table(script: Script, law: Responder, runs: Sequence[Run]) -> pd.DataFrame:
    """Compare how often real agents moved up, down or to each choice with what the law expects of them.

    Meetings are pooled by the opinions that their agents came with, and `z` is the gap as a normal score.
    """
    grid, (answers, expected) = law.rule.grid, expectations(script, law, runs)
    labels, rows = np.array([*script.scale.labels, "any"]), []
    names = np.array(list(map(",".join, labels[np.where(answers.before < 0, UNKNOWN, grid.stance_of(answers.before))])))
    for role, seat in zip(script.protocol.movers, script.protocol.mover_seats, strict=True):
        shift = np.arange(grid.size) - answers.before[:, [seat]]
        moves = {"move up": 2 * shift >= grid.per_step, "move down": -2 * shift >= grid.per_step}
        if not (script.scale.ordered and script.protocol.memory.holds_opinion):
            moves = {f"answer {label}": 0 * shift + range(grid.size) == x for x, label in enumerate(labels[:-1])}
        for (move, is_move), name in product(moves.items(), np.unique(names)):
            own = answers.evidence[:, seat] & (names == name)
            if (chance := (expected[:, own, seat] * is_move[own]).sum(axis=-1).clip(0, 1)).any():
                real = is_move[own, answers.after[own, seat]]
                # Most cells meet once or twice, where only the exact tail tells a surprise from chance.
                below = stats.binom.cdf([[real.sum() - 1], [real.sum()]], len(real), chance.mean(axis=1)).mean()
                z = stats.norm.ppf(below.clip(1e-9, 1 - 1e-9))
                rows.append((name, f"the {role}'s {move}", len(real), real.mean(), float(chance.mean()), z))
    return pd.DataFrame(rows, columns=["cell", "measure", "meetings", "real", "expected", "z"])


def expectations(script: Script, law: Responder, runs: Sequence[Run]) -> tuple[Answers, NDArray]:
    """Return the runs' answers, and the chances that the law gives them by (draw, meeting, seat, point)."""
    runs, traits = list(map(_as_meetings, runs)), script.personas.traits
    numbers = {tuple(row): number for number, row in enumerate(traits.to_numpy())}
    personas = [numbers.get(tuple(row), 0) for row in situations.agents_in(runs).reindex(columns=traits.columns).values]
    return situations.joined_answers(runs), chances.in_runs(law, runs, np.array(personas))


def _as_meetings(run: Run) -> Run:
    """Make the rounds of a discussion one meeting, from the assigned stances to the end. Other runs pass through."""
    if run.probes is None or run.answers is None or run.roster is None:
        return run
    whole = run.answers.take(slice(-1, None))._replace(before=run.roster.start[None] * run.grid.per_step)
    return replace(run, answers=whole)


def advice(compared: pd.DataFrame) -> str:
    """Say which rows of the audit's table are clearly off, and what to collect about them."""
    off = compared if compared.empty else compared[compared["z"].abs() > _OFF].sort_values("z", key=abs)[::-1]
    if off.empty:
        return (
            "No single transition is clearly off, so the cause may be chance or something that the law lacks. A larger "
            "budget helps if the answer still moves from round to round, and a larger [audit] tells more."
        )
    off = off.head(_MOST_NAMED)
    named = "; ".join(
        f"{row.measure} in ({row.cell}) is {row.real:.2f}, not {row.expected:.2f}" for row in off.itertuples()
    )
    return f"In the audit, {named}. Collect more in the cells {' '.join(f'({cell})' for cell in off['cell'].unique())}."
