"""Audits a fit on a fresh sample of the situations that its forecast visits, where whole runs would cost too much."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.llm.meetings import Situation
from doxasim.llm.scripts.script import Script
from doxasim.loop import audit
from doxasim.loop.question import Responder
from doxasim.loop.rounds import Round
from doxasim.loop.source import Allocation
from doxasim.loop.visits import sample
from doxasim.records.experiments import Run
from doxasim.validate.verdict import DOUBT, FAILS, PASSES, ROUGH

LEAST_MEETINGS = 20
# As multiples of the errors that the fit expects.
_ROUGH, _FAILS = 1.5, 3.0


class Finding(NamedTuple):
    """How far a fit was off in the sample, as a multiple of at least 1 of what it expected, and the verdict on that."""

    widening: float
    verdict: str
    reason: str


def drawn(last: Round, meetings: int, rng: np.random.Generator) -> Allocation:
    """Draw so many meetings by their cells' visits. A cell whose probabilities were read has no error to find."""
    cells = [cell for cell in last.visits if not (last.bought.is_read and cell in last.bought.meetings)]
    weight = np.array([last.visits[cell] for cell in cells])
    if not weight.any():
        return Counter()
    if last.bought.is_read:
        return Counter(cells[index] for index in sample(weight, meetings, rng)[0])
    counts = rng.multinomial(meetings, weight / weight.sum()).tolist()
    return +Counter[Situation](dict(zip(cells, counts, strict=True)))


def judged(script: Script, last: Round, asked: Allocation, scored: Sequence[tuple[Responder, Run]]) -> Finding:
    """Compare the answers in each run of the sample with the law that was fitted without them."""
    unread = sum(visits for cell, visits in last.visits.items() if cell not in last.bought.meetings)
    known = f"The loop had read the situations of {1 - unread / (last.visits.total() or 1):.1%} of the answers. "
    opening = known * last.bought.is_read
    if not scored:
        is_all = last.bought.is_read and not unread
        return Finding(1, PASSES if is_all else DOUBT, opening.strip() if is_all else "The audit has no answers.")
    parts = [_errors(script, law, run, last.bought.is_read) for law, run in scored]
    error, noise, variance = (np.concatenate(columns) for columns in zip(*parts, strict=True))
    # What chance could add to the errors is no reason to widen.
    excess = (error - noise).sum() - np.sqrt(2 * (noise**2).sum())
    widening = float(np.sqrt(max(1, excess / max(variance.sum(), 1e-9))))
    sampled = f"In a fresh sample of {asked.total():,} {'others' if opening else 'meetings'} that the forecast visits"
    reason = f"{opening}{sampled}, the law's errors were no larger than it expected."
    if widening > 1:
        reason = f"{opening}{sampled}, the law's errors were {widening:.2f} times what it expected."
        reason += " The interval is that much wider."
    if widening > _ROUGH:
        return Finding(widening, FAILS if widening > _FAILS else ROUGH, reason)
    is_few = asked.total() < LEAST_MEETINGS and not (last.bought.is_read and len(asked) == _unread(last))
    return Finding(widening, DOUBT if is_few else PASSES, reason + f" A pass needs {LEAST_MEETINGS} meetings." * is_few)


def _unread(last: Round) -> int:
    return sum(visits > 0 and cell not in last.bought.meetings for cell, visits in last.visits.items())


def _errors(script: Script, law: Responder, run: Run, is_read: bool) -> tuple[NDArray, NDArray, NDArray]:
    """Return for each distinct situation its squared error, what chance adds to that, and the law's own variance."""
    answers, expected = audit.expectations(script, law, [run])
    grid, given = law.rule.grid, answers.evidence & np.isfinite(expected[0, ..., 0])
    real = (
        answers.chances[given] if is_read and answers.chances is not None else np.eye(grid.size)[answers.after[given]]
    )
    real, expected = grid.coarse(real), grid.coarse(expected[:, given])
    if grid.scale.ordered:
        real, expected = real.cumsum(axis=-1), expected.cumsum(axis=-1)
    mean = expected.mean(axis=0)
    rows = pd.DataFrame(np.hstack([real - mean, mean * (1 - mean), expected.var(axis=0)]))
    alike = rows.groupby(np.unique(mean.round(6), axis=0, return_inverse=True)[1].ravel())
    (gap, chance, variance), times = np.split(alike.mean().to_numpy(), 3, axis=1), alike.size().to_numpy()
    return times * (gap**2).sum(axis=1), (chance - variance).sum(axis=1) * (not is_read), times * variance.sum(axis=1)
