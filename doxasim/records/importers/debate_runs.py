"""From the runs that importers read to one checked Dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import xarray as xr

from doxasim.errors import InputError, require_choice, require_count
from doxasim.records import conditions, debates, files
from doxasim.records.debates import DebateRun
from doxasim.records.importers.options import Options
from doxasim.records.scale import PROTOCOLS

_RESERVED = (
    "run",
    "sweep",
    "opinion",
    "discussant_steps",
    "opponent_steps",
    "shares",
    "states",
    "debates",
    "fingerprint",
)


def assemble(runs: Sequence[DebateRun], options: Options) -> xr.Dataset:
    kept: dict[str, DebateRun] = {}
    names = Counter[str]()
    for run in runs:
        stated = _checked(run, run.conditions | options.stated)
        identity = files.fingerprint(run.name, run.tally.to_numpy())
        if identity in kept:
            options.notices.append(f"{run.name} was given twice and is kept once.")
            continue
        names[run.name] += 1
        name = run.name if names[run.name] == 1 else f"{run.name} ({names[run.name]})"
        kept[identity] = replace(run, name=name, conditions=stated)
    chosen = list(kept.values())
    if unplaced := [run for run in chosen if run.states != "none" and not {"homophily", "start"} & {*run.conditions}]:
        options.notices.append(
            f"{len(unplaced)} runs state no network and count as fully mixed. To state one, use "
            "--set homophily=H --set minority=F --set links=M."
        )
    return debates.to_dataset(chosen)


def _checked(run: DebateRun, stated: dict[str, Any]) -> dict[str, Any]:
    stated = {key: value for key, value in stated.items() if value is not None}
    conditions.require_names(stated, _RESERVED, "tally")
    for key, value in stated.items():
        if key in ("minority", "homophily") and (isinstance(value, str) or not 0 <= value <= 1):
            raise InputError(f"Run {run.name}: {key} must be a number from 0 to 1, not {value}.")
        if key in ("aware", "reverse"):
            if value not in (True, False):
                raise InputError(f"Run {run.name}: {key} must be true or false, not {conditions.show(value)}.")
            stated[key] = bool(value)
        if key in ("agents", "links"):
            require_count(f"Run {run.name}: {key}", value)
        if key == "protocol":
            require_choice("protocol", value, PROTOCOLS)
    if "links" in stated and "homophily" not in stated and run.graph is None:
        raise InputError(f"Run {run.name} states its links, so it is on a network and needs `homophily` too.")
    if "homophily" in stated and not {"minority", "links"} <= stated.keys():
        raise InputError(f"Run {run.name} states a homophily, so it needs `minority` and `links` too.")
    return stated
