"""Dyad data: two-agent discussions, with each agent's opinion before the first round and after each one.

An opinion is a value on the scale, and may lie between its points. It measures agreement with the statement in the
framing that was discussed. An agent's *level* is the stance that it was assigned.
"""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.notices import Notice
from doxasim.protocols import DYAD
from doxasim.records import conditions, files, origins
from doxasim.records.origins import Origin
from doxasim.scales.scale import DYAD_SCALE, Scale

ROLES = DYAD.roles
FRAMINGS = {"plain": 1, "negated": -1}
LEVEL_KEYS = ("initiator_level", "responder_level")
# The arrays of a discussion, each with the dimensions that it has beyond (round, role).
ARRAYS = {"opinion": (), "entropy": (), "answers": ("answer",), "mass": ()}
# The variables by which a discussion is known again.
IDENTITY = ("fingerprint", "pattern", "opinions_hash", *origins.VARIABLES)
# Chance does not repeat a discussion with so many different opinions that need more than so many decimals.
_DISTINCTIVE = ((3, 2), (6, 1))


class Discussion(NamedTuple):
    """Arrays are (round, role), and NaN marks a failed probe."""

    conditions: dict[str, Any]
    opinion: NDArray
    entropy: NDArray
    """In nats; NaN where the source has none."""
    answers: NDArray | None = None
    """Each answer's probability, where the source has them."""
    mass: NDArray | None = None
    """What those summed to before they were renormalised."""
    scale: Scale = DYAD_SCALE
    origin: Origin = Origin()
    pattern: str = ""
    """Empty until the discussion has been stored."""


class TopicPrior(NamedTuple):
    """A model's answers without any persona."""

    model: str
    topic: str
    framing: str
    answers: NDArray


def to_dataset(discussions: Sequence[Discussion], priors: Sequence[TopicPrior] = ()) -> xr.Dataset:
    states = max(len(discussion.opinion) for discussion in discussions)
    scale = discussions[0].scale
    data = xr.Dataset(
        {
            "rounds": ("discussion", [len(discussion.opinion) - 1 for discussion in discussions]),
            "complete": ("discussion", [np.isfinite(discussion.opinion).all() for discussion in discussions]),
        },
        coords={
            "discussion": np.arange(len(discussions)),
            "round": np.arange(states),
            "role": list(ROLES),
            "answer": scale.coordinate,
            **conditions.to_coords((discussion.conditions for discussion in discussions), "discussion"),
        },
        attrs={"scale": scale.to_json()},
    )
    for name, more in ARRAYS.items():
        dims = "discussion", "round", "role", *more
        arrays = [getattr(discussion, name) for discussion in discussions]
        if any(array is not None for array in arrays):
            values = np.full([data.sizes[dim] for dim in dims], np.nan)
            for index, array in enumerate(arrays):
                if array is not None:
                    values[index, : len(array)] = array
            data[name] = dims, values
    if priors:
        for name, column in zip(TopicPrior._fields, zip(*priors, strict=True), strict=True):
            data[f"prior_{name}"] = ("prior", "answer")[: np.ndim(column)], np.array(column)
    conditions.require_names(map(str, data.coords), IDENTITY, ())
    data = data.assign(origins.to_variables([discussion.origin for discussion in discussions], "discussion"))
    numbered = _patterns(opinion_hashes(data))
    patterns = [discussion.pattern or new for discussion, new in zip(discussions, numbered, strict=True)]
    return _identified(data.assign(pattern=("discussion", patterns)))


def from_dataset(data: xr.Dataset) -> list[Discussion | TopicPrior]:
    arrays, scale = {name: data[name].values for name in ARRAYS if name in data}, files.scale_of(data)
    stated = conditions.table(data, "discussion").to_dict("records")
    sources = origins.of_units(data, "discussion")
    patterns = data["pattern" if "pattern" in data else "fingerprint"].values.tolist()
    discussions = []
    for index, rounds in enumerate(data["rounds"].values):
        own = {name: values[index, : rounds + 1] for name, values in arrays.items()}
        discussions.append(
            Discussion(stated[index], **own, scale=scale, origin=sources[index], pattern=patterns[index])
        )
    columns = [data[f"prior_{name}"].values for name in TopicPrior._fields if "prior" in data.dims]
    return [*discussions, *(TopicPrior(*row) for row in zip(*columns, strict=True))]


def repeated(data: xr.Dataset) -> NDArray:
    """Which discussions are an earlier one again: they have its conditions, and its place in its batch."""
    keys = conditions.table(data, "discussion").map(conditions.show)
    return keys.assign(pattern=data["pattern"].values, source_batch=data["source_batch"].values).duplicated().to_numpy()


