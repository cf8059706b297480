"""Runs a plan into a folder: the model's check, the calls, and then the data and transcripts."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from doxasim import progress
from doxasim.errors import InputError
from doxasim.llm import backends, journal
from doxasim.llm.calls import Conversation, Reply, together
from doxasim.llm.options import LLM
from doxasim.llm.plans import Plan
from doxasim.llm.runner import Runner
from doxasim.records import files

_CHARACTERS_PER_TOKEN = 4
_PATHS_TRIED = 300


class Cost(NamedTuple):
    calls: int
    written_tokens: int
    prompt_tokens: int


def cost(plan: Plan) -> Cost:
    """At most: as if every message ran to its limit and every meeting took its longest course."""
    longest = max(_walk(plan.example(str(path))) for path in range(_PATHS_TRIED))
    return Cost(*(plan.meetings * part for part in longest))


def _walk(conversation: Conversation[Any]) -> Cost:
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
            sum(1 if call.answers else call.max_tokens for call in calls),
            characters // _CHARACTERS_PER_TOKEN,
        )


def run(plan: Plan, llm: LLM, folder: Path, design: Mapping[str, Any], stated: dict[str, Any]) -> xr.Dataset:
    """`design` cannot change within a folder. `stated` are the conditions of every unit."""
    design = {**backends.identity(llm), **design}
    with journal.opened(folder, design) as record:
        runner = Runner(lambda: backends.connect(llm), record, llm.batch_size, llm.read_replies)
        notices = _check(plan, runner) if llm.check else []
        results = []
        with progress.task(f"Collecting {plan.meetings:,} meetings", plan.meetings) as advance:
            # Progress counts calls at the dearest rate, and catches up whenever a cohort ends.
            per_call, per_job = plan.meetings / cost(plan).calls, plan.meetings / len(plan.jobs)
            # A cohort at a time, so that a backend's cache still holds a conversation when its next call comes.
            for first in range(0, len(plan.jobs), llm.batch_size):
                cohort, before = plan.jobs[first : first + llm.batch_size], runner.answered
                results += runner.run(together(start() for start in cohort), lambda calls: advance(calls * per_call))
                advance(len(cohort) * per_job - (runner.answered - before) * per_call)

        data, transcripts = plan.assemble(results, {"model": llm.model} | stated)
        failed = sum(transcript["failed"] for transcript in transcripts)
        if failed:
            notices.append(f"{failed:,} of {len(transcripts):,} meetings had an unreadable reply and are left out.")
        data.attrs.update(completed=len(transcripts) - failed, failed=failed)
        files.stamp(data, data.attrs["kind"], seed=design["seed"], settings=design, notices=notices)
        with files.atomic(folder / "transcripts.jsonl") as scratch:
            scratch.write_text("".join(json.dumps(transcript) + "\n" for transcript in transcripts))
        files.save(data, folder / "data.nc")
    return data


def _check(plan: Plan, runner: Runner) -> list[str]:
    with progress.task("Checking the model", 1):
        findings = runner.run(plan.check())
    if not findings.usable:
        raise InputError(f"{findings.summary} Try other --prompts in a new folder, a lower --min-mass, or --no-check.")
    logging.getLogger("doxasim").warning(findings.summary)
    return [findings.summary]
