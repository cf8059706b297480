import re

import numpy as np
import pytest
import xarray as xr

from doxasim.validate import verdict
from doxasim.validate.scores import REPLAYS

GOOD = {
    "crps": 0.2,
    "crps_plain_replay": 0.2,
    "crps_matched_replay": 0.25,
    "crps_no_change": 1.0,
    "coverage_90": 0.9,
    "share_coverage_90": 0.9,
    "draws_from_mean": 0.3,
    "real_from_mean": 0.3,
    "held_out_agents": 100,
    "width_90": 1.0,
}
NO_REPLAY = dict.fromkeys(REPLAYS, np.nan)
WEAK_REPLAY = dict.fromkeys(REPLAYS, 1.5)


def concluded(runs=6, noise=0.01, check_p=0.5, **figures):
    scores = xr.Dataset({name: ("run", np.full(runs, value)) for name, value in (GOOD | figures).items()})
    scores["crps"] = scores["crps"] + noise * np.linspace(-1, 1, runs)
    checked = {"check_real": 1.0, "check_p": check_p}
    scores = scores.assign({name: ("check", [value]) for name, value in checked.items()})
    scores = scores.assign(check_forecast=(("draw", "check"), [[2.0]])).assign_coords(check=["spread"])
    return verdict.conclude(scores, "run").attrs


@pytest.mark.parametrize(
    ("options", "expected", "cause"),
    [
        ({}, "passes", "as good as reusing real ones"),
        ({"crps": 0.3}, "rough", "worse than reusing real runs"),
        ({"crps_matched_replay": 0.1}, "rough", "worse than reusing real runs"),
        ({"crps": 0.99, **WEAK_REPLAY}, "rough", "hardly better than assuming that no opinion changes"),
        ({"crps": 1.1, **WEAK_REPLAY}, "fails", "no better than assuming that no opinion changes"),
        ({"coverage_90": 0.7}, "rough", "holds only 70%"),
        ({"coverage_90": 0.4}, "fails", "holds only 40%"),
        ({"share_coverage_90": 0.6}, "rough", "an opinion's share holds only 60%"),
        ({"draws_from_mean": 1.5, "coverage_90": 1.0, **WEAK_REPLAY}, "rough", "as wide as its errors need"),
        ({"check_p": 0.005}, "rough", "spread too high"),
        ({"noise": 0.3}, "too little data", "6 runs are too few to tell whether this forecast is as good as"),
        (NO_REPLAY, "too little data", "no real run"),
        ({"held_out_agents": 10}, "too little data", "60 agents in all"),
        ({"runs": 3}, "too little data", "A pass needs 4 runs"),
        ({"runs": 2}, "too little data", "needs 3 held-out runs"),
    ],
)
def test_the_verdict_follows_its_rule(options, expected, cause):
    attrs = concluded(**options)
    assert attrs["verdict"] == expected
    assert cause in attrs["reason"]


def test_the_forecast_is_set_against_the_better_replay():
    assert concluded()["crps_replay"] == pytest.approx(0.2)
    assert concluded(crps_matched_replay=0.15)["crps_replay"] == pytest.approx(0.15)


def test_the_number_of_runs_that_would_tell_is_the_least_that_does():
    noise = 0.3
    needed = int(re.search(r"About (\d+) would tell", concluded(noise=noise)["reason"])[1])

    def with_the_same_spread(runs):
        spread = np.linspace(-1, 1, 6).std(ddof=1) / np.linspace(-1, 1, runs).std(ddof=1)
        return concluded(runs, noise * spread)["verdict"]

    assert (with_the_same_spread(needed - 1), with_the_same_spread(needed)) == ("too little data", "passes")
