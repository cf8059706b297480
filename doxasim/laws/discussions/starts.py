"""Discussions as arrays for a law to be fitted to, and the openings from which its free runs start."""

from collections.abc import Sequence
from operator import itemgetter
from typing import NamedTuple

import jax
import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.law import Opening
from doxasim.errors import InputError
from doxasim.laws.discussions.rounds import Turns
from doxasim.records import conditions
from doxasim.records.dyads import FRAMINGS
from doxasim.records.experiments import Experiment, Run
from doxasim.scales.grid import Grid

_QUANTILES = (np.arange(20) + 0.5) / 20


class Subject(NamedTuple):
    """What is discussed."""

    topic: str
    framing: str = "plain"


class Discussions(NamedTuple):
    """The discussions that a law may be fitted to. Arrays are by (discussion, round, role), and NaN past an end."""

    grid: Grid
    topics: list[str]
    opening: Opening
    opinion: NDArray
    """On the axis of the grid, from round 0 on."""
    entropy: NDArray
    evidence: NDArray
    """Whether the shift from this round to the next may be fitted."""

    def turns(self) -> tuple[Turns, NDArray]:
        """Return a row for each agent and round whose answer counts as evidence, and each row's discussion index."""
        discussion, before, role = np.nonzero(self.evidence)
        opening = jax.tree.map(itemgetter(discussion), self.opening)
        return Turns(opening, np.nan_to_num(self.opinion[discussion]).astype(np.float32), before + 1, role), discussion


def usable(data: Experiment) -> Discussions:
    """Return the discussions that have any evidence. One with a failed probe has none."""
    runs = [run for run in data.runs if run.answers is not None and run.answers.evidence.any()]
    if not runs:
        raise InputError("Every discussion has a failed probe, so there is nothing to fit.")
    opinion, entropy, evidence = np.full((3, len(runs), max(run.meetings for run in runs) + 1, 2), np.nan)
    for index, run in enumerate(runs):
        if run.probes is not None and run.answers is not None:
            opinion[index, : run.meetings + 1], entropy[index, : run.meetings + 1] = run.probes[:2]
            evidence[index, : run.meetings] = run.answers.evidence
    grid, topics = runs[0].grid, list(dict.fromkeys(conditions.show(run.conditions["topic"]) for run in runs))
    return Discussions(grid, topics, openings(runs, topics), grid.to_axis(opinion), entropy, evidence == 1)


def openings(runs: Sequence[Run], topics: list[str]) -> Opening:
    """Return how these discussions began, with each one's topic as an index into `topics`."""
    return Opening(
        runs[0].grid.to_axis(np.array([run.probes.opinion[0] for run in runs if run.probes])).astype(np.float32),
        np.array([run.roster.start for run in runs if run.roster]),
        np.array([topics.index(conditions.show(run.conditions["topic"])) for run in runs]),
        np.array([FRAMINGS[run.conditions["framing"]] for run in runs]),
    )


def subjects(constants: xr.Dataset) -> list[Subject]:
    """List the subjects that a fit has seen."""
    seen = constants["seen"].to_series()
    return [Subject(*key) for key in seen.index[seen]]


def require_seen(constants: xr.Dataset, subject: Subject) -> None:
    """Refuse a subject that the fit has not seen."""
    if subject not in subjects(constants):
        known = ", ".join(f"{topic} ({framing})" for topic, framing in subjects(constants))
        raise InputError(
            f"The fit never saw the topic {subject.topic} ({subject.framing}). Calibrate on it, or use one of: {known}."
        )


def every_pair(constants: xr.Dataset, grid: Grid, subject: Subject, repeats: int, seed: int) -> Opening:
    """Return `repeats` openings for each pair of stances, with first opinions drawn from those in the data."""
    require_seen(constants, subject)
    stances = np.indices((grid.scale.size, grid.scale.size, repeats))[:2].reshape(2, -1).T
    first = constants["first_opinion"].sel(subject._asdict()).values
    opinion = first[stances, np.random.default_rng(seed).integers(first.shape[1], size=stances.shape)]
    return Opening(
        grid.to_axis(opinion).astype(np.float32),
        stances,
        np.full(len(stances), constants["topic"].values.tolist().index(subject.topic)),
        np.full(len(stances), FRAMINGS[subject.framing]),
    )


def constants(data: Experiment) -> xr.Dataset:
    """Return what simulations need from the data: subjects, rounds, and quantiles of first opinions and entropy."""
    grid, topics, opening, opinion, entropy, _ = usable(data)
    seen = np.zeros((len(topics), len(FRAMINGS)), dtype=bool)
    first = np.empty((*seen.shape, grid.scale.size, len(_QUANTILES)))
    for topic, framing, stance in np.ndindex(first.shape[:-1]):
        here = (opening.topic == topic) & (opening.framing == list(FRAMINGS.values())[framing])
        held = grid.from_axis(opening.opinion[here][opening.stance[here] == stance])
        seen[topic, framing] = here.any()
        first[topic, framing, stance] = np.quantile(held, _QUANTILES) if len(held) else grid.scale.values[stance]
    variables = {
        "seen": (("topic", "framing"), seen),
        "first_opinion": (("topic", "framing", "stance", "quantile"), first),
        "entropy": (("point", "quantile"), _entropies(opinion[:, 1:], entropy[:, 1:], grid)),
        "rounds": opinion.shape[1] - 1,
    }
    coords = {"topic": topics, "framing": list(FRAMINGS), "stance": grid.scale.coordinate}
    return xr.Dataset(variables, coords | {"quantile": _QUANTILES, "point": grid.values})


def _entropies(opinion: NDArray, entropy: NDArray, grid: Grid) -> NDArray:
    """Return quantiles of the entropy of agents' answers, for each point of the opinion grid.

    A point that no agent held gets the quantiles of the nearest point that one did.
    """
    known = np.isfinite(opinion + entropy)
    if not known.any():
        return np.zeros((grid.size, len(_QUANTILES)))
    points, entropy = grid.point_of(opinion[known]), entropy[known]
    nearest = (points[np.abs(points - point).argmin()] for point in range(grid.size))
    return np.array([np.quantile(entropy[points == point], _QUANTILES) for point in nearest])
