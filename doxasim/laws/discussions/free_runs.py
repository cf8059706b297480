"""Free runs of discussions under a fit, and the table of their ends that the engine reads."""

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law, Opening
from doxasim.calibrate.personas import NOBODY, Cast, Vocabulary
from doxasim.errors import require_memory
from doxasim.laws import situations
from doxasim.laws.discussions import starts
from doxasim.laws.discussions.starts import Subject
from doxasim.records.experiments import Experiment
from doxasim.society.traits import Traits

# The discussions of each pair of stances for each posterior draw. They are far more than the few dozen that are fitted.
_DISCUSSIONS = 256
# On a long scale there are many pairs, and like pairs make up for each one's fewer discussions.
_MOST_IN_ALL = 32_768


def of(
    fit: Fit, opening: Opening, rounds: int, draws: Draws, without: Sequence[str] = (), cast: Cast = NOBODY
) -> Iterator[NDArray]:
    """Yield each draw's opinions on the axis by (discussion, round, role). `without` switches off terms of the law."""
    distinct = min(draws.number, fit.size)
    discuss, params = fit.law.discussion(fit, draws._replace(number=distinct), rounds, without, cast)
    with progress.task("Simulating discussions", draws.number) as advance:
        for draw in range(draws.number):
            key = jax.random.fold_in(jax.random.key(draws.seed), draws.run * draws.number + draw)
            yield np.asarray(discuss(jax.tree.map(itemgetter(draw % distinct), params), key, opening))
            advance(1)


def from_data(fit: Fit, data: Experiment, rounds: int, draws: Draws) -> NDArray:
    """Run real discussions again from round 0, and return opinions on the axis by (draw, discussion, round, role)."""
    stated = data.law_conditions.reset_index(drop=True)
    for subject in stated[list(Subject._fields)].drop_duplicates().to_numpy():
        starts.require_seen(fit.constants, Subject(*subject))
    opening, cast = starts.openings(data.runs, fit.constants["topic"].values.tolist()), NOBODY
    if vocabulary := Vocabulary.of(fit.tree):
        traits = vocabulary.read(Traits.of(situations.agents_in(data.runs)))
        opening, cast = opening._replace(persona=traits.rows.reshape(-1, 2)), cast._replace(personas=traits.personas)
    # A law with a discussion of its own reads each subject from the opening. Any other is cast for one at a time.
    keys = [key for key in fit.law.modelled if key in stated and type(fit.law).discussion is Law.discussion]
    simulated = np.empty((draws.number, len(data), rounds + 1, 2), np.float32)
    for number, (_, alike) in enumerate(stated.groupby(keys or np.zeros(len(stated)))):
        own = cast._replace(topic=alike["topic"].iloc[0], conditions=alike.iloc[0].to_dict())
        chosen = jax.tree.map(itemgetter(alike.index.to_numpy()), opening)
        simulated[:, alike.index] = list(of(fit, chosen, rounds, draws._replace(run=draws.run + number), cast=own))
    return simulated


def end_chances(
    fit: Fit, subject: Subject, draws: Draws, without: Sequence[str], rounds: int | None, cast: Cast = NOBODY
) -> NDArray:
    """Return the log-probability of an agent's last opinion, by (draw, persona, own stance, partner's stance, point).

    The agent takes each role equally often, and its partner has any of the cast's personas.
    """
    stances, personas, rng = fit.scale.size, len(cast.personas), np.random.default_rng(draws.seed)
    repeats = max(1, min(_DISCUSSIONS, _MOST_IN_ALL // (personas * stances**2)))
    shape = min(draws.number, fit.size), personas, stances, stances, fit.grid.size
    require_memory(f"Making {draws.number:,} draws", 12 * draws.number * math.prod(shape[1:]))
    persona = rng.permuted(np.indices((2, stances**2 * repeats, personas))[2], axis=2).reshape(2, -1).T
    opening = starts.of_every_pair(fit.constants, fit.grid, subject, personas * repeats, draws.seed)
    cast = cast._replace(topic=subject.topic, conditions={**cast.conditions, **subject._asdict()})
    rounds, times = rounds or int(fit.constants["rounds"]), np.zeros(shape, np.float32)
    runs = of(fit, opening._replace(persona=persona), rounds, draws._replace(number=len(times)), without, cast)
    for of_draw, run in zip(times, runs, strict=True):
        np.add.at(of_draw, (persona, opening.stance, opening.stance[:, ::-1], fit.grid.point_of(run[:, -1])), 1)
    with np.errstate(divide="ignore"):
        return np.log(times / (2 * repeats))[np.arange(draws.number) % len(times)]


# GOES
def ends(
    fit: Fit,
    subject: Subject,
    draws: Draws,
    without: Sequence[str] = (),
    rounds: int | None = None,
    cast: Cast = NOBODY,
) -> NDArray:
    """Return the points where agents end, by (draw, own stance, partner's stance, discussion), half in each role."""
    stances, grid = fit.scale.size, fit.grid
    repeats = min(_DISCUSSIONS, _MOST_IN_ALL // stances**2)
    require_memory(f"Making {draws.number:,} draws", draws.number * 8 * stances**2 * repeats)
    opening = starts.of_every_pair(fit.constants, grid, subject, repeats, draws.seed)
    distinct = draws._replace(number=min(draws.number, fit.size))
    cast = cast._replace(topic=subject.topic, conditions={**cast.conditions, **subject._asdict()})
    runs = of(fit, opening, rounds or int(fit.constants["rounds"]), distinct, without, cast)
    last = np.array([grid.point_of(run[:, -1]).astype(np.uint8).reshape(stances, stances, -1, 2) for run in runs])
    as_initiator, as_responder = last[..., 0], last[..., 1].swapaxes(1, 2)
    # Once they are sorted, one random number picks similar ends under two laws, which makes what-ifs less noisy.
    in_order = np.sort(np.concatenate([as_initiator, as_responder], axis=-1))
    return in_order[np.arange(draws.number) % len(in_order)]
