"""Aware laws, committed agents, mixed fits and tallies, in each order against the plain reference."""

import functools
from dataclasses import replace

import numpy as np
import pytest
import synthetic
from scipy import stats

from doxasim.calibrate import run_tables
from doxasim.netgen import Homophily
from doxasim.records.scale import TALLY_SHAPE, seen_step
from doxasim.surrogate import engine, reference
from doxasim.surrogate.discussion import GRID
from doxasim.surrogate.rules import Discussed, Tabulated
from doxasim.surrogate.scenario import Committed, Mixed, Scenario

OTHER = synthetic.table(synthetic.law(0.1, 0.6, 0.3, 0.1, 0.7))
TABLE = run_tables.mixed([synthetic.table(synthetic.aware_law())[None], OTHER[None, None]])[0]
START = {"shares": (3, 1, 1, 0, 1, 1, 2), "mix": (0.7, 0.3)}
SCENARIOS = {
    "hubs": Scenario(Homophily(25, 2, 0.2, 0.3), committed=Committed(0.08, 5, "hubs"), **START),
    "mixed": Scenario(Mixed(12), committed=Committed(0.1, 1), **START),
}
SWEEPS = 3


def features(counts, tally):
    return np.column_stack([counts, tally.sum(axis=(2, 3)).reshape(len(tally), -1)])


def run(name, order, table=TABLE):
    rules = Tabulated.of(np.stack([table] * 2000), mutual=order != "synchronous")
    kept = engine.run(rules, SCENARIOS[name], engine.Schedule(SWEEPS, order, tally=True), 0)
    return features(kept.counts[:, -1].sum(axis=1), kept.tally)


@functools.cache
def plain(name, synchronous):
    rng, counts, tally = np.random.default_rng(1), [], np.zeros((1000, *TALLY_SHAPE))
    for own in tally:
        society = SCENARIOS[name].realise(rng)
        for one in reference.debates(TABLE, society, SWEEPS, rng, mutual=not synchronous, synchronous=synchronous):
            pair = one.discussant_opinion, one.opponent_opinion
            own[one.neighbourhood, *pair, seen_step(*pair, one.discussant_step)] += pair[0] != pair[1]
        counts.append(np.bincount(society.opinions, minlength=7))
    return features(counts, tally)


@pytest.mark.parametrize("name", SCENARIOS)
@pytest.mark.parametrize("order", ["synchronous", "sequential", "blocked"])
def test_each_order_matches_the_plain_reference(name, order):
    assert stats.ttest_ind(run(name, order), plain(name, order == "synchronous"), equal_var=False).pvalue.min() > 1e-4


def test_the_comparison_notices_swapped_neighbourhoods_or_fits():
    for wrong in TABLE[:, :, [1, 0, 2]], TABLE[::-1, ::-1]:
        assert stats.ttest_ind(run("hubs", "sequential", wrong), plain("hubs", False)).pvalue.min() < 1e-6


def test_hubs_are_the_best_linked_agents():
    society = replace(SCENARIOS["hubs"], mix=()).realise(np.random.default_rng(0))
    degree, committed = society.network.degree, society.kind > 0
    assert committed.sum() == 2
    assert degree[committed].min() >= degree[~committed].max()
    assert (society.opinions[committed] == 5).all()


def test_under_a_dyad_law_each_agent_takes_an_end_of_its_own_stance_pair():
    own, other, which = np.indices((5, 5, 2))
    ends = (own * 5 + other + 7 * which).astype(np.uint8)
    scenario = Scenario(Mixed(4000), shares=(1, 0, 0, 0, 3), levels=5)
    counts = engine.run(Discussed(ends[None, None]), scenario, engine.Schedule(1, "synchronous"), 0).counts
    chance = np.array([1, 0, 0, 0, 3]) / 4
    expected = np.bincount(ends.ravel(), (chance[own] * chance[other] / 2).ravel(), len(GRID))
    np.testing.assert_allclose(counts[0, 1].sum(axis=0) / 4000, expected, atol=0.02)
