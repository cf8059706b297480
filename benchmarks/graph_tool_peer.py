"""Prints the seconds that graph-tool takes for one draw's sweeps, on a BA network of a million. Its making is free.

python benchmarks/graph_tool_peer.py voter|majority SWEEPS
"""

import sys
import time

from graph_tool import dynamics, generation

AGENTS, OPINIONS, NOISE = 10**6, 5, 0.05

if __name__ == "__main__":
    graph, sweeps = generation.price_network(AGENTS, m=3, directed=False), int(sys.argv[2])
    start = time.perf_counter()
    if sys.argv[1] == "voter":
        dynamics.VoterState(graph, q=OPINIONS, r=NOISE).iterate_async(niter=sweeps * AGENTS)
    else:
        dynamics.MajorityVoterState(graph, q=OPINIONS, r=NOISE).iterate_sync(niter=sweeps)
    print(time.perf_counter() - start)
