"""Runs of every protocol are stored in one layout, and come back as they went in."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import doxasim
from doxasim import InputError, api, protocols
from doxasim.protocols.exposures import Partners
from doxasim.records import files, ties
from doxasim.records.answers import UNKNOWN, Answers, Probes
from doxasim.records.dyads import TopicPrior
from doxasim.records.experiments import Experiment, Place, Roster, Run
from doxasim.scales.scale import Scale

SCALE, AGENTS, SWEEPS = Scale(5, low=-2), 6, 3
PANEL = api.Protocol("trio", ["first", "second", "third"], ["first", "second", "third"], exposure=Partners("earlier"))
MEETING = [protocols.STUBBORN, protocols.MUTUAL, protocols.GAME, protocols.VIEW, PANEL]
STORED = [
    *Path(__file__).parents[1].glob("stored/v2/[dgmv]*s.nc"),
    *(Path(doxasim.__file__).parent / "sample").glob("view-[as]*.nc"),
]


def society(rng):
    """The last agent is committed, and one tie of a ring is moved in each sweep."""
    committed = np.where(np.arange(AGENTS) == AGENTS - 1, 4, UNKNOWN)
    start = np.where(committed == UNKNOWN, rng.integers(5, size=AGENTS), committed)
    roster = Roster(
        np.array(list("abcdef")), start, committed, np.arange(AGENTS) % 2, pd.DataFrame({"job": list("xyxyxy")})
    )
    ring = [
        ties.Ties.from_ends(np.arange(AGENTS), np.roll(np.arange(AGENTS), 1 + sweep % 2), True)
        for sweep in range(SWEEPS)
    ]
    return roster, ties.joined([ties.as_table(one, sweep) for sweep, one in enumerate(ring)])


def played(protocol, seed):
    """A run of random answers, and every agent's opinion at the start and after each sweep."""
    rng = np.random.default_rng(seed)
    roster, listed = society(rng)
    held, states, rows = roster.start.copy(), [roster.start], []
    for sweep in range(SWEEPS):
        for caller in range(AGENTS):
            who = (caller + np.arange(protocol.seats)) % AGENTS
            before = (held if protocol.moves_others else states[-1])[who]
            moves = np.isin(range(protocol.seats), protocol.mover_seats) & (roster.committed[who] == UNKNOWN)
            after = np.where(moves, rng.integers(5, size=len(who)), before)
            held[who[moves]] = after[moves]
            rows.append((sweep, who, before, after))
        states.append(held.copy())
    answers = Answers.listed(*map(np.array, zip(*rows, strict=True)))
    answers = answers._replace(chances=rng.dirichlet([1] * 5, answers.after.shape).astype(np.float32))
    return Run(f"run{seed}", protocol, SCALE, {"agents": AGENTS}, answers=answers, roster=roster, ties=listed), states


def reopened(data, folder):
    files.save(data.stored, folder / "data.nc")
    return Experiment.load(folder / "data.nc")


@pytest.mark.parametrize("protocol", MEETING, ids=lambda protocol: protocol.name)
def test_a_run_comes_back_with_its_answers_agents_and_ties(protocol, tmp_path):
    (first, _), (run, states) = played(protocol, 0), played(protocol, 1)
    made = Experiment.from_runs([first, run])
    data = reopened(made, tmp_path)
    (back,) = Experiment.load(data.stored.isel(run=[1])).runs
    assert (data.protocol, data.fingerprint, back.fingerprint) == (protocol, made.fingerprint, made.fingerprints[1])
    for field in "sweep", "agent", "before", "after", "chances":
        np.testing.assert_array_equal(getattr(back.answers, field), getattr(run.answers, field))
    np.testing.assert_equal(dict(back.ties), run.ties)
    np.testing.assert_equal(back.roster[:4], run.roster[:4])
    assert back.roster.traits.to_dict() == run.roster.traits.to_dict()
    np.testing.assert_array_equal(back.opinions(), states)
    is_mover = np.isin(range(protocol.seats), protocol.mover_seats)
    np.testing.assert_array_equal(back.answers.evidence, is_mover & (run.answers.agent != AGENTS - 1))


@pytest.mark.parametrize("protocol", MEETING, ids=lambda protocol: protocol.name)
def test_a_fit_keeps_nothing_of_the_sweeps_or_answers_that_are_held_out(protocol):
    data = Experiment.from_runs([played(protocol, 0)[0]])
    (run,) = data.runs
    early = data.with_runs([run.until(1)])
    assert (early.to_keep().sizes["sweep"], early.runs[0].answers.sweep.max()) == (2, 0)
    partial = data.with_runs([replace(run, roster=run.roster._replace(held_out=np.arange(AGENTS) == 0))])
    assert not partial.runs[0].answers.evidence[run.answers.agent == 0].any()
    assert len({data.fingerprint, early.fingerprint, partial.fingerprint}) == 3


def test_discussions_come_back_with_their_societies_as_long_as_those_are_whole(tmp_path):
    rng, talks, societies = np.random.default_rng(0), [], []
    for number in range(2):
        roster, listed = society(rng)
        exact = Probes(rng.uniform(-2, 2, (SWEEPS + 1, AGENTS)))
        societies.append(Run(f"town{number}", protocols.DYAD, SCALE, {}, roster=roster, ties=listed, probes=exact))
        for rounds in 1, 2:
            probes, place = Probes(rng.uniform(-2, 2, (rounds + 1, 2))), Place(number, 0, rounds, 0)
            talks.append(Run("", protocols.DYAD, SCALE, {"topic": "tea"}, probes=probes, place=place))
    prior = TopicPrior("m", "tea", "plain", np.eye(5)[3])
    data = reopened(Experiment.from_runs(talks, societies=societies, priors=[prior]), tmp_path)
    assert (data.observations, data.topic_priors) == (12, {("tea", "plain"): 1})
    np.testing.assert_array_equal(data.runs[2].probes.opinion, talks[2].probes.opinion)
    for part in data.take(np.arange(4) > 0), Experiment.joined([data.take(np.arange(4) > 0)]):
        (back,) = part.societies
        assert (back.name, back.roster.traits["job"][1], back.conditions["rounds"]) == ("town1", "y", 2)
        np.testing.assert_array_equal(back.probes.opinion, societies[1].probes.opinion)
        np.testing.assert_equal(back.ties, societies[1].ties)


def test_a_table_of_extras_follows_its_runs():
    extras = xr.Dataset({"call_run": ("call", [0, 1, 1]), "call_cost": ("call", [0.5, 1.5, 2.5])})
    data = Experiment.from_runs([played(PANEL, seed)[0] for seed in range(2)], extras=extras)
    assert data.take(np.array([False, True])).stored["call_cost"].values.tolist() == [1.5, 2.5]


def test_runs_of_two_protocols_are_refused():
    with pytest.raises(InputError, match="different protocols"):
        Experiment.from_runs([played(protocol, 0)[0] for protocol in (PANEL, protocols.GAME)])


@pytest.mark.parametrize("path", STORED, ids=lambda path: path.stem)
def test_runs_of_format_2_keep_their_hashes_when_they_are_stored_again(path):
    old, data = xr.load_dataset(path), Experiment.load(path)
    again = data.with_runs(data.runs)
    assert again.patterns.tolist() == old["pattern"].values.tolist()
    # The file of dyads was brought up from format 1, whose fingerprints it still has.
    wanted = data.fingerprints if "rounds" in old else old["fingerprint"].values
    assert again.fingerprints.tolist() == wanted.tolist()
