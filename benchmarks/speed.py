"""Each path of the engine beside NDlib and the memory's bandwidth, and networks beside three libraries.

python benchmarks/speed.py   (needs the `bench` extra)

Each measurement is a process of its own, with a million agents. The rates leave out start-up.
"""

import json
import sys
from pathlib import Path

import processes

CASES = {
    "debates": ["NDlib", "lanes", "independent", "stubborn", "aware", "dyads", "own", "jax", "general", "small"],
    "edges": ["doxasim", "NetworKit", "igraph", "networkx"],
    "bytes": ["memory"],
}

if __name__ == "__main__":
    ours = min(processes.doxasim("--help").seconds for _ in range(9))
    theirs = min(processes.measure(sys.executable, "-c", "import click, rich").seconds for _ in range(9))
    print(f"--help: {ours * 1e3:.0f} ms, {ours / theirs:.1f} times importing click and rich")
    for kind, names in CASES.items():
        for name in names:
            process = processes.measure(sys.executable, Path(__file__).with_name("speed_cases.py"), kind, name, 10**6)
            rate = json.loads(process.output.splitlines()[-1])["rate"]
            print(f"| {name} | {rate / 1e6:.3g} million {kind} a second | {process.gigabytes:.2f} GB |", flush=True)
