"""From the tables of a study file to a calibration loop, and its report."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from doxasim import protocols
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Law
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.workflow import calibrate
from doxasim.errors import BackendError, InputError, require_count
from doxasim.forecast import tipping
from doxasim.laws import table
from doxasim.llm import job, journal
from doxasim.llm.options import LLM
from doxasim.loop import budget
from doxasim.loop import run as loops
from doxasim.loop.budget import Cost
from doxasim.loop.cells import Cells, Meeting
from doxasim.loop.debate_cells import DebateCells
from doxasim.loop.dyad_cells import DyadCells
from doxasim.loop.question import TIPPING
from doxasim.loop.rounds import Loop
from doxasim.loop.situation_cells import GameCells, ViewCells
from doxasim.loop.source import Audit, LLMSource
from doxasim.records import files, ready, units
from doxasim.report import page
from doxasim.study.loop_question import Asked, Society
from doxasim.study.study_file import Study, blamed

_LARGEST_AUDIT = 100
# The audit is bought before a threshold is known, so its runs have committed shares over this range.
_AUDITED_SHARES = 0.05, 0.4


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
        asked = Asked.of(study.require("question"))
        society = _on_stored_scale(asked.made(), study.folder)
        question = asked.question(society, study.seed)
    with blamed("[audit]"):
        meeting, audit = _audit(study.tables.get("audit", {}), asked, society)
    with blamed("[loop]"):
        has_budget = any(key in limits for key in ("calls", "tokens", "seconds"))
        tolerance = limits.get("tolerance", 0.0)
        if not (has_budget and tolerance >= 0):
            raise InputError("Give a budget in calls, tokens or seconds, and a tolerance that is not negative.")
        cells, start = _cells(society.meeting, limits.get("start_from"), study.seed)
        first = cells.first(require_count("first", limits.get("first", 2), most=1000))
        allowed = Cost(limits.get("calls", math.inf), limits.get("tokens", math.inf))
        seconds = limits.get("seconds", math.inf)
        source = LLMSource(llm, study.folder, study.seed, cells, meeting, audit, seconds, allowed.tokens)
        budget.require_enough(allowed, source.fixed.plus(source.price, first.sum()))

    identity = {
        "society": question.scenario.fingerprint,
        "sweeps": asked.sweeps,
        "outcome": asked.outcome,
        "audit": [audit.scenarios[0].fingerprint, len(audit.scenarios), audit.sweeps],
        "start": start.identity if start else None,
        "opinion": asked.opinion,
        "first": len(first) if asked.answers else None,
    }
    loop = Loop(cells, first, question, source, allowed, tolerance, study.seed)
    return loops.Setup(loop, source, identity, study.folder, society.notices)


def _on_stored_scale(society: Society, folder: Path) -> Society:
    """A loop of debates or discussions goes on with the scale that its folder began with."""
    meeting, real = society.meeting, society.real
    if meeting.terms is not None:
        return society
    scale = job.kept_on(
        journal.begun_with(folder / "collected"), real.scale, meeting.protocol, real.opinions is not None
    )
    real = replace(real, scale=scale)
    return Society(meeting._replace(own_scale=scale), real, real, society.notices)


def _audit(given: dict[str, Any], asked: Asked, society: Society) -> tuple[Meeting, Audit]:
    """The audit runs the question's society. A large generated one is scaled down, since it is run by real LLMs."""
    if "agents" in given or (society.real.agents > _LARGEST_AUDIT and asked.society.agents is not None):
        society = asked.made(require_count("agents", given.get("agents", _LARGEST_AUDIT), least=2))
    runs = require_count("runs", given.get("runs", len(given.get("committed", ())) or 3), most=10_000)
    scenarios = [society.real] * runs
    if "committed" in given and (society.real.committed is None or not given["committed"]):
        raise InputError("committed needs a list of shares, and committed_opinion in [question].")
    if asked.outcome == TIPPING or "committed" in given:
        shares = np.resize(given.get("committed", np.linspace(*_AUDITED_SHARES, runs)), runs)
        scenarios = [tipping.committing(society.real, share) for share in shares.tolist()]
    return society.meeting, Audit(scenarios, require_count("sweeps", given.get("sweeps", asked.sweeps)))


def _cells(meeting: Meeting, start_from: str | None, seed: int) -> tuple[Cells, Fit | None]:
    if meeting.terms is None:
        of_pairs = DyadCells if meeting.protocol.has_rounds else DebateCells
        start = _start(start_from, meeting, of_pairs.law, seed)
        return of_pairs(meeting, start), start
    if start_from is not None:
        raise InputError("start_from is for debates and dyads.")
    return (GameCells if meeting.protocol.is_game else ViewCells)(meeting, seed), None


def _start(source: str | None, meeting: Meeting, law: Law, seed: int) -> Fit | None:
    """The fit that the loop starts from: the one in `source`, or a new one if that holds data."""
    if source is None:
        return None
    start = files.load(ready.locate(source), "fit", *units.KINDS)
    protocol = meeting.protocol
    meeting.scale.require_same(files.scale_of(start), "The question", "start_from")
    is_fit = isinstance(start, xr.DataTree)
    kind = protocols.from_result(start).kind if is_fit else start.attrs["kind"]
    if kind != protocol.kind:
        raise InputError(f"start_from is of {kind}, but the question's {protocol.name} protocol makes {protocol.kind}.")
    return table.open_fit(start) if is_fit else calibrate(start, Recipe(law, seed=seed))
