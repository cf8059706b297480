"""Prints fingerprints of forecasts on two CPU devices. Given ADDRESS and RANK, it is one of two such processes.

Given a fit of views, it also prints whether the compiled loops and JAX agree for debates, games and views, with events.
"""

import json
import sys

import jax
import numpy as np

jax.config.update("jax_num_cpu_devices", 2)
if len(sys.argv) == 3:
    address, rank = sys.argv[1:]
    jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)

from doxasim import api  # noqa: E402
from doxasim.surrogate import paths  # noqa: E402


def mean_opinions(**options):
    run = api.simulate("llama3.1-aware", agents=40_001, homophily=0.3, sweeps=3, draws=2, **options)
    return np.round(run["mean_opinion"].values, 9).tolist()


def engines_agree(fit, start, opinion):
    """The draws make two batches, so that each device gets one."""
    events = [f"sweep=1 commit=0.1 opinion={opinion}", f"sweep=2 broadcast=0.2 opinion={opinion}"]
    options = {"agents": 300, "homophily": 0.3, "start": start, "sweeps": 3, "draws": 64, "events": events}
    compiled, in_jax = (api.simulate(fit, **options, engine=engine) for engine in ("cpu", "jax"))
    return bool(compiled["difference"].any()) and compiled.equals(in_jax)


print([jax.device_count(), mean_opinions(protocol="stubborn", shard=True), mean_opinions(shard=True)])
if len(sys.argv) == 2:
    print([jax.device_count(), mean_opinions(protocol="stubborn", engine="jax"), mean_opinions(engine="jax")])
    paths.LEAST_AGENTS = 100
    cases = ("llama3.1", [1] * 7, 0), ("llama3.1-70b", [1, 0], "Q"), (sys.argv[1], [5, 1, 3], "unsure")
    print(json.dumps([jax.device_count(), *(engines_agree(*case) for case in cases)]))
