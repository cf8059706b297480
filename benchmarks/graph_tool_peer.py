"""Prints the seconds that graph-tool takes for one draw's sweeps, on the network of an edge list. Reading it is free.

python benchmarks/graph_tool_peer.py EDGES.csv voter|majority SWEEPS
"""

import sys
import time

import numpy as np
from graph_tool import Graph, dynamics

OPINIONS, NOISE = 5, 0.05

if __name__ == "__main__":
    edges = np.loadtxt(sys.argv[1], int, delimiter=",", skiprows=1, usecols=(0, 1))
    graph, sweeps = Graph(edges, directed=False), int(sys.argv[3])
    start = time.perf_counter()
    if sys.argv[2] == "voter":
        dynamics.VoterState(graph, q=OPINIONS, r=NOISE).iterate_async(niter=sweeps * graph.num_vertices())
    else:
        dynamics.MajorityVoterState(graph, q=OPINIONS, r=NOISE).iterate_sync(niter=sweeps)
    print(time.perf_counter() - start)
