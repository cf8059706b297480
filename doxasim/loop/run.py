"""Runs the calibration loop on a real model, and writes its fit, forecast and audit."""

import math
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from doxasim import notices, protocols
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.errors import BackendError, InputError, OutOfTimeError
from doxasim.forecast import tipping
from doxasim.forecast.bands import Band
from doxasim.forecast.options import Request
from doxasim.forecast.rules import Setting
from doxasim.forecast.simulation import Forecast
from doxasim.laws.discussions.starts import Subject
from doxasim.llm import journal, transcripts
from doxasim.loop import audit, budget
from doxasim.loop.budget import Cost
from doxasim.loop.question import TIPPING
from doxasim.loop.record import Record
from doxasim.loop.rounds import Loop, Round
from doxasim.loop.source import LLMSource
from doxasim.notices import Notice
from doxasim.records import dyads, files
from doxasim.validate import workflow

_AUDIT_DRAWS = 400


class Setup(NamedTuple):
    loop: Loop
    source: LLMSource
    identity: Mapping[str, Any]
    """What cannot change when the loop is resumed."""
    folder: Path
    notices: list[Notice]


class Spent(NamedTuple):
    audit_runs: xr.Dataset | None
    stopped_by: str
    failure: str = ""
    """The backend's message, if its failure stopped the loop."""


def run(setup: Setup) -> tuple[dict[str, Any], str]:
    """The results by name, with the loop's own under "loop", and the backend's failure if there was one."""
    with journal.held(setup.folder):
        record = Record(setup.folder / "rounds.json", setup.identity)
        for done in record.rounds:
            setup.loop.cells.add(done.added)
        spent = _spend(setup, record)
        try:
            return _conclude(setup, record, spent), spent.failure
        except InputError as error:
            cause = spent.failure or f"The loop stopped by {spent.stopped_by}."
            raise InputError(f"{cause} {error}") from error


def _spend(setup: Setup, record: Record) -> Spent:
    """The audit is bought right after the first round, so that all the rest of the budget is free to plan with.

    It is not looked at until the end.
    """
    loop, source, runs = setup.loop, setup.source, None
    try:
        if not record.rounds:
            record.plan(loop.first)
            record.add(loop.assess(loop.first, source.collect(loop.first)))
        runs, last = source.audit(), record.rounds[-1]
        if (wanted := record.planned) is not None:
            # What was paid for since the last round is part of the planned one, so count from that round.
            base = last.spent if len(record.rounds) > 1 else last.spent.plus(source.audit_spent())
            if wanted.sum() - sum(last.meetings) <= budget.affordable(loop.budget, base, source.price)[0]:
                record.add(loop.assess(wanted, source.collect(wanted)))
        for done in loop.rounds(record.rounds[-1], record.plan):
            record.add(done)
    except OutOfTimeError:
        return Spent(runs, "seconds")
    except BackendError as error:
        return Spent(runs, "a failure of the backend", str(error))
    return Spent(runs, str(loop.next(record.rounds[-1])))


def _conclude(setup: Setup, record: Record, spent: Spent) -> dict[str, Any]:
    loop, rounds = setup.loop, record.rounds
    wanted = np.array(rounds[-1].meetings) if record.planned is None else record.planned
    data = setup.source.collect(wanted, paying=False)
    if record.planned is not None:
        rounds = [*rounds, loop.assess(np.bincount(loop.cells.of(data), minlength=len(wanted)), data)]
    fit = loop.cells.fit(data, loop.seed)
    files.save(fit.tree, setup.folder / "fit.nc")
    failures = transcripts.failures(data)
    if spent.audit_runs is not None:
        failures += [Notice(code, f"In the audit: {text}") for code, text in transcripts.failures(spent.audit_runs)]
    notices.log(failures + fit.notices)

    topic = str(dyads.labels(data, "topic")[0]) if fit.protocol.has_rounds else None
    band = Band(loop.question.draws if topic is None else min(loop.question.draws, fit.size))
    if topic is not None:
        rounds = [*rounds[:-1], _answered_by(fit, Subject(topic), loop, rounds[-1], band)]
    result = _history(rounds, loop.cells.names)
    result.attrs.update(setup.source.spent()._asdict(), outcome=loop.question.outcome, stopped_by=spent.stopped_by)
    result.attrs.update(protocols.attributes(fit.protocol), level=band.level)
    result.attrs.update(verdict="too little data", reason="The audit did not finish. Rerun to go on.", advice="")
    results: dict[str, Any] = {"loop": result, "fit": fit.tree, "collected": data}
    if spent.audit_runs is not None:
        checked = results["audit"] = workflow.validate(fit, spent.audit_runs, None, _AUDIT_DRAWS, loop.seed)
        files.save(checked, setup.folder / "audit.nc")
        notices.log(files.notices_of(checked))
        table = loop.cells.audit(fit, spent.audit_runs)
        result.update({f"audit_{name}": ("transition", column.to_numpy()) for name, column in table.items()})
        result.attrs.update({key: checked.attrs[key] for key in ("verdict", "reason", "crps", "coverage_90")})
        if checked.attrs["verdict"] in ("fails", "rough"):
            result.attrs["advice"] = audit.advice(table)

    request = Request(loop.question.sweeps, seed=loop.seed, topic=topic)
    validations = [results["audit"]] if "audit" in results else []
    forecast = Forecast.of(fit, loop.question.scenario, request, validations=validations)
    if loop.question.outcome == TIPPING:
        results["tipping"] = tipping.of(forecast)
        files.save(results["tipping"], setup.folder / "tipping.nc")
        forecast = replace(forecast, scenario=tipping.committing(forecast.scenario, rounds[-1].mean))
    results["forecast"] = forecast.run()
    files.save(results["forecast"], setup.folder / "run.nc")
    limits = {name: limit for name, limit in loop.budget._asdict().items() if math.isfinite(limit)}
    settings, inputs = {"tolerance": loop.tolerance, **limits}, {"fit": fit.identity}
    files.stamp(
        result,
        "loop",
        seed=loop.seed,
        settings=settings,
        inputs=inputs,
        notices=setup.notices + failures,
        scale=fit.scale,
    )
    files.save(result, setup.folder / "loop.nc")
    return results


def _answered_by(fit: Fit, subject: Subject, loop: Loop, last: Round, band: Band) -> Round:
    """Dyads are planned by their cells but fitted by a law. The answer must come from the law that is audited."""
    rule = Setting([fit], fit.protocol, subject).rule(Draws(loop.question.draws, loop.seed))
    answer = loop.question.answer(rule, np.random.default_rng(loop.seed), band=band)
    return last._replace(mean=answer.mean, low=answer.low, high=answer.high)


def _history(rounds: list[Round], cells: list[str]) -> xr.Dataset:
    history = xr.Dataset(coords={"round": np.arange(1, len(rounds) + 1), "cell": cells})
    meetings = np.array([np.pad(one.meetings, (0, len(cells) - len(one.meetings))) for one in rounds])
    history["meetings"] = ("round", "cell"), meetings
    for name in ("mean", "low", "high"):
        history[name] = "round", [getattr(one, name) for one in rounds]
    for name in Cost._fields:
        history[name] = "round", [int(getattr(one.spent, name)) for one in rounds]
    # Of situations, far more are found than bought.
    return history.isel(cell=meetings.any(axis=0)) if any(one.added for one in rounds) else history
