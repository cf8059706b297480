"""Starting the loop from an earlier fit, under any law.

The fit stands in as *imagined* meetings, which are drawn from it and fitted beside the real ones. Each cell gets as
many as would leave a law about as sure of that cell as the earlier fit is.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import cycle
from typing import Self

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.laws.discussions import free_runs, starts
from doxasim.llm import planning
from doxasim.llm.meetings import Meeting, Situation
from doxasim.llm.scripts.script import Script
from doxasim.loop import cells, chances
from doxasim.loop.question import Question, Responder
from doxasim.notices import Notice
from doxasim.records import files, identity
from doxasim.records.answers import UNKNOWN, Probes
from doxasim.records.experiments import Experiment, Run

_DRAWS, _SPREAD = 100, 30
# The earlier fit may be of another model, so real meetings must be able to outweigh it.
_MOST_OF_A_CELL, _MOST_IN_ALL = 100, 4000


@dataclass(frozen=True)
class Start:
    """What the loop knows before its first call. By default that is nothing."""

    fit: Fit | None = None
    imagined: Sequence[Run] = ()
    worth: Counter[Situation] = field(default_factory=Counter)
    """The imagined meetings of each cell."""

    @classmethod
    def from_fit(cls, fit: Fit, script: Script, question: Question, wordings: Sequence[str], seed: int) -> Self:
        """Simulate meetings that carry about as much information as the fit, spread evenly over the wordings."""
        rng, chosen = np.random.default_rng(seed), list(cells.first_round(script, _SPREAD, seed))
        law = question.responder(fit, {"topic": script.topic.name}).first(min(fit.size, _DRAWS))
        counts = (_worth(chances.features(law, chosen)) + rng.random(len(chosen))).astype(int)
        worth = +Counter(dict(zip(chosen, counts.tolist(), strict=True)))
        meetings = [imagined(script, cell, wording, rng) for cell, wording in zip(worth.elements(), cycle(wordings))]
        if not meetings:
            return cls(fit)
        draw(meetings, fit, law, script)
        return cls(fit, script.record(planning.in_batches(script, meetings)).data.listed, worth)

    def beside(self, bought: Experiment) -> Experiment:
        """Return the real data plus the simulated runs, which take the conditions that all real runs share."""
        if not self.imagined:
            return bought
        first, *others = (run.conditions for run in bought.listed)
        shared = {key: value for key, value in first.items() if all(other.get(key) == value for other in others)}
        runs = [replace(run, name=f"imagined {run.name}", conditions=shared | run.conditions) for run in self.imagined]
        return bought.with_runs([*bought.listed, *runs])

    def noted_in(self, fit: Fit) -> Fit:
        """Record in a later fit that it rests on this start, so that no validation scores it on the start's data."""
        if self.fit is not None:
            fit.tree["other_units"] = identity.to_dataset(self.fit.known)
            text = f"Beside the real meetings, this fit rests on {self.worth.total():,} drawn from start_from."
            files.put_notices(fit.tree, [*fit.notices, Notice("imagined-meetings", text)])
        return fit


def _worth(drawn: NDArray) -> NDArray:
    """Estimate each cell's effective sample size from posterior draws of its chances (draw, cell, chance)."""
    mean = drawn.mean(axis=0)
    variance = drawn.var(axis=0).sum(axis=-1) + 1e-9
    alone = np.maximum((mean * (1 - mean)).sum(axis=-1) / variance - 1, 0)
    # Under a law of few parameters all cells err together, and a meeting in one tells as much about the others.
    errors = (drawn - mean) / np.sqrt(variance)[:, None]
    products = np.einsum("dcf,ecf->dec", errors, errors, optimize=True)[np.triu_indices(len(drawn), 1)]
    together = (products.sum(axis=1) ** 2).mean() / ((products**2).sum(axis=1).mean() + 1e-9)
    worth = np.minimum(alone / max(together, 1), _MOST_OF_A_CELL)
    return worth * _MOST_IN_ALL / max(worth.sum(), _MOST_IN_ALL)


def imagined(
    script: Script, cell: Situation, wording: str, rng: np.random.Generator, is_anyone: bool = True
) -> Meeting:
    """Make a meeting in this cell that is yet to be drawn. If its agents are anyone, they get personas at random."""
    situation = cell.with_personas(rng.choice(script.personas.table.rows, len(cell.parties))) if is_anyone else cell
    return Meeting("", situation, wording=wording, decisions=np.full((2, 3), np.nan))


def draw(
    meetings: Sequence[Meeting],
    fit: Fit,
    law: Responder,
    script: Script,
    rng: np.random.Generator | None = None,
    is_read: bool = False,
) -> None:
    """Draw each mover's answer in turn from the law's mean chances, which a meeting keeps if it `is_read`.

    Without `rng` the answers cover each cell's chances evenly, and so add little noise.
    """
    if script.protocol.memory.lasts_rounds:
        _draw_discussions(meetings, fit, script, int(rng.integers(2**31)) if rng else 0)
        return
    chosen = [meeting.situation for meeting in meetings]
    answers = np.array([np.resize(situation.opinions, script.protocol.seats) for situation in chosen])
    for seat in script.protocol.mover_seats[: len(chosen[0].parties)]:
        stated = chances.in_cells(law, chosen, answers.clip(0))[:, :, seat].mean(axis=0)
        below = stated.cumsum(axis=-1)
        luck = rng.random(len(chosen)) if rng else np.arange(len(chosen)) * np.pi ** (seat / 2 + 0.5) % 1
        answers[:, seat] = np.where(np.isnan(below[:, 0]), UNKNOWN, (below[:, :-1] <= luck[:, None]).sum(axis=1))
    for meeting, after, own in zip(meetings, answers.tolist(), stated, strict=True):
        meeting.after, meeting.chances = tuple(after[: len(meeting.situation.parties)]), own[None] if is_read else None


def _draw_discussions(meetings: Sequence[Meeting], fit: Fit, script: Script, seed: int) -> None:
    """Fill in each discussion's opinions, round by round, from free runs of the fit."""
    size, grid = script.scale.size, fit.grid
    opening = starts.every_pair(fit.constants, grid, starts.Subject(script.topic.name), _MOST_OF_A_CELL, seed)
    drawn = grid.from_axis(np.array(list(free_runs.from_openings(fit, opening, script.rounds, Draws(_DRAWS, seed)))))
    drawn = drawn.reshape(_DRAWS, size, size, _MOST_OF_A_CELL, *drawn.shape[2:])
    for number, meeting in enumerate(meetings):
        opinions = drawn[number % _DRAWS, *meeting.situation.opinions, number % _MOST_OF_A_CELL]
        meeting.after, meeting.course = meeting.situation.opinions, Probes(opinions, np.nan * opinions)
