"""Scores the slider law on published teams, and a forecast of another feed on a synthetic platform. Times both.

Usage: python benchmarks/feeds.py DATA, where the folder DATA holds guilbeault2021.
"""

import logging
import sys
import time
from pathlib import Path

import numpy as np

from doxasim import api

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import synthetic_feeds as made


def timed(what, work):
    start = time.perf_counter()
    result = work()
    print(f"{what}: {time.perf_counter() - start:.0f} s")
    return result


def sliders(folder):
    data = api.import_data(folder / "guilbeault2021" / "slider", scale="0..100")
    fit = timed("Fitting", lambda: api.calibrate(data, holdout_where={"team": [1, 9, 21, 25, 29, 41]}))
    scores = api.validate(fit, data).attrs
    print({key: scores[key] for key in ("crps", "crps_se", "crps_replay", "crps_no_change", "coverage_90", "reason")})
    return fit


def million(fit):
    for name, society in {"a network": {"homophily": 0.5}, "a mixed society": {}}.items():
        society |= {"agents": 10**6, "start": [1], "sweeps": 20, "draws": 32}
        timed(f"32 draws of a million on {name}", lambda society=society: api.simulate(fit, **society))


def platform(posts="source", every=3, seed=0):
    data = api.import_data(made.tables(posts=posts, every=every, seed=seed), scale="1..5")
    fit = timed(f"Fitting a log with {posts}", lambda: api.calibrate(data))
    society = {"agents": 10**5, "homophily": 0.5, "minority": 0.5, "links": 5, "start": made.START, "sweeps": 12}
    run = timed("Forecasting", lambda: api.simulate(fit, **society, feed="chronological"))
    truths = {"shares": made.shares(10**5, 12, 0), "baseline_shares": made.shares(10**5, 12, 3)}
    for name, truth in truths.items():
        print(f"  {name}: off by at most {np.abs(run[name].mean('draw').values - truth).max():.3f}")
    print(f"  The feeds differ by up to {np.abs(np.subtract(*truths.values())).max():.3f}")
    print(f"  The fitted feed_alike is {fit['posterior']['feed_alike'].mean():.2f}, and the true one 3")


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    million(sliders(Path(sys.argv[1])))
    platform("source")
    platform("source_opinion")
