import numpy as np

from doxasim.loop import choice


def test_calls_go_where_the_forecast_is_sensitive_but_some_go_everywhere():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(500, 10, 2))
    variances = choice.by_regression(features, 3 * features[:, 4, 0] + rng.normal(size=500), np.ones(10))
    more = choice.allocate(variances, np.ones(10), np.ones(10), 200)
    assert more[4] > 90
    assert more.min() >= 2
