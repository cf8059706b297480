from pathlib import Path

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


@pytest.mark.slow
def test_size_is_an_extrapolation_only_where_it_brings_new_situations():
    sample = Path(api.__file__).parents[1] / "sample"
    fit, small = api.calibrate(sample / "commute-small.nc", holdout=0.25), sample / "commute-small.nc"
    options = {"agents": 3000, "homophily": 0.5, "start": [1, 1, 1], "sweeps": 3, "draws": 4}
    options["validation"] = api.validate(fit, small, draws=20)
    capped, hubs = (api.simulate(fit, **options, reads=reads) for reads in (5, 500))
    assert files.get(capped, "situations")["covered"] > 0.95 > 0.8 > files.get(hubs, "situations")["covered"]
    for run, matters in (capped, False), (hubs, True):
        assert files.get(run, "situations")["size_matters"] == matters
        assert any("agents 3,000" in notice.text for notice in files.notices_of(run)) == matters


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fit", "options", "matters"),
    [("llama3.1", {}, True), ("llama3.1", {"chance": "fresh"}, False), ("llama3.1-70b", {}, False)],
)
def test_a_forecast_of_meetings_tells_its_covered_share_and_whether_size_matters(fit, options, matters):
    told = files.get(api.simulate(fit, agents=100, sweeps=5, draws=4, **options), "situations")
    assert (told["size_matters"], told["covered"] > 0.5) == (matters, True)
