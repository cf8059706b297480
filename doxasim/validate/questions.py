"""Forecasts held-out deliberations from their first answers, and scores the final vote and the share who are right."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim import progress
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import InputError
from doxasim.forecast.accuracy import weights_of
from doxasim.laws.deliberation import dynamics, evidence, groups, law
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment, Run
from doxasim.scales.scale import RIGHT_OR_WRONG
from doxasim.validate import replay, runs

UNIT, scorable = runs.UNIT, runs.scorable
BASELINES = ("first_vote", "replay")
_NEAREST = 15
# A baseline keeps to runs of the same model if it has so many of those.
_LEAST_OF_A_MODEL = 10


def score(fit: Fit, data: Experiment, firsts: NDArray, sweeps: int | None, draws: Draws) -> Iterator[xr.Dataset]:
    """Score each run as a new question, of which the forecast and the baselines know only the first answers."""
    if firsts.any():
        raise InputError("A deliberation is scored from its first answers. Hold out whole runs, and not later rounds.")
    params, levels = law.drawn(fit, draws), fit.posterior["level"].values.tolist()
    asked = evidence.questions(data.runs, fit.tree.attrs["usual_wrong"], only_first=True)
    rows, mean = (
        evidence.rows(data.runs, asked, levels, only_first=True),
        jax.tree.map(lambda x: x.mean(axis=0), params),
    )
    likelihood = jax.jit(lambda: evidence.log_likelihood(mean, rows, len(asked), 1.0))()
    wrong, key = np.array([question.wrong for question in asked]), jax.random.key(draws.seed)
    kinds, fitted = np.asarray(law.kinds(params, wrong, likelihood, key)), list(map(_right_or_wrong, fit.data.runs))
    listed = zip(data.runs, asked, kinds.T, evidence.traits(data.runs), strict=True)
    for run, question, kind, traits in progress.each("Simulating held-out questions", list(listed)):
        assert run.roster is not None
        span, slot, along = range(min(run.sweeps, 1 + (sweeps or run.sweeps))), question.slots[0], run.ties_by_sweep()
        first, is_free = slot[run.roster.first_opinions].astype(np.int32), run.roster.committed == UNKNOWN
        habits = np.einsum("glh,la->hag", params.effects, evidence.marked(traits, levels))
        hears = along and weights_of(along[-1].one_way(), len(first))
        first, slots = first[:, None].repeat(draws.number, 1), int(wrong.max()) + 1
        played = groups.Groups(params.usual, habits, kind, question.wrong + 0 * kind, first, is_free[:, None], hears)
        luck = jax.random.fold_in(key, int(run.pattern, 16) % 2**31)
        course = groups.play(played, len(span) - 1, slots, fit.tree.attrs["usual_voices"], luck)
        right, plain = np.mean(np.array(course) == 0, axis=1).T, _right_or_wrong(run)
        shares, real = np.stack([right, 1 - right], axis=-1), plain.tallies.shares[: len(span)]
        shares[:, 0] = real[0]
        found = {"real_vote": _vote(run, span[-1]), "vote_chance": float(groups.vote(course[-1], slots).mean())}
        chances = {"": found["vote_chance"]} | _baselines(run, span[-1], fit.data.runs)
        # The square is taken for each way in which a tie could be broken.
        found |= {f"vote_brier{x}": found["real_vote"] * (1 - 2 * p) + p**2 for x, p in chances.items()}
        scenario: dict = {"agents": len(first), "network": "given" if along else "mixed", "start_shares": [0.5, 0.5]}
        if not is_free.all():
            opinion = RIGHT_OR_WRONG.labels[int(run.roster.committed.max() > 0)]
            scenario["committed"] = {"agents": int((~is_free).sum()), "opinion": opinion, "placement": "random"}
        told = {"scenario": json.dumps(scenario | {"sweeps": span[-1]}), "held_out_agents": len(first)}
        scored = runs.score_shares(plain, real, shares, replay.ensembles(plain, span, fitted), fit.size)
        yield scored.assign(found | told).expand_dims(run=[run.name])


def _right_or_wrong(run: Run) -> Run:
    """Return the run's shares with all wrong answers as one, and without what tells its question."""
    right, known = run.tallies.shares[:, 0], {"topic", "truth", "answers"}
    tallies = run.tallies._replace(shares=np.column_stack([right, 1 - right]))
    stated = {key: value for key, value in run.conditions.items() if key not in known}
    return replace(run, scale=RIGHT_OR_WRONG, tallies=tallies, conditions=stated)


def _vote(run: Run, sweep: int) -> float:
    """Return the chance that the vote is right after this round, or after the run's last if that comes sooner."""
    return float(dynamics.vote(run.tallies.shares[min(sweep, run.sweeps - 1)]))


def _baselines(run: Run, sweep: int, fitted: Sequence[Run]) -> dict[str, float]:
    """Return two chances of a right final vote from fitted runs: those with a like first vote, and the nearest ones."""
    same = [one for one in fitted if one.conditions.get("model") == run.conditions.get("model")]
    pool = same if len(same) >= _LEAST_OF_A_MODEL else fitted
    first, final = np.array([(_vote(one, 0), _vote(one, sweep)) for one in pool]).T
    # Half a run each way keeps a chance from being 0 or 1.
    after_right, after_wrong = ((own @ final + 0.5) / (own.sum() + 1) for own in (first, 1 - first))
    apart = np.abs(np.array(list(map(_margin, pool))) - _margin(run))
    nearest = final[apart <= np.sort(apart)[:_NEAREST][-1] + 1e-9]
    first_vote = _vote(run, 0) * after_right + (1 - _vote(run, 0)) * after_wrong
    return {"_first_vote": first_vote, "_replay": (nearest.sum() + 0.5) / (len(nearest) + 1)}


def _margin(run: Run) -> float:
    """Return by how much the right answer leads the commonest wrong one at the start."""
    return run.tallies.shares[0, 0] - run.tallies.shares[0, 1:].max()
