"""Plans a collection under any protocol: single meetings in chosen situations, or whole societies."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from doxasim.errors import InputError, require_count, require_seed
from doxasim.llm import journal, society
from doxasim.llm.agents import Setting
from doxasim.llm.calls import Conversation
from doxasim.llm.meetings import Crowds, Meeting, Party, Played, Situation
from doxasim.llm.scripts.script import Script
from doxasim.records.answers import UNKNOWN
from doxasim.records.dyads import TopicPrior
from doxasim.records.experiments import Roster
from doxasim.society.scenario import Scenario

CROWD = "crowd"
"""The key of a design whose runs keep only their shares."""
SAMPLES = 20
MOST_MEETINGS, _MOST_LISTED_AGENTS = 1_000_000, 5000


class Plan(NamedTuple):
    """What a collection will run: its script and conversations, with the design and conditions to store."""

    script: Script
    jobs: Sequence[Callable[[Setting], Conversation[Meeting] | Conversation[Played] | Conversation[Crowds]]]
    """Conversations that do not depend on each other. Each is held in every wording."""
    meetings: int
    """The most meetings in one wording or, for crowds, the most distinct prompts."""
    example: Situation
    """One meeting, which is tried before the run, and from which the cost is estimated."""
    design: dict[str, Any]
    """What may not change within a folder. Repeats and sweeps are no part of it, so more of them extend it."""
    conditions: dict[str, Any]
    """What every run states."""
    priors: Sequence[Callable[[Setting], Conversation[TopicPrior]]] = ()
    """Questions for the model's own opinion, which are asked in the first wording alone."""
    samples: int = 1
    """How often each of its meetings is held if the model gives no probabilities."""

    @property
    def unit(self) -> str:
        """What `meetings` counts, in words."""
        return "answers to prompts" if CROWD in self.design else "meetings"


def require_size(meetings: int, of_crowds: bool = False) -> None:
    """Refuse more meetings, or more distinct prompts of crowds, than one collection holds."""
    if meetings > MOST_MEETINGS and of_crowds:
        raise InputError(
            f"That may need {meetings:,} distinct prompts, and one collection holds at most {MOST_MEETINGS:,}. "
            "A lower --memory, fewer opinions or personas, or --reads give fewer."
        )
    if meetings > MOST_MEETINGS:
        raise InputError(f"That is {meetings:,} meetings, and one collection holds at most {MOST_MEETINGS:,}.")


def for_situations(script: Script, asked: Sequence[tuple[int, Situation]], **chosen: Any) -> Plan:
    """Plan one meeting for each (repeat, situation). `chosen` holds design entries that a resume must match."""
    design = chosen or {"collection": "loop", "protocol": script.protocol.name, "aware": script.aware}
    jobs = [partial(hold, script, repeat, situation) for repeat, situation in asked]
    example, seats = script.example(), len(script.spread(1, seed=0)[0].parties)
    example = example._replace(parties=example.parties[:seats])
    return Plan(script, jobs, len(jobs), example, script.design(design), script.conditions())


def hold(script: Script, repeat: int, situation: Situation, setting: Setting) -> Conversation[Meeting]:
    """Hold one meeting outside any society."""
    if not script.personas:
        situation = script.for_each_persona(situation)[0]
    name = f"{script.name(situation)}/{repeat}" + (f"/{list(situation.heard or ())}" if script.aware else "")
    if UNKNOWN in situation.personas:
        drawn = setting.rng(f"{name}/personas").choice(script.personas.table.rows, len(situation.parties))
        situation = situation.with_personas(drawn)
    return script.hold(Meeting(name, situation, wording=setting.wording, repeat=repeat), setting)


def in_batches(script: Script, meetings: Sequence[Meeting]) -> list[Played]:
    """Group standalone meetings into one run for each wording. Every participant counts as a new agent."""
    batches = []
    for wording in dict.fromkeys(meeting.wording for meeting in meetings):
        own = [meeting for meeting in meetings if meeting.wording == wording]
        names, parties = list[str](), list[Party]()
        for meeting in own:
            meeting.agents = tuple(range(len(names), len(names) + len(meeting.situation.parties)))
            names += [f"{agent} {script.label(meeting.situation)}" for agent in meeting.agents]
            parties += meeting.situation.parties
        roster = Roster.numbered(np.array([party.opinion for party in parties]))
        roster = roster._replace(name=np.array(names), traits=script.personas.traits_of([x.persona for x in parties]))
        name, stated = (f"@{wording}", {"wording": wording}) if wording else ("", {})
        batches.append(Played(script.batch + name, stated, roster, own))
    return batches


def for_societies(
    script: Script,
    scenarios: Sequence[Scenario],
    sweeps: int,
    seed: int,
    folder: Path | None = None,
    samples: int = SAMPLES,
) -> Plan:
    """Plan one run for each scenario: with every answer listed or, if they are large and the script allows, as crowds.

    Work that `folder` has begun keeps its form.
    """
    meetings = sum(scenario.agents for scenario in scenarios) * require_count("sweeps", sweeps)
    begun = journal.begun_with(folder) if folder else {}
    is_large = CROWD in begun if begun else scenarios[0].agents > _MOST_LISTED_AGENTS or meetings > MOST_MEETINGS
    if is_large and script.has_table and scenarios[0].joiners is None:
        # Only crowds need the engine, which is slow to import.
        from doxasim.llm import crowds

        return crowds.plan(script, scenarios, sweeps, seed, samples)
    require_size(meetings)
    starts = [society.Start.from_scenario(script, one, require_seed(seed), run) for run, one in enumerate(scenarios)]
    jobs = [
        partial(society.play, script, start, sweeps, commitment(one))
        for start, one in zip(starts, scenarios, strict=True)
    ]
    most = sweeps * sum(start.most_meetings(script) for start in starts)
    return Plan(script, jobs, most, script.example(), *described(script, scenarios[0]))


def described(script: Script, scenario: Scenario) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the design and the conditions of a collection of this society."""
    settings = scenario.design()
    design = {"collection": "network", "protocol": script.protocol.name, "aware": script.aware}
    keys = ["agents", "minority", "reverse", "reads"]
    keys += ["links", "homophily"] if settings["network"] == "BA-homophily" else []
    conditions = script.conditions() | {key: settings[key] for key in keys if key in settings}
    conditions |= feed.conditions if (feed := scenario.feed_at(0)) else {}
    return script.design(design | {"society": scenario.fingerprint} | settings), conditions


def commitment(scenario: Scenario) -> dict[str, Any]:
    """Return the conditions that describe a run's committed agents, if it has any."""
    if not (committed := scenario.committed):
        return {}
    opinion = scenario.scale.labels[committed.opinion]
    return {"committed_share": committed.share, "committed_opinion": opinion, "committed_on": committed.placement}
