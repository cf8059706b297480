"""Runs a plan into a folder: the model's check, the calls, and then the data and transcripts."""

import copy
import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from doxasim import progress
from doxasim.errors import BackendError, InputError, require_seed
from doxasim.llm import adapters, assembly, backends, costs, journal, planning, prompts, replies, transcripts, trials
from doxasim.llm.agents import Setting
from doxasim.llm.calls import TRIAL, Conversation, together
from doxasim.llm.costs import Cost
from doxasim.llm.meetings import Crowds, Meeting, Played
from doxasim.llm.menu import Menu
from doxasim.llm.method import Method
from doxasim.llm.options import LLM, MAX_TOKENS
from doxasim.llm.planning import Plan
from doxasim.llm.purse import Purse
from doxasim.llm.runner import Runner
from doxasim.llm.scripts.script import Script
from doxasim.notices import Notice, log
from doxasim.records import conditions, files
from doxasim.records.dyads import TopicPrior
from doxasim.records.experiments import Experiment

_OF_THE_DESIGN = ("max_tokens", "min_mass", "system_role", "keep_cut_off")


class Collected(NamedTuple):
    """The result of a collection: its data, and the meetings from which they were made."""

    data: Experiment
    meetings: list[Meeting]
    """All that were held, the failed ones too."""


