"""Debates per second and network generation from 1e4 to 1e8 agents, beside the peers, with peak memory.

python benchmarks/speed.py [LARGEST]   (needs the `bench` extra; writes docs/scaling.svg)

Each measurement is a process of its own, so it has its own peak memory and pays for its own compilation.
"""

import json
import sys
from pathlib import Path

import processes

SIZES = [10**power for power in range(4, 9)]
# The most agents that each is given. The peers that keep a Python object for each agent need gigabytes beyond theirs.
ENGINES = {"stubborn": 1e8, "numba loop": 1e8, "sequential": 1e8, "blocked": 1e7, "NDlib": 1e6}
GENERATORS = {"doxasim": 1e8, "NetworKit": 1e7, "igraph": 1e7, "networkx": 1e6}
HERE = Path(__file__).parent


def measured(kind, name, agents):
    process = processes.measure(sys.executable, HERE / "speed_cases.py", kind, name, agents)
    return json.loads(process.output.splitlines()[-1]) | {"gigabytes": process.gigabytes}


def table(kind, names, largest):
    print(f"| {kind} | agents | millions a second | start-up, s | peak GB |")
    results = {name: {} for name in names}
    for agents in SIZES:
        for name in names:
            if agents <= min(names[name], largest):
                one = results[name][agents] = measured(kind, name, agents)
                figures = f"{one['rate'] / 1e6:.4g} | {one['start_up']:.1f} | {one['gigabytes']:.2f}"
                print(f"| {name} | {agents:,} | {figures} |", flush=True)
    return results


def help_time():
    ours = min(processes.doxasim("--help").seconds for _ in range(9))
    theirs = min(processes.measure(sys.executable, "-c", "import click, rich").seconds for _ in range(9))
    print(f"--help: {ours * 1e3:.0f} ms, {ours / theirs:.1f} times importing click and rich")


def plot(panels):
    from matplotlib.figure import Figure

    figure = Figure((9, 3.6), layout="constrained")
    for axes, (label, results) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        for name, by_size in results.items():
            style = "o-" if name in ("stubborn", "sequential", "blocked", "doxasim") else "s--"
            axes.loglog(list(by_size), [one["rate"] for one in by_size.values()], style, label=name)
        axes.set(xlabel="agents", ylabel=label)
        axes.legend(frameon=False, ncols=3, loc="lower center", bbox_to_anchor=(0.5, 1))
    figure.savefig(HERE.parent / "docs" / "scaling.svg", metadata={"Date": None})


if __name__ == "__main__":
    largest = int(float(sys.argv[1])) if sys.argv[1:] else SIZES[-1]
    help_time()
    debates, networks = table("debates", ENGINES, largest), table("edges", GENERATORS, largest)
    for name in "frozen", "aware", "general", "dyads", "small":
        print(f"{name}: {measured('debates', name, 10**6)['rate'] / 1e6:.0f}M meetings a second", flush=True)
    plot({"debates per second": debates, "edges generated per second": networks})
