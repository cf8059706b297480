"""Runs the calibration loop on a real model, and writes its fit, forecast and audit."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from doxasim import notices, protocols
from doxasim.errors import BackendError, InputError, OutOfTimeError
from doxasim.forecast import tipping
from doxasim.forecast.bands import Band
from doxasim.forecast.options import Request
from doxasim.forecast.simulation import Forecast
from doxasim.llm import journal, transcripts
from doxasim.loop import audit, budget, cells
from doxasim.loop.question import TIPPING
from doxasim.loop.record import Record
from doxasim.loop.rounds import Loop, Round
from doxasim.loop.source import LLMSource
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.experiments import Experiment
from doxasim.validate import workflow

_AUDIT_DRAWS, _COMPARED_DRAWS = 400, 40


class Setup(NamedTuple):
    """A loop that is ready to run in its folder."""

    loop: Loop
    source: LLMSource
    identity: Mapping[str, Any]
    """What cannot change when the loop is resumed."""
    folder: Path
    notices: list[Notice]


@dataclass
class _Reached:
    """How far a loop got before it stopped."""

    last: Round | None = None
    audit_runs: Experiment | None = None
    stopped_by: str = ""


def run(setup: Setup) -> tuple[dict[str, Any], str]:
    """Run a loop, and return its results by name, with the backend's message if a failure stopped it."""
    with journal.held(setup.folder):
        record, reached, failure = Record(setup.folder / "rounds.json", setup.loop, setup.identity), _Reached(), ""
        try:
            _spend(setup.loop, setup.source, record, reached)
        except OutOfTimeError:
            reached.stopped_by = "seconds"
        except BackendError as error:
            reached.stopped_by, failure = "a failure of the backend", str(error)
        try:
            return _conclude(setup, record, reached), failure
        except InputError as error:
            raise InputError(f"{failure or f'The loop stopped by {reached.stopped_by}.'} {error}") from error


def _spend(loop: Loop, source: LLMSource, record: Record, reached: _Reached) -> None:
    """Buy round after round until a rule stops the loop, and note in `reached` what each step gave.

    The audit is bought right after the first round, so that all the rest of the budget is free to plan with. A
    resumed loop finishes the round that it had planned or else fits its last one again, since the law may be another.
    """
    wanted = loop.first
    if record.rounds:
        reached.audit_runs, last = source.audit(), record.rounds[-1]
        # What was paid for since the last round is part of the planned one, so count from that round.
        base = last.spent if len(record.rounds) > 1 else last.spent.plus(source.audit_spent())
        wanted, most = record.by_cell(last.meetings), budget.affordable(loop.budget, base, source.price)[0]
        if record.planned and record.planned.total() - wanted.total() <= most:
            wanted = record.planned
    while True:
        record.plan(wanted)
        reached.last = loop.assess(source.collect(wanted))
        record.add(reached.last)
        reached.audit_runs = reached.audit_runs or source.audit()
        following = loop.next(reached.last, [entry.spent for entry in record.rounds[:-1]])
        if isinstance(following, str):
            reached.stopped_by = following
            return
        wanted = following


def _conclude(setup: Setup, record: Record, reached: _Reached) -> dict[str, Any]:
    """Score the last fit on the audit, forecast with it, and save each result in the loop's folder."""
    loop, question, seed, last = setup.loop, setup.loop.question, setup.loop.seed, reached.last
    if last is None or record.planned:
        last = loop.assess(setup.source.collect(record.planned or record.by_cell(record.rounds[-1].meetings), False))
    fit, failures = last.fit, transcripts.failures(last.bought.data.stored)
    files.save(fit.tree, setup.folder / "fit.nc")
    result = _history(loop, record, last)
    result.attrs.update(setup.source.spent()._asdict(), outcome=question.outcome, stopped_by=reached.stopped_by)
    result.attrs.update(protocols.attributes(fit.protocol), level=Band(min(question.draws, fit.size)).level)
    result.attrs.update(verdict="too little data", reason="The audit did not finish. Rerun to go on.", advice="")
    results: dict[str, Any] = {"loop": result, "fit": fit.tree, "collected": last.bought.data.stored}
    if (runs := reached.audit_runs) is not None:
        failures += [Notice(code, f"In the audit: {text}") for code, text in transcripts.failures(runs.stored)]
        checked = results["audit"] = workflow.validate(fit, runs, None, _AUDIT_DRAWS, seed)
        files.save(checked, setup.folder / "audit.nc")
        notices.log(files.notices_of(checked))
        # The fit's own posterior pools all wordings, as the table does.
        law = question.responder(fit, fit.conditions.iloc[0].to_dict()).first(_COMPARED_DRAWS)
        table = audit.table(loop.script, law, runs.runs)
        result.update({f"audit_{name}": ("transition", column.to_numpy()) for name, column in table.items()})
        result.attrs.update({key: checked.attrs[key] for key in ("verdict", "reason", "crps", "coverage_90")})
        if checked.attrs["verdict"] in ("fails", "rough"):
            result.attrs["advice"] = audit.advice(table)
    notices.log(fit.notices)

    validations = [results["audit"]] if "audit" in results else []
    request = Request(question.sweeps, seed=seed, keep_graph=False)
    forecast = Forecast.of(fit, question.scenario, request, validations=validations)
    if question.outcome == TIPPING:
        results["tipping"] = tipping.of(forecast)
        files.save(results["tipping"], setup.folder / "tipping.nc")
        forecast = replace(forecast, scenario=tipping.committing(forecast.scenario, last.answer.mean))
    results["forecast"] = forecast.run()
    files.save(results["forecast"], setup.folder / "run.nc")
    limits = {name: limit for name, limit in loop.budget._asdict().items() if math.isfinite(limit)}
    made = {"settings": {"tolerance": loop.tolerance, **limits}, "inputs": {"fit": fit.identity}}
    files.stamp(result, "loop", seed=seed, notices=setup.notices + failures, scale=fit.scale, **made)
    files.save(result, setup.folder / "loop.nc")
    return results


def _history(loop: Loop, record: Record, last: Round) -> xr.Dataset:
    """Lay out the answer, the spending and each bought cell's meetings by round."""
    rounds, bought = record.including(last), list(last.bought.meetings)
    history = xr.Dataset(coords={"round": np.arange(1, len(rounds) + 1)} | cells.coordinates(loop.script, bought))
    plans = [record.by_cell(entry.meetings) for entry in rounds]
    history["meetings"] = ("round", "cell"), [[plan[cell] for cell in bought] for plan in plans]
    for name in ("mean", "low", "high"):
        history[name] = "round", [getattr(entry, name) for entry in rounds]
    for name in budget.Cost._fields:
        history[name] = "round", [int(getattr(entry.spent, name)) for entry in rounds]
    return history
