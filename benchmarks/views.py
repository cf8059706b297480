"""Forecasts of agents who read their neighbours, beside the classical laws, for docs/evidence.md.

python benchmarks/views.py PUBLISHED [cost] [specialists] [rewiring] [debates]

PUBLISHED holds the folders savcisens2026 and piao2026, which `examples/published_societies.py` writes, and the
counts of the network debates.
"""

import logging
import shutil
import sys
import tempfile
from pathlib import Path

import processes

from doxasim import api
from doxasim.api import ready_fits
from doxasim.records.ready import SOURCES
from doxasim.validate.verdict import Estimate

CLASSICAL = ["voter", "majority", "bounded-confidence", "degroot", "friedkin-johnsen"]
QUICK = {"chains": 2, "warmup": 150, "draws": 250}
SPECIALISTS = {
    "graphs 4 and 5": {"graph": [4, 5]},
    "the Erdős-Rényi graphs": {"family": "erdos-renyi"},
    "four topics": {"topic": ["false_0", "false_1", "true_0", "true_1"]},
}
ONE_RUN = {"after sweep 10": {"holdout_after": 10}, "nine tenths of the agents": {"holdout_agents": 0.9}}
HEADER = "| held out | CRPS | band holds | agents | same side | replay | no change | best classical law | behind |"


def ranked(name, data, law, **split):
    """One row of the table, and below it every law's score. The CRPS is unbiased at any number of draws."""
    ours = api.validate(api.calibrate(data, law, **QUICK, **split), data)
    cells = [name, f"{ours.attrs['crps']:.3f}", f"{ours.attrs['coverage_90']:.0%}"]
    cells += [f"{ours.attrs[key]:.3f}" if key in ours.attrs else "" for key in ("agent_crps", "same_side_crps")]
    cells += [f"{ours.attrs[key]:.3f}" for key in ("crps_plain_replay", "crps_no_change")]
    print(f"| {' | '.join(cells)} | ", end="", flush=True)

    rivals = {one: api.validate(api.calibrate(data, one, **QUICK, **split), data, draws=100) for one in CLASSICAL}
    best = min(rivals, key=lambda one: rivals[one].attrs["crps"])
    gap = Estimate.from_units(rivals[best]["crps"] - ours["crps"])
    error = f" ± {gap.error:.3f}" if ours.attrs["units"] > 1 else ""
    print(f"{best}, {rivals[best].attrs['crps']:.3f} | {gap.mean:.3f}{error} |")
    scores = {one: round(validation.attrs["crps"], 3) for one, validation in rivals.items()}
    print(f"  {ours.attrs['reason']} Width {ours.attrs['width_90']:.2f}. {scores}", flush=True)


def specialists(published):
    data = ready_fits.read(SOURCES["specialists"], published)
    for name, where in SPECIALISTS.items():
        ranked(name, data, "response", holdout_where=where)


def rewiring(published):
    for topic in "gun_control", "partisan_alignment":
        data = api.import_data(published / "piao2026", scale="-2..2", where={"topic": topic})
        for name, split in ONE_RUN.items():
            ranked(f"{topic}, {name}", data, "response", **split)


def debates(published):
    data = ready_fits.read(SOURCES["llama3.1"], published)
    ranked("Llama 3.1, homophily 0.25 and 0.75", data, "transition", holdout_where={"homophily": [0.25, 0.75]})


def cost(published):
    """Whole commands, beside a plain read of the largest table by pandas."""

    def show(name, measured):
        print(f"| {name} | {measured.seconds:.0f} s | {measured.gigabytes:.2f} GB |", flush=True)

    read = f"import pandas; pandas.read_csv(r'{published / 'savcisens2026' / 'opinions.csv'}')"
    show("pandas reads the specialists' opinions", processes.measure(sys.executable, "-c", read))
    with tempfile.TemporaryDirectory() as folder:
        data, fit, traits = (Path(folder) / name for name in ("data.nc", "fit.nc", "with-traits.nc"))
        processes.doxasim("import", published / "savcisens2026", "--scale", "incorrect,neither,correct", "-o", data)
        for law in "response", "friedkin-johnsen":
            show(f"{law} on the specialists", processes.doxasim("calibrate", data, "--law", law, "-o", fit))

        # No published run has both traits and changing ties, so the agents of one get a trait that means nothing.
        for name in "opinions", "edges", "runs":
            shutil.copyfile(published / "piao2026" / f"{name}.csv", Path(folder) / f"{name}.csv")
        (Path(folder) / "agents.csv").write_text(
            "agent,team\n" + "".join(f"{agent},t{agent % 16}\n" for agent in range(1000))
        )
        processes.doxasim("import", folder, "--scale=-2..2", "--where", "topic=gun_control", "-o", data)
        show("response on gun control", processes.doxasim("calibrate", data, "-o", traits))
        million = "--agents 1e6 --homophily 0.5 --start 1,2,4,2,1 --sweeps 40 --draws 4"
        show("a million agents, 4 draws", processes.doxasim("simulate", traits, *million.split()))


PARTS = {part.__name__: part for part in (cost, specialists, rewiring, debates)}

if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    print(HEADER)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
