"""What each collection of games or views runs."""

from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import Any

from doxasim.llm import check
from doxasim.llm.agents import Setting
from doxasim.llm.answering import choosing, direct, runs, situations, tables
from doxasim.llm.answering.situations import Situation, Terms
from doxasim.llm.calls import TRIAL, Conversation, together
from doxasim.llm.plans import Assemble, Plan, Start
from doxasim.llm.results import Collected
from doxasim.protocols import GAME, VIEW, Protocol

_TRIALS = 6


def of_situations(
    protocol: Protocol, terms: Terms, asked: Sequence[tuple[int, Situation]], settings: Sequence[Setting]
) -> Plan:
    """`asked` pairs each situation with the number of its repeat."""

    def assemble(done: list[direct.Asked], shared: dict[str, Any]) -> Collected:
        return tables.assemble(_main(protocol), terms, direct.sheets(done, terms, settings), shared)

    jobs: list[Start] = [partial(direct.ask, *one, terms, setting) for setting, one in product(settings, asked)]
    return _plan(jobs, assemble, len(asked), protocol, terms, settings, speakers=1)


def of_games(terms: Terms, starts: Sequence[runs.Start], sweeps: int, settings: Sequence[Setting]) -> Plan:
    jobs: list[Start] = [partial(runs.game, start, sweeps, terms, one) for start, one in product(starts, settings)]
    meetings = sweeps * sum(len(start.names) for start in starts)
    return _plan(jobs, partial(tables.assemble, _main(GAME), terms), meetings, GAME, terms, settings, speakers=2)


def of_views(
    terms: Terms,
    starts: Sequence[runs.Start],
    sweeps: int,
    reads: int | None,
    unfollow: bool,
    settings: Sequence[Setting],
) -> Plan:
    """Each question counts as a meeting: an agent's for its opinion, and each on whether to unfollow."""
    jobs: list[Start] = [
        partial(runs.view, start, sweeps, reads, unfollow, terms, setting)
        for start, setting in product(starts, settings)
    ]
    questions = sum((start.committed < 0).sum() for start in starts)
    if unfollow:
        questions += sum(len(start.network.ties().one_way().speaker) for start in starts if start.network)
    assemble = partial(tables.assemble, _main(VIEW), terms)
    return _plan(jobs, assemble, sweeps * int(questions), VIEW, terms, settings, speakers=1, unfollow=unfollow)


def _main(protocol: Protocol) -> str:
    return "meetings" if protocol.is_game else "opinions"


def _plan(
    jobs: list[Start],
    assemble: Assemble,
    each: int,
    protocol: Protocol,
    terms: Terms,
    settings: Sequence[Setting],
    speakers: int,
    unfollow: bool = False,
) -> Plan:
    trials = choosing.spread(_TRIALS + terms.memory, protocol, terms, seed=0)[-_TRIALS:]
    longest = max(trials, key=lambda one: len(one[1]))

    def try_out(setting: Setting) -> Conversation[check.Findings]:
        names = [f"{TRIAL}{number}" for number in range(len(trials))]
        asking = (situations.ask(name, name, one, terms, setting) for name, one in zip(names, trials, strict=True))
        findings = check.of_answers([answer.probe for answer in (yield from together(asking))])
        if not (unfollow and findings.usable):
            return findings
        asking = (situations.ask_to_keep(f"{TRIAL}follows{x}", 0, 0, x, terms, setting) for x in (0, terms.scale.top))
        of_ties = check.of_answers([answer.probe for answer in (yield from together(asking))])
        return of_ties._replace(summary=f"{findings.summary} On unfollowing, {of_ties.summary}")

    def example(name: str, setting: Setting) -> Conversation[Any]:
        return together(situations.ask(f"{name}/{seat}", name, longest, terms, setting) for seat in range(speakers))

    return Plan(jobs, assemble, each * len(settings), settings, try_out, example)
