"""From the tables of a study file to a calibration loop, and its report."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from doxasim.calibrate import workflow
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Law
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import BackendError, InputError, require_count
from doxasim.forecast import tipping
from doxasim.laws import table
from doxasim.llm import crowds, journal, planning, preparing
from doxasim.llm.design import Design
from doxasim.llm.options import LLM
from doxasim.llm.purse import shown
from doxasim.llm.scripts.script import Script
from doxasim.loop import cells, plan
from doxasim.loop import run as loops
from doxasim.loop.course import Audit
from doxasim.loop.question import FINAL_SHARE, TIPPING, Question
from doxasim.loop.rounds import Loop
from doxasim.loop.sample_audit import LEAST_MEETINGS
from doxasim.loop.source import CHOSEN, RUNS, Buyer, Spending
from doxasim.loop.start import Start
from doxasim.notices import Notice, log
from doxasim.records import experiments, files, ready
from doxasim.records.experiments import Experiment
from doxasim.report import page
from doxasim.society.options import Society
from doxasim.society.scenario import Scenario
from doxasim.study.study_file import ANY_PROTOCOL, Study, blamed, keys_of, picked

_LARGEST_AUDIT = 100
# vLLM keeps its memory while JAX fits and forecasts, and would by itself take nearly all of the GPU.
_GPU_SHARE = 0.75
# The audit is bought before a threshold is known, so its runs have committed shares over this range.
_AUDITED_SHARES = 0.05, 0.4


@dataclass(frozen=True)
class _Asked:
    """The keys of [question] that say which outcome the loop forecasts, and after how many sweeps."""

    outcome: str = "final_mean"
    opinion: int | str | None = None
    sweeps: int = 30


@dataclass(frozen=True)
class _LoopOptions:
    """The table [loop]: the budget, the tolerance, the size of the first round, and what to fit."""

    calls: int = math.inf  # type: ignore[assignment]
    tokens: int = math.inf  # type: ignore[assignment]
    seconds: float = math.inf
    tolerance: float = 0.0
    first: int = 2
    law: str | None = None
    start_from: str | None = None


TABLES = {
    "question": keys_of(Society) | keys_of(Design, "society", "unfollow") | keys_of(_Asked) | ANY_PROTOCOL,
    "loop": keys_of(_LoopOptions),
    "audit": {"runs": int, "agents": int, "sweeps": int, "committed": list[float]},
}
"""The keys of the tables that only the loop reads, with their types."""


def run(study: Study, dry_run: bool = False, like: str | None = None) -> xr.Dataset:
    """Check all of a study's tables before any call is paid for. Then run or rehearse its loop, and write a report."""
    options, seed = _LoopOptions(**study.tables.get("loop", {})), study.seed
    with blamed("[model]"):
        llm = LLM(**study.require("model", "model"))
    if llm.backend == "vllm" and llm.gpu_share is None:
        llm = replace(llm, gpu_share=_GPU_SHARE)
    with blamed("[question]"):
        asked, design = _asked(study.require("question"))
        script, real, notices = preparing.society_for(design, study.folder / CHOSEN)
        question = _question(asked, script, real, design, seed)
    with blamed("[audit]"):
        budget = Spending(options.calls, options.tokens, llm.budget or math.inf)
        audit, audited = _audit(study, asked, design, real, math.isfinite(min(budget)))
    with blamed("[loop]"):
        law = table.for_protocol(options.law, script.protocol)
        if min(*budget, options.seconds) == math.inf or options.tolerance < 0:
            raise InputError("Give a budget in calls, tokens, seconds or money, and a tolerance that is not negative.")
        first = cells.first_round(script, require_count("first", options.first, most=1000), seed)
        source = Buyer(llm, study.folder, seed, script, options.seconds, budget.tokens)
        of_audit = (
            source.cost(audit.runs) if audit.runs and audit.is_fixed else Spending().plus(source.price, LEAST_MEETINGS)
        )
        needed = source.check.plus(of_audit).plus(source.price, first.total())
        for name, limit, least in zip(Spending._fields, budget, needed, strict=True):
            if limit < least:
                given, enough = (shown(x) if name == "money" else f"{x:,.0f} {name}" for x in (limit, least))
                raise InputError(
                    f"A budget of {given} cannot cover the first round and the audit. The least that "
                    f"would do is {enough}{'; a smaller [audit] needs less' * audit.is_fixed}."
                )
        earlier = None if options.start_from is None else _earlier_fit(options.start_from, script, law, seed)
        start = Start.from_fit(earlier, script, question, source.wordings, seed) if earlier else Start()

    identity = vars(asked) | {"society": question.scenario.fingerprint} | ({"audit": audited} if audited else {})
    identity |= {
        "start": earlier and earlier.identity,
        "first": None if cells.are_listed(script.protocol) else len(first),
    }
    loop = Loop(script, question, source, first, budget, seed, options.tolerance, law if options.law else None, start)
    if dry_run:
        return _planned(loop, real, study, _earlier_fit(like, script, law, seed) if like else None)
    if llm.price:
        meetings = np.divide(budget, source.price).min()
        most = min(budget.money, source.most_money(meetings))
        text = (
            f"The budget is expected to cost {shown(meetings * source.price.money)}, and costs at most {shown(most)}."
        )
        log([Notice("cost", text)] if math.isfinite(most) else [])
    results, failure = loops.run(loop, audit, identity, notices)
    page.write(list(results.items()), study.folder / "report.html", None, title=study.folder.resolve().name)
    if failure:
        raise BackendError(f"{failure} The fit and the report of what was collected are in {study.folder}.")
    return results["loop"]


