"""Runs the calibration loop on a real model, and writes its fit, forecast and audit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from doxasim import notices, protocols
from doxasim.errors import BackendError, InputError, OutOfTimeError
from doxasim.forecast import tipping
from doxasim.forecast.bands import Band
from doxasim.forecast.options import Request
from doxasim.forecast.simulation import Forecast
from doxasim.llm import journal, transcripts
from doxasim.loop import audit, cells
from doxasim.loop.question import TIPPING
from doxasim.loop.record import RoundsFile
from doxasim.loop.rounds import Loop, Round
from doxasim.loop.source import Allocation, Spending
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.validate import workflow

_AUDIT_DRAWS, _COMPARED_DRAWS = 400, 40


def run(loop: Loop, question: Mapping[str, Any], warnings: Sequence[Notice]) -> tuple[dict[str, Any], str]:
    """Run a loop, and return its results by name, with the backend's message if a failure stopped it.

    `question` is what may not change when the loop is resumed, and `warnings` are from reading its inputs.
    """
    with journal.held(loop.source.folder):
        record, failure = RoundsFile(loop, question), ""
        try:
            stopped_by = _spend(loop, record)
        except OutOfTimeError:
            stopped_by = "seconds"
        except BackendError as error:
            stopped_by, failure = "a failure of the backend", str(error)
        try:
            return _conclude(loop, record, stopped_by, warnings), failure
        except InputError as error:
            raise InputError(f"{failure or f'The loop stopped by {stopped_by}.'} {error}") from error


def _spend(loop: Loop, record: RoundsFile) -> str:
    """Buy round after round, and return the name of the rule that stops the loop.

    The audit is bought right after the first round, so that all the rest of the budget is free to plan with. A
    resumed loop finishes the round that it had planned or else fits its last one again, since the law may be another.
    """
    source = loop.source
    wanted: Allocation | str = loop.first
    if record.rounds:
        source.audit()
        last = record.rounds[-1]
        # What was paid for since the last round is part of the planned one, so count from that round.
        most = loop.affordable(last.spent.plus(source.spent(["audit"]), times=len(record.rounds) == 1))[0]
        planned = record.planned
        wanted = planned if planned and planned.total() - sum(last.meetings) <= most else record.by_cell(last.meetings)
    while not isinstance(wanted, str):
        record.plan(wanted)
        record.add(done := loop.assess(source.collect(wanted)))
        source.audit()
        wanted = loop.next(done, [entry.spent for entry in record.rounds[:-1]])
    return wanted


def _conclude(loop: Loop, record: RoundsFile, stopped_by: str, warnings: Sequence[Notice]) -> dict[str, Any]:
    """Score the last fit on the audit, forecast with it, and save each result in the loop's folder."""
    question, source, seed, last = loop.question, loop.source, loop.seed, record.last
    if last is None or record.planned:
        last = loop.assess(source.collect(record.planned or record.by_cell(record.rounds[-1].meetings), paying=False))
    fit, warnings = last.fit, [*warnings, *transcripts.failures(last.bought.data.stored)]
    result = _history(loop, record, last)
    result.attrs.update(source.spent()._asdict(), outcome=question.outcome, stopped_by=stopped_by)
    result.attrs.update(protocols.attributes(fit.protocol), level=Band(min(question.draws, fit.size)).level)
    result.attrs.update(verdict="too little data", reason="The audit did not finish. Rerun to go on.", advice="")
    results: dict[str, Any] = {"loop": result, "collected": last.bought.data.stored}

    def keep(name: str, made: files.Stored) -> None:
        results[name] = made
        files.save(made, source.folder / f"{name}.nc")

    keep("fit", fit.tree)
    if (runs := source.audited) is not None:
        warnings += [Notice(code, f"In the audit: {text}") for code, text in transcripts.failures(runs.stored)]
        keep("audit", checked := workflow.validate(fit, runs, None, _AUDIT_DRAWS, seed))
        notices.log(files.notices_of(checked))
        # The fit's own posterior pools all wordings, as the table does.
        law = question.responder(fit, fit.conditions.iloc[0].to_dict()).first(_COMPARED_DRAWS)
        table = audit.table(loop.script, law, runs.runs)
        result.update({f"audit_{name}": ("transition", column.to_numpy()) for name, column in table.items()})
        result.attrs.update({key: checked.attrs[key] for key in ("verdict", "reason", "crps", "coverage_90")})
        result.attrs["advice"] = audit.advice(table) if checked.attrs["verdict"] in ("fails", "rough") else ""
    notices.log(fit.notices)

    request = Request(question.sweeps, seed=seed, keep_graph=False)
    forecast = Forecast.from_scenario(fit, question.scenario, request, validations=[] if runs is None else [checked])
    if question.outcome == TIPPING:
        keep("tipping", tipping.search(forecast))
        forecast = replace(forecast, scenario=tipping.committing(forecast.scenario, last.answer.mean))
    files.save(results.setdefault("forecast", forecast.run()), source.folder / "run.nc")
    limits = {name: limit for name, limit in loop.budget._asdict().items() if math.isfinite(limit)}
    made = {"settings": {"tolerance": loop.tolerance, **limits}, "inputs": {"fit": fit.identity}}
    keep("loop", files.stamp(result, "loop", seed=seed, notices=warnings, scale=fit.scale, **made))
    return results


def _history(loop: Loop, record: RoundsFile, last: Round) -> xr.Dataset:
    """Lay out the answer, the spending and each bought cell's meetings by round."""
    rounds, bought = record.including(last), list(last.bought.meetings)
    history = xr.Dataset(coords={"round": np.arange(1, len(rounds) + 1)} | cells.coordinates(loop.script, bought))
    plans = [record.by_cell(entry.meetings) for entry in rounds]
    history["meetings"] = ("round", "cell"), [[plan[cell] for cell in bought] for plan in plans]
    for name in ("mean", "low", "high"):
        history[name] = "round", [getattr(entry, name) for entry in rounds]
    for name in Spending._fields:
        history[name] = "round", [int(getattr(entry.spent, name)) for entry in rounds]
    return history
