from dataclasses import replace

import jax
import networkx as nx
import numpy as np
import pytest
import textbook
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from doxasim import InputError
from doxasim.laws.classical import majority, voter
from doxasim.netgen import Network
from doxasim.protocols import STUBBORN, VIEW
from doxasim.records.ties import Ties, heard_along
from doxasim.scales.scale import Scale
from doxasim.society.events import Event
from doxasim.society.options import Society
from doxasim.society.scenario import Mixed, Scenario
from doxasim.surrogate import engine, links
from doxasim.surrogate.general import hearing
from doxasim.surrogate.rewiring import Rewiring
from doxasim.surrogate.surveys import Survey

pytestmark = pytest.mark.slow
HEARD = jax.jit(hearing.heard, static_argnums=3)
SCALE, DRAWS = Scale(3), 3000
START = {"a": 0, "b": 1, "c": 2}


def run(rule, scenario, sweeps=1, **options):
    return engine.run(rule, scenario, engine.Schedule(sweeps, "synchronous", history=not options), 0, **options)


@given(
    st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 9)), min_size=8, max_size=8), st.booleans()
)
def test_the_engine_and_the_fit_hear_what_a_plain_loop_hears(rows, both_ways):
    opinions, plain, neighbours = np.arange(6) % 3, np.zeros((6, 3)), np.zeros((6, 1))
    for speaker, listener, weight in rows + [(b, a, weight) for a, b, weight in rows] * both_ways:
        plain[listener, opinions[speaker]] += weight
        neighbours[listener] += 1
    plain *= neighbours / np.maximum(plain.sum(axis=1, keepdims=True), 1)
    speaker, listener, weight = np.array(rows).T
    ties = Ties.from_ends(speaker, listener, both_ways, weight)
    network = replace(Network.from_edges(speaker, listener, np.zeros(6)), given=ties)
    lists = links.Links(*(array[0] for array in links.from_networks([network])))
    np.testing.assert_allclose(HEARD(lists, opinions[:, None], np.arange(6), 3)[:, 0], plain, rtol=1e-5)
    np.testing.assert_allclose(heard_along(opinions, ties, 3), plain, rtol=1e-5)


@pytest.mark.parametrize(
    ("protocol", "options", "c_copies_a", "a_moves"),
    [
        (VIEW, {}, 0.8, False),
        (VIEW, {"weighted": False}, 0.5, False),
        (VIEW, {"directed": False}, 0.8, True),
        (STUBBORN, {}, 0.5, True),
        (STUBBORN, {"weighted": True}, 0.8, True),
        (STUBBORN, {"directed": True, "weighted": True}, 0.8, False),
    ],
)
def test_direction_and_weights_count_for_views_and_on_request_for_pairs(
    tmp_path, protocol, options, c_copies_a, a_moves
):
    (tmp_path / "edges.csv").write_text("speaker,listener,weight\na,c,0.4\nb,c,0.1\n")
    graph = nx.DiGraph([("a", "c", {"weight": 4}), ("b", "c", {"weight": 1})])
    for network in tmp_path / "edges.csv", graph:
        scenario, _ = Society(network=network, opinions=START, **options).scenario(SCALE, protocol)
        after = run(textbook.rule(voter, protocol, SCALE, DRAWS), scenario).opinions[:, 1]
        by_name = dict(zip(scenario.agent_names, after.T, strict=True))
        assert (by_name["c"] == 0).mean() == pytest.approx(c_copies_a, abs=0.03)
        assert (by_name["a"] != 0).all() == a_moves


def test_two_weights_for_one_edge_are_refused(tmp_path):
    (tmp_path / "edges.csv").write_text("source,target,weight\na,c,2\nc,a,1\nb,c,1\n")
    with pytest.raises(InputError, match="a,c is listed with two different weights"):
        Society(network=tmp_path / "edges.csv", opinions=START).scenario(SCALE, VIEW)


