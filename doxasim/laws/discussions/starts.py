"""What a free run needs beside its law: where a discussion starts, and how sure an agent is at each opinion."""

from typing import NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.law import Opening
from doxasim.errors import InputError
from doxasim.records import dyads, files
from doxasim.records.debates import NO_NEIGHBOURHOOD
from doxasim.records.meetings import Log
from doxasim.scales.grid import Grid

_QUANTILES = (np.arange(20) + 0.5) / 20


class Subject(NamedTuple):
    """What is discussed."""

    topic: str
    framing: str = "plain"


def usable(data: xr.Dataset) -> xr.Dataset:
    complete = dyads.complete(data)
    if not complete.sizes["discussion"]:
        raise InputError("Every discussion has a failed probe, so there is nothing to fit.")
    return complete


def grid_of(data: xr.Dataset) -> Grid:
    return Grid.fine(files.scale_of(data))


def topics(data: xr.Dataset) -> list[str]:
    return list(dict.fromkeys(dyads.labels(data, "topic").tolist()))


def subjects(constants: xr.Dataset) -> list[Subject]:
    """Those that a fit has seen."""
    seen = constants["seen"].to_series()
    return [Subject(*key) for key in seen.index[seen]]


def require_seen(constants: xr.Dataset, subject: Subject) -> None:
    if subject not in subjects(constants):
        known = ", ".join(f"{topic} ({framing})" for topic, framing in subjects(constants))
        raise InputError(
            f"The fit never saw the topic {subject.topic} ({subject.framing}). Calibrate on it, or use one of: {known}."
        )


def of_data(data: xr.Dataset, known_topics: list[str]) -> Opening:
    grid = grid_of(data)
    return Opening(
        grid.to_axis(data["opinion"].values[:, 0]).astype(np.float32),
        dyads.levels(data) - grid.scale.low,
        np.array([known_topics.index(name) for name in dyads.labels(data, "topic")]),
        np.array([dyads.FRAMINGS[name] for name in data["framing"].values]),
    )


def of_every_pair(constants: xr.Dataset, grid: Grid, subject: Subject, repeats: int, seed: int) -> Opening:
    """So many discussions of each (initiator's, responder's) stance, with first opinions as the LLM's were."""
    require_seen(constants, subject)
    stances = np.indices((grid.scale.size, grid.scale.size, repeats))[:2].reshape(2, -1).T
    first = constants["first_opinion"].sel(subject._asdict()).values
    opinion = first[stances, np.random.default_rng(seed).integers(first.shape[1], size=stances.shape)]
    return Opening(
        grid.to_axis(opinion).astype(np.float32),
        stances,
        np.full(len(stances), constants["topic"].values.tolist().index(subject.topic)),
        np.full(len(stances), dyads.FRAMINGS[subject.framing]),
    )


def rounds_as_meetings(data: xr.Dataset) -> Log:
    """Each round as one meeting, with opinions as points of the grid. Each discussion has two agents of its own."""
    grid, opinion = grid_of(data), data["opinion"].values
    discussion, round_ = np.nonzero(np.isfinite(opinion[:, 1:, 0]))
    before, after = (grid.point_of(grid.to_axis(opinion[discussion, when])) for when in (round_, round_ + 1))
    return Log(round_, np.full(len(round_), NO_NEIGHBOURHOOD), 2 * discussion[:, None] + [0, 1], before, after)


def constants(data: xr.Dataset) -> xr.Dataset:
    """Quantiles of the first opinion by assigned stance, and of entropy by opinion, from complete discussions."""
    names, grid = topics(data), grid_of(data)
    opening, values = of_data(data, names), grid.scale.values
    seen = np.zeros((len(names), len(dyads.FRAMINGS)), dtype=bool)
    first = np.empty((*seen.shape, len(values), len(_QUANTILES)))
    for topic, framing, stance in np.ndindex(first.shape[:-1]):
        here = (opening.topic == topic) & (opening.framing == list(dyads.FRAMINGS.values())[framing])
        held = grid.from_axis(opening.opinion[here][opening.stance[here] == stance])
        seen[topic, framing] = here.any()
        first[topic, framing, stance] = np.quantile(held, _QUANTILES) if len(held) else values[stance]
    variables = {
        "seen": (("topic", "framing"), seen),
        "first_opinion": (("topic", "framing", "stance", "quantile"), first),
        "entropy": (("point", "quantile"), _entropies(data, grid)),
        "rounds": int(data["rounds"].max()),
    }
    coords = {
        "topic": names,
        "framing": list(dyads.FRAMINGS),
        "stance": grid.scale.coordinate,
        "quantile": _QUANTILES,
        "point": grid.values,
    }
    return xr.Dataset(variables, coords)


def _entropies(data: xr.Dataset, grid: Grid) -> NDArray:
    """After round 0, where the influence law reads it. A point that nobody held takes the nearest that someone did."""
    opinion, entropy = data["opinion"].values[:, 1:], data["entropy"].values[:, 1:]
    known = np.isfinite(opinion + entropy)
    if not known.any():
        return np.zeros((grid.size, len(_QUANTILES)))
    points, entropy = grid.point_of(grid.to_axis(opinion[known])), entropy[known]
    nearest = (points[np.abs(points - point).argmin()] for point in range(grid.size))
    return np.array([np.quantile(entropy[points == point], _QUANTILES) for point in nearest])
