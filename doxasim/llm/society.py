"""Plays a society of LLM agents under any protocol, with as many meetings at once as its timing allows."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.llm.agents import Setting, seed_for
from doxasim.llm.calls import Conversation, UnansweredError, together
from doxasim.llm.meetings import Meeting, Party, Played, Situation
from doxasim.llm.scripts.script import Script
from doxasim.netgen import Network
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Roster
from doxasim.records.joiners import Joiners
from doxasim.records.ties import Ties, heard_along
from doxasim.society import feeds
from doxasim.society.events import COMMITTED
from doxasim.society.scenario import Scenario


class Start(NamedTuple):
    """One run's society before its first sweep. It is the same in every wording."""

    repeat: int
    network: Network | None
    roster: Roster
    persona: NDArray
    reads: int | None
    joiners: Joiners | None = None
    feed: feeds.Feed | None = None

    @classmethod
    def from_scenario(cls, script: Script, scenario: Scenario, seed: int, repeat: int) -> "Start":
        """Draw the network, opinions and personas of the run with this number."""
        rng = np.random.default_rng([seed, repeat])
        network, group, opinions, kind = scenario.realise(rng)
        committed = np.where(kind is not None and kind >= COMMITTED, opinions.astype(int), UNKNOWN)
        if (committed != UNKNOWN).all():
            raise InputError("Every agent would be committed, so there is nobody to ask.")
        if script.unfollow and network is None:
            raise InputError("Fully mixed agents have nobody to unfollow. Give --homophily, --family or --network.")
        persona = script.deal_personas(scenario.agents, rng, seed_for(seed, f"run{repeat}"))
        names = np.arange(scenario.agents) if scenario.agent_names is None else scenario.agent_names
        start = np.where(scenario.blank, UNKNOWN, opinions.astype(int))
        roster = Roster(np.asarray(names, str), start, committed, group, script.personas.traits_of(persona))
        return cls(repeat, network, roster, persona, scenario.reads, scenario.joiners, scenario.feed_at(0))

    def most_meetings(self, script: Script) -> int:
        """Count the meetings of one sweep, and its questions on unfollowing, if every caller finds its guests."""
        calling = script.protocol.timing.takes_turns | (self.roster.committed == UNKNOWN)
        following = self.network.ties().one_way().speaker if self.network and script.unfollow else ()
        return int(calling.sum()) + len(following)


def play(script: Script, start: Start, sweeps: int, stated: dict[str, Any], setting: Setting) -> Conversation[Played]:
    """Play a run with the conditions `stated`. If the replies come to an end, return the sweeps that were finished."""
    roster, memory, seats = start.roster, script.protocol.memory, script.protocol.seats
    played = Played(setting.own(f"run{start.repeat}"), {"repeat": start.repeat} | stated | setting.conditions, roster)
    played.joiners = start.joiners
    if start.network is not None:
        played.ties.append(start.network.ties().one_way() if script.unfollow else start.network.ties())
    # Where agents hold no opinion, a start is a memory full of agreement on it.
    length = 1 if memory.holds_opinion else script.memory
    parties = [
        Party(opinion, () if opinion == UNKNOWN else ((opinion,) * seats,) * length, persona, committed)
        for opinion, persona, committed in np.column_stack([roster.start, start.persona, roster.committed]).tolist()
    ]
    with suppress(UnansweredError):
        for _ in range(sweeps):
            yield from _sweep(script, start, parties, played, setting)
    return played


