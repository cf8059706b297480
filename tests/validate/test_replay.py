"""Which real runs replay takes, and what it makes of them."""

from itertools import count

import numpy as np
import pytest

from doxasim import protocols
from doxasim.records.answers import Tallies
from doxasim.records.experiments import Run
from doxasim.scales.scale import Scale
from doxasim.validate import replay

NUMBERS = count()


def run(*ones, states="exact", **conditions):
    """A run on two opinions, by the share of the second in each sweep."""
    shares = np.column_stack([np.subtract(1, ones), ones])
    tallies = Tallies(shares, states, shares.mean(axis=0))
    return Run("", protocols.MUTUAL, Scale(2), {"agents": 50} | conditions, tallies, pattern=f"{next(NUMBERS):x}")


def ends(real, *pools):
    return replay.ensembles(real, range(2), *pools)[0][:, -1, 1].tolist()


@pytest.mark.parametrize(
    ("own", "nearer", "further"),
    [
        ({"topic": "tea"}, {"topic": "tea", "agents": 5}, {"topic": "tax"}),
        ({"homophily": 0.9}, {"homophily": 0.5}, {"homophily": 1.0}),
        ({"homophily": 0.5}, {"homophily": 0.0}, {}),
        ({"minority": 0.1, "homophily": 0.5}, {"minority": 0.1, "homophily": 0.0}, {"minority": 0.2, "homophily": 0.5}),
        ({"committed_agents": 8.0}, {"committed_agents": 6.0}, {"committed_agents": 0.0}),
        ({}, {"agents": 80}, {"agents": 25}),
    ],
)
def test_the_nearer_condition_is_replayed(own, nearer, further):
    assert ends(run(0.5, 0.5, **own), [run(0.5, 0.1, **further), run(0.5, 0.9, **nearer)]) == [0.9]


def test_runs_of_a_like_start_are_replayed_and_the_matched_replay_moves_them_to_the_runs_own():
    plain, matched = replay.ensembles(run(0.5, 0.5), range(2), [run(0.45, 0.65), run(0.6, 0.3), run(0.9, 0.9)])
    np.testing.assert_allclose(plain[..., 1], [[0.45, 0.65], [0.6, 0.3]])
    np.testing.assert_allclose(matched[..., 1], [[0.5, 0.7], [0.5, 0.2]])


def test_another_condition_narrows_the_runs_only_while_three_are_left():
    real, others = run(0.5, 0.5, mood="calm"), [run(0.5, 0.1, mood="cross")]
    assert ends(real, others + [run(0.5, 0.9, mood="calm") for _ in range(2)]) == [0.1, 0.9, 0.9]
    assert ends(real, others + [run(0.5, 0.9, mood="calm") for _ in range(3)]) == [0.9, 0.9, 0.9]


def test_a_run_never_replays_itself_and_a_later_pool_serves_if_the_first_has_no_whole_run():
    real, useless = run(0.5, 0.5), [run(0.5), run(0.5, 0.1, scripted=True)]
    assert replay.ensembles(real, range(2), useless, [real]) is None
    assert ends(real, useless, [real, run(0.5, 0.9)]) == [0.9]


def test_a_game_that_stopped_at_consensus_goes_on_with_its_last_shares_and_no_other_run_does():
    assert replay.shares_in(run(0.5, 0.95, states="said"), range(4))[:, 1].tolist() == [0.5, 0.95, 0.95, 0.95]
    assert len(replay.shares_in(run(0.5, 0.6, states="said"), range(4))) == 2
    assert len(replay.shares_in(run(0.5, 0.95), range(4))) == 2
