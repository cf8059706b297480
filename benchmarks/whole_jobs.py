"""Whole commands with default options, from start to exit, beside the first release and graph-tool.

python benchmarks/whole_jobs.py RELEASE GRAPH_TOOL [lanes] [laws] [small] [demo] [huge]

RELEASE is a folder that holds the package of commit 2f8b292, and GRAPH_TOOL a Python that has graph-tool. `make bench`
installs both. Each job is first run at a small size, so that neither side pays for compiling its loops.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

import processes

ROOT = Path(__file__).parents[1].resolve()
PEER_DRAWS = 2


class Side:
    def __init__(self, package, folder):
        folder.mkdir()
        self.folder = folder
        self._where = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(package), "XDG_CACHE_HOME": str(folder)}}

    def run(self, command):
        return processes.measure(sys.executable, "-m", "doxasim", *command.split(), **self._where)

    def again(self, command, first=""):
        """An option that is given twice takes its last value."""
        self.run(f"{command} {first}")
        return self.run(command)


def show(job, ours, peer, seconds, gigabytes=None):
    theirs = f"{peer}, {seconds:,.1f} s" + (f", {gigabytes:.2f} GB" if gigabytes else "")
    print(
        f"| {job} | {ours.seconds:.1f} s, {ours.gigabytes:.2f} GB | {theirs} | {seconds / ours.seconds:.1f} |",
        flush=True,
    )


def beside_release(job, command, first=""):
    """A job without a smaller `first` is short. The sides then take turns, and each one's best time counts."""
    turns = [[side.again(command, first) for side in (OURS, RELEASE)]]
    turns += [[side.run(command) for side in (OURS, RELEASE)] for _ in range(0 if first else 2)]
    ours, theirs = map(min, zip(*turns, strict=True))
    show(job, ours, "the release", *theirs[:2])
    return ours, theirs


def lanes():
    for agents, draws, sweeps in ("1e6", 64, 60), ("1e7", 32, 10):
        command = f"simulate llama3.1 --agents {agents} --homophily 0.75 --draws {draws} --sweeps {sweeps} -o run.nc"
        beside_release(f"{draws} draws of {agents} agents, {sweeps} sweeps", command, "--agents 1e5 --sweeps 1")


def huge():
    command = "simulate llama3.1 --agents 1e8 --homophily 0.75 --draws 1 --sweeps 10 -o run.nc"
    beside_release("one draw of 1e8 agents, 10 sweeps", command, "--agents 1e5")


def laws():
    peer, edges = {}, OURS.folder / "edges.csv"
    OURS.run(f"network --agents 1e6 --homophily 0.5 -o {edges}")
    for law in "voter", "majority":
        script = ROOT / "benchmarks" / "graph_tool_peer.py"
        draws = [processes.measure(GRAPH_TOOL, script, edges, law, 30) for _ in range(PEER_DRAWS)]
        peer[law] = 32 * min(float(draw.output) for draw in draws)
        OURS.run(
            f"calibrate {ROOT}/doxasim/sample/view-audit.nc --where wording=poll --law {law} --chains 2 -o {law}.nc"
        )
    fits = {"voter": "voter.nc", "majority": "majority.nc", "response": "specialists", "memory": "llama3.1-70b"}
    for (law, fit), rival in zip(fits.items(), ["voter", "majority", "majority", "voter"], strict=True):
        command = f"simulate {fit} --agents 1e6 --homophily 0.5 --draws 32 --sweeps 30 -o run.nc"
        ours = OURS.again(command, "--agents 1e5 --sweeps 1")
        show(f"32 draws of `{law}`, 1e6 agents, 30 sweeps", ours, f"graph-tool's {rival}", peer[rival])


def small():
    beside_release("100 draws of 100 agents", "simulate llama3.1 --agents 100 --homophily 0.75 -o run.nc")
    beside_release("`report` of those", "report run.nc -o report.html")
    for side in OURS, RELEASE:
        side.run(f"import {ROOT}/examples/tutorial/debates.csv -o data.nc")
    fits = beside_release("`calibrate` of the tutorial's debates", "calibrate data.nc --json -o fit.nc")
    least = [min(one["ess"] for one in json.loads(fit.output)["parameters"].values()) for fit in fits]
    print(f"  least ESS {least[0]:,.0f}, and the release's {least[1]:,.0f}", flush=True)


def demo():
    beside_release("`demo`", "demo -o demo", "--agents 1e5 --sweeps 1")


if __name__ == "__main__":
    parts, GRAPH_TOOL = {part.__name__: part for part in (lanes, laws, small, demo, huge)}, sys.argv[2]
    with tempfile.TemporaryDirectory() as scratch:
        OURS, RELEASE = Side(ROOT, Path(scratch) / "ours"), Side(Path(sys.argv[1]).resolve(), Path(scratch) / "release")
        print("| job | doxasim | beside | times faster |")
        for name in sys.argv[3:] or parts:
            parts[name]()
