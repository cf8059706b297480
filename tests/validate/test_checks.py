import numpy as np
import xarray as xr

from doxasim.scales.scale import Scale
from doxasim.validate import checks

SCALE = Scale(2)


def checked(real_end, forecast_ends):
    """One run of two sweeps from an even start, by the share of opinion 1 at its end."""
    ones = np.linspace(0.5, [real_end, *forecast_ends], 3).T
    shares = np.stack([1 - ones, ones], axis=-1)
    statistics = checks.of_population(SCALE, shares, shares[0, 0], averaged=False)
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
    assert "it forecasts a consensus, which was not reached" in checks.faults(checked(0.7, [1] * 400))
    assert "it puts time without consensus too high (3 against 2)" in checks.faults(checked(1, [0.7] * 400))