class Collector:
    """Collects into one folder, with a model that is loaded once, when it is first needed."""

    def __init__(
        self, llm: LLM, folder: files.PathLike, seed: int, deadline: float = math.inf, lenders: Sequence[Path] = ()
    ) -> None:
        """No batch of calls starts that might end after `deadline`, a value of `time.monotonic`.

        A prompt whose probabilities one of the folders `lenders` has paid for is not asked again.
        """
        self._folder = Path(folder)
        self._folders = [self._folder, *lenders]
        self._deadline, self._begun = deadline, journal.begun_with(self._folder)
        if self._begun.get("keep_cut_off"):
            # Once agents have heard cut-off messages, the folder goes on so, at its own limit unless another is given.
            limit = self._begun["max_tokens"] if llm.max_tokens == MAX_TOKENS else llm.max_tokens
            llm = replace(llm, keep_cut_off=True, max_tokens=limit)
        self.llm, self.purse = llm, Purse(llm, self._folder)
        self.most_tokens = math.inf
        """A run stops once its folder holds more written tokens than this."""
        self._templates = prompts.load(llm.prompts)
        # This refuses adapters of another model before any work.
        adapters.find(llm)
        wordings = prompts.wordings(llm.prompts, llm.wordings, llm.orders)
        labels = self._begun.get("alphabet_labels", False)
        self.settings = [Setting(llm, require_seed(seed), *one, labels) for one in wordings]
        self._connect, self._identity = cache(partial(backends.connect, llm)), cache(partial(backends.identity, llm))

    def beside(self, llm: LLM, folder: Path, deadline: float) -> "Collector":
        """Return a collector for another folder, with this one's loaded model, purse, method and paid prompts."""
        other = copy.copy(self)
        other.llm, other._folder, other._deadline = llm, folder, deadline
        self._folders.append(folder)
        return other

    def meeting_cost(self, plan: Plan) -> Cost:
        """Return the most that one of the plan's meetings can cost."""
        return costs.estimate([_example(plan, "", self.settings[0])], self.llm)

    def check_cost(self, plan: Plan) -> Cost:
        """Return the most that the trial calls before the plan can cost."""
        tried: list[Conversation[Any]] = [self._checks(plan)] if self.llm.check else []
        tried += [] if self.llm.adapters is None else [trials.idle_adapters(not self.llm.read_replies)]
        return costs.estimate(tried, self.llm).plus(self.meeting_cost(plan), times=self.llm.check)

    def cost(self, plan: Plan) -> Cost:
        """Return the most that the plan can cost, and refuse one that cannot be run."""
        self._require_sound(plan)
        return self.most(plan)

    def most(self, plan: Plan) -> Cost:
        """Return the most that the whole plan can cost, in all wordings and with its check."""
        priors = costs.estimate([ask(self.settings[0]) for ask in plan.priors], self.llm)
        return self.check_cost(plan).plus(priors).plus(self.meeting_cost(plan), times=self.meetings(plan))

    def quote(self, plan: Plan) -> costs.Quote:
        """Price the plan, by the meetings that the folder holds if it has any."""
        paid, times = {}, plan.samples
        if journal.begun_with(self._folder):
            with self.running(plan.design, paying=False) as runner:
                for job, setting in product(plan.jobs, self.settings):
                    runner.replay(job(setting))
            paid, times = runner.paid, plan.samples if runner.journal.method.writes_answers else 1
        # A model that turns out to give no probabilities is asked each of a crowd's prompts several times.
        more = max(0, plan.meetings * len(self.settings) * times - self.meetings(plan))
        sampled = self.meeting_cost(plan)._replace(usual_prompt_tokens=0, usual_written_tokens=0)
        most = self.most(plan).plus(sampled, more)
        return costs.quote(self.llm, most, self.purse.spent, list(paid.values()), self.meetings(plan) + more)

    def meetings(self, plan: Plan) -> int:
        """Count the plan's meetings in all wordings, with all their samples if answers are known to be written."""
        is_written = self.llm.read_replies or Menu(plan.script.scale, self.settings[0]).is_written
        return plan.meetings * len(self.settings) * (plan.samples if is_written else 1)

    def run(self, plan: Plan, paying: bool = True) -> Collected:
        """Collect what the folder still lacks, and write its files. Without `paying`, use only its finished calls."""
        self._require_sound(plan)
        llm, design = self.llm, self.design(plan.design)
        jobs: list[Callable[[], Conversation[Any]]] = [partial(ask, self.settings[0]) for ask in plan.priors]
        jobs += [partial(job, setting) for job in plan.jobs for setting in self.settings]
        with self.running(plan.design, paying) as runner:
            write = partial(self._written, plan, design, runner)
            if not paying:
                findings = runner.replay(self._checks(plan)) if llm.check else None
                return write([runner.replay(job()) for job in jobs], self._notices(findings or []))
            notices = self._checked(plan, runner)
            runner.most_failed = llm.max_failed * self.meetings(plan)
            try:
                results = self._all_jobs(plan, jobs, runner)
            except (BackendError, KeyboardInterrupt) as stop:
                text = f"This collection of up to {self.meetings(plan):,} {plan.unit} was stopped. "
                notices.append(Notice("unfinished", f"{text}The same command goes on with it."))
                try:
                    completed = write([runner.replay(job()) for job in jobs], notices).data.attrs["completed"]
                    kept = f"The {completed:,} meetings so far are in {self._folder / 'data.nc'}."
                except InputError as error:
                    kept = str(error)
                if isinstance(stop, BackendError):
                    raise type(stop)(f"{stop} {kept}") from None
                log([Notice("unfinished", kept)])
                raise
            return write(results, notices)

    @contextmanager
    def running(self, asked: Mapping[str, Any], paying: bool = True) -> Iterator[Runner]:
        """Lock the folder, and yield a runner on its journal. `asked` says which calls the collection makes."""
        like = None if self._folder == self._folders[0] else Method.from_folder(self._folders[0])
        with journal.opened(self._folder, self.design(asked), self.llm.retry_failed and paying, like) as record:
            for other in self._folders:
                record.borrow(other, self._identity())
            yield Runner(self._connect, record, self.llm, self.purse, self._deadline, self.most_tokens)

    def design(self, asked: Mapping[str, Any]) -> dict[str, Any]:
        """Return all that decides a collection's calls and their replies."""
        llm, first = self.llm, self.settings[0]
        design = self._identity() | dict(asked) | {name: getattr(llm, name) for name in _OF_THE_DESIGN}
        design |= {"seed": first.seed, "tuned": llm.adapters is not None, "alphabet_labels": first.alphabet_labels}
        design |= {f"prompt {name}": text for name, text in self._templates.items()}
        design |= {"renumbered": True} if self._begun.get("renumbered") else {}
        for setting in self.settings if first.wording else ():
            own = {name: text for name, text in setting.prompts.items() if text != self._templates[name]}
            design.setdefault("wordings", {})[setting.wording] = own | {"order": setting.order}
        return design

    def _require_sound(self, plan: Plan) -> None:
        """Refuse a plan with too many meetings, or with two wordings whose prompts are identical."""
        planning.require_size(self.meetings(plan), planning.CROWD in plan.design)
        asking: dict[str, str] = {}
        for setting in self.settings:
            example = _example(plan, "", replace(setting, wording=""))
            calls = costs.asked_by(together([plan.script.check(setting), example]))
            other = asking.setdefault(repr([(call.messages, call.lead) for call in calls]), setting.wording)
            if other != setting.wording:
                raise InputError(
                    f"The wordings {other} and {setting.wording} give this collection the same prompts. Leave one out "
                    "or, for an order to matter, mark a prompt's options as in $[accept]."
                )

    def _checks(self, plan: Plan) -> Conversation[list[trials.Findings]]:
        """Return the conversation that makes the script's trial calls in every wording."""
        return together(map(plan.script.check, self.settings))

    def _checked(self, plan: Plan, runner: Runner) -> list[Notice]:
        """Test the model and its adapters with trial calls, and return notices. Refuse one that is unusable."""
        record, llm, failed = runner.journal, self.llm, runner.failed_trials
        if llm.adapters is not None and (idle := runner.run(trials.idle_adapters(not llm.read_replies))):
            record.forget_trials()
            raise InputError(f"The adapter {idle[0]} changes nothing: it is untrained, or the backend drops it.")
        if not llm.check:
            return []
        known = runner.replay(self._checks(plan))
        if known and not record.begun and not all(found.usable for found in known):
            # No option mends these trials, so the user may have mended the server.
            record.forget_trials()
            failed.clear()
            known = None
        with progress.task("Checking the model", 1):
            findings = known or runner.run(self._checks(plan))
            notices = self._notices(findings)
            for found, notice in zip(findings, notices, strict=True):
                if not (found.usable or record.begun):
                    written = ", --read-replies" if replies.LOW_MASS in failed.values() else ""
                    raise InputError(
                        f"{notice.text} Trials failed: {replies.explain(failed.values())} "
                        f"You can try other --prompts{written} or --no-check."
                    )
            if not record.begun:
                # A whole meeting has the kinds of call that those trials lack, such as the longest.
                runner.run(_example(plan, f"{TRIAL}meeting", self.settings[0]))
        if not known:
            causes = Notice("failed-trials", f"Some trials failed: {replies.explain(failed.values())}")
            log([*record.notices[:1] * bool(record.method.ways), *notices, *[causes] * bool(failed)])
        return notices

    def _notices(self, findings: Sequence[trials.Findings]) -> list[Notice]:
        """Return what the check has found in each wording."""
        return [
            Notice(
                "stances-taken" if found.takes_stances else "stances-not-taken",
                f"In the wording {setting.wording}: {found.summary}" if setting.wording else found.summary,
            )
            for setting, found in zip(self.settings, findings, strict=False)
        ]

    def _all_jobs(self, plan: Plan, jobs: Sequence[Callable[[], Conversation[Any]]], runner: Runner) -> list[Any]:
        """Run the jobs `batch_size` at a time, so that a conversation is still cached at its next call."""
        results, meetings, size = [], self.meetings(plan), self.llm.batch_size
        with progress.task(f"Collecting up to {meetings:,} {plan.unit}", meetings) as advance:
            # Progress counts calls at the dearest meeting's rate, and catches up whenever a cohort ends.
            per_call, per_job = 1 / self.meeting_cost(plan).calls, meetings / len(jobs)
            for cohort in (jobs[first : first + size] for first in range(0, len(jobs), size)):
                before = runner.answered
                results += runner.run(together(job() for job in cohort), lambda calls: advance(calls * per_call))
                advance(len(cohort) * per_job - (runner.answered - before) * per_call)
        return results

    def _written(
        self, plan: Plan, design: dict[str, Any], runner: Runner, results: list[Any], notices: Sequence[Notice]
    ) -> Collected:
        """Write the data, tables and transcripts of the finished jobs' results."""
        method, script = runner.journal.method, plan.script
        crowds = [one for one in results if isinstance(one, Crowds)]
        results = [*results, *(meeting for crowd in crowds for meeting in crowd.asked)]
        played = [one for one in results if isinstance(one, Played) and one.meetings]
        played += planning.in_batches(script, [one for one in results if isinstance(one, Meeting)])
        if not played:
            raise InputError("No meeting, or no sweep of a society, has finished, so there are no data yet.")
        stated = _conditions(design, script) | plan.conditions | method.conditions
        # The prompts that crowds have asked belong to no society.
        of_played = {key: x for key, x in stated.items() if not (crowds and conditions.sets_society(key))}
        for run in played:
            run.conditions = of_played | run.conditions
        priors = [one._replace(model=design["model"]) for one in results if isinstance(one, TopicPrior)]
        data, tables = script.record(played, [prior for prior in priors if not math.isnan(prior.answers.sum())])

        held = transcripts.listed(played, runner.failed)
        notices = [*notices, *runner.notices, *runner.journal.notices, *transcripts.notices(held)]
        data = data.collected(design, notices)
        measured = method.model_dump() | {"system_fingerprints": runner.journal.fingerprints}
        told = transcripts.summary(held, design["seed"]) | {"measured": json.dumps(measured)}
        data.attrs.update(told | ({"spent": self.purse.spent} if self.llm.price else {}), calls=runner.journal.calls)
        with files.atomic(self._folder / "transcripts.jsonl") as scratch:
            scratch.write_text("".join(json.dumps(one) + "\n" for one in held))
        for name, rows in tables.items():
            derived = data.conditions[["prompt", "chance"]].iloc[0] if name == "runs" else {}
            with files.atomic(self._folder / f"{name}.csv") as scratch:
                rows.assign(**derived).to_csv(scratch, index=False)
        if crowds:
            files.save(data.stored, self._folder / journal.PROMPTS)
            data = assembly.of_crowds(crowds, stated, data, plan.samples, self.llm.max_failed)
        files.save(data.stored, self._folder / "data.nc")
        return Collected(data, [meeting for run in played for meeting in run.meetings])


