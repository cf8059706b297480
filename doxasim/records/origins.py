"""Where a run comes from: its batch and, if doxasim collected it, its collection, prompt and statement.

Nothing here rests on the name or the place of a file.
"""

import hashlib
import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from doxasim.protocols import Protocol

DEFAULT_PROMPT = "default"
# The hashes of the packaged templates. A release that changes those leaves these as they are.
_PACKAGED = ("23eeae68", "d51eae1a", "8f05640b", "aa4be085", "ccc1d59c")
# What decides a meeting's course. A fixed list, so that a later release's new options do not rename a collection.
# Topics, cells and repeats only choose which meetings are held.
_DECISIVE = (
    *("model", "revision", "backend", "dtype", "quantization", "temperature", "read_replies", "lead"),
    *("collection", "protocol", "aware", "neighbours", "society", "seed", "max_tokens", "min_mass", "system_role"),
)
# These came later, and count only where they are set.
_ALSO_DECISIVE = ("fields", "scale", "personas", "memory", "unfollow", "situations", "wordings")


class Origin(NamedTuple):
    """Where a run comes from. Each field is empty where it is not known."""

    batch: str = ""
    """A hash of all the runs that were first read from one file with this one, or else its collection."""
    collection: str = ""
    """A hash of the collection's design."""
    wording: str = ""
    """The text of the statement that the agents discussed."""


NO_ORIGIN = Origin()
NEW_BATCH = "source "
"""Begins the name that an importer gives a batch. When the runs are stored, their hash replaces it."""
VARIABLES = tuple(f"source_{field}" for field in Origin._fields)


def to_variables(origins: Sequence[Origin], dim: str) -> dict[str, Any]:
    """Return the variables that store the runs' origins."""
    columns = zip(*origins, strict=True)
    return {name: (dim, np.array(column)) for name, column in zip(VARIABLES, columns, strict=True)}


def from_variables(data: xr.Dataset) -> list[Origin]:
    """Read the origin of each run of stored data."""
    return list(map(Origin, *(data[name].values.tolist() for name in VARIABLES)))


def prompt_of(design: Mapping[str, Any], protocol: Protocol) -> str:
    """Return a short name for the templates that a collection's meetings use."""
    digest = _hash([design.get(f"prompt {name}") for name in protocol.usual.prompts])[:8]
    # Without the prefix, some hashes would be read as numbers.
    return DEFAULT_PROMPT if digest in _PACKAGED else f"own-{digest}"


def derived(data: xr.Dataset, protocol: Protocol, prompt: str | None = None) -> xr.Dataset:
    """Return the data with each run's origin and prompt name, worked out from the stored collection settings."""
    design = json.loads(data.attrs.get("settings", "{}"))
    dim, size = protocol.usual.unit, data["fingerprint"].size
    if "collection" not in design:
        return data.assign(to_variables([Origin()] * size, dim))

    prompt = prompt or prompt_of(design, protocol)
    adapters = sorted(value for key, value in design.items() if key.startswith("adapter "))
    later = [design[key] for key in _ALSO_DECISIVE if design.get(key)]
    collection = _hash([prompt, adapters, *map(design.get, _DECISIVE), *later])
    origins = [Origin(collection, collection, wording) for wording in _wordings(data, design["topics"], size)]
    return data.assign(to_variables(origins, dim)).assign_coords(prompt=(dim, np.full(size, prompt)))


def _wordings(data: xr.Dataset, topics: Sequence[Sequence[str]], size: int) -> list[str]:
    """Return the statement that each run discussed. Each topic is a name, a statement and that one's negation."""
    if "framing" not in data.coords:
        return [topics[0][1]] * size
    by_name = {name: {"plain": plain, "negated": negated} for name, plain, negated in topics}
    names = data["topic"].values.tolist() if len(topics) > 1 else [topics[0][0]] * size
    framings = data["framing"].values.tolist()
    return [by_name.get(name, {}).get(framing) or "" for name, framing in zip(names, framings, strict=True)]


def _hash(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:16]
