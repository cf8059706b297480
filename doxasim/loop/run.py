"""Runs the calibration loop on a real model, and writes its fit, forecast and audit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from doxasim import notices, protocols
from doxasim.calibrate.fit import Fit
from doxasim.errors import BackendError, BudgetError, InputError, OutOfTimeError
from doxasim.forecast import cases, tipping
from doxasim.forecast.bands import Band
from doxasim.forecast.options import Request
from doxasim.forecast.simulation import Forecast
from doxasim.llm import journal, transcripts
from doxasim.loop import audit, cells, sample_audit
from doxasim.loop.course import Audit, Course
from doxasim.loop.question import LARGE_DRAWS, TIPPING, Responder
from doxasim.loop.record import RoundsFile
from doxasim.loop.rounds import Loop, Round
from doxasim.loop.source import Allocation, Spending
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.records.experiments import Experiment, Run
from doxasim.surrogate.paths import LEAST_AGENTS
from doxasim.validate import workflow
from doxasim.validate.verdict import FAILS, ROUGH

_AUDIT_DRAWS, _COMPARED_DRAWS = 400, 40
_UNFINISHED = {"verdict": "too little data", "reason": "The audit did not finish. Rerun to go on.", "advice": ""}


def run(
    loop: Loop, audit: Audit, question: Mapping[str, Any], warnings: Sequence[Notice]
) -> tuple[dict[str, Any], str]:
    """Run a loop, and return its results by name, with the backend's message if a failure stopped it.

    `question` is what may not change when the loop is resumed, and `warnings` are from reading its inputs.
    """
    with journal.held(loop.source.folder):
        course, stopped_by, failure = Course(loop, audit, RoundsFile(loop, question)), "", ""
        try:
            stopped_by = course.spend()
            course.buy_sample()
        except OutOfTimeError:
            stopped_by = stopped_by or "seconds"
        except BudgetError:
            stopped_by = stopped_by or "money"
        except BackendError as error:
            stopped_by, failure = "a failure of the backend", str(error)
        try:
            return _conclude(course, stopped_by, warnings), failure
        except InputError as error:
            raise InputError(f"{failure or f'The loop stopped by {stopped_by}.'} {error}") from error


def _conclude(course: Course, stopped_by: str, warnings: Sequence[Notice]) -> dict[str, Any]:
    """Score the last fit on the audit, answer at the question's own size, and save each result in the loop's folder."""
    loop, record, last = course.loop, course.record, course.record.last
    question, source, seed = loop.question, loop.source, loop.seed
    if last is None or record.planned:
        last = loop.assess(source.collect(record.planned or record.by_cell(record.rounds[-1].meetings), paying=False))
    results: dict[str, Any] = {"loop": None, "collected": last.bought.data.stored}
    warnings, found, fit = [*warnings, *transcripts.failures(last.bought.data.stored)], xr.Dataset(), last.fit

    def keep(name: str, made: files.Stored) -> None:
        results[name] = made
        files.save(made, source.folder / f"{name}.nc")

    if course.sample:
        found, fit = _on_sample(loop, last, *course.sample)
    keep("fit", fit.tree)
    if course.runs:
        warnings += [Notice(code, f"In the audit: {text}") for code, text in transcripts.failures(course.runs.stored)]
        draws = LARGE_DRAWS if course.runs.runs[0].crowd else _AUDIT_DRAWS
        keep("audit", checked := workflow.validate(fit, course.runs, None, draws, seed))
        notices.log(files.notices_of(checked))
        found = _on_runs(loop, fit, course.runs, checked)
    notices.log(fit.notices)

    if fit is not last.fit or question.rehearsal is not question:
        answer = question.answer(question.responders(fit), np.random.default_rng(seed), fit.size)
        last = last._replace(answer=question.within_reach(answer.widened(found.attrs.get("widening", 1))))
    result = _history(loop, record, last).merge(found).assign_attrs(_UNFINISHED | found.attrs)
    result.attrs.update(source.spent()._asdict(), outcome=question.outcome, stopped_by=stopped_by)
    result.attrs.update(protocols.attributes(fit.protocol), level=Band(min(question.draws, fit.size)).level)

    request = Request(question.sweeps, seed=seed, keep_graph=False)
    request = request if question.scenario.agents < LEAST_AGENTS else replace(request, draws=LARGE_DRAWS)
    forecast = Forecast.from_scenario(fit, question.scenario, request, validations=[checked] if course.runs else [])
    if question.outcome == TIPPING:
        keep("tipping", tipping.search(forecast))
        forecast = replace(forecast, scenario=tipping.committing(forecast.scenario, last.answer.mean))
    files.save(results.setdefault("forecast", forecast.run()), source.folder / "run.nc")
    limits = {name: limit for name, limit in loop.budget._asdict().items() if math.isfinite(limit)}
    made = {"settings": {"tolerance": loop.tolerance, **limits}, "inputs": {"fit": fit.identity}}
    keep("loop", files.stamp(result, "loop", seed=seed, notices=warnings, scale=fit.scale, **made))
    return results


def _on_runs(loop: Loop, fit: Fit, runs: Experiment, checked: xr.Dataset) -> xr.Dataset:
    """Return what the loop's result tells of an audit by whole runs. Crowds list no single moves to compare."""
    found = xr.Dataset() if runs.runs[0].crowd else _compared(loop, fit, runs.runs, checked.attrs["verdict"])
    return found.assign_attrs({key: checked.attrs[key] for key in ("verdict", "reason", "crps", "coverage_90")})


