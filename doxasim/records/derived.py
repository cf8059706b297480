"""What follows from the things that a source lists of a run: its tallies, and each answer's situation and evidence."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.records import chance, debates, ties
from doxasim.records.answers import UNKNOWN, Answers, Counts, States, Tallies
from doxasim.records.run import Roster, Run


def tallies(run: Run) -> Tallies:
    """Return the run's tallies, with any shares, moves and counts that it lacks worked out from its answers."""
    found, answers = run.tallies, run.answers
    if run.probes is not None:
        return found._replace(meetings=len(run.probes.opinion) - 1)
    if run.counts is not None:
        return found._replace(meetings=int(run.counts.chose.sum()))
    if answers is not None and not found.only_counted and not run.is_sampled:
        if not len(found.shares) and run.roster is not None and (answers.sweep != UNKNOWN).all():
            shares, states = _shares(run, run.roster, answers)
            found = found.with_shares(shares)._replace(states=states)
        if run.protocol.has_steps and found.moves is None:
            found = found._replace(moves=debates.from_answers(run.scale, answers))
        found = found._replace(meetings=len(run.stated_opinions()[0] if run.protocol.seats == 1 else answers.sweep))
    if found.moves is None:
        return found
    first, second = debates.listings(found.moves)
    counted, only_counted = int(found.moves.to_numpy()[:, -1].sum()), found.only_counted or answers is None
    return found._replace(only_counted=only_counted, meetings=counted, discussant_steps=first, opponent_steps=second)


def _shares(run: Run, roster: Roster, answers: Answers) -> tuple[NDArray, States]:
    """Return the population by (sweep, opinion), and how it is known."""
    size, agents = run.scale.size, len(roster.name)
    if not run.protocol.memory.holds_opinion:
        # A sweep counts all that was said in it, and a last one that is cut short reaches back into the one before.
        ends = [*range(agents, len(answers.after), agents), len(answers.after)]
        said = [_counts(answers.after[max(0, end - agents) : end], size) for end in ends]
        # An agent without a past counts for every opinion.
        counts = np.array(
            [_counts(roster.first_opinions, size) + (roster.first_opinions == UNKNOWN).sum() / size, *said]
        )
    elif run.protocol.seats == 1 and not run.protocol.timing.takes_turns:
        sweep, _, opinion = run.stated_opinions()
        counts = np.bincount(sweep * size + opinion, minlength=(sweep.max() + 1) * size).reshape(-1, size)
    else:
        counts = np.array([_counts(held, size) for held in run.opinions(answers.sweep.max(initial=-1) + 2)])
    totals = counts.sum(axis=1, keepdims=True)
    return counts / np.where(totals, totals, np.nan), "exact" if run.protocol.memory.holds_opinion else "said"


def _counts(opinions: NDArray, size: int) -> NDArray:
    return np.bincount(opinions[opinions != UNKNOWN], minlength=size)


def whole(run: Run) -> Run:
    """Complete a stored run with what can be derived: its tallies, roster, opinions heard and evidence mask."""
    if run.probes is not None:
        return _discussion(run)
    found, answers, roster = tallies(run), run.answers, run.roster
    if run.counts is not None:
        answers = run.counts.spelt_out()
        found = found._replace(average=average(run))
        return replace(run, tallies=found, answers=answers, roster=Roster.numbered(answers.before[:, 0]))
    if run.is_sampled:
        nothing = Counts(np.zeros(0, int), *np.zeros((2, 0, run.scale.size))).spelt_out()
        return replace(run, tallies=found._replace(average=average(run)), answers=nothing)
    if found.moves is not None and answers is None and found.discussant_steps == "observed":
        answers = debates.to_answers(run.scale, found.moves)
    if answers is not None and roster is None and answers.names_agents:
        roster = Roster.numbered(answers.first_opinions(answers.agent.max() + 1))
    run = replace(run, tallies=found, answers=answers, roster=roster)
    if answers is not None:
        answers = _with_heard(run, answers) if run.protocol.seats == 1 else answers
        answers = answers._replace(evidence=_evidence(run, answers))
    return replace(run, tallies=found._replace(average=average(run)), answers=answers)


def average(run: Run) -> NDArray:
    """Return each opinion's share averaged over time. In meetings, it is counted from the callers' opinions."""
    found = run.tallies
    if found.average is not None:
        return found.average
    if run.counts is not None:
        counts = run.counts.chose.sum(axis=0)
    elif found.moves is not None:
        counts = np.bincount(found.moves["discussant"], found.moves["count"], run.scale.size)
    elif run.answers is not None and run.protocol.seats > 1 and run.protocol.memory.holds_opinion:
        counts = _counts(run.answers.before[:, 0], run.scale.size)
    else:
        counts = found.shares.sum(axis=0)
    return counts / counts.sum()


def levels(run: Run) -> NDArray:
    """Return the stance that each agent of a discussion was assigned or, where that is unstated, its first opinion."""
    assert run.probes is not None
    stated = np.array([run.conditions.get(f"{role}_level", np.nan) for role in run.protocol.roles], float)
    return np.where(np.isnan(stated), run.probes.opinion[0], stated)


