"""The time and memory of whole commands with default options, from start to exit, with graph-tool as a peer.

python benchmarks/whole_jobs.py GRAPH_TOOL [lanes] [others] [laws] [small] [demo] [huge]

GRAPH_TOOL is a Python that has graph-tool, which `make bench` installs. Each job is first run at a small size, so that
it does not pay for compiling its loops.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import processes

ROOT = Path(__file__).parents[1].resolve()
PEER_DRAWS = 2


def run(command):
    environment = os.environ | {"PYTHONPATH": str(ROOT), "XDG_CACHE_HOME": str(FOLDER)}
    return processes.measure(sys.executable, "-m", "doxasim", *command.split(), cwd=FOLDER, env=environment)


def show(job, command, first=""):
    """`first` has options that make the job small, since an option that is given twice takes its last value.

    A job without them is short, and the best of three times counts.
    """
    run(f"{command} {first}")
    best = min(run(command) for _ in range(1 if first else 3))
    print(f"| {job} | {best.seconds:.1f} s | {best.gigabytes:.2f} GB |", flush=True)
    return best


def lanes():
    for agents, draws, sweeps in ("1e6", 64, 60), ("1e7", 32, 10):
        command = f"simulate llama3.1 --agents {agents} --homophily 0.75 --minority 0.5 --draws {draws} -o run.nc"
        show(
            f"{draws} draws of {agents} agents, {sweeps} sweeps",
            f"{command} --sweeps {sweeps}",
            "--agents 1e5 --sweeps 1",
        )


def others():
    debates = "--agents 1e6 --homophily 0.75 --minority 0.5"
    for job in (
        f"llama3.1 {debates} --draws 64 --sweeps 60 --chance fresh",
        f"llama3.1 {debates} --draws 64 --sweeps 10 --engine jax",
        f"llama3.1-aware {debates} --draws 32 --sweeps 20",
        "gun-control --agents 1e5 --family erdos-renyi --links 2 --start 1,2,4,2,1 --draws 20 --sweeps 40",
        "llama3.1 --agents 100 --homophily 0.75 --draws 10000",
    ):
        show(f"`{job}`", f"simulate {job} -o run.nc", "--sweeps 1")


def huge():
    command = "simulate llama3.1 --agents 1e8 --homophily 0.75 --draws 1 --sweeps 10 -o run.nc"
    show("one draw of 1e8 agents, 10 sweeps", command, "--agents 1e5")


def laws():
    peer, edges = {}, FOLDER / "edges.csv"
    run(f"network --agents 1e6 --homophily 0.5 -o {edges}")
    for law in "voter", "majority":
        script = ROOT / "benchmarks" / "graph_tool_peer.py"
        draws = [processes.measure(GRAPH_TOOL, script, edges, law, 30) for _ in range(PEER_DRAWS)]
        peer[law] = 32 * min(float(draw.output) for draw in draws)
        run(f"calibrate {ROOT}/doxasim/sample/view-audit.nc --where wording=poll --law {law} --chains 2 -o {law}.nc")
    fits = {"voter": "voter.nc", "majority": "majority.nc", "response": "specialists", "memory": "llama3.1-70b"}
    for (law, fit), rival in zip(fits.items(), ["voter", "majority", "majority", "voter"], strict=True):
        command = f"simulate {fit} --agents 1e6 --homophily 0.5 --draws 32 --sweeps 30 -o run.nc"
        ours = show(f"32 draws of `{law}`, 1e6 agents, 30 sweeps", command, "--agents 1e5 --sweeps 1")
        print(
            f"  graph-tool's {rival}: {peer[rival]:,.1f} s, {peer[rival] / ours.seconds:.1f} times as long", flush=True
        )


def small():
    show("100 draws of 100 agents", "simulate llama3.1 --agents 100 --homophily 0.75 -o run.nc")
    show("`report` of those", "report run.nc -o report.html")
    run(f"import {ROOT}/examples/tutorial/debates.csv -o data.nc")
    fit = show("`calibrate` of the tutorial's debates", "calibrate data.nc --json -o fit.nc")
    print(f"  least ESS {min(one['ess'] for one in json.loads(fit.output)['parameters'].values()):,.0f}", flush=True)


def demo():
    show("`demo`", "demo -o demo", "--agents 1e5 --sweeps 1")


if __name__ == "__main__":
    parts, GRAPH_TOOL = {part.__name__: part for part in (lanes, others, laws, small, demo, huge)}, sys.argv[1]
    with tempfile.TemporaryDirectory() as scratch:
        FOLDER = Path(scratch)
        print("| job | time | peak memory |")
        for name in sys.argv[2:] or parts:
            parts[name]()
