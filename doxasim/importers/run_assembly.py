"""From the runs that importers read to one checked Dataset."""

import difflib
from collections import Counter
from collections.abc import Sequence
from typing import Any

import xarray as xr

from doxasim import progress, protocols
from doxasim.errors import InputError, require_choice, require_count
from doxasim.importers.options import Options
from doxasim.notices import Notice
from doxasim.records import chance, conditions, run_datasets, societies
from doxasim.records.runs import DebateRun, Run, SocietyRun

_RESERVED = (
    "run",
    "sweep",
    "opinion",
    "discussant_steps",
    "opponent_steps",
    "shares",
    "states",
    "debates",
    "meetings",
    "log",
    "seat",
    "fingerprint",
)


def assemble(found: Sequence[Run], options: Options) -> xr.Dataset:
    kept: dict[tuple[str, str], Run] = {}
    names, last = Counter[str](), None
    for run in progress.each("Checking the runs", found):
        # Neighbouring runs mostly have the same conditions, which are then checked once.
        if (type(run), run.graph is None, run.conditions) != last:
            stated = _checked(run, run.conditions | options.stated)
            last = type(run), run.graph is None, run.conditions
        identity = run.name, run.fingerprint
        if identity in kept:
            options.notices.append(Notice("repeated-run", f"{run.name} was given twice and is kept once."))
            continue
        names[run.name] += 1
        name = run.name if names[run.name] == 1 else f"{run.name} ({names[run.name]})"
        kept[identity] = run.relabelled(name, stated, run.origin.batch)

    whole = [run for run in kept.values() if run.states != "none" and not isinstance(run, SocietyRun)]
    unplaced = [run for run in whole if "homophily" not in run.conditions and "start" not in run.conditions]
    if unplaced:
        text = (
            f"{len(unplaced)} runs state no network and count as fully mixed. To state one, use "
            "--set homophily=H --set minority=F --set links=M."
        )
        options.notices.append(Notice("no-network", text))

    words = {conditions.show(run.conditions.get("chance")).lower() for run in kept.values()}
    if unknown := sorted(words - {"", *chance.CHANCES}):
        for word in difflib.get_close_matches(chance.FROZEN, unknown, cutoff=0.7):
            raise InputError(f"chance={word} is neither fresh nor frozen. Did you mean frozen?")
        text = f"chance={unknown[0]} is neither fresh nor frozen, so those runs count as fresh."
        options.notices.append(Notice("unknown-chance", text))

    met_as = {run.protocol for run in found if isinstance(run, SocietyRun)}
    if met_as and (len(met_as) > 1 or not all(isinstance(run, SocietyRun) for run in found)):
        raise InputError("The sources hold runs of different protocols, which different laws take. Import them apart.")
    data = run_datasets.to_dataset(list(kept.values()))
    for protocol in met_as:
        return data.assign_attrs(protocols.attributes(protocol), kind=protocol.kind)
    if all(isinstance(run, DebateRun) for run in found):
        return data.assign_attrs(kind=protocols.MUTUAL.kind)
    if options.protocol is None or any(isinstance(run, DebateRun) for run in found):
        raise InputError("Meetings of your own protocol are imported apart from debates, and with that `protocol`.")
    return data.assign_attrs(protocols.attributes(options.protocol), kind=options.protocol.kind)


def _checked(run: Run, stated: dict[str, Any]) -> dict[str, Any]:
    stated = {key: value for key, value in stated.items() if value is not None}
    conditions.require_names(stated, _RESERVED, ("tally", "log_"))
    if isinstance(run, SocietyRun):
        conditions.require_names(stated, societies.TABLES, tuple(f"{table}_" for table in societies.TABLES))
        if run.conditions["agents"] != stated["agents"]:
            raise InputError(f"Run {run.name} has {run.conditions['agents']:,g} agents, and not {stated['agents']}.")
        # Its tables say who is linked to whom, so any word on its network is only a label.
        return stated
    for key, value in stated.items():
        if key in ("minority", "homophily") and (isinstance(value, str) or not 0 <= value <= 1):
            raise InputError(f"Run {run.name}: {key} must be a number from 0 to 1, not {value}.")
        if key in ("aware", "reverse"):
            if value not in (True, False):
                raise InputError(f"Run {run.name}: {key} must be true or false, not {conditions.show(value)}.")
            stated[key] = bool(value)
        if key in ("agents", "links"):
            require_count(f"Run {run.name}: {key}", value)
        if key == "protocol" and isinstance(run, DebateRun):
            require_choice("protocol", value, protocols.DEBATES)
    if "links" in stated and "homophily" not in stated and run.graph is None:
        raise InputError(f"Run {run.name} states its links, so it is on a network and needs `homophily` too.")
    if "homophily" in stated and not {"minority", "links"} <= stated.keys():
        raise InputError(f"Run {run.name} states a homophily, so it needs `minority` and `links` too.")
    return stated
