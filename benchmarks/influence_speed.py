"""Least ESS per second of the whole process beside PyMC with nutpie, peak memory, and the cost of more rows.

python benchmarks/influence_speed.py PATH/TO/raw/mixtral_8x7b [PYTHON_WITH_PYMC]
"""

import json
import sys
import tempfile
from pathlib import Path

import processes
import xarray as xr


def calibrate(data):
    run = processes.doxasim(
        "calibrate",
        data,
        "--law",
        "influence",
        "--prior",
        "gamma=HalfNormal(1)",
        "-o",
        data.with_name("fit.nc"),
        "--json",
    )
    return run, min(parameter["ess"] for parameter in json.loads(run.output)["parameters"].values())


def show(name, run, ess):
    print(f"{name}: {run.seconds:.0f} s, {run.gigabytes:.2f} GB, least ESS {ess:,.0f}", flush=True)
    return ess / run.seconds


with tempfile.TemporaryDirectory() as folder:
    data, larger = Path(folder) / "data.nc", Path(folder) / "larger.nc"
    processes.doxasim("import", sys.argv[1], "-o", data)
    ours = show("doxasim", *calibrate(data))
    peer = processes.measure((sys.argv[2:] or [sys.executable])[0], Path(__file__).with_name("influence_peer.py"), data)
    theirs = show("PyMC with nutpie", peer, float(peer.output.split()[-1]))
    print(f"{ours / theirs:.1f} times the ESS per second", flush=True)

    repeated = xr.concat([xr.load_dataset(data)] * 10, "discussion", data_vars="minimal")
    repeated.assign_coords(discussion=range(repeated.sizes["discussion"])).to_netcdf(larger)
    show("doxasim, ten times the rows", *calibrate(larger))
