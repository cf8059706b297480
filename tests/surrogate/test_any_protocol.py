"""Protocols and laws that the package does not ship, and features that once belonged to one protocol."""

from dataclasses import dataclass, replace
from pathlib import Path

import jax.numpy as jnp
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from surrogate.known_laws import on_general_path

from doxasim.calibrate.law import Draws
from doxasim.forecast import rules
from doxasim.laws.table import open_fit
from doxasim.netgen import Network, RandomNetwork
from doxasim.protocols import DYAD, GAME, MUTUAL, VIEW, Protocol
from doxasim.protocols.exposures import Partners
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale
from doxasim.society.events import Event
from doxasim.society.scenario import Mixed, Scenario
from doxasim.society.traits import Traits
from doxasim.surrogate import behaviour, engine, paths, readings, tables
from doxasim.surrogate.behaviour import Behaviour, Discussing
from doxasim.surrogate.replays import Replays
from doxasim.surrogate.rewiring import Rewiring
from doxasim.surrogate.rules import from_behaviour
from doxasim.surrogate.surveys import Survey

pytestmark = pytest.mark.slow
SCALE = Scale(3)
ROLES = ("first", "second", "third")
PANEL = Protocol("in order", ROLES, ROLES, exposure=Partners(hears="earlier"))


@dataclass(frozen=True)
class Written(Behaviour):
    """An agent who remembers its first opinion, and whose logits are any function."""

    logits: object

    def start(self, opinion, options):
        return opinion

    def predict(self, strength, view):
        return strength * self.logits(view)


def rule(logits, protocol, draws=20, strength=50):
    return from_behaviour(Written(logits), np.full(draws, strength, np.float32), protocol, Grid(SCALE))


def test_each_member_of_a_panel_hears_only_the_answers_before_its_own():
    views, _ = behaviour.play(PANEL, jnp.arange(3), [0, 0, 0], [()] * 3, lambda turn, _: jnp.array(2 - turn))
    assert [view.others.tolist() for view in views] == [[-1, -1], [2, -1], [2, 1]]
    assert [view.heard.tolist() for view in views] == [[0, 0, 0], [0, 0, 1], [0, 1, 1]]


def test_a_panel_runs_in_its_order():
    """Each says how many it has heard, so after a sweep the last panel's members hold 0, 1 and 2."""
    counting = rule(lambda view: view.options == view.heard.sum(), PANEL)
    counts = engine.run(counting, Scenario(Mixed(3), shares=(1, 0, 0), scale=SCALE), engine.Schedule(1), 0).counts
    assert (counts[:, -1].sum(axis=1) == 1).all()


def by_persona(view):
    return (view.options == view.persona) + 0.01 * view.heard


@pytest.mark.parametrize("protocol", [MUTUAL, GAME, VIEW, PANEL], ids=lambda protocol: protocol.name)
def test_agents_answer_by_their_traits_and_their_ties_change_under_every_protocol(protocol):
    persona, draws = np.arange(300) % 3, 20
    ring = Network.from_edges(*np.array(nx.circulant_graph(300, [1, 2]).edges).T, np.zeros(300, int))
    traits = Traits(pd.DataFrame({"likes": list("abc")}), persona)
    across = np.broadcast_to(0.3 * (1 - np.eye(3)), (draws, 4, 3, 3))
    changing = replace(rule(by_persona, protocol), rewiring=Rewiring(across, np.ones(draws), np.ones(draws), "either"))
    scenario = Scenario(ring, opinions=persona, scale=SCALE, traits=traits)
    kept = engine.run(changing, scenario, engine.Schedule(4, history=True), 0)
    assert (kept.opinions == persona).all()
    np.testing.assert_allclose(Survey(*kept.survey.mean(axis=0).T).same_side, 1 - 0.7 ** np.arange(5), atol=0.02)


def test_a_discussion_ends_as_those_of_the_agents_own_persona_do():
    grid, persona = Grid.fine(SCALE), np.arange(30) % 3
    ends = np.where(np.arange(grid.size) == grid.per_step * np.arange(3)[:, None, None, None], 0, -np.inf)
    law = from_behaviour(Discussing(grid), np.broadcast_to(ends, (2, 3, 3, 3, grid.size)).astype("float32"), DYAD, grid)
    scenario = Scenario(Mixed(30), shares=(1, 0, 0), scale=SCALE, traits=Traits(pd.DataFrame({"a": [*"abc"]}), persona))
    assert (
        engine.run(law, scenario, engine.Schedule(1, history=True), 0).opinions[:, 1] == grid.per_step * persona
    ).all()


