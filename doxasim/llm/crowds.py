"""Plans a *crowd*: a society too large to list, which the engine runs from the model's answer to each prompt."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import numpy as np
from numpy.typing import NDArray

from doxasim import progress
from doxasim.errors import InputError, require_count, require_seed
from doxasim.llm import planning
from doxasim.llm.agents import Setting
from doxasim.llm.calls import Conversation, UnansweredError, together
from doxasim.llm.meetings import Crowds, Meeting, Party, Situation
from doxasim.llm.scripts.script import Script
from doxasim.records import ties
from doxasim.records.answers import UNKNOWN, Tallies
from doxasim.records.run import Crowd, Roster, Run
from doxasim.society import real_runs
from doxasim.society.scenario import Scenario
from doxasim.surrogate import exact

_MOST_SAMPLES = 10_000


def plan(script: Script, scenarios: Sequence[Scenario], sweeps: int, seed: int, samples: int) -> planning.Plan:
    """Plan one run for each scenario. If the model gives no probabilities, each prompt is asked `samples` times."""
    sweeps, samples = require_count("sweeps", sweeps), require_count("samples", samples, most=_MOST_SAMPLES)
    scenarios, example = [script.personas.dealt_in(one) for one in scenarios], script.example()
    design, conditions = planning.described(script, scenarios[0])
    return planning.Plan(
        script,
        [partial(_play, script, scenarios, sweeps, require_seed(seed), samples)],
        most_prompts(script, scenarios, sweeps, seed),
        example._replace(parties=example.parties[:1]),
        design | {planning.CROWD: True},
        conditions,
        samples=samples,
    )


def most_prompts(script: Script, scenarios: Sequence[Scenario], sweeps: int, seed: int) -> int:
    """Count the most distinct prompts that these runs can need in one wording."""
    answers, possible = Counter[int](), dict[int, int]()
    for repeat, scenario in enumerate(scenarios):
        society = exact.Society(script.protocol, scenario, script.memory, seed, repeat)
        for voices, (given, different) in society.most_situations(sweeps, script.personas.size).items():
            answers[voices], possible[voices] = answers[voices] + given, different
    return sum(min(answers[voices], possible[voices]) for voices in answers)


def _play(
    script: Script, scenarios: Sequence[Scenario], sweeps: int, seed: int, samples: int, setting: Setting
) -> Conversation[Crowds]:
    """Play the runs in turn from one table. If the replies come to an end, return the sweeps that were finished."""
    table, found = exact.Table(script.scale.size), Crowds()
    with suppress(UnansweredError):
        for repeat, scenario in enumerate(scenarios):
            society = exact.Society(script.protocol, scenario, script.memory, seed, repeat)
            if not society.batch.free.any():
                raise InputError("Every agent would be committed, so there is nobody to ask.")
            try:
                for sweep in range(sweeps):
                    progress.note(f"run {repeat + 1:,} of {len(scenarios):,}, sweep {sweep + 1:,} of {sweeps:,}")
                    running, chances = society.sweep(table, setting.rng(f"run{repeat}/{sweep}")), None
                    with suppress(StopIteration):
                        while True:
                            shown = running.send(chances)  # type: ignore[arg-type]
                            chances = yield from _ask(script, shown, samples, setting, found.asked)
            finally:
                if len(society.counts) > 1:
                    found.runs.append(_run(script, scenario, society, repeat, setting))
                    found.failed, found.answers = found.failed + society.failed, found.answers + society.answers
    return found


def _ask(
    script: Script, shown: exact.Shown, samples: int, setting: Setting, asked: list[Meeting]
) -> Conversation[NDArray]:
    """Return the chances in each new situation, and add its meetings to `asked`."""
    situations = []
    for persona, past, heard in zip(*(column.tolist() for column in shown), strict=True):
        met = tuple(tuple(said) for said in past if said[0] != UNKNOWN)
        opinion = met[-1][0] if script.protocol.memory.holds_opinion else UNKNOWN
        situations.append(Situation((Party(opinion, met, persona),), tuple(heard) or None))
    held = yield from together(_sample(script, situation, samples, setting) for situation in situations)
    asked += [meeting for meetings in held for meeting in meetings]
    return np.array([_chances(meetings, script.scale.size) for meetings in held])


def _sample(script: Script, situation: Situation, samples: int, setting: Setting) -> Conversation[list[Meeting]]:
    """Ask one situation: once if the model gives its probabilities, and otherwise `samples` times."""
    first = yield from planning.hold(script, 0, situation, setting)
    if not np.isnan(first.probes[0].mass):
        return [first]
    return [first, *(yield from together(planning.hold(script, x, situation, setting) for x in range(1, samples)))]


def _chances(meetings: Sequence[Meeting], size: int) -> NDArray:
    """Return the mean of the answers that did not fail, or NaN if all did."""
    answers = [meeting.probes[0].probabilities for meeting in meetings if meeting.after]
    return np.mean(answers, axis=0) if answers else np.full(size, np.nan)


def _run(script: Script, scenario: Scenario, society: exact.Society, repeat: int, setting: Setting) -> Run:
    """Record a run by its shares. Its agents and ties are listed only if no recipe describes them."""
    counts, batch, roster, listed = np.array(society.counts), society.batch, None, None
    with np.errstate(invalid="ignore"):
        by_group = counts / counts.sum(axis=2, keepdims=True)
    shares = counts.sum(axis=1) / counts.sum(axis=(1, 2))[:, None]
    states = "exact" if script.protocol.memory.holds_opinion else "said"
    if not (recipe := real_runs.recipe_of(scenario)):
        names = np.arange(scenario.agents) if scenario.agent_names is None else scenario.agent_names
        committed, traits = np.where(batch.free[0], UNKNOWN, society.start), script.personas.traits_of(society.persona)
        roster = Roster(np.asarray(names, str), society.start, committed, batch.group[0], traits)
        listed = ties.as_table(batch.networks[0].ties()) if batch.networks else None
    return Run(
        setting.own(f"run{repeat}"),
        script.protocol,
        script.scale,
        {"repeat": repeat} | planning.commitment(scenario) | setting.conditions,
        Tallies(shares, states, meetings=society.meetings - society.failed),  # type: ignore[arg-type]
        roster=roster,
        ties=listed,
        crowd=Crowd(scenario.groups.labels, by_group, recipe),
    )