def _discussion(run: Run) -> Run:
    """Write each round of a discussion as a meeting. Its answers are evidence only if no probe failed."""
    assert run.probes is not None
    points = run.opinions()
    rounds, seats = len(points) - 1, points.shape[1]
    stances = np.rint((levels(run) - run.scale.low) / run.scale.step)
    start = np.where(np.isnan(stances), UNKNOWN, stances).astype(int)
    roster = run.roster or Roster.numbered(start)
    roster = roster._replace(start=np.where(roster.start == UNKNOWN, start, roster.start))
    evidence = np.tile((roster.committed == UNKNOWN) & (points != UNKNOWN).all(), (rounds, 1))
    if roster.held_out is not None:
        evidence &= ~roster.held_out
    if run.answers is not None:
        evidence &= run.answers.evidence
    agent, nowhere = np.tile(np.arange(seats), (rounds, 1)), np.full(rounds, UNKNOWN)
    answers = Answers(np.arange(rounds), agent, points[:-1], points[1:], evidence, nowhere)
    return replace(run, tallies=Tallies(np.empty((0, run.grid.size)), meetings=rounds), answers=answers, roster=roster)


def _with_heard(run: Run, answers: Answers) -> Answers:
    """Give each answer of a reader its earlier opinion and, unless that is listed, what its neighbours held."""
    before, heard, times = (_seen_in_turn if run.protocol.timing.takes_turns else _seen_at_once)(run, answers)
    if run.joiners is not None and run.roster is not None:
        heard += run.joiners.at(times) * heard.sum(axis=1, keepdims=True) / (len(run.roster.name) - 1)
    if (most := run.reads) and run.exposures is None:
        # Which neighbours were shown is not known, so each counts for its chance of having been.
        heard *= np.minimum(1, most / np.maximum(heard.sum(axis=-1, keepdims=True), 1))
    shown = heard if answers.heard is None else np.where(np.isnan(answers.heard), heard, answers.heard)
    return answers._replace(before=before[:, None], heard=shown.astype(np.float32, copy=False))


def _seen_at_once(run: Run, answers: Answers) -> tuple[NDArray, NDArray, NDArray]:
    """Return each answer's earlier opinion, its neighbours by opinion and its time, as they were before its sweep."""
    held, along, size = run.opinions(), run.ties_by_sweep(), run.scale.size
    heard = np.zeros((len(held) - 1, held.shape[1], size), np.float32)
    if (posts := run.exposures) is None:
        for sweep, now in enumerate(held[:-1]):
            heard[sweep] = ties.heard_along(now, None if along is None else along[sweep + 1], size)
    else:
        opinion = np.where(posts["opinion"] == UNKNOWN, held[posts["sweep"], posts["source"]], posts["opinion"])
        np.add.at(heard, (posts["sweep"], posts["agent"], opinion), opinion != UNKNOWN)
    rows = answers.sweep, answers.agent[:, 0]
    return held[rows], heard[rows], answers.sweep


def _seen_in_turn(run: Run, answers: Answers) -> tuple[NDArray, NDArray, NDArray]:
    """Return the same for answers of which each has heard the one before. They share their sweep's time evenly."""
    assert run.roster is not None
    agent, after, size, now = answers.agent[:, 0], answers.after[:, 0], run.scale.size, run.roster.first_opinions
    earlier = pd.Series(after).groupby(agent).shift().to_numpy()
    before = np.where(np.isnan(earlier), now[agent], earlier).astype(int)
    by_sweep = pd.Series(after).groupby(answers.sweep)
    times = answers.sweep + (by_sweep.cumcount() / by_sweep.transform("size")).to_numpy()
    # The last row, which `UNKNOWN` selects, counts for no opinion.
    holds = np.eye(size + 1, size)
    if (along := run.ties_by_sweep()) is None:
        changes = holds[after] - holds[before]
        return before, holds[now].sum(axis=0) + changes.cumsum(axis=0) - holds[after], times
    heard, by_listener = np.zeros((len(after), size)), [own.one_way().by_listener() for own in along]
    for row, (sweep, listener) in enumerate(zip(answers.sweep, agent, strict=True)):
        speakers, weights = by_listener[sweep + 1].get(listener, ([], np.ones(0)))
        heard[row] = weights @ holds[now[speakers]] * len(weights) / (weights.sum() or 1)
        now[listener] = after[row]
    return before, heard, times


def _evidence(run: Run, answers: Answers) -> NDArray:
    """Mark the answers that were given freely, from a known opinion, and that repeat no frozen meeting."""
    protocol, roster = run.protocol, run.roster
    given = (answers.after != UNKNOWN) & np.isin(np.arange(protocol.seats), protocol.mover_seats)
    if protocol.memory.holds_opinion:
        given &= answers.before != UNKNOWN
    evidence = given & answers.evidence
    if roster is not None and answers.names_agents:
        free = (roster.committed == UNKNOWN) & (True if roster.held_out is None else ~roster.held_out)
        evidence &= free[answers.agent]
        if run.scripted:
            evidence[given] &= ~pd.Series(answers.agent[given]).duplicated(keep="last").to_numpy()
    if run.frozen and run.tallies.only_counted and run.tallies.moves is not None:
        evidence[np.repeat(run.tallies.moves["repeated"].to_numpy() == 1, run.tallies.moves["count"])] = False
    elif run.frozen and protocol.memory.holds_opinion:
        rows = np.flatnonzero(evidence.any(axis=1))
        evidence[rows[chance.earlier(answers.take(rows)) >= 0]] = False
    return evidence
