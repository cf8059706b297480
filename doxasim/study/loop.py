"""Runs the calibration loop on a real model, and writes its fit, forecast, audit and report."""

import json
import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import fit_rules, fits, transition_fit
from doxasim.calibrate.loop import audit, budget
from doxasim.calibrate.loop.beliefs import DebateCells, DyadCells
from doxasim.calibrate.loop.budget import Cost
from doxasim.calibrate.loop.question import Question
from doxasim.calibrate.loop.rounds import Loop, Round
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import BackendError, InputError, OutOfTimeError, require_choice, require_count
from doxasim.llm import journal, prompts
from doxasim.llm.options import LLM
from doxasim.records import dyads, files
from doxasim.records.scale import LEVELS, PROTOCOLS
from doxasim.study import fitting, forecasting, ready, reporting, society
from doxasim.study.loop_source import LLMSource
from doxasim.study.study_file import Study, blamed
from doxasim.surrogate.scenario import Scenario

_MEETING = {"protocol": "mutual", "aware": False, "rounds": 5}
_LARGEST_AUDIT = 100
_FIT_DRAWS = 1000
_log = logging.getLogger("doxasim")


class _Record:
    """The rounds so far, and the one that was planned last, so that a rerun pays for the same meetings."""

    def __init__(self, path: Path, question: Mapping[str, Any]) -> None:
        self._path, self._question = path, json.loads(json.dumps(question))
        kept = json.loads(path.read_text()) if path.exists() else {"question": self._question, "rounds": []}
        if kept.get("format_version", 0) > files.FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer doxasim. Upgrade doxasim.")
        if changed := [key for key in self._question if kept["question"].get(key) != self._question[key]]:
            raise InputError(f"{path.parent} holds a loop with another {changed[0]}. Use a new folder.")
        self.rounds = [Round(**one | {"spent": Cost(*one["spent"])}) for one in kept["rounds"]]
        self.planned: NDArray | None = np.array(kept["planned"]) if kept.get("planned") else None

    def plan(self, wanted: NDArray | None) -> None:
        self.planned = wanted
        content = {"question": self._question, "rounds": [one._asdict() for one in self.rounds]}
        with files.atomic(self._path) as scratch:
            planned = None if wanted is None else wanted.tolist()
            scratch.write_text(json.dumps({"format_version": files.FORMAT_VERSION, **content, "planned": planned}))

    def add(self, done: Round) -> None:
        self.rounds.append(done)
        self.plan(None)
        answer = f"{done.mean:.3f} ({done.low:.3f} to {done.high:.3f})"
        _log.warning(f"Round {len(self.rounds)}, {done.spent.calls:,.0f} calls: {answer}")


def run(study: Study) -> xr.Dataset:
    limits = study.require("loop")
    with blamed("[model]"):
        llm = LLM(**study.require("model", "model"))
    with blamed("[question]"):
        asked = dict(study.require("question"))
        meeting = {key: asked.pop(key, default) for key, default in _MEETING.items()}
        require_choice("protocol", meeting["protocol"], (*PROTOCOLS, "dyad"))
        topic = prompts.topic(asked.pop("topic", "theseus"), asked.pop("statement", None), asked.pop("negation", None))
        topic = prompts.framed(topic, asked.pop("framing", "plain"))
        sweeps, outcome = asked.pop("sweeps", 30), asked.pop("outcome", "final_mean")
        levels, mutual = (
            len(dyads.ANSWERS) if meeting["protocol"] == "dyad" else LEVELS,
            meeting["protocol"] == "mutual",
        )
        scenario, notices = society.scenario(levels, **asked)
        question = Question(scenario, sweeps, outcome, mutual, study.seed)
    with blamed("[audit]"):
        audited = _audited(study.tables.get("audit", {}), asked, scenario, sweeps)
    with blamed("[loop]"):
        if not limits.keys() & {"calls", "tokens", "seconds"} or not limits.get("tolerance", 0) >= 0:
            raise InputError("Give a budget in calls, tokens or seconds, and a tolerance that is not negative.")
        start = _start(limits.get("start_from"), levels, study.seed)
        cells = (
            DebateCells(mutual, meeting["aware"], start) if levels == LEVELS else DyadCells(topic.name, "plain", start)
        )
        source = LLMSource(
            llm, study.folder, study.seed, cells, topic, meeting, audited, limits.get("seconds", math.inf)
        )
        first = np.full(len(cells.names), require_count("first", limits.get("first", 2), most=1000))
        allowed = Cost(*(limits.get(name, math.inf) for name in Cost._fields))
        budget.require_enough(allowed, source.fixed.plus(source.price, first.sum()))

    loop = Loop(cells, question, source, allowed, limits.get("tolerance", 0.0), study.seed)
    identity = {
        "society": scenario.fingerprint,
        "sweeps": sweeps,
        "outcome": outcome,
        "audit": [audited[0].fingerprint, *audited[1:]],
    }
    with journal.held(study.folder):
        record = _Record(study.folder / "rounds.json", identity | {"start": start and start.attrs["identity"]})
        runs, stopped, failure = _spend(loop, source, record, first)
        try:
            result = _conclude(loop, record, source, runs, stopped, study.folder, meeting["protocol"], notices, start)
        except InputError as error:
            raise InputError(f"{failure or f'The loop stopped by {stopped}.'} {error}") from error
    if failure:
        raise BackendError(f"{failure} The fit and the report of what was collected are in {study.folder}.")
    return result


def _audited(table: Mapping[str, Any], asked: Any, scenario: Scenario, sweeps: int) -> tuple[Scenario, int, int]:
    if "agents" in table or (scenario.agents > _LARGEST_AUDIT and "agents" in asked):
        scenario, _ = society.scenario(scenario.levels, **asked | {"agents": table.get("agents", _LARGEST_AUDIT)})
    return scenario, require_count("runs", table.get("runs", 3)), require_count("sweeps", table.get("sweeps", sweeps))


