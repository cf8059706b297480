"""What a free run needs beside a dyad law: where a discussion starts, and how sure an agent is at each opinion."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.records import dyads
from doxasim.surrogate.discussion import GRID, Opening, bin_of

_QUANTILES = (np.arange(20) + 0.5) / 20


def usable(data: xr.Dataset) -> xr.Dataset:
    complete = dyads.complete(data)
    if not complete.sizes["discussion"]:
        raise InputError("Every discussion has a failed probe, so there is nothing to fit.")
    return complete


def topics(data: xr.Dataset) -> list[str]:
    return list(dict.fromkeys(dyads.labels(data, "topic").tolist()))


def opening(data: xr.Dataset, known: list[str]) -> Opening:
    return Opening(
        data["opinion"].values[:, 0].astype(np.float32),
        dyads.levels(data),
        np.array([known.index(name) for name in dyads.labels(data, "topic")]),
        np.array([dyads.FRAMINGS[name] for name in data["framing"].values]),
    )


def constants(data: xr.Dataset) -> xr.Dataset:
    """Quantiles of the first opinion by assigned stance, and of entropy by opinion, from complete discussions."""
    names = topics(data)
    start = opening(data, names)
    seen = np.zeros((len(names), len(dyads.FRAMINGS)), dtype=bool)
    starts = np.empty((*seen.shape, len(dyads.ANSWERS), len(_QUANTILES)))
    for topic, framing, stance in np.ndindex(starts.shape[:-1]):
        here = (start.topic == topic) & (start.framing == list(dyads.FRAMINGS.values())[framing])
        held = start.opinion[here][start.level[here] == dyads.ANSWERS[stance]]
        seen[topic, framing] = here.any()
        starts[topic, framing, stance] = np.quantile(held, _QUANTILES) if len(held) else dyads.ANSWERS[stance]
    return xr.Dataset(
        {
            "seen": (("topic", "framing"), seen),
            "first_opinion": (("topic", "framing", "stance", "quantile"), starts),
            "entropy": (("point", "quantile"), _entropies(data)),
            "rounds": int(data["rounds"].max()),
        },
        {
            "topic": names,
            "framing": list(dyads.FRAMINGS),
            "stance": dyads.ANSWERS,
            "quantile": _QUANTILES,
            "point": GRID,
        },
    )


def _entropies(data: xr.Dataset) -> NDArray:
    """After round 0, where the influence law reads it. A point that nobody held takes the nearest that someone did."""
    opinion, entropy = data["opinion"].values[:, 1:], data["entropy"].values[:, 1:]
    known = np.isfinite(opinion + entropy)
    if not known.any():
        return np.zeros((len(GRID), len(_QUANTILES)))
    points, entropy = bin_of(opinion[known]), entropy[known]
    nearest = (points[np.abs(points - point).argmin()] for point in range(len(GRID)))
    return np.array([np.quantile(entropy[points == point], _QUANTILES) for point in nearest])


def require_seen(fit: xr.DataTree, topic: str, framing: str) -> None:
    seen = fit["constant_data"].dataset["seen"].to_series()
    if not seen.get((topic, framing), False):
        known = ", ".join(f"{name} ({how})" for name, how in seen.index[seen])
        raise InputError(f"The fit never saw the topic {topic} ({framing}). Calibrate on it, or use one of: {known}.")
