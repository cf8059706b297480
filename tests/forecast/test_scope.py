import pytest

from doxasim import api
from doxasim.records import files
from doxasim.scales.scale import DEBATE_SCALE
from doxasim.society.options import Society

EVEN = {"start": [1] * 7}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (EVEN, set()),
        ({"minority": 0}, set()),
        ({}, {"minority"}),
        ({"family": "erdos-renyi"}, {"minority"}),
        ({"family": "erdos-renyi", **EVEN}, set()),
        ({"family": "small-world", **EVEN}, {"rewiring"}),
        ({"homophily": 0.5, **EVEN}, {"homophily"}),
        ({"family": "block", "homophily": 0.9, **EVEN}, {"homophily", "minority"}),
    ],
)
def test_a_scenario_is_described_by_what_it_has(options, named):
    scenario, _ = Society(agents=50, **options).scenario(DEBATE_SCALE)
    assert {"minority", "homophily", "rewiring"} & set(scenario.describe()) == named


@pytest.mark.parametrize("network", [{"homophily": 0.5}, {"family": "erdos-renyi"}])
def test_the_scope_of_a_game_without_groups_names_no_minority(network):
    run = api.simulate("llama3.1-70b", agents=50, sweeps=2, draws=2, **network)
    scope = dict(files.notices_of(run))["extrapolation"]
    assert "the network" in scope
    assert "minority" not in scope


@pytest.mark.parametrize(
    ("options", "fingerprint"),
    [({"family": "erdos-renyi", **EVEN}, "c3122bfbfb83ed73"), ({"minority": 0}, "2bc649849965bccc")],
)
def test_stored_collections_still_know_their_society(options, fingerprint):
    assert Society(agents=50, **options).scenario(DEBATE_SCALE)[0].fingerprint == fingerprint