def _start(source: str | None, levels: int, seed: int) -> xr.DataTree | None:
    if source is None:
        return None
    start = files.load(ready.locate(source), "fit", "debates", "dyads")
    if start.attrs["kind"] != "fit":
        start = fitting.calibrate(start, "kernel" if start.attrs["kind"] == "dyads" else "transition", seed=seed)
    if fit_rules.levels(start) != levels:
        raise InputError("start_from and the question's protocol must both be of debates, or both of dyads.")
    return start


def _spend(loop: Loop, source: LLMSource, record: _Record, first: NDArray) -> tuple[xr.Dataset | None, str, str]:
    """The audit's runs, the rule that stopped the loop, and the backend's failure if that was it.

    The audit is bought right after the first round, so that all the rest of the budget is free to plan with. It is
    not looked at until the end.
    """
    runs = None
    try:
        if not record.rounds:
            record.plan(first)
            record.add(loop.assess(first, source.collect(first)))
        runs, last = source.audit(), record.rounds[-1]
        if (wanted := record.planned) is not None:
            # What was paid for since the last round is part of the planned one, so count from that round.
            base = last.spent if len(record.rounds) > 1 else last.spent.plus(source.audit_spent())
            if wanted.sum() - sum(last.meetings) <= budget.affordable(loop.budget, base, source.price)[0]:
                record.add(loop.assess(wanted, source.collect(wanted)))
        for done in loop.rounds(record.rounds[-1], record.plan):
            record.add(done)
    except OutOfTimeError:
        return runs, "seconds", ""
    except BackendError as error:
        return runs, "a failure of the backend", str(error)
    return runs, str(loop.next(record.rounds[-1])), ""


def _conclude(
    loop: Loop,
    record: _Record,
    source: LLMSource,
    runs: xr.Dataset | None,
    stopped: str,
    folder: Path,
    protocol: str,
    notices: list[str],
    start: xr.DataTree | None,
) -> xr.Dataset:
    wanted, rounds = np.array(record.rounds[-1].meetings) if record.planned is None else record.planned, record.rounds
    data = source.collect(wanted, paying=False)
    if record.planned is not None:
        rounds = [*rounds, loop.assess(np.bincount(loop.cells.of(data), minlength=len(wanted)), data)]
    fit = _fit(loop, data, protocol, start)
    files.save(fit, folder / "fit.nc")
    result = _history(rounds, loop.cells.names)
    result.attrs.update(outcome=loop.question.outcome, stopped_by=stopped, **source.spent()._asdict(), advice="")
    result.attrs.update(verdict="too little data", reason="The audit did not finish. Rerun to go on.")
    shown: dict[str, Any] = {"loop": result, "fit": fit}
    if runs is not None:
        shown["audit"] = checked = fitting.validate(fit, runs, seed=loop.seed, output=folder / "audit.nc")
        table = audit.transitions(fit, runs)
        result.update({f"audit_{name}": ("transition", column.to_numpy()) for name, column in table.items()})
        result.attrs.update({key: checked.attrs[key] for key in ("verdict", "reason", "score", "coverage_90")})
        if checked.attrs["verdict"] in ("fails", "rough"):
            result.attrs["advice"] = audit.advice(table)
    shown["forecast"] = forecasting.of_scenario(
        fit, loop.question.scenario, loop.question.sweeps, loop.seed, shown.get("audit")
    )
    files.save(shown["forecast"], folder / "run.nc")
    settings = {"tolerance": loop.tolerance, **{k: v for k, v in loop.budget._asdict().items() if math.isfinite(v)}}
    files.stamp(
        result, "loop", seed=loop.seed, settings=settings, inputs={"fit": fit.attrs["identity"]}, notices=notices
    )
    files.save(result, folder / "loop.nc")
    reporting.report(shown, output=folder / "report.html")
    return result


def _fit(loop: Loop, data: xr.Dataset, protocol: str, start: xr.DataTree | None) -> xr.DataTree:
    if not isinstance(loop.cells, DebateCells):
        return fitting.calibrate(_with_discussions_of(start, data), "kernel", seed=loop.seed)
    rates = loop.cells.rates(data, _FIT_DRAWS, np.random.default_rng(loop.seed))
    posterior = transition_fit.labelled(rates, protocol == "mutual", lead=("draw",))
    fit = fits.build_independent(
        posterior, list(rates), transition_fit.training(data), "a Dirichlet process for each cell"
    )
    if start is not None:
        files.put(fit, "also_fitted", fits.fitted(start))
    return fits.finish(fit, Recipe("transition", seed=loop.seed), protocol, {}, [])


def _with_discussions_of(start: xr.DataTree | None, data: xr.Dataset) -> xr.Dataset:
    """A ready fit keeps no discussions, so it guides the choice of calls but is no part of the last fit."""
    if start is None or "opinion" not in start["training"]:
        return data
    items = [*dyads.from_dataset(start["training"].to_dataset()), *dyads.from_dataset(data)]
    return dyads.to_dataset([item for item in items if isinstance(item, dyads.Discussion)]).assign_attrs(data.attrs)


def _history(rounds: list[Round], cells: list[str]) -> xr.Dataset:
    figures = {name: [getattr(one, name) for one in rounds] for name in ("mean", "low", "high")}
    figures |= {name: [int(getattr(one.spent, name)) for one in rounds] for name in Cost._fields}
    return xr.Dataset(
        {
            "meetings": (("round", "cell"), [one.meetings for one in rounds]),
            **{k: ("round", v) for k, v in figures.items()},
        },
        {"round": np.arange(1, len(rounds) + 1), "cell": cells},
    )
