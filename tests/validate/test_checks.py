import numpy as np
import xarray as xr

from doxasim.scales.scale import Scale
from doxasim.validate import checks

SCALE = Scale(2)


def checked(real_end, forecast_ends):
    """One run of two sweeps from an even start, by the share of opinion 1 at its end."""
    ones = np.linspace(0.5, [real_end, *forecast_ends], 3).T
    shares = np.stack([1 - ones, ones], axis=-1)
    statistics = checks.population_statistics(SCALE, shares, shares[0, 0], averaged=False)
    scores = {
        "check_real": ("check", statistics[0]),
        "check_forecast": (("draw", "check"), statistics[1:]),
        "real_shares": (("sweep", "opinion"), shares[0]),
        "averaged": False,
    }
    return checks.pooled(xr.Dataset(scores).expand_dims("run"), "run", SCALE)


def test_a_consensus_that_never_came_has_no_time_and_no_p_value():
    for highest in 0.9, 1:
        consensus = checked(0.7, np.linspace(0.5, highest, 400)).isel(check=checks.CONSENSUS)
        assert consensus["check_real"].isnull()
        assert consensus["check_p"].isnull()


def test_a_wrong_forecast_of_a_consensus_is_a_fault_either_way():
    too_sure, too_slow = (
        " ".join(checks.faults(checked(*ends), "run")) for ends in ((0.7, [1] * 400), (1, [0.7] * 400))
    )
    assert "The forecast expects a consensus, but no real run reached one." in too_sure
    assert "The forecast reaches a consensus too late: after 3.0 sweeps, and real runs do after 2.0." in too_slow


def test_a_forecast_that_settles_too_early_is_told_so():
    wrong = xr.Dataset(
        {"check_real": ("check", [4.92]), "check_forecast": (("draw", "check"), [[3.91]]), "check_p": ("check", [0])},
        {"check": ["time to lead for good"]},
    )
    assert checks.faults(wrong, "run") == [
        "The forecast settles too early: the winner takes the lead for good at sweep 3.9, and in real runs at 4.9."
    ]