def opinion_hashes(data: xr.Dataset) -> list[str]:
    """By opinions alone, so a discussion is known under any name and in any format."""
    return _hashes(data, "opinion")


def pattern(opinions_hash: str, number: int) -> str:
    """Discussions with the same opinions are numbered from 0."""
    return files.fingerprint(opinions_hash, str(number))


def _patterns(hashes: Sequence[str]) -> list[str]:
    seen = Counter[str]()
    patterns = []
    for opinions_hash in hashes:
        patterns.append(pattern(opinions_hash, seen[opinions_hash]))
        seen[opinions_hash] += 1
    return patterns


def _hashes(data: xr.Dataset, name: str) -> list[str]:
    # Adding zero turns -0.0 into 0.0.
    values = (np.nan_to_num(data[name].values, nan=9).round(9) + 0.0).astype("<f8")
    return [files.fingerprint(own[: rounds + 1]) for own, rounds in zip(values, data["rounds"].values, strict=True)]


def _identified(data: xr.Dataset) -> xr.Dataset:
    """A fingerprint covers all that a discussion holds, its prompt and its collection. No name enters it."""
    looks, unstated = opinion_hashes(data), [""] * data.sizes["discussion"]
    columns = [looks, _hashes(data, "entropy"), data["source_collection"].values, data["source_wording"].values]
    columns += [labels(data, key) if key in data.coords else unstated for key in ("prompt", "framing", *LEVEL_KEYS)]
    scale = files.scale_of(data).to_json()
    fingerprints = [files.fingerprint(scale, "\n".join(row)) for row in zip(*columns, strict=True)]
    return data.assign(fingerprint=("discussion", fingerprints), opinions_hash=("discussion", looks))


def distinctive(data: xr.Dataset) -> NDArray:
    """Which discussions could have the opinions of another only by being its copy."""
    opinions = np.sort(data["opinion"].values.reshape(data.sizes["discussion"], -1).round(9), axis=1)
    different = np.isfinite(opinions) & (np.diff(opinions, axis=1, prepend=-np.inf) != 0)
    enough = [
        (different & (opinions != opinions.round(decimals))).sum(axis=1) >= least for least, decimals in _DISTINCTIVE
    ]
    return np.any(enough, axis=0)


def nearest_stance(opinion: NDArray) -> NDArray:
    return np.rint(opinion).astype(int)


def levels(data: xr.Dataset) -> NDArray:
    """Each agent's assigned stance, (discussion, role); where that is not stated, the nearest to its first opinion."""
    stated = np.column_stack([data.coords.get(key, data["rounds"] * np.nan) for key in LEVEL_KEYS])
    return nearest_stance(np.where(np.isnan(stated), data["opinion"].values[:, 0], stated))


def complete(data: xr.Dataset) -> xr.Dataset:
    """Without the discussions in which any probe failed."""
    return data.isel(discussion=data["complete"].values)


def essentials(data: xr.Dataset) -> xr.Dataset:
    """What a fit keeps of its data."""
    return data.drop_vars(["answers", "mass"], errors="ignore").drop_dims("society", errors="ignore")


def shifts(data: xr.Dataset) -> int:
    return int(len(ROLES) * data["rounds"][data["complete"].values].sum())


def failure_notices(data: xr.Dataset) -> list[Notice]:
    failed = int((data["opinion"].isnull() & (data["round"] <= data["rounds"])).sum())
    discussions = int((~data["complete"]).sum())
    text = f"{failed:,} probes failed. Their {discussions:,} of {data.sizes['discussion']:,} discussions are left out."
    return [Notice("failed-probes", text)] if failed else []


def topic_priors(data: xr.Dataset) -> Mapping[tuple[str, str], float]:
    """The opinion without a persona, by (topic, framing), for the model of these discussions."""
    if "prior" not in data.dims:
        return {}
    ours = data["prior_model"].isin(data["model"]) if "model" in data.coords else data["prior_model"].notnull()
    priors = data.isel(prior=ours.values)
    keys = zip(priors["prior_topic"].values.tolist(), priors["prior_framing"].values.tolist(), strict=True)
    return dict(zip(keys, (priors["prior_answers"].values @ files.scale_of(data).values).tolist(), strict=True))


def labels(data: xr.Dataset, key: str) -> NDArray:
    """A condition as text, even where it looks like a number."""
    return np.array([conditions.show(value) for value in data[key].values])