def _planned(loop: Loop, real: Scenario, study: Study, like: Fit | None) -> xr.Dataset:
    """Rehearse the loop on the fit that the model is `like`, or else on the folder's own or the one to start from."""
    pilot = study.folder / "fit.nc"
    if (fit := like or (table.open_fit(pilot) if pilot.is_file() else loop.start.fit)) is None:
        raise InputError(
            "A plan needs to know roughly how the model answers. Give --like with a fit, such as a ready one, or first "
            "run this loop with a small budget as a pilot."
        )
    if min(loop.budget) == math.inf:
        raise InputError("A plan needs a budget in calls, tokens or money.")
    meetings, each = real.agents * loop.question.sweeps, loop.source.usual_price
    # A cell of a game is one player, and a meeting has two.
    answers = meetings * loop.script.protocol.seats / cells.parties(loop.script.protocol)
    result = plan.rehearse(loop, fit, Spending().plus(each, answers))
    if loop.script.has_table and loop.source.gives_probabilities:
        prompts = crowds.most_prompts(loop.script, [real], loop.question.sweeps, loop.seed)
        result.attrs["society_prompts"] = prompts * len(loop.source.wordings)
    if loop.source.is_priced:
        result.attrs["most_money"] = min(loop.budget.money, loop.source.most_money(result.attrs["calls"] / each.calls))
    files.save(result, study.folder / "plan.nc")
    page.write([("plan", result)], study.folder / "plan.html", None)
    return result


def _asked(given: Mapping[str, Any]) -> tuple[_Asked, Design]:
    """Split the table [question] into the outcome to forecast and the design of the experiment."""
    asked, given = picked(_Asked, given), {"framing": "plain", **given}
    if asked.outcome == TIPPING:
        if "committed_opinion" not in given or "committed" in given:
            raise InputError(f"{TIPPING} needs committed_opinion, and finds the committed share itself.")
        given["committed"] = 0
    return asked, picked(Design, given | {"society": picked(Society, given)})


def _question(asked: _Asked, script: Script, real: Scenario, design: Design, seed: int) -> Question:
    """Make the question about a society of fitted agents, whose traits are those of the LLM agents' personas."""
    opinion = design.committed_opinion if asked.opinion is None else asked.opinion
    if asked.outcome == FINAL_SHARE and opinion is None:
        raise InputError(f"{FINAL_SHARE} needs the key opinion, which says whose share it is.")
    index = -1 if opinion is None else script.scale.index_of(opinion, "The opinion")
    if script.personas or script.protocol.seats == 1:
        real = script.personas.dealt_in(real)
    return Question(real, asked.sweeps, asked.outcome, script.protocol, seed, index)


def _audit(study: Study, asked: _Asked, design: Design, real: Scenario, is_priced: bool) -> tuple[Audit, list[Any]]:
    """Plan the audit's whole runs: those that [audit] asks for, with what identifies them, or else the question's own.

    Runs that have been begun are finished. `is_priced` says whether the budget is in calls or tokens.
    """
    given, begun = study.tables.get("audit", {}), journal.begun_with(study.folder / RUNS)
    agents = given.get("agents", min(real.agents, _LARGEST_AUDIT) if given else begun.get("agents", real.agents))
    if "agents" in given or (agents != real.agents and design.society.get("agents")):
        design = replace(design, society={**design.society, "agents": require_count("agents", agents, least=2)})
    script, real, _ = preparing.society_for(design, study.folder / CHOSEN)
    committed, sweeps = given.get("committed"), given.get("sweeps", asked.sweeps)
    if committed is not None and (real.committed is None or not committed):
        raise InputError("committed needs a list of shares, and committed_opinion in [question].")
    runs = require_count("runs", given.get("runs", len(committed) if committed else 3), most=10_000)
    scenarios = [real] * runs
    if asked.outcome == TIPPING or committed:
        shares = np.resize(committed or np.linspace(*_AUDITED_SHARES, runs), runs)
        scenarios = [tipping.committing(real, share) for share in shares.tolist()]
    planned = partial(planning.for_societies, script, scenarios, sweeps, study.seed, study.folder / RUNS)
    if given or begun:
        return Audit(planned(), is_fixed=True), [scenarios[0].fingerprint, runs, sweeps] if given else []
    prompts = crowds.most_prompts(script, scenarios, sweeps, study.seed) if script.has_table else 0
    # A budget of seconds does not tell what it can buy.
    most = planning.MOST_MEETINGS if is_priced else _LARGEST_AUDIT * runs * sweeps
    return Audit(planned() if (prompts or real.agents * runs * sweeps) <= most else None, False, prompts), []


def _earlier_fit(source: str, script: Script, law: Law, seed: int) -> Fit:
    """Open the fit that the loop starts from or, if `source` holds data, fit the loop's law to them."""
    stored = files.load(ready.locate(source), "fit", *experiments.KINDS)
    earlier = table.open_fit(stored) if isinstance(stored, xr.DataTree) else Experiment.load(stored)
    script.scale.require_same(earlier.scale, "The question", "the earlier fit")
    if not earlier.protocol.can_share_agents(script.protocol):
        names = earlier.protocol.name, script.protocol.name
        raise InputError(
            "The earlier fit is of the {} protocol, but the question is of the {} protocol.".format(*names)
        )
    return earlier if isinstance(earlier, Fit) else workflow.calibrate(earlier, Recipe(law, seed=seed))
