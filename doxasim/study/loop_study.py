"""From the tables of a study file to a calibration loop, and its report."""

import math
from dataclasses import dataclass, fields, replace

import numpy as np
import xarray as xr

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Law
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.workflow import calibrate
from doxasim.errors import BackendError, InputError, require_count
from doxasim.laws import table
from doxasim.llm import prompts
from doxasim.llm.options import LLM
from doxasim.loop import budget
from doxasim.loop import run as loops
from doxasim.loop.budget import Cost
from doxasim.loop.cells import Meeting
from doxasim.loop.debate_cells import DebateCells
from doxasim.loop.dyad_cells import DyadCells
from doxasim.loop.question import Question
from doxasim.loop.rounds import Loop
from doxasim.loop.source import Audit, LLMSource
from doxasim.records import files, protocols, ready, units
from doxasim.records.protocols import Protocol
from doxasim.report import page
from doxasim.society.options import SocietyOptions
from doxasim.study.study_file import Study, blamed

_LARGEST_AUDIT = 100


@dataclass(frozen=True)
class Asked:
    """The keys of [question] that do not describe its society."""

    outcome: str = "final_mean"
    sweeps: int = 30
    protocol: str = protocols.MUTUAL.name
    aware: bool = False
    rounds: int = 5
    topic: str = "theseus"
    statement: str | None = None
    negation: str | None = None
    framing: str = "plain"

    def meeting(self) -> Meeting:
        topic = prompts.framed(prompts.topic(self.topic, self.statement, self.negation), self.framing)
        return Meeting(protocols.named(self.protocol), topic, self.aware, self.rounds)


def run(study: Study) -> xr.Dataset:
    results, failure = loops.run(_setup(study))
    page.write(list(results.items()), study.folder / "report.html", None)
    if failure:
        raise BackendError(f"{failure} The fit and the report of what was collected are in {study.folder}.")
    return results["loop"]


def _setup(study: Study) -> loops.Setup:
    limits = study.require("loop")
    with blamed("[model]"):
        llm = LLM(**study.require("model", "model"))
    with blamed("[question]"):
        given = study.require("question")
        own_keys = [field.name for field in fields(Asked)]
        asked = Asked(**{key: value for key, value in given.items() if key in own_keys})
        meeting = asked.meeting()
        society = SocietyOptions(**{key: value for key, value in given.items() if key not in own_keys})
        scenario, notices = society.scenario(meeting.protocol.default_scale)
        question = Question(scenario, asked.sweeps, asked.outcome, meeting.protocol, study.seed)
    with blamed("[audit]"):
        audit = _audit(study.tables.get("audit", {}), society, question)
    with blamed("[loop]"):
        has_budget = any(key in limits for key in ("calls", "tokens", "seconds"))
        tolerance = limits.get("tolerance", 0.0)
        if not (has_budget and tolerance >= 0):
            raise InputError("Give a budget in calls, tokens or seconds, and a tolerance that is not negative.")
        kind_of_cells = DyadCells if meeting.protocol.has_rounds else DebateCells
        start = _start(limits.get("start_from"), meeting.protocol, kind_of_cells.law, study.seed)
        cells = kind_of_cells(meeting, start)
        source = LLMSource(llm, study.folder, study.seed, cells, meeting, audit, limits.get("seconds", math.inf))
        first = np.full(len(cells.names), require_count("first", limits.get("first", 2), most=1000))
        allowed = Cost(limits.get("calls", math.inf), limits.get("tokens", math.inf))
        budget.require_enough(allowed, source.fixed.plus(source.price, first.sum()))

    identity = {
        "society": scenario.fingerprint,
        "sweeps": asked.sweeps,
        "outcome": asked.outcome,
        "audit": [audit.scenario.fingerprint, audit.runs, audit.sweeps],
        "start": start.identity if start else None,
    }
    loop = Loop(cells, question, source, allowed, tolerance, study.seed)
    return loops.Setup(loop, source, first, identity, study.folder, notices)


def _audit(given: dict[str, int], society: SocietyOptions, question: Question) -> Audit:
    """The audit runs the question's society. A large generated one is scaled down, since it is run by real LLMs."""
    scenario = question.scenario
    if "agents" in given or (scenario.agents > _LARGEST_AUDIT and society.agents is not None):
        scenario, _ = replace(society, agents=given.get("agents", _LARGEST_AUDIT)).scenario(scenario.scale)
    runs = require_count("runs", given.get("runs", 3))
    sweeps = require_count("sweeps", given.get("sweeps", question.sweeps))
    return Audit(scenario, runs, sweeps)


def _start(source: str | None, protocol: Protocol, law: Law, seed: int) -> Fit | None:
    """The fit that the loop starts from: the one in `source`, or a new one if that holds data."""
    if source is None:
        return None
    start = files.load(ready.locate(source), "fit", *units.KINDS)
    protocol.default_scale.require_same(files.scale_of(start), "The question", "start_from")
    is_fit = isinstance(start, xr.DataTree)
    kind = protocols.of(start).kind if is_fit else start.attrs["kind"]
    if kind != protocol.kind:
        raise InputError(f"start_from is of {kind}, but the question's {protocol.name} protocol makes {protocol.kind}.")
    return table.open_fit(start) if is_fit else calibrate(start, Recipe(law, seed=seed))
