"""One measurement of `speed.py`. doxasim is called through its public functions.

python benchmarks/speed_cases.py debates|edges|bytes NAME AGENTS
"""

import json
import logging
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from doxasim import api, machine

LINKS = 3
RECIPE = {"links": LINKS, "minority": 0.3, "homophily": 0.5}
OPTIONS = {"stubborn": {"protocol": "stubborn"}, "independent": {"independent": True}, "jax": {"engine": "jax"}}
DRAWS = {"independent": 8, "jax": 64, "general": 32, "small": 10_000}


def seconds(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def ndlib(agents):
    """One iteration of AlgorithmicBias is one meeting for each node."""
    import networkx as nx
    from ndlib.models.ModelConfig import Configuration
    from ndlib.models.opinions import AlgorithmicBiasModel

    model, configuration = AlgorithmicBiasModel(nx.barabasi_albert_graph(agents, LINKS, seed=0)), Configuration()
    configuration.add_model_parameter("epsilon", 0.3)
    configuration.add_model_parameter("gamma", 0)
    model.set_initial_status(configuration)
    model.iteration()  # the first one only reports the start
    return agents / seconds(lambda: model.iteration(node_status=False))


def fresh_fit(name):
    """The peers have fresh chance."""
    fit = api.load(name)
    fit.attrs["chance"] = "fresh"
    return fit


def own_fit(remember=None):
    """Fit a user's law to a few made-up debates. Each agent keeps its first opinion, unless `remember` changes that."""

    def logits(params, view):
        return -params["pull"] * abs(view.options - view.others[0]) - params["hold"] * abs(view.options - view.state)

    priors = {"pull": "Normal(0, 1)", "hold": "Normal(0, 1)"}
    law = api.AgentLaw("held", priors, logits, start=lambda opinion: 1.0 * opinion, remember=remember)
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "debates.csv"
        table.write_text(
            "discussant,opponent,discussant_opinion,opponent_opinion,discussant_after\na,b,0,6,1\nb,a,6,1,5"
        )
        return api.calibrate(api.import_data(table), law, chains=2)


FITS = {
    "aware": lambda: fresh_fit("llama3.1-aware"),
    "own": own_fit,
    # A running mean can take too many values for a table.
    "general": lambda: own_fit(lambda view, after: 0.9 * view.state + 0.1 * after),
    "dyads": lambda: api.load("mixtral-8x7b"),
}


def debates(name, agents):
    if name == "NDlib":
        return ndlib(agents)
    fit = FITS[name]() if name in FITS else fresh_fit("llama3.1")
    society = {"agents": 100, **RECIPE} if name == "small" else {"network": api.network(agents=agents, **RECIPE)}
    # Few enough sweeps that no large society reaches consensus, after which the sequential order has nothing to do.
    sweeps, draws = 20, DRAWS.get(name, 32)

    def work(sweeps):
        return api.simulate(fit, **society, sweeps=sweeps, draws=draws, tally=False, **OPTIONS.get(name, {}))

    work(1)
    return society.get("agents", agents) * sweeps * draws / seconds(lambda: work(sweeps))


def generate(name, agents):
    if name == "doxasim":
        return api.network(agents=agents, **RECIPE)
    if name == "NetworKit":
        import networkit

        return networkit.generators.BarabasiAlbertGenerator(LINKS, agents).generate()
    if name == "igraph":
        import igraph

        return igraph.Graph.Barabasi(agents, LINKS)
    import networkx as nx

    return nx.barabasi_albert_graph(agents, LINKS, seed=0)


def edges(name, agents):
    generate(name, 100)
    return LINKS * agents / seconds(lambda: generate(name, agents), repeats=1 if name == "networkx" else 3)


def streamed(_, agents):
    """The bytes a second that all cores together read and write, in arrays far larger than the caches."""
    arrays = [np.ones(500 * agents, np.uint8) for _ in range(machine.cores())]
    with ThreadPoolExecutor(len(arrays)) as pool:
        best = seconds(lambda: list(pool.map(lambda array: np.add(array, 1, out=array), arrays)), repeats=5)
    return 2 * sum(map(len, arrays)) / best


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    rate = {"debates": debates, "edges": edges, "bytes": streamed}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
    print(json.dumps({"rate": rate}))
