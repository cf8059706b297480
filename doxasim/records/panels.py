"""Runs of the view protocol, agent by agent: what each one held, heard and answered in every sweep."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError, require_count
from doxasim.records import chance, societies, ties
from doxasim.records.debates import UNKNOWN
from doxasim.records.runs import SocietyRun
from doxasim.records.ties import Ties, heard_along


class Panel(NamedTuple):
    """Each field is by (sweep, agent, ...). Sweep `t` leads from `own[t]` to `after[t]`."""

    own: NDArray
    """An agent keeps its opinion through the sweeps that it misses. Before its first answer, this is that answer."""
    heard: NDArray
    """How many of the agents that it reads hold each opinion."""
    after: NDArray
    answered: NDArray
    evidence: NDArray
    """Whether the answer may be fitted: it was free, follows a known opinion, and is not held out."""
    chances: NDArray
    """The LLM's probability of each opinion as the answer, or NaN."""


def opinions(run: SocietyRun) -> NDArray:
    """By (sweep, agent), kept through the sweeps that an agent misses. It is `UNKNOWN` before the agent's first."""
    given = _by_agent(run, "opinion", np.nan)
    person = run.tables.person
    stated = np.where(person["committed"] != UNKNOWN, person["committed"], person["start"])
    given[0] = np.where(np.isnan(given[0]) & (stated != UNKNOWN), stated, given[0])
    return pd.DataFrame(given).ffill().fillna(UNKNOWN).to_numpy(int)


def answered(run: SocietyRun) -> NDArray:
    """By (sweep, agent)."""
    return ~np.isnan(_by_agent(run, "opinion", np.nan))


def ties_of(run: SocietyRun) -> list[Ties] | None:
    """By sweep: those along which that sweep's answers were given. A fully mixed run has none."""
    return run.tables.tie and ties.by_sweep(run.tables.tie, len(run.shares))  # type: ignore[return-value]


def reads(run: SocietyRun) -> int | None:
    """The most neighbours that an agent of this run was shown, if it states that."""
    stated = run.conditions.get("reads")
    return None if stated is None else require_count("reads", stated)


def lists_heard(run: SocietyRun) -> bool:
    return run.tables.held is not None and bool(np.isfinite(run.tables.held.get("heard", np.nan)).any())


def fitted_agents(run: SocietyRun) -> NDArray:
    return run.tables.person.get(societies.FITTED, np.ones(run.tables.agents)) != 0


def of(run: SocietyRun) -> Panel:
    held, size, along = opinions(run), run.scale.size, ties_of(run)
    heard = np.zeros((len(held) - 1, run.tables.agents, size), np.float32)
    for sweep, now in enumerate(held[:-1]):
        heard[sweep] = heard_along(now, along and along[sweep + 1], size)  # type: ignore[arg-type]
    if most := reads(run):
        # Which neighbours were shown is not known, so each counts for its chance of having been.
        heard *= np.minimum(1, most / np.maximum(heard.sum(axis=-1, keepdims=True), 1))
    assert run.tables.held is not None
    if "heard" in run.tables.held:
        shown = _by_agent(run, "heard", np.nan)[1:]
        heard = np.where(np.isnan(shown), heard, shown).astype(np.float32)

    given = answered(run)[1:] & (held[:-1] != UNKNOWN)
    evidence = given & (run.tables.person["committed"] == UNKNOWN) & fitted_agents(run)
    if run.scripted:
        evidence &= given[::-1].cumsum(axis=0)[::-1] == 1
    filled = pd.DataFrame(np.where(held == UNKNOWN, np.nan, held)).bfill().fillna(0).to_numpy(np.int32)
    if chance.of(run.conditions) == chance.FROZEN:
        sweep_of, agent = np.nonzero(evidence)
        situations = pd.DataFrame(np.column_stack([agent, filled[:-1][evidence], heard[evidence]]))
        evidence[sweep_of, agent] = ~situations.duplicated().to_numpy()
    chances = _by_agent(run, "chances", np.nan)[1:] if "chances" in run.tables.held else np.full_like(heard, np.nan)
    return Panel(filled[:-1], heard, filled[1:], given, evidence, chances.astype(np.float32))


def joined(runs: Sequence[SocietyRun]) -> Panel:
    """The runs side by side, as one society. The shorter ones end in sweeps that nobody answers."""
    each = [of(run) for run in runs]
    if not any(panel.evidence.any() for panel in each):
        raise InputError("There is nothing to fit: no free agent answers in two sweeps.")
    longest = max(len(panel.own) for panel in each)

    def side_by_side(*fields: NDArray) -> NDArray:
        padded = [np.pad(field, [(0, longest - len(field))] + [(0, 0)] * (field.ndim - 1)) for field in fields]
        return np.concatenate(padded, axis=1)

    return Panel(*map(side_by_side, *each))


def _by_agent(run: SocietyRun, column: str, missing: float) -> NDArray:
    held = run.tables.held
    assert held is not None
    values = np.full((len(run.shares), run.tables.agents, *held[column].shape[1:]), missing)
    values[held["sweep"], held["agent"]] = held[column]
    return values