def test_a_cap_reads_neighbours_without_replacement():
    """Each of the 6 agents at 0 has 5 others at 0 and 3 at 1, and reads 5 of those 8."""
    scenario = Scenario(Mixed(9), opinions=np.repeat([0, 1], [6, 3]), scale=SCALE)
    moved = run(textbook.rule(majority, VIEW, SCALE, DRAWS), replace(scenario, reads=5)).opinions[:, 1, :6]
    assert moved.mean() == pytest.approx(stats.hypergeom(8, 3, 5).sf(2), abs=0.01)
    assert not run(textbook.rule(majority, VIEW, SCALE, DRAWS), scenario).opinions[:, 1].any()


def rewiring(keeper, drop, replaced=1.0, likeness=0.0, draws=20):
    table = np.broadcast_to(np.float32(drop) * (1 - np.eye(3, dtype=np.float32)), (draws, 4, 3, 3))
    changes = Rewiring(table, np.full(draws, replaced, np.float32), np.full(draws, likeness, np.float32), keeper)
    return replace(textbook.rule(voter, VIEW, SCALE, draws, rate=0), rewiring=changes)


def ring():
    return Society(network=nx.cycle_graph(600), opinions={i: i % 3 for i in range(600)}).scenario(SCALE, VIEW)[0]


@pytest.mark.parametrize(("keeper", "uneven"), [("listener", False), ("speaker", True), ("either", True)])
@pytest.mark.parametrize("likeness", [0, 0.7])
def test_ties_across_opinions_decay_at_the_rate_that_theory_gives(keeper, uneven, likeness):
    survey = Survey(*run(rewiring(keeper, 0.3, likeness=likeness), ring(), 5).survey.mean(axis=0).T)
    settles = 0.3 * (likeness + (1 - likeness) / 3)
    np.testing.assert_allclose(survey.same_side, 1 - (1 - settles) ** np.arange(6), atol=0.02)
    np.testing.assert_allclose(survey.mean_neighbours, 2)
    assert (survey.sd_neighbours[-1] > 0) == uneven


def test_ties_that_are_not_replaced_are_lost():
    survey = Survey(*run(rewiring("either", 0.5, replaced=0), ring(), 3).survey.mean(axis=0).T)
    np.testing.assert_allclose(survey.mean_neighbours, 2 * 0.5 ** np.arange(4), atol=0.03)


def test_events_act_on_ties_and_a_checkpoint_keeps_them(tmp_path):
    written = [
        "sweep=1 add=1",
        "sweep=2 cut=0.75",
        "sweep=3 commit=0.5 opinion=2 on=hubs",
        "sweep=3 broadcast=1 opinion=0",
    ]
    scenario = ring().with_events(list(map(Event.parse, written)), [])
    rule = rewiring("speaker", 0.2, draws=2)
    kept = run(rule, scenario, 5, checkpoints=tmp_path)
    np.testing.assert_allclose(kept.survey[0, :, 1], [2, 2, 4, 1, 1, 1])
    assert kept.committed.sum() == 2 * 300
    np.testing.assert_array_equal(run(rule, scenario, 5, checkpoints=tmp_path).survey, kept.survey)


def test_a_broadcaster_is_one_more_voice():
    scenario = Scenario(Mixed(4), shares=(1, 0, 0), scale=SCALE).with_events(
        [Event.parse("sweep=0 broadcast=0.8 opinion=2")], []
    )
    assert (run(textbook.rule(voter, VIEW, SCALE, DRAWS), scenario).opinions[:, 1] == 2).mean() == pytest.approx(
        0.2, abs=0.02
    )


def test_under_frozen_chance_an_agent_answers_the_same_view_alike():
    scenario = replace(ring(), opinions=np.zeros(600, int))
    for frozen in True, False:
        held = run(textbook.rule(voter, VIEW, SCALE, 2, frozen, noise=0.05), scenario, 2).opinions[0]
        undisturbed = (held[1] == 0) & (np.roll(held[1], 1) == 0) & (np.roll(held[1], -1) == 0)
        assert held[2, undisturbed].any() != frozen
