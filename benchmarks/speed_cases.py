"""One measurement of `speed.py`. doxasim is called through its public functions.

python benchmarks/speed_cases.py debates|edges NAME AGENTS
"""

import json
import logging
import sys
import tempfile
import time
from pathlib import Path

from doxasim import api

LINKS = 3
RECIPE = {"links": LINKS, "minority": 0.3, "homophily": 0.5}
OPTIONS = {"stubborn": {"protocol": "stubborn"}, "sequential": {"order": "sequential"}, "blocked": {"order": "blocked"}}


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
    start_up = seconds(model.iteration)  # the first one only reports the start
    return agents / seconds(lambda: model.iteration(node_status=False)), start_up


def fresh_fit(name):
    """The peers have fresh chance."""
    fit = api.load(name)
    fit.attrs["chance"] = "fresh"
    return fit


def general_fit():
    """A user's law with a state for each agent, fitted to a few made-up debates."""

    def logits(params, view):
        return -params["pull"] * abs(view.options - view.others[0]) - params["hold"] * abs(view.options - view.state)

    law = api.AgentLaw("held", {"pull": "Normal(0, 1)", "hold": "Normal(0, 1)"}, logits, start=lambda opinion: opinion)
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder) / "debates.csv"
        table.write_text(
            "discussant,opponent,discussant_opinion,opponent_opinion,discussant_after\na,b,0,6,1\nb,a,6,1,5"
        )
        return api.calibrate(api.import_data(table), law, chains=2)


FITS = {
    "frozen": lambda: api.load("llama3.1"),
    "aware": lambda: fresh_fit("llama3.1-aware"),
    "general": general_fit,
    "dyads": lambda: api.load("mixtral-8x7b"),
}


def debates(name, agents):
    if name == "NDlib":
        return ndlib(agents)
    fit = FITS[name]() if name in FITS else fresh_fit("llama3.1")
    network = api.network(agents=100 if name == "small" else agents, **RECIPE)
    # Few enough sweeps that no large society reaches consensus, after which the sequential order has nothing to do.
    sweeps = 10 if agents > 10**7 else 20 if name == "small" else 50
    draws = agents // 100 if name == "small" else max(2, 4 * 10**6 // agents)

    def work(sweeps):
        if name == "numba loop":
            import numba_peer

            return numba_peer.run(network, fit, sweeps * draws)
        return api.simulate(fit, network=network, sweeps=sweeps, draws=draws, tally=False, **OPTIONS.get(name, {}))

    start_up = seconds(lambda: work(1)) - seconds(lambda: work(1))
    steady = seconds(lambda: work(sweeps), repeats=3 if agents <= 10**7 else 1)
    return network.sizes["agent"] * sweeps * draws / steady, max(0, start_up)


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
    start_up = seconds(lambda: generate(name, 100))
    quick = agents <= 10**6 and name != "networkx"
    return LINKS * agents / seconds(lambda: generate(name, agents), repeats=5 if quick else 1), start_up


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    rate, start_up = {"debates": debates, "edges": edges}[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
    print(json.dumps({"rate": rate, "start_up": start_up}))
