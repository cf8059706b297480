"""The single answers in runs of the view protocol, with what each agent saw, for any law that is fitted to them."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim.laws import listed_moves
from doxasim.libraries import optimize, special
from doxasim.notices import Notice
from doxasim.records import panels
from doxasim.records.runs import SocietyRun
from doxasim.surrogate import views
from doxasim.surrogate.behaviour import Behaviour, Tree

# Stored probabilities are rounded, so one of 0 is taken as this.
_LEAST_CHANCE = 1e-4
_SHARPNESSES = 0.1, 50.0


class Answers(NamedTuple):
    """The first axis of each field is the answer."""

    sweep: NDArray
    agent: NDArray
    """Numbered through all runs."""
    own: NDArray
    heard: NDArray
    state: Tree
    after: NDArray
    chosen: NDArray
    """(answer, opinion): the chance that it had of being each opinion where that is known, and else 1 at `after`."""

    def tallied(self, *more: NDArray) -> tuple[tuple, NDArray, NDArray]:
        """The distinct situations (own, heard, state, *more), each answer's, and the sum of `chosen` in each."""
        seen, which = listed_moves.distinct((self.own, self.heard, self.state, *more))
        chosen = np.zeros((which.max() + 1, self.chosen.shape[1]))
        np.add.at(chosen, which, self.chosen)
        return seen, which, chosen


def of(behaviour: Behaviour, runs: Sequence[SocietyRun]) -> tuple[Answers, list[Notice]]:
    panel, scale = panels.joined(runs), runs[0].scale
    kept = panel.evidence
    state = jax.tree.map(lambda leaf: np.asarray(leaf)[kept], views.states_along(behaviour, scale, panel)[1])
    after, chances = panel.after[kept], panel.chances[kept].astype(float)
    chosen, notices = np.eye(scale.size)[after], []
    if (stated := chances.sum(axis=1) > 0).any():
        logs = np.log(np.maximum(chances[stated], _LEAST_CHANCE))
        # A collection draws each answer from its probabilities as they are.
        power = 1 if all(run.origin.collection for run in runs) else sharpness(logs, after[stated])
        chosen[stated] = special.softmax(power * logs, axis=1)
    if any(panels.reads(run) and not panels.lists_heard(run) for run in runs):
        text = (
            "The data do not say which neighbours an agent was shown, so the fit understates how far it follows them."
        )
        notices.append(Notice("unknown-feed", text))
    sweep, agent = np.nonzero(kept)
    return Answers(sweep, agent, panel.own[kept], panel.heard[kept], state, after, chosen), notices


def sharpness(logs: NDArray, after: NDArray) -> float:
    """The power of the LLM's probabilities that best explains its answers: 1 if they were sampled, large if greedy."""

    def loss(log_power: float) -> float:
        return -special.log_softmax(np.exp(log_power) * logs, axis=1)[np.arange(len(after)), after].sum()

    return float(np.exp(optimize.minimize_scalar(loss, bounds=np.log(_SHARPNESSES), method="bounded").x))
