"""Runs a plan into a folder: the model's check, the calls, and then the data and transcripts."""

import json
import logging
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from doxasim import progress
from doxasim.errors import BackendError, InputError, OutOfTimeError
from doxasim.llm import backends, check, costs, journal, transcripts, troubles
from doxasim.llm.calls import TRIAL, Conversation, together
from doxasim.llm.options import LLM
from doxasim.llm.plans import Plan
from doxasim.llm.runner import Runner
from doxasim.notices import Notice
from doxasim.records import files, units


class Order(NamedTuple):
    """A plan, and all that its folder records of it."""

    plan: Plan
    folder: Path
    design: Mapping[str, Any]
    """What cannot change within the folder."""
    stated: Mapping[str, Any]
    """The conditions of every unit."""


class Collector:
    """Runs plans into folders, with a model that is loaded once, when it is first needed."""

    def __init__(self, llm: LLM, deadline: float) -> None:
        self._deadline = deadline
        self._connect = cache(partial(backends.connect, llm))
        self._identity = cache(partial(backends.identity, llm))

    def run(self, order: Order, llm: LLM, paying: bool) -> xr.Dataset:
        """Without `paying`, no call is made, and the result has only what the journal holds whole."""
        order = order._replace(design={**self._identity(), **order.design}, stated={"model": llm.model, **order.stated})
        with journal.opened(order.folder, order.design, llm.retry_failed and paying) as record:
            runner = Runner(self._connect, record, llm.batch_size, llm.read_replies, self._deadline)
            if not paying:
                findings = runner.replay(_checks(order.plan)) if llm.check else None
                return _written(order, _finished(order.plan, runner), runner, _of_stances(order.plan, findings or []))
            try:
                notices = _checked(order.plan, llm, runner, record.begun)
            except OutOfTimeError:
                raise
            except InputError:
                record.forget_trials()
                raise
            runner.troubles.most_failed = llm.max_failed * order.plan.meetings
            try:
                results = _all_jobs(order.plan, llm.batch_size, runner)
            except BackendError as error:
                raise BackendError(f"{error} {_keep_finished(order, runner, notices)}") from None
            except KeyboardInterrupt:
                logging.getLogger("doxasim").warning(_keep_finished(order, runner, notices))
                raise
            return _written(order, results, runner, notices)


def _written(order: Order, results: list[Any], runner: Runner, notices: Sequence[Notice]) -> xr.Dataset:
    data, held, tables = order.plan.assemble(results, dict(order.stated))
    for one in held:
        if one["failed"]:
            one["cause"] = runner.troubles.failed.get(one["meeting"], "an unreadable reply")
    notices = [*notices, *runner.troubles.notices, *transcripts.summarise(data, held, order.design["seed"])]
    files.stamp(data, data.attrs["kind"], seed=order.design["seed"], settings=order.design, notices=notices)
    data = units.collected(data)
    with files.atomic(order.folder / "transcripts.jsonl") as scratch:
        scratch.write_text("".join(json.dumps(one) + "\n" for one in held))
    for name, rows in tables.items():
        if name == "runs":
            rows = rows.assign(prompt=data["prompt"].values[0], chance=data["chance"].values[0])
        with files.atomic(order.folder / f"{name}.csv") as scratch:
            rows.to_csv(scratch, index=False)
    files.save(data, order.folder / "data.nc")
    return data


def _keep_finished(order: Order, runner: Runner, notices: Sequence[Notice]) -> str:
    """Write what a stopped run has finished, and say so."""
    text = f"This collection of up to {order.plan.meetings:,} meetings was stopped. The same command goes on with it."
    try:
        data = _written(order, _finished(order.plan, runner), runner, [*notices, Notice("unfinished", text)])
    except InputError as error:
        return str(error)
    return f"The {data.attrs['completed']:,} meetings so far are in {order.folder / 'data.nc'}."


def _finished(plan: Plan, runner: Runner) -> list[Any]:
    replayed = [runner.replay(start()) for start in plan.jobs]
    return [result for result in replayed if result is not None]


def _all_jobs(plan: Plan, batch_size: int, runner: Runner) -> list[Any]:
    results = []
    with progress.task(f"Collecting {plan.meetings:,} meetings", plan.meetings) as advance:
        # Progress counts calls at the dearest rate, and catches up whenever a cohort ends.
        per_call = plan.meetings / costs.of_plan(plan).calls
        per_job = plan.meetings / len(plan.jobs)
        # A cohort at a time, so that a backend's cache still holds a conversation when its next call comes.
        for first in range(0, len(plan.jobs), batch_size):
            cohort = plan.jobs[first : first + batch_size]
            before = runner.answered
            results += runner.run(together(start() for start in cohort), lambda calls: advance(calls * per_call))
            advance(len(cohort) * per_job - (runner.answered - before) * per_call)
    return results


def _checks(plan: Plan) -> Conversation[list[check.Findings]]:
    return together(map(plan.check, plan.settings))


def _checked(plan: Plan, llm: LLM, runner: Runner, begun: bool) -> list[Notice]:
    idle = [] if llm.adapters is None else runner.run(check.of_adapters(scored=not llm.read_replies))
    if idle:
        raise InputError(
            f"The adapter {idle[0]} changes nothing in the model's output: it is untrained, or the backend drops it."
        )
    if not llm.check:
        return []
    findings = runner.replay(_checks(plan))
    fresh = findings is None
    with progress.task("Checking the model", 1):
        findings = findings or runner.run(_checks(plan))
        notices = _of_stances(plan, findings)
        for found, notice in zip(findings, notices, strict=True):
            if not found.usable:
                causes = troubles.in_words(runner.troubles.failed_trials.values())
                raise InputError(
                    f"{notice.text} Trials failed: {causes}. Try other --prompts, a lower --min-mass, "
                    "--read-replies or --no-check."
                )
        if not begun:
            # A whole meeting has the kinds of call that those trials lack, such as the longest.
            runner.run(plan.example(f"{TRIAL}meeting", plan.settings[0]))
    if fresh:
        for notice in notices:
            logging.getLogger("doxasim").warning(notice.text)
        if causes := troubles.in_words(runner.troubles.failed_trials.values()):
            logging.getLogger("doxasim").warning(f"Some trials failed: {causes}.")
    return notices


def _of_stances(plan: Plan, findings: Sequence[check.Findings]) -> list[Notice]:
    return [
        Notice(
            "stances-taken" if found.takes_stances else "stances-not-taken",
            f"In the wording {setting.wording}: {found.summary}" if setting.wording else found.summary,
        )
        for setting, found in zip(plan.settings, findings, strict=False)
    ]
