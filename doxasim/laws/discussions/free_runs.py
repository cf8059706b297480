"""Free runs of discussions under a fit, and the table of their ends that the engine reads."""

import math
from collections.abc import Iterator, Sequence
from operator import itemgetter

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Opening
from doxasim.calibrate.personas import NOBODY, Cast, Vocabulary
from doxasim.errors import require_memory
from doxasim.laws import situations
from doxasim.laws.discussions import starts
from doxasim.laws.discussions.rounds import DiscussionLaw
from doxasim.laws.discussions.starts import Subject
from doxasim.records.experiments import Experiment
from doxasim.society.traits import Traits

# The discussions of each pair of stances for each posterior draw. They are far more than the few dozen that are fitted.
_DISCUSSIONS = 256
# On a long scale there are many pairs, and like pairs make up for each one's fewer discussions.
_MOST_IN_ALL = 32_768


def from_openings(
    fit: Fit, opening: Opening, rounds: int, draws: Draws, without: Sequence[str] = (), cast: Cast = NOBODY
) -> Iterator[NDArray]:
    """Yield each draw's opinions on the axis by (discussion, round, role). `without` switches off terms of the law."""
    distinct = min(draws.number, fit.size)
    discuss, params = fit.law.discussion(fit, draws._replace(number=distinct), rounds, without, cast)
    with progress.task("Simulating discussions", draws.number) as advance:
        for draw in range(draws.number):
            key = jax.random.fold_in(jax.random.key(draws.seed), (draws.run * draws.number + draw) % 2**32)
            yield np.asarray(discuss(jax.tree.map(itemgetter(draw % distinct), params), key, opening))
            advance(1)


def from_data(fit: Fit, data: Experiment, rounds: int, draws: Draws) -> NDArray:
    """Run real discussions again from round 0, and return opinions on the axis by (draw, discussion, round, role)."""
    stated = data.law_conditions.reset_index(drop=True)
    for subject in stated[list(Subject._fields)].drop_duplicates().to_numpy():
        starts.require_seen(fit.constants, Subject(*subject))
    opening, cast = starts.openings(data.runs, fit.constants["topic"].values.tolist()), NOBODY
    if vocabulary := Vocabulary.from_fit(fit.tree):
        traits = vocabulary.read(Traits.from_table(situations.agents_in(data.runs)))
        opening, cast = opening._replace(persona=traits.rows.reshape(-1, 2)), cast._replace(personas=traits.personas)
    # A `DiscussionLaw` reads each subject from the opening. Any other law runs one subject at a time.
    keys = [key for key in fit.law.modelled if key in stated and not isinstance(fit.law, DiscussionLaw)]
    simulated = np.empty((draws.number, len(data), rounds + 1, 2), np.float32)
    for number, (_, alike) in enumerate(stated.groupby(keys or np.zeros(len(stated)))):
        own = cast._replace(topic=alike["topic"].iloc[0], conditions=alike.iloc[0].to_dict())
        chosen = jax.tree.map(itemgetter(alike.index.to_numpy()), opening)
        simulated[:, alike.index] = list(
            from_openings(fit, chosen, rounds, draws._replace(run=draws.run + number), cast=own)
        )
    return simulated


def ends(
    fit: Fit,
    subject: Subject,
    draws: Draws,
    without: Sequence[str] = (),
    rounds: int | None = None,
    cast: Cast = NOBODY,
) -> NDArray:
    """Return the points where agents end, by (draw, persona, own stance, partner's stance, discussion).

    An agent takes each role in half of the discussions, and its partner has any of the cast's personas.
    """
    stances, personas = fit.scale.size, len(cast.personas)
    shape = stances, stances, max(1, min(_DISCUSSIONS, _MOST_IN_ALL // (personas * stances**2))), personas
    require_memory(f"Making {draws.number:,} draws", 8 * draws.number * math.prod(shape))
    persona = np.random.default_rng(draws.seed).permuted(np.indices((*shape, 2))[3], axis=3)
    opening = starts.every_pair(fit.constants, fit.grid, subject, shape[2] * personas, draws.seed)
    cast = cast._replace(topic=subject.topic, conditions={**cast.conditions, **subject._asdict()})
    rounds, distinct = rounds or int(fit.constants["rounds"]), draws._replace(number=min(draws.number, fit.size))
    runs = from_openings(fit, opening._replace(persona=persona.reshape(-1, 2)), rounds, distinct, without, cast)
    last = np.array([fit.grid.point_of(run[:, -1]).astype(np.uint8).reshape(persona.shape) for run in runs])
    last = np.take_along_axis(last, persona.argsort(axis=3)[None], axis=4)
    both_roles = np.concatenate([last[..., 0], last[..., 1].swapaxes(1, 2)], axis=3)
    return np.moveaxis(both_roles, -1, 1)[np.arange(draws.number) % len(last)]
