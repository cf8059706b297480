"""Runs a plan into a folder: the model's check, the calls, and then the data and transcripts."""

import json
import logging
import math
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from doxasim import progress
from doxasim.errors import BackendError, InputError
from doxasim.llm import backends, check, costs, journal, prompts, replies, transcripts, troubles
from doxasim.llm.calls import TRIAL, Conversation, together
from doxasim.llm.journal import Journal
from doxasim.llm.method import Method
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

    def __init__(self, llm: LLM, deadline: float, first_folder: Path) -> None:
        """All of its folders are measured as the first one is."""
        self._deadline, self._first_folder = deadline, first_folder
        self._connect = cache(partial(backends.connect, llm))
        self._identity = cache(partial(backends.identity, llm))

    def run(self, order: Order, llm: LLM, paying: bool, most_tokens: float = math.inf) -> xr.Dataset:
        """Without `paying`, no call is made, and the result has only what the journal holds whole."""
        design = {**self._identity(), **order.design}
        order = order._replace(design=design, stated=_conditions(design) | dict(order.stated))
        like = None if order.folder == self._first_folder else Method.from_folder(self._first_folder)
        with journal.opened(order.folder, order.design, llm.retry_failed and paying, like) as record:
            runner = Runner(self._connect, record, llm, self._deadline, most_tokens)
            write = partial(_written, order, runner, record)
            if not paying:
                findings = runner.replay(_checks(order.plan)) if llm.check else None
                return write(_finished(order.plan, runner), _of_stances(order.plan, findings or []))
            notices = _checked(order.plan, llm, runner, record)
            runner.troubles.most_failed = llm.max_failed * order.plan.meetings
            try:
                results = _all_jobs(order.plan, llm, runner)
            except BackendError as error:
                raise BackendError(f"{error} {_keep_finished(order, runner, record, notices)}") from None
            except KeyboardInterrupt:
                logging.getLogger("doxasim").warning(_keep_finished(order, runner, record, notices))
                raise
            return write(results, notices)


def _conditions(design: Mapping[str, Any]) -> dict[str, Any]:
    """What the user set that can change the model's behaviour. Beside the first two, a default goes unstated."""
    stated = {key: design[key] for key in ("model", "temperature")}
    options = "backend", "revision", "dtype", "quantization", "system_role", "lead", "read_replies"
    stated |= {key: design[key] for key in options if design[key] != getattr(LLM, key)}
    if design["keep_cut_off"] and "memory" not in design:
        # Otherwise the limit changes no message that is heard. Agents who have a memory write no messages.
        stated["max_tokens"] = design["max_tokens"]
    if fields := journal.deciding(design["fields"]):
        stated["fields"] = json.dumps(fields, sort_keys=True)
    if design.get("unfollow"):
        stated["unfollow"] = True
    packaged = prompts.load(None)
    too_long_to_state = {
        "adapters_id": [value for key, value in design.items() if key.startswith("adapter ")],
        "personas_id": design.get("personas"),
        "statement_id": [topic for topic in design["topics"] if topic.name not in prompts.TOPICS and topic.plain],
        # The condition `prompt` names the other templates.
        "system_prompt": [
            design[f"prompt {key}"] for key in ("stance", "traits") if design[f"prompt {key}"] != packaged[key]
        ],
    }
    return stated | {
        key: "own-" + files.fingerprint(json.dumps(one))[:8] for key, one in too_long_to_state.items() if one
    }


def _of_the_server(record: Journal) -> list[Notice]:
    notices = []
    if record.method.ignores_sampling:
        text = (
            "Ollama takes top_k, min_p and the penalty on repeats from the Modelfile, whatever a request says. The "
            "data therefore have the condition server_sampling."
        )
        notices.append(Notice("server-sampling", text))
    if len(record.fingerprints) > 1:
        text = (
            f"The server answered as one model under {len(record.fingerprints):,} system fingerprints. That is usual "
            "for a hosted model. On a server of your own, it means that its version or settings changed. "
            "journal.jsonl has the fingerprint of each reply."
        )
        notices.append(Notice("several-fingerprints", text))
    return notices