def test_the_transition_law_with_jumps_has_a_table():
    fit = open_fit(Path(__file__).parents[1] / "stored" / "v2" / "fit-jumps.nc")
    assert tables.layout(rules.from_fit(fit, Scenario(Mixed(10), scale=fit.scale), Draws(2, 0))[0])


def loyal(view):
    return (
        view.heard / (1 + view.heard.sum()) + 0.5 * (view.options == view.state) + 0.3 * (view.options == view.persona)
    )


def linear(view):
    return view.heard / jnp.maximum(view.heard.sum(), 1) + (view.options == view.state) * (view.options == view.own)


def linear_but_in_crowds(view):
    return linear(view) + (view.heard.sum() > 60) * view.options


def following_leaders(view):
    return 2.0 * (view.heard == view.heard.max()) + (view.options == view.own)


def copying(view):
    return jnp.log(0.1 + view.heard / jnp.maximum(view.heard.sum(), 1)) / 2


@pytest.mark.parametrize(
    ("logits", "form"),
    [
        (linear, readings.ADDITIVE),
        (linear_but_in_crowds, readings.LISTED),
        (copying, readings.ONE_VOICE),
        (following_leaders, readings.LEADERS),
    ],
)
def test_the_form_of_a_readers_law_is_found_from_its_answers(logits, form):
    reader = rule(logits, VIEW, draws=4, strength=2)
    assert tables.tabulate(reader, tables.layout(reader)).form == form


@pytest.mark.parametrize(("protocol", "logits"), [(MUTUAL, loyal), (VIEW, loyal), (VIEW, linear)])
def test_a_law_with_a_small_state_gets_a_kernel_and_the_numbers_of_the_general_path(protocol, logits, monkeypatch):
    monkeypatch.setattr(paths, "LEAST_AGENTS", 100)
    monkeypatch.setattr("doxasim.machine.cores", lambda: 1)
    traits = Traits(pd.DataFrame({"likes": list("abc")}), np.arange(3), resampled=True)
    scenario = Scenario(RandomNetwork(500, 3, 0.1, 0), shares=(1, 1, 1), scale=SCALE, traits=traits)
    events = "sweep=1 broadcast=0.3 opinion=2", "sweep=2 commit=0.2 opinion=0 on=hubs"
    scenario = scenario.with_events(list(map(Event.parse, events)), [])
    law, schedule = rule(logits, protocol, 16, 2), engine.Schedule(4, history=True, shared=True)
    assert paths.choose(law, scenario, schedule.settled(protocol, scenario)).layout
    in_lanes = engine.run(law, scenario, schedule, 0)
    with on_general_path():
        in_jax = engine.run(law, scenario, schedule, 0)
    # The kernel's exponential is good to 1e-4, so an answer may fall otherwise now and then.
    assert (
        (in_lanes.opinions != in_jax.opinions).mean() < 1e-3 < (in_jax.opinions[:, -1] != in_jax.opinions[:, 0]).mean()
    )
    if protocol is VIEW:
        np.testing.assert_allclose(in_lanes.survey, in_jax.survey, atol=0.005)


@pytest.mark.parametrize("later", [lambda view, after: view.state + 1, lambda view, after: 0.9 * view.state + after])
def test_a_state_without_end_has_no_table(later):
    class Endless(Written):
        def start(self, opinion, options):
            return 1.0 * opinion

        def remember(self, view, after):
            return later(view, after)

    assert tables.layout(from_behaviour(Endless(loyal), np.ones(1, np.float32), MUTUAL, Grid(SCALE))) is None


@pytest.mark.parametrize("protocol", [MUTUAL, VIEW], ids=lambda protocol: protocol.name)
def test_each_replay_follows_the_draw_that_is_named(protocol):
    law = replace(rule(lambda view: 1.0 * view.options, protocol), params=(np.float32([-50, 50]),))
    replays = Replays(Scenario(RandomNetwork(20, 2, 0.3, 0.5), scale=SCALE), 2, 0)
    ends = replays.run(law, np.random.default_rng(0), np.array([1, 0, 1]))[:, -1].sum(axis=1)
    assert ends.tolist() == [[0, 0, 20], [20, 0, 0], [0, 0, 20]]
