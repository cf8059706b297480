"""The tables of a study file. Their keys are the options of the functions and classes that they are handed to."""

import typing
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import xarray as xr

from doxasim.llm.design import Design
from doxasim.llm.options import LLM
from doxasim.society.options import Society

AXES = ("fit", "protocol", "agents", "reverse", "minority", "homophily", "committed_on", "committed")
"""The options of a forecast that a sweep can vary."""


class Commands(NamedTuple):
    """The public functions that make a study's stages."""

    import_data: Callable[..., xr.Dataset]
    collect: Mapping[str, Callable[..., xr.Dataset]]
    calibrate: Callable[..., xr.DataTree]
    validate: Callable[..., xr.Dataset]
    simulate: Callable[..., xr.Dataset]


@dataclass(frozen=True)
class Asked:
    """What [question] holds beside the options of a collection: the outcome that the loop forecasts."""

    outcome: str = "final_mean"
    opinion: int | str | None = None
    sweeps: int = 30


@dataclass(frozen=True)
class LoopOptions:
    """The table [loop]: the budget, the tolerance, the size of the first round, and what to fit."""

    calls: int | None = None
    tokens: int | None = None
    seconds: float | None = None
    tolerance: float = 0.0
    first: int = 2
    law: str | None = None
    start_from: str | None = None


@dataclass(frozen=True)
class AuditOptions:
    """The table [audit]: the whole runs that check the loop's fit. What is None follows from the question."""

    runs: int | None = None
    agents: int | None = None
    sweeps: int | None = None
    committed: Sequence[float] | None = None


def keys_by_table(commands: Commands) -> dict[str, dict[str, Any]]:
    """List each table's keys with their types. A key that takes objects in Python takes text in a study."""
    forecast = keys_of(commands.simulate, "validation") | {"fit": str, "law": str | list[str]}
    collected = {key: kind for collect in commands.collect.values() for key, kind in collect_keys(collect).items()}
    axes = {name: list[forecast[name]] for name in (*AXES, "draws")}  # type: ignore[valid-type]
    any_protocol = {"protocol": str | dict[str, Any]}
    return {
        "data": keys_of(commands.import_data) | any_protocol | {"sources": str | list[str]},
        "model": keys_of(LLM),
        "collect": collected | any_protocol | {"kind": str},
        "calibrate": keys_of(commands.calibrate, "data") | {"law": str},
        "validate": keys_of(commands.validate, "fit", "data"),
        "simulate": forecast,
        "sweep": axes | {"scheduler": str},
        "question": keys_of(Society) | keys_of(Design, "society", "unfollow") | keys_of(Asked) | any_protocol,
        "loop": keys_of(LoopOptions),
        "audit": keys_of(AuditOptions),
    }


def collect_keys(collect: Callable[..., xr.Dataset]) -> dict[str, Any]:
    """List the keys that [collect] takes for one kind of collection."""
    return keys_of(collect, "llm", "folder", "dry_run")


def keys_of(options: Callable[..., Any], *left_out: str) -> dict[str, Any]:
    """List the options of a function or a class, with their types. The study itself gives the seed and the output."""
    keys = typing.get_type_hints(options)
    return {name: kind for name, kind in keys.items() if name not in ("return", "seed", "output", *left_out)}