def _written(
    order: Order, runner: Runner, record: Journal, results: list[Any], notices: Sequence[Notice]
) -> xr.Dataset:
    data, held, tables = order.plan.assemble(results, {**order.stated, **record.method.conditions})
    for one in held:
        if one["failed"]:
            one["cause"] = runner.troubles.failed.get(one["meeting"], "an unreadable reply")
    notices = [*notices, *runner.troubles.notices, *_of_the_server(record)]
    notices += transcripts.notices(held)
    data.attrs.update(transcripts.summary(held, order.design["seed"]))
    files.put(data, "measured", record.method.model_dump() | {"system_fingerprints": record.fingerprints})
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


def _keep_finished(order: Order, runner: Runner, record: Journal, notices: Sequence[Notice]) -> str:
    """Write what a stopped run has finished, and say so."""
    text = f"This collection of up to {order.plan.meetings:,} meetings was stopped. The same command goes on with it."
    try:
        data = _written(order, runner, record, _finished(order.plan, runner), [*notices, Notice("unfinished", text)])
    except InputError as error:
        return str(error)
    return f"The {data.attrs['completed']:,} meetings so far are in {order.folder / 'data.nc'}."


def _finished(plan: Plan, runner: Runner) -> list[Any]:
    replayed = [runner.replay(start()) for start in plan.jobs]
    return [result for result in replayed if result is not None]


def _all_jobs(plan: Plan, llm: LLM, runner: Runner) -> list[Any]:
    results = []
    with progress.task(f"Collecting {plan.meetings:,} meetings", plan.meetings) as advance:
        # Progress counts calls at the dearest rate, and catches up whenever a cohort ends.
        per_call = plan.meetings / costs.of_plan(plan, llm).calls
        per_job = plan.meetings / len(plan.jobs)
        # A cohort at a time, so that a backend's cache still holds a conversation when its next call comes.
        for first in range(0, len(plan.jobs), llm.batch_size):
            cohort = plan.jobs[first : first + llm.batch_size]
            before = runner.answered
            results += runner.run(together(start() for start in cohort), lambda calls: advance(calls * per_call))
            advance(len(cohort) * per_job - (runner.answered - before) * per_call)
    return results


def _checks(plan: Plan) -> Conversation[list[check.Findings]]:
    return together(map(plan.check, plan.settings))


def _checked(plan: Plan, llm: LLM, runner: Runner, record: Journal) -> list[Notice]:
    idle = [] if llm.adapters is None else runner.run(check.of_adapters(scored=not llm.read_replies))
    if idle:
        record.forget_trials()
        raise InputError(
            f"The adapter {idle[0]} changes nothing in the model's output: it is untrained, or the backend drops it."
        )
    if not llm.check:
        return []
    findings = runner.replay(_checks(plan))
    if findings and not record.begun and not all(found.usable for found in findings):
        # No option mends these trials, so the user may have mended the server.
        record.forget_trials()
        runner.troubles.failed_trials.clear()
        findings = None
    fresh = findings is None
    with progress.task("Checking the model", 1):
        findings = findings or runner.run(_checks(plan))
        notices = _of_stances(plan, findings)
        for found, notice in zip(findings, notices, strict=True):
            if not (found.usable or record.begun):
                raise InputError(f"{notice.text} {_advice(list(runner.troubles.failed_trials.values()))}")
        if not record.begun:
            # A whole meeting has the kinds of call that those trials lack, such as the longest.
            runner.run(plan.example(f"{TRIAL}meeting", plan.settings[0]))
    if fresh:
        for notice in notices:
            logging.getLogger("doxasim").warning(notice.text)
        if causes := troubles.in_words(runner.troubles.failed_trials.values()):
            logging.getLogger("doxasim").warning(f"Some trials failed: {causes}.")
    return notices


def _advice(causes: Sequence[str]) -> str:
    written = ", --read-replies" if replies.LOW_MASS in causes else ""
    remedies = troubles.remedies(causes)
    return f"Trials failed: {troubles.in_words(causes)}. {remedies}You can try other --prompts{written} or --no-check."


def _of_stances(plan: Plan, findings: Sequence[check.Findings]) -> list[Notice]:
    return [
        Notice(
            "stances-taken" if found.takes_stances else "stances-not-taken",
            f"In the wording {setting.wording}: {found.summary}" if setting.wording else found.summary,
        )
        for setting, found in zip(plan.settings, findings, strict=False)
    ]
