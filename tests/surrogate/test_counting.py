"""Everyone in turn: the path on counts and the general path both follow a plain reference."""

from dataclasses import dataclass, replace

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
import synthetic_forums

from doxasim.protocols import FORUM, MUTUAL
from doxasim.records.joiners import Joiners
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale
from doxasim.society.events import Event
from doxasim.society.scenario import Committed, Mixed, Scenario
from doxasim.surrogate import counting, engine
from doxasim.surrogate.behaviour import Behaviour
from doxasim.surrogate.rules import from_behaviour
from doxasim.surrogate.schedules import Schedule

SCALE = Scale.from_choices("no,yes")
PULSE = pd.DataFrame({"sweep": [1.3, 3.5], "committed_no": [5, 0], "committed_yes": [40, 0]})


@dataclass(frozen=True)
class Follows(Behaviour):
    def predict(self, slope, view):
        return slope * view.heard / view.heard.sum()


@dataclass(frozen=True)
class Copies(Behaviour):
    def predict(self, _, view):
        return jnp.log(view.heard)


def rule(draws, law=None, protocol=FORUM):
    return from_behaviour(law or Follows(), np.full(draws, 4, np.float32), protocol, Grid(SCALE))


def society(agents=50, **more):
    return Scenario(Mixed(agents), shares=(0.8, 0.2), scale=SCALE, **more)


@pytest.mark.parametrize("history", [False, True], ids=["counts", "agents"])
def test_both_paths_follow_the_reference_through_a_pulse(history):
    scenario = society(joiners=Joiners(PULSE["sweep"].to_numpy(), PULSE.iloc[:, 1:].to_numpy()))
    schedule = Schedule(6, history=history, moments=(0.0, 0.3, 2.5, 6.0))
    assert counting.suits(rule(1), scenario, schedule) != history
    kept = engine.run(rule(400), scenario, schedule, 0)
    times, got = list(range(7)), kept.counts[..., 0, 1] / 50
    if not history:
        times, got = [*times, 0.3, 2.5], np.hstack([got, kept.at_moments[:, 1:3, 1] / 50])
    wanted = synthetic_forums.course(0.2, times, schedule=PULSE, draws=4000)
    assert (np.abs(got.mean(axis=0) - wanted.mean(axis=0)) <= 3.5 * wanted.std(axis=0) / 19 + 1e-9).all()
    np.testing.assert_allclose(got.std(axis=0), wanted.std(axis=0), rtol=0.2, atol=1e-9)


def test_the_time_to_unanimity_is_counted_in_single_answers():
    """The last of two voters to be drawn copies the first, so they agree after one answer, which is half a sweep."""
    kept = engine.run(rule(20, Copies()), replace(society(2), shares=(1, 1)), Schedule(3), 0)
    assert kept.unanimous[:, 1].tolist() == [0.5] * 20


def test_committed_agents_stay_and_events_reach_the_others_between_sweeps():
    events = map(Event.parse, ["sweep=2..5 commit=0.4 opinion=yes", "sweep=8..9 release=1"])
    scenario = society(committed=Committed(0.1, 0)).with_events(list(events), [])
    kept = engine.run(rule(16), scenario, Schedule(11), 0)
    committed = (kept.counts - kept.free).sum(axis=2)
    assert (kept.counts.sum(axis=(2, 3)) == 50).all()
    assert (committed[:, :3] == [5, 0]).all()
    assert (committed[:, 3:9, 1] == [5, 10, 15, 20, 20, 20]).all()
    assert (np.abs(2 * committed[:, 9].sum(axis=1) - committed[:, 8].sum(axis=1)) <= 1).all()
    assert not committed[:, 10:].any()


def test_a_draw_is_the_same_in_any_batch():
    few, many = (engine.run(rule(draws), society(), Schedule(4), 3).counts for draws in (5, 150))
    assert np.array_equal(few, many[:5])


def test_where_agents_meet_joiners_take_their_share_of_the_meetings():
    """Voters who all start at no copy a joiner in a third of their meetings, and in none once it has left."""
    events = list(map(Event.parse, ["sweep=0 join=50% opinion=yes", "sweep=1 leave=1"]))
    scenario = replace(society(2000), shares=(1, 0)).with_events(events, [])
    stubborn = replace(MUTUAL, name="one-sided", movers=("discussant",), timing=None)
    shares = engine.run(rule(8, Copies(), stubborn), scenario, Schedule(3), 0).counts[..., 0, 1].mean(axis=0) / 2000
    np.testing.assert_allclose(shares, [0, 1 / 3, 1 / 3, 1 / 3], atol=0.02)