def _on_sample(loop: Loop, last: Round, asked: Allocation, runs: Sequence[Run]) -> tuple[xr.Dataset, Fit]:
    """Judge the last fit by the audit's sample. Return what the result tells of that, and a fit of all meetings."""

    def law_of(run: Run) -> Responder:
        stated = {key: conditions.show(value) for key, value in run.conditions.items()}
        laws = cases.laws_for(last.fit, {key: stated[key] for key in last.fit.split_by}) if last.fit.parts else []
        return loop.question.responder(laws[0] if len(laws) == 1 else last.fit, stated).first(_COMPARED_DRAWS)

    finding = sample_audit.judged(loop.script, last, asked, [(law_of(run), run) for run in runs])
    if not runs:
        return xr.Dataset(attrs=finding._asdict()), last.fit
    fresh = [replace(run, name=f"sampled {run.name}") for run in runs]
    fit = loop.fit(last.bought.data.with_runs([*last.bought.data.listed, *fresh]))
    if finding.verdict in (ROUGH, FAILS):
        text = f"The loop's audit found errors {finding.widening:.1f} times as large as this fit's bands allow for."
        files.put_notices(fit.tree, [*fit.notices, Notice("narrow-bands", text)])
    return _compared(loop, last.fit, runs, finding.verdict).assign_attrs(finding._asdict()), fit


def _compared(loop: Loop, fit: Fit, runs: Sequence[Run], verdict: str) -> xr.Dataset:
    """Tabulate the audit's moves beside what the fit expects, with advice if the verdict is bad."""
    # The fit's own posterior pools all wordings, as the table does.
    law = loop.question.responder(fit, fit.conditions.iloc[0].to_dict()).first(_COMPARED_DRAWS)
    table = audit.table(loop.script, law, runs)
    columns = {f"audit_{name}": ("transition", column.to_numpy()) for name, column in table.items()}
    return xr.Dataset(columns, attrs={"advice": audit.advice(table) if verdict in (FAILS, ROUGH) else ""})


def _history(loop: Loop, record: RoundsFile, last: Round) -> xr.Dataset:
    """Lay out the answer, the spending and each bought cell's meetings by round."""
    rounds, bought = record.including(last), list(last.bought.meetings)
    history = xr.Dataset(coords={"round": np.arange(1, len(rounds) + 1)} | cells.coordinates(loop.script, bought))
    plans = [record.by_cell(entry.meetings) for entry in rounds]
    history["meetings"] = ("round", "cell"), [[plan[cell] for cell in bought] for plan in plans]
    for name in ("mean", "low", "high"):
        history[name] = "round", [getattr(entry, name) for entry in rounds]
    for name in Spending._fields:
        history[name] = "round", [(float if name == "money" else int)(getattr(entry.spent, name)) for entry in rounds]
    return history