def _example(plan: Plan, name: str, setting: Setting) -> Conversation[Meeting]:
    """Hold the plan's example meeting under this name."""
    return plan.script.hold(Meeting(name, plan.example), setting)


def _conditions(design: dict[str, Any], script: Script) -> dict[str, Any]:
    """Return the settings that can change the model's behaviour: model, temperature and any that is no default."""
    stated = {key: design[key] for key in ("model", "temperature")}
    options = "backend", "revision", "dtype", "quantization", "system_role", "lead", "read_replies"
    stated |= {key: design[key] for key in options if design[key] != getattr(LLM, key)}
    if design["keep_cut_off"] and script.writes_messages:
        # Otherwise the limit changes no message that is heard.
        stated["max_tokens"] = design["max_tokens"]
    if fields := journal.deciding(design["fields"]):
        stated["fields"] = json.dumps(fields, sort_keys=True)
    if script.unfollow:
        stated["unfollow"] = True
    packaged = prompts.load(None)
    too_long_to_state = {
        "adapters_id": [value for key, value in design.items() if key.startswith("adapter ")],
        "personas_id": design.get("personas"),
        "statement_id": [topic for topic in script.topics if topic.name not in prompts.TOPICS and topic.plain],
        # The condition `prompt` names the other templates.
        "system_prompt": [
            design[f"prompt {key}"] for key in ("stance", "traits") if design[f"prompt {key}"] != packaged[key]
        ],
    }
    hashes = {key: files.fingerprint(json.dumps(one))[:8] for key, one in too_long_to_state.items() if one}
    return stated | {key: f"own-{digest}" for key, digest in hashes.items()}
