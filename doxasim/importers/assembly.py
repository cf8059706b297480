"""From the runs that the readers found to one experiment, with the conditions that the user states."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from doxasim import protocols
from doxasim.errors import InputError, require_choice, require_count
from doxasim.importers.options import Found, Options
from doxasim.notices import Notice
from doxasim.records import chance, conditions, dyads, experiments, origins
from doxasim.records.experiments import Experiment, Run


def assemble(sources: Sequence[Found], options: Options) -> Experiment:
    """Check and pool what each source holds, keep each run once, and apply the filters."""
    runs, societies = experiments.pooled(
        [(_stated(x, number, options), x.societies) for number, x in enumerate(sources)]
    )
    priors = [prior for source in sources for prior in source.priors]
    models = {conditions.show(run.conditions.get("model")) for run in runs} if priors else set()
    if len({prior.model for prior in priors}) == len(models) == 1:
        # One file of priors beside one model's discussions belongs to them, whatever either is called.
        priors = [prior._replace(model=min(models)) for prior in priors]
    priors = [prior for prior in priors if prior.model in models]
    data = Experiment.from_runs(runs, societies=societies, priors=priors)
    if len(sources) > 1:
        keys = [
            (run.name, run.fingerprint)
            if run.probes is None
            else (run.pattern, run.origin.batch, conditions.describe(run.conditions))
            for run in data.listed
        ]
        if (again := pd.Series(keys).duplicated().to_numpy()).any():
            text = f"{again.sum():,} {data.unit}s were given twice and are kept once."
            options.notices.append(Notice(f"repeated-{data.unit}", text))
            kept = [run for run, is_copy in zip(runs, again, strict=True) if not is_copy]
            data = Experiment.from_runs(kept, societies=societies, priors=priors)
    options.notices.extend(_notices(runs, options))
    return data.where(options.where)


def _stated(source: Found, number: int, options: Options) -> list[Run]:
    """Return a source's runs with their conditions checked, and with a new batch name for any that have none."""
    runs, last, stated = [], None, dict[str, Any]()
    new = origins.Origin(f"{origins.NEW_BATCH}{number}")
    for run in source.runs:
        # Neighbouring runs mostly have the same conditions, which are then checked once.
        if (key := (run.conditions, run.roster and len(run.roster.name), run.ties is None)) != last:
            stated, last = _checked(run, options), key
        origin = run.origin if run.origin.batch else new
        runs.append(replace(run, conditions=stated, origin=origin))
    return runs


def _has_recipe(run: Run) -> bool:
    """Say whether, under the run's protocol, conditions such as homophily are parameters of a network generator."""
    return run.probes is None and run.protocol.seats > 1 and run.protocol.memory.holds_opinion


def _checked(run: Run, options: Options) -> dict[str, Any]:
    """Return a run's conditions with those that the user states, refusing any that are invalid or incomplete."""
    # NaN is the one value that differs from itself.
    stated = {key: x for key, x in (run.conditions | options.stated).items() if x is not None and x == x and x != ""}
    if run.probes is not None:
        require_choice("framing", stated["framing"], dyads.FRAMINGS)
        if "topic" not in stated and not options.topic:
            raise InputError("The discussions name no topic. Give one with --topic NAME.")
        return {"topic": options.topic} | stated
    if run.roster and (run.ties or not _has_recipe(run)) and stated.get("agents") not in (None, len(run.roster.name)):
        raise InputError(f"Run {run.name} has {len(run.roster.name):,} agents, but states agents={stated['agents']}.")
    for key, value in stated.items() if _has_recipe(run) else ():
        if key in ("minority", "homophily") and (isinstance(value, str) or not 0 <= value <= 1):
            raise InputError(f"Run {run.name}: {key} must be a number from 0 to 1, not {value}.")
        if key in ("aware", "reverse"):
            if value not in (True, False):
                raise InputError(f"Run {run.name}: {key} must be true or false, not {conditions.show(value)}.")
            stated[key] = bool(value)
        if key in ("agents", "links"):
            require_count(f"Run {run.name}: {key}", value)
        if key == "protocol" and run.protocol.name in protocols.DEBATES:
            require_choice("protocol", value, protocols.DEBATES)
    recipe = {"homophily", "minority", "links"}
    if _has_recipe(run) and run.ties is None and stated.keys() & {"homophily", "links"} and not recipe <= stated.keys():
        lacking = " and ".join(f"`{key}`" for key in sorted(recipe - stated.keys()))
        raise InputError(f"Run {run.name} states a part of a network's recipe, so it needs {lacking} too.")
    return stated


def _notices(runs: Sequence[Run], options: Options) -> list[Notice]:
    """Point out runs without a network, an unknown kind of chance, and a topic that was not used."""
    notices = []
    whole = [run for run in runs if run.tallies.states != "none" and run.ties is None and _has_recipe(run)]
    if unplaced := sum("homophily" not in run.conditions and "start" not in run.conditions for run in whole):
        text = (
            f"{unplaced} runs state no network and count as fully mixed. To state one, give its edges, or use "
            "--set homophily=H --set minority=F --set links=M."
        )
        notices.append(Notice("no-network", text))
    words = {conditions.show(word).lower() for word in {run.conditions.get("chance") for run in runs}}
    if unknown := sorted(words - {"", *chance.CHANCES}):
        for word in difflib.get_close_matches(chance.FROZEN, unknown, cutoff=0.7):
            raise InputError(f"chance={word} is neither fresh nor frozen. Did you mean frozen?")
        notices.append(
            Notice("unknown-chance", f"chance={unknown[0]} is neither fresh nor frozen, so those runs count as fresh.")
        )
    if options.topic and runs[0].probes and all(run.conditions["topic"] != options.topic for run in runs):
        text = "--topic was not used, as the source names its topics. To keep one, use --where topic=."
        notices.append(Notice("unused-option", text))
    return notices
