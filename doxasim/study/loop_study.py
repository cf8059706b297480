"""From the tables of a study file to a calibration loop, and its report."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from doxasim.calibrate import workflow
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Law
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import BackendError, InputError, require_count
from doxasim.forecast import tipping
from doxasim.laws import table
from doxasim.llm import preparing
from doxasim.llm.design import Design
from doxasim.llm.options import LLM
from doxasim.llm.scripts.script import Script
from doxasim.loop import budget, cells
from doxasim.loop import run as loops
from doxasim.loop.budget import Cost
from doxasim.loop.question import FINAL_SHARE, TIPPING, Question
from doxasim.loop.rounds import Loop
from doxasim.loop.source import Audit, LLMSource
from doxasim.loop.start import Start
from doxasim.records import experiments, files, ready
from doxasim.records.experiments import Experiment
from doxasim.report import page
from doxasim.society.options import Society
from doxasim.society.scenario import Scenario
from doxasim.society.traits import Traits
from doxasim.study.study_file import Study, blamed
from doxasim.study.tables import Asked, AuditOptions, LoopOptions

Options = TypeVar("Options", Asked, Design, Society)
_LARGEST_AUDIT = 100
# The audit is bought before a threshold is known, so its runs have committed shares over this range.
_AUDITED_SHARES = 0.05, 0.4


def run(study: Study) -> xr.Dataset:
    """Run the loop of a study, write its report, and return its course."""
    results, failure = loops.run(_setup(study))
    page.write(list(results.items()), study.folder / "report.html", None)
    if failure:
        raise BackendError(f"{failure} The fit and the report of what was collected are in {study.folder}.")
    return results["loop"]


def _setup(study: Study) -> loops.Setup:
    """Check all of a study's tables, and make its loop. No call is paid for yet."""
    options, seed = LoopOptions(**study.require("loop")), study.seed
    with blamed("[model]"):
        llm = LLM(**study.require("model", "model"))
    with blamed("[question]"):
        asked, design = _asked(study.require("question"))
        script, real, notices = preparing.society_for(design, study.folder / "collected")
        question = _question(asked, script, real, design, seed)
    with blamed("[audit]"):
        audit = _audit(AuditOptions(**study.tables.get("audit", {})), asked, design, real, study)
    with blamed("[loop]"):
        limits = [math.inf if limit is None else limit for limit in (options.calls, options.tokens, options.seconds)]
        if min(limits) == math.inf or options.tolerance < 0:
            raise InputError("Give a budget in calls, tokens or seconds, and a tolerance that is not negative.")
        allowed, law = Cost(*limits[:2]), table.for_protocol(options.law, script.protocol)
        first = cells.first_round(script, require_count("first", options.first, most=1000), seed)
        source = LLMSource(llm, study.folder, seed, script, audit, limits[2], allowed.tokens)
        budget.require_enough(allowed, source.fixed.plus(source.price, first.total()))
        earlier = None if options.start_from is None else _earlier_fit(options.start_from, script, law, seed)
        start = Start.from_fit(earlier, script, question, source.wordings, seed) if earlier else Start()

    identity = {
        "society": question.scenario.fingerprint,
        "sweeps": asked.sweeps,
        "outcome": asked.outcome,
        "audit": [audit.scenarios[0].fingerprint, len(audit.scenarios), audit.sweeps],
        "start": earlier.identity if earlier else None,
        "opinion": asked.opinion,
        "first": None if cells.are_listed(script.protocol) else len(first),
    }
    loop = Loop(script, question, source, first, allowed, seed, options.tolerance, law if options.law else None, start)
    return loops.Setup(loop, source, identity, study.folder, notices)


def _asked(given: Mapping[str, Any]) -> tuple[Asked, Design]:
    """Part the table [question] into what is asked, and the design of the experiment that it is asked about."""
    asked, given = _picked(Asked, given), {"framing": "plain", **given}
    if asked.outcome == TIPPING:
        if "committed_opinion" not in given or "committed" in given:
            raise InputError(f"{TIPPING} needs committed_opinion, and finds the committed share itself.")
        given["committed"] = 0
    return asked, _picked(Design, given | {"society": _picked(Society, given)})


def _picked(kind: type[Options], given: Mapping[str, Any]) -> Options:
    return kind(**{field.name: given[field.name] for field in fields(kind) if field.name in given})


def _question(asked: Asked, script: Script, real: Scenario, design: Design, seed: int) -> Question:
    """Make the question about a society of fitted agents, whose traits are those of the LLM agents' personas."""
    opinion = design.committed_opinion if asked.opinion is None else asked.opinion
    if asked.outcome == FINAL_SHARE and opinion is None:
        raise InputError(f"{FINAL_SHARE} needs the key opinion, which says whose share it is.")
    index = -1 if opinion is None else script.scale.index_of(opinion, "The opinion")
    if script.personas or script.protocol.seats == 1:
        dealt = script.personas.table
        real = replace(real, traits=Traits(script.personas.traits, dealt.rows, dealt.resampled))
    return Question(real, asked.sweeps, asked.outcome, script.protocol, seed, index)


def _audit(options: AuditOptions, asked: Asked, design: Design, real: Scenario, study: Study) -> Audit:
    """Plan the audit on the question's society. A large generated one is scaled down, since real LLMs run it."""
    if options.agents is not None or (real.agents > _LARGEST_AUDIT and design.society.get("agents")):
        agents = require_count("agents", _LARGEST_AUDIT if options.agents is None else options.agents, least=2)
        design = replace(design, society={**design.society, "agents": agents})
    script, real, _ = preparing.society_for(design, study.folder / "collected")
    if options.committed is not None and (real.committed is None or not options.committed):
        raise InputError("committed needs a list of shares, and committed_opinion in [question].")
    usual = len(options.committed) if options.committed else 3
    runs = require_count("runs", usual if options.runs is None else options.runs, most=10_000)
    scenarios = [real] * runs
    if asked.outcome == TIPPING or options.committed:
        shares = np.resize(options.committed or np.linspace(*_AUDITED_SHARES, runs), runs)
        scenarios = [tipping.committing(real, share) for share in shares.tolist()]
    return Audit(script, scenarios, require_count("sweeps", asked.sweeps if options.sweeps is None else options.sweeps))


def _earlier_fit(source: str, script: Script, law: Law, seed: int) -> Fit:
    """Open the fit that the loop starts from or, if `source` holds data, fit the loop's law to them."""
    stored = files.load(ready.locate(source), "fit", *experiments.KINDS)
    earlier = table.open_fit(stored) if isinstance(stored, xr.DataTree) else Experiment.load(stored)
    script.scale.require_same(earlier.scale, "The question", "start_from")
    if not earlier.protocol.can_share_agents(script.protocol):
        names = earlier.protocol.name, script.protocol.name
        raise InputError("start_from is of the {} protocol, but the question is of the {} protocol.".format(*names))
    return earlier if isinstance(earlier, Fit) else workflow.calibrate(earlier, Recipe(law, seed=seed))
