"""Aware laws, committed agents, mixed fits and tallies, in each order against the plain reference."""

import functools

import numpy as np
import pytest
import synthetic
from scipy import stats
from surrogate import reference
from surrogate.known_laws import on_general_path, stepping

from doxasim.netgen import RandomNetwork
from doxasim.protocols import DYAD, MUTUAL, STUBBORN
from doxasim.protocols.steps import Outcome, seen_step, tally_shape
from doxasim.scales.grid import Grid
from doxasim.scales.scale import DEBATE_SCALE, DYAD_SCALE
from doxasim.society.scenario import Committed, Mixed, Scenario
from doxasim.surrogate import engine
from doxasim.surrogate.behaviour import Discussing
from doxasim.surrogate.rules import from_behaviour

pytestmark = pytest.mark.slow
# Each fit's outcomes by (neighbourhood, discussant, opponent, outcome).
AWARE = synthetic.table(synthetic.aware_law())
OTHER = synthetic.table(synthetic.law(0.1, 0.6, 0.3, 0.1, 0.7))[None]
START = {"shares": (3, 1, 1, 0, 1, 1, 2), "mix": (0.7, 0.3)}
SCENARIOS = {
    "hubs": Scenario(RandomNetwork(25, 2, 0.2, 0.3), committed=Committed(0.08, 5, "hubs"), **START),
    "mixed": Scenario(Mixed(12), committed=Committed(0.1, 1), **START),
}
SWEEPS, DRAWS = 3, 2000


def features(counts, tally):
    return np.column_stack([counts, tally.sum(axis=(2, 3)).reshape(len(tally), -1)])


def mixed(fits):
    """Outcomes by (law, opponent's law, ...). The discussant's law may reject, and the opponent's answers."""
    laws = np.stack(np.broadcast_arrays(*fits))
    rejects = laws[..., Outcome.REJECT :]
    chance = rejects.sum(axis=-1, keepdims=True)
    answered = chance[:, None] * (rejects / chance)
    others = np.broadcast_to(laws[:, None, ..., : Outcome.REJECT], (*answered.shape[:-1], Outcome.REJECT))
    return np.concatenate([others, answered], axis=-1)


def run(name, order, fits=(AWARE, OTHER), draws=DRAWS):
    rule = stepping(fits, STUBBORN if order == "synchronous" else MUTUAL, DEBATE_SCALE, draws)
    kept = engine.run(rule, SCENARIOS[name], engine.Schedule(SWEEPS, order, tally=True), 0)
    return features(kept.counts[:, -1].sum(axis=1), kept.tally)


@functools.cache
def plain(name, synchronous):
    rng, table = np.random.default_rng(1), mixed((AWARE, OTHER))
    counts, tally = [], np.zeros((1000, *tally_shape(DEBATE_SCALE)))
    for own in tally:
        society = SCENARIOS[name].realise(rng)
        for one in reference.debates(table, society, SWEEPS, rng, mutual=not synchronous, synchronous=synchronous):
            discussant, opponent = one.discussant_opinion, one.opponent_opinion
            if discussant != opponent:
                step = seen_step(DEBATE_SCALE, discussant, opponent, discussant + one.discussant_step)
                own[one.neighbourhood, discussant, opponent, step] += 1
        counts.append(np.bincount(society.opinions, minlength=7))
    return features(counts, tally)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("order", ["synchronous", "sequential"])
def test_each_order_matches_the_plain_reference_on_both_paths(name, order):
    found = run(name, order)
    assert stats.ttest_ind(found, plain(name, order == "synchronous"), equal_var=False).pvalue.min() > 1e-4
    with on_general_path():
        np.testing.assert_array_equal(run(name, order, draws=200), found[:200])


def test_the_comparison_notices_swapped_neighbourhoods_or_fits():
    for wrong in (AWARE[[1, 0, 2]], OTHER), (OTHER, AWARE):
        assert stats.ttest_ind(run("hubs", "sequential", wrong), plain("hubs", False)).pvalue.min() < 1e-6


@pytest.mark.parametrize(
    ("scenario", "rejects"),
    [
        (Scenario(Mixed(40), shares=(0, 0, 1, 0, 0, 0, 0), committed=Committed(0.5, 4)), [0.6]),
        (Scenario(Mixed(40), shares=(1, 0, 0, 0, 0, 0, 1), mix=(0.5, 0.5)), [0.6, 0.05]),
    ],
    ids=["committed discussants", "mixed fits at the ends"],
)
def test_an_opponent_answers_a_reject_that_moves_no_discussant(scenario, rejects):
    fits = [synthetic.table(synthetic.law(0.1, 0.1, reject, opponent_accept=0.8))[None] for reject in rejects]
    ends = (
        engine.run(stepping(fits, MUTUAL, DEBATE_SCALE, DRAWS), scenario, engine.Schedule(1), 0)
        .counts[:, -1]
        .sum(axis=1)
    )
    rng, expected = np.random.default_rng(1), []
    for _ in range(500):
        society = scenario.realise(rng)
        list(reference.debates(mixed(fits), society, 1, rng, mutual=True, synchronous=False))
        expected.append(np.bincount(society.opinions, minlength=7))
    common = ends.std(axis=0) > 0.3
    assert stats.ttest_ind(ends[:, common], np.array(expected)[:, common], equal_var=False).pvalue.min() > 1e-4


def test_under_a_dyad_law_each_agent_takes_an_end_of_its_own_stance_pair():
    own, other, which = np.indices((5, 5, 2))
    ends, grid = own * 5 + other + 7 * which, Grid.fine(DYAD_SCALE)
    logits = np.where((ends[..., None] == np.arange(grid.size)).any(axis=2), 0, -np.inf).astype(np.float32)
    rule = from_behaviour(Discussing(grid), logits[None, None], DYAD, grid)
    scenario = Scenario(Mixed(4000), shares=(1, 0, 0, 0, 3), scale=DYAD_SCALE)
    counts, chance = engine.run(rule, scenario, engine.Schedule(2), 0).counts, np.array([1, 0, 0, 0, 3]) / 4
    expected = np.bincount(ends.ravel(), (chance[own] * chance[other] / 2).ravel(), grid.size)
    np.testing.assert_allclose(counts[0, 1].sum(axis=0) / 4000, expected, atol=0.02)
    with on_general_path():
        np.testing.assert_array_equal(engine.run(rule, scenario, engine.Schedule(2), 0).counts, counts)
