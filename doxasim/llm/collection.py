"""Runs a plan into a folder: the model's check, the calls, and then the data and transcripts."""

import json
import logging
from collections.abc import Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from doxasim import progress
from doxasim.errors import InputError
from doxasim.llm import backends, check, journal
from doxasim.llm.calls import Conversation, Reply, together
from doxasim.llm.options import LLM
from doxasim.llm.plans import Plan
from doxasim.llm.runner import Runner
from doxasim.notices import Notice
from doxasim.records import files, units

_CHARACTERS_PER_TOKEN = 4
_PATHS_TRIED = 300


class Cost(NamedTuple):
    calls: int
    written_tokens: int
    prompt_tokens: int


def cost(plan: Plan, scored: bool = True) -> Cost:
    """The most that a plan can cost: as if every message ran to its limit and every meeting took its longest course."""
    longest = max(_walk(plan.example(str(path)), scored) for path in range(_PATHS_TRIED))
    return Cost(*(plan.meetings * part for part in longest))


def _walk(conversation: Conversation[Any], scored: bool) -> Cost:
    """Count what a conversation asks for, by answering it with filler. A `scored` probe writes a single token."""
    calls = []
    try:
        ready = next(conversation)
        while True:
            calls += ready
            filler = "x" * _CHARACTERS_PER_TOKEN
            ready = conversation.send([Reply(filler * call.max_tokens, [1.0] * len(call.answers)) for call in ready])
    except StopIteration:
        characters = sum(len(message["content"]) for call in calls for message in call.messages)
        return Cost(
            len(calls),
            sum(1 if call.answers and scored else call.max_tokens for call in calls),
            characters // _CHARACTERS_PER_TOKEN,
        )


def cost_of_checks(plan: Plan, llm: LLM) -> Cost:
    scored = not llm.read_replies
    checks: list[Conversation[Any]] = []
    if llm.check:
        checks.append(plan.check())
    if llm.adapters is not None:
        checks.append(check.of_adapters(scored))
    return _walk(together(checks), scored)


class Collector:
    """Runs plans into folders, with a model that is loaded once, when it is first needed."""

    def __init__(self, llm: LLM, deadline: float) -> None:
        self._deadline = deadline
        self._connect = cache(partial(backends.connect, llm))
        self._identity = cache(partial(backends.identity, llm))

    def run(
        self, plan: Plan, llm: LLM, folder: Path, design: Mapping[str, Any], stated: dict[str, Any], paying: bool
    ) -> xr.Dataset:
        """Run a plan, and write its data and transcripts into `folder`.

        `design` cannot change within a folder, and `stated` are the conditions of every unit. Without `paying`, no call
        is made, and the result has only the jobs whose calls are all in the journal.
        """
        design = {**self._identity(), **design}
        with journal.opened(folder, design) as record:
            runner = Runner(self._connect, record, llm.batch_size, llm.read_replies, self._deadline)
            if paying:
                notices = _checked(plan, llm, runner)
                results = _all_jobs(plan, llm.batch_size, runner)
            else:
                findings = runner.replay(plan.check()) if llm.check else None
                notices = [] if findings is None else [_stances_notice(findings)]
                results = _finished_jobs(plan, runner, folder)

            data, transcripts = plan.assemble(results, {"model": llm.model} | stated)
            failed = sum(transcript["failed"] for transcript in transcripts)
            if failed:
                text = f"{failed:,} of {len(transcripts):,} meetings had an unreadable reply and are left out."
                notices.append(Notice("failed-meetings", text))
            data.attrs.update(completed=len(transcripts) - failed, failed=failed)
            files.stamp(data, data.attrs["kind"], seed=design["seed"], settings=design, notices=notices)
            data = units.collected(data)
            with files.atomic(folder / "transcripts.jsonl") as scratch:
                scratch.write_text("".join(json.dumps(transcript) + "\n" for transcript in transcripts))
            files.save(data, folder / "data.nc")
        return data


def _finished_jobs(plan: Plan, runner: Runner, folder: Path) -> list[Any]:
    replayed = [runner.replay(start()) for start in plan.jobs]
    results = [result for result in replayed if result is not None]
    if not results:
        raise InputError(f"No meeting in {folder} has finished, so there is nothing to fit yet.")
    return results


def _all_jobs(plan: Plan, batch_size: int, runner: Runner) -> list[Any]:
    results = []
    with progress.task(f"Collecting {plan.meetings:,} meetings", plan.meetings) as advance:
        # Progress counts calls at the dearest rate, and catches up whenever a cohort ends.
        per_call = plan.meetings / cost(plan).calls
        per_job = plan.meetings / len(plan.jobs)
        # A cohort at a time, so that a backend's cache still holds a conversation when its next call comes.
        for first in range(0, len(plan.jobs), batch_size):
            cohort = plan.jobs[first : first + batch_size]
            before = runner.answered
            results += runner.run(together(start() for start in cohort), lambda calls: advance(calls * per_call))
            advance(len(cohort) * per_job - (runner.answered - before) * per_call)
    return results


def _checked(plan: Plan, llm: LLM, runner: Runner) -> list[Notice]:
    idle = [] if llm.adapters is None else runner.run(check.of_adapters(scored=not llm.read_replies))
    if idle:
        raise InputError(
            f"The adapter {idle[0]} changes nothing in the model's output: it is untrained, or the backend drops it."
        )
    if not llm.check:
        return []
    findings = runner.replay(plan.check())
    fresh = findings is None
    if findings is None:
        with progress.task("Checking the model", 1):
            findings = runner.run(plan.check())
    if not findings.usable:
        raise InputError(f"{findings.summary} Try other --prompts in a new folder, a lower --min-mass, or --no-check.")
    if fresh:
        logging.getLogger("doxasim").warning(findings.summary)
    return [_stances_notice(findings)]


def _stances_notice(findings: check.Findings) -> Notice:
    return Notice("stances-taken" if findings.takes_stances else "stances-not-taken", findings.summary)