def _sweep(script: Script, start: Start, parties: list[Party], played: Played, setting: Setting) -> Conversation[None]:
    """Hold the meetings of the next sweep. Only once all have ended are they added to `played`."""
    name = f"run{start.repeat}/{played.sweeps + script.first_sweep}"
    in_turn = script.protocol.timing.takes_turns
    ties, unfollowing = played.ties[-1] if played.ties else None, list[Meeting]()
    if script.unfollow:
        ties, unfollowing = yield from script.rewire(name, played.ties[-1], parties, setting)
        for asked in unfollowing:
            asked.sweep = played.sweeps
    meetings = schedule(script, start, played.sweeps, name, setting.rng(name))
    if not in_turn:
        # Only the caller would keep its answer.
        meetings = [meeting for meeting in meetings if parties[meeting.caller].committed == UNKNOWN]
    in_waves = waves(meetings, start.network, len(parties), script.shows_neighbours) if in_turn else [meetings]
    for turn, wave in enumerate(in_waves):
        heard = None
        if script.shows_neighbours:
            now = np.array([party.opinion for party in parties])
            # Joiners are heard only where everyone is, and there each wave is one turn.
            beside = start.joiners.at(played.sweeps + turn / len(parties)) if start.joiners else 0
            rng = setting.rng(f"{name}/reads" + f"/{turn}" * in_turn)
            heard = counts_heard(ties, now, script.scale.size, None if start.feed else start.reads, rng, beside)
            heard = (
                feeds.shown(start.feed, start.reads, script.scale, now, heard, rng) if start.feed else heard
            ).tolist()
        for meeting in wave:
            seated = tuple(parties[agent] for agent in meeting.agents)
            meeting.situation = Situation(seated, None if heard is None else tuple(heard[meeting.caller]))
            meeting.wording = setting.wording
        for meeting in (yield from together(script.hold(meeting, setting) for meeting in wave)):
            for seat, agent in enumerate(meeting.agents):
                if meeting.after and (in_turn or agent == meeting.caller):
                    parties[agent] = _remembering(script, parties[agent], meeting.after, seat)
    played.meetings += meetings
    played.unfollowing += unfollowing
    played.ties += [ties] if script.unfollow and ties is not None else []
    played.sweeps += 1


def _remembering(script: Script, party: Party, answers: tuple[int, ...], seat: int) -> Party:
    """Return the agent as it leaves a meeting in which these answers were given."""
    latest = (answers[seat], *answers[:seat], *answers[seat + 1 :])
    return party._replace(opinion=answers[seat], past=(*party.past, latest)[-max(script.memory, 1) :])


def schedule(script: Script, start: Start, sweep: int, name: str, rng: np.random.Generator) -> list[Meeting]:
    """Draw who meets whom in one sweep, by the protocol's timing and exposure."""
    protocol, agents, groups = script.protocol, len(start.persona), {}
    places = np.arange(agents - 1)
    for step, caller in enumerate(protocol.timing.callers(agents, rng).tolist(), start=sweep * agents):
        neighbours = places if start.network is None else _neighbours(start.network, caller)
        if (guests := protocol.exposure.guests(neighbours, protocol.seats, rng)) is not None:
            if start.network is None:
                # Among all the others, the places from the caller's own on belong to the next agent.
                guests = [place + (place >= caller) for place in guests]
            own = f"{name}/{caller}" if protocol.timing.each_calls_once else f"run{start.repeat}/{step}"
            groups[own] = (caller, *guests)
    return [
        Meeting(own, Situation(()), repeat=start.repeat, sweep=sweep, agents=seated, caller=group[0])
        for (own, group), seated in zip(groups.items(), script.seated(list(groups.values()), rng), strict=True)
    ]


def _neighbours(network: Network, agent: int) -> NDArray:
    return network.neighbours[network.offsets[agent] : network.offsets[agent + 1]]


def waves(meetings: list[Meeting], network: Network | None, agents: int, aware: bool) -> Iterator[list[Meeting]]:
    """Split sequential meetings into batches that can run at once with the same result as running them in order."""
    # For each agent, the last wave that may change its opinion, and the last that reads it.
    written, read = np.zeros((2, agents), dtype=int)
    grouped: dict[int, list[Meeting]] = {}
    for meeting in meetings:
        sees = seated = list(meeting.agents)
        if aware:
            sees = [meeting.caller, *(range(agents) if network is None else _neighbours(network, meeting.caller))]
        # A wave reads its start state, so a meeting may share the wave of an earlier one that only looks at it.
        wave = max(written[sees].max() + 1, read[seated].max())
        written[seated] = wave
        read[sees] = np.maximum(read[sees], wave)
        grouped.setdefault(wave, []).append(meeting)
    return (grouped[wave] for wave in sorted(grouped))


def counts_heard(
    ties: Ties | None, now: NDArray, size: int, reads: int | None, rng: np.random.Generator, beside: Any = 0
) -> NDArray:
    """Count by (agent, opinion) the neighbours and the joiners `beside` them, of whom `reads` are read."""
    heard = heard_along(now, ties, size).round().astype(int) + beside
    if reads:
        for agent in np.flatnonzero(heard.sum(axis=1) > reads):
            heard[agent] = rng.multivariate_hypergeometric(heard[agent], reads)
    return heard
