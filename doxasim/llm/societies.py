"""LLM agents on a network, sweep by sweep, with as many meetings at once as the order allows."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.llm import debate, discussion
from doxasim.llm.agents import Setting
from doxasim.llm.calls import Conversation, UnansweredError, together
from doxasim.netgen import Network
from doxasim.records.dyads import nearest_stance
from doxasim.scales.scale import DYAD_SCALE


class Meeting(NamedTuple):
    sweep: int
    agent: int
    other: int


class Played(NamedTuple):
    states: NDArray
    """(sweep, agent): opinions at the start and after each sweep."""
    meetings: list[Meeting]
    results: list
    """Each meeting's `Debate`, or its levels and `Held`."""

    def until(self, sweeps: int) -> "Played":
        kept = sum(turn.sweep < sweeps for turn in self.meetings)
        return Played(self.states[: sweeps + 1], self.meetings[:kept], self.results[:kept])


def by_sweeps(sweeps: Iterable[Conversation[None]]) -> Conversation[int]:
    """Play one sweep after another, and say how many were finished when the replies ended."""
    finished = 0
    with suppress(UnansweredError):
        for sweep in sweeps:
            yield from sweep
            finished += 1
    return finished


def neighbours(network: Network | None, agents: int, agent: int) -> NDArray:
    if network is None:
        return np.delete(np.arange(agents), agent)
    return network.neighbours[network.offsets[agent] : network.offsets[agent + 1]]


def meetings(network: Network | None, agents: int, sweep: int, rng: np.random.Generator) -> list[Meeting]:
    known = ((agent, neighbours(network, agents, agent)) for agent in rng.permutation(agents).tolist())
    return [Meeting(sweep, agent, int(rng.choice(others))) for agent, others in known if len(others)]


def waves(turns: Sequence[Meeting], network: Network | None, agents: int, aware: bool) -> Iterator[list[Meeting]]:
    """Groups that may run at once: no debate reads an opinion that an earlier one of its group may change."""
    # For each agent, the last wave that may change its opinion, and the last that reads it.
    written, read = np.zeros((2, agents), dtype=int)
    grouped: dict[int, list[Meeting]] = {}
    for turn in turns:
        pair = [turn.agent, turn.other]
        sees = [turn.agent, *neighbours(network, agents, turn.agent)] if aware else pair
        # A wave reads its start state, so a debate may share the wave of an earlier one that only looks at it.
        wave = max(written[sees].max() + 1, read[pair].max())
        written[pair] = wave
        read[sees] = np.maximum(read[sees], wave)
        grouped.setdefault(wave, []).append(turn)
    return (grouped[wave] for wave in sorted(grouped))


def debates(
    name: str, terms: debate.Terms, network: Network | None, start: NDArray, sweeps: int, aware: bool, setting: Setting
) -> Conversation[Played]:
    """Mutual debates are sequential in a fresh shuffle; stubborn ones all read the sweep's start."""
    states = np.tile(start.astype(int), (sweeps + 1, 1))
    done, agents = Played(states, [], []), len(start)
    persona = terms.personas.deal(agents, np.random.default_rng(replace(setting, wording="").seed_of(name))).tolist()

    def play(sweep: int) -> Conversation[None]:
        states[sweep + 1] = states[sweep]
        now = states[sweep + 1]
        turns = meetings(network, agents, sweep, setting.rng(f"{name}/{sweep}"))
        held = {}
        for wave in waves(turns, network, agents, aware) if terms.mutual else [turns]:
            for turn in wave:
                opinions = int(now[turn.agent]), int(now[turn.other])
                held[turn] = debate.Debate(terms.scale, opinions, personas=(persona[turn.agent], persona[turn.other]))
                if aware:
                    around = now[neighbours(network, agents, turn.agent)]
                    held[turn].neighbours = np.bincount(around, minlength=terms.scale.size).tolist()
            yield from together(
                debate.hold(f"{name}/{sweep}/{turn.agent}", terms, held[turn], setting) for turn in wave
            )
            for turn in wave:
                now[turn.agent] = held[turn].after[0]
                if terms.mutual:
                    now[turn.other] = held[turn].after[1]
        done.meetings.extend(turns)
        done.results.extend(held[turn] for turn in turns)

    return done.until((yield from by_sweeps(map(play, range(sweeps)))))


def discussions(
    name: str, statement: str, network: Network | None, start: NDArray, sweeps: int, rounds: int, setting: Setting
) -> Conversation[Played]:
    """Each agent holds a fresh discussion in a random role, from its nearest stance, and keeps its end opinion."""
    done = Played(np.tile(start.astype(float), (sweeps + 1, 1)), [], [])

    def play(sweep: int) -> Conversation[None]:
        rng = setting.rng(f"{name}/{sweep}")
        turns = meetings(network, len(start), sweep, rng)
        roles = rng.integers(2, size=len(turns))
        nearest = nearest_stance(done.states[sweep]).tolist()
        levels = [
            (nearest[turn.other], nearest[turn.agent]) if role else (nearest[turn.agent], nearest[turn.other])
            for turn, role in zip(turns, roles, strict=True)
        ]
        held = yield from together(
            discussion.hold(f"{name}/{sweep}/{turn.agent}", statement, pair, rounds, setting)
            for turn, pair in zip(turns, levels, strict=True)
        )
        done.states[sweep + 1] = done.states[sweep]
        for turn, role, one in zip(turns, roles, held, strict=True):
            if not np.isnan(one.answers).any():
                done.states[sweep + 1, turn.agent] = one.answers[-1, role] @ DYAD_SCALE.values
        done.meetings.extend(turns)
        done.results.extend(zip(levels, held, strict=True))

    return done.until((yield from by_sweeps(map(play, range(sweeps)))))
