"""Debates per second and network generation at a million agents, each beside its peer, and peak memory.

python benchmarks/speed.py   (needs the `bench` extra)
"""

import logging
import time

import ndlib.models.ModelConfig as ndlib_config
import networkx as nx
import processes
from ndlib.models.opinions import AlgorithmicBiasModel

from doxasim import api

AGENTS = 1_000_000
RECIPE = {"agents": AGENTS, "links": 3, "minority": 0.3, "homophily": 0.5}


def timed(work):
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def ndlib_rate(graph):
    """One iteration of AlgorithmicBias is one meeting for each node."""
    model = AlgorithmicBiasModel(graph)
    configuration = ndlib_config.Configuration()
    configuration.add_model_parameter("epsilon", 0.3)
    configuration.add_model_parameter("gamma", 0)
    model.set_initial_status(configuration)
    model.iteration()  # the first one only reports the start
    return AGENTS / timed(lambda: model.iteration(node_status=False))[0]


def doxasim_rate(network, sweeps, **options):
    """Through the public function, with everything but compilation counted."""
    api.simulate("llama3.1", network=network, sweeps=1, draws=2, **options)
    seconds, _ = timed(lambda: api.simulate("llama3.1", network=network, sweeps=sweeps, draws=2, **options))
    return 2 * sweeps * AGENTS / seconds


def peak_memory(sweeps, draws):
    """Of the whole command, in GB."""
    options = [f"--{name}={value}" for name, value in (RECIPE | {"sweeps": sweeps, "draws": draws}).items()]
    return processes.doxasim("simulate", "llama3.1", *options).gigabytes


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    for sweeps, draws in (10, 4), (100, 4), (10, 40):
        print(f"peak memory, {sweeps} sweeps and {draws} draws: {peak_memory(sweeps, draws):.2f} GB", flush=True)

    api.network(agents=100)
    ours, network = timed(lambda: api.network(**RECIPE))
    rates = {
        "stubborn, synchronous": doxasim_rate(network, 100, protocol="stubborn"),
        "mutual, blocked": doxasim_rate(network, 50, order="blocked"),
        "mutual, sequential": doxasim_rate(network, 50, order="sequential"),
    }
    theirs, graph = timed(lambda: nx.barabasi_albert_graph(AGENTS, 3, seed=0))
    print(f"network: {ours:.2f} s; networkx's plain BA: {theirs:.1f} s; {theirs / ours:.0f} times faster", flush=True)
    peer = ndlib_rate(graph)
    print(f"NDlib AlgorithmicBias: {peer / 1e6:.3f}M meetings a second")
    for name, rate in rates.items():
        print(f"{name}: {rate / 1e6:.0f}M debates a second, {rate / peer:,.0f} times NDlib")
