"""Prints fingerprints of forecasts on two CPU devices. Given ADDRESS and RANK, it is one of two such processes."""

import sys

import jax
import numpy as np

jax.config.update("jax_num_cpu_devices", 2)
if len(sys.argv) > 1:
    address, rank = sys.argv[1:]
    jax.distributed.initialize(address, 2, int(rank), coordinator_bind_address=address)

from doxasim import api  # noqa: E402


def mean_opinions(**options):
    run = api.simulate("llama3.1-aware", agents=40_001, homophily=0.3, sweeps=3, draws=2, **options)
    return np.round(run["mean_opinion"].values, 9).tolist()


print([jax.device_count(), mean_opinions(protocol="stubborn", shard=True), mean_opinions(shard=True)])
if len(sys.argv) == 1:
    print([jax.device_count(), mean_opinions(protocol="stubborn", engine="jax"), mean_opinions(engine="jax")])
