"""Held-out scores on the published data, for docs/evidence.md.

python benchmarks/fidelity.py DATA [dyads] [batch] [cau2025] [sample]

`networks.py` has the runs on networks.
"""

import logging
import sys
from pathlib import Path

import numpy as np

from doxasim import api
from doxasim.api import ready_fits
from doxasim.records import ready

HEADER = "| held out | CRPS | replay | no change | CRPS - replay | 90% band holds | its width | verdict |"
FIGURES = (
    "crps",
    "crps_replay",
    "crps_no_change",
    "crps_behind_replay",
    "crps_behind_replay_se",
    "coverage_90",
    "width_90",
)
# Cross-validation refits dozens of times, and a score needs fewer draws than a table of parameters.
QUICK = {"chains": 2, "warmup": 200, "draws": 200}


def row(name, figures, verdict=""):
    score, replay, no_change, gap, error, coverage, width = figures
    print(
        f"| {name} | {score:.3f} | {replay:.3f} | {no_change:.3f} | {gap:+.3f} ± {error:.3f} | {coverage:.0%} | "
        f"{width:.2f} | {verdict} |",
        flush=True,
    )


def show(name, validation):
    figures = [validation.attrs[figure] for figure in FIGURES]
    row(name, figures, validation.attrs["verdict"])
    return figures


def sources(law):
    return {name: source for name, source in ready.SOURCES.items() if source.publication.law == law}


def held_out(law, published):
    for name, source in sources(law).items():
        show(name, ready_fits.held_out_validation(source, ready_fits.read(source, published), seed=0))


def batch(published):
    """The ready Dolphin fit, on the negated discussions of the processed file, which are not the raw folder's."""
    fit = api.load("dolphin-mixtral")
    # A ready fit keeps no discussions. Replay gets all that the fit was made from.
    fit["training"] = ready_fits.read(ready.SOURCES["dolphin-mixtral"], published)
    other = api.import_data(next(published.rglob("dolphin_mixtral_data.csv")), where={"framing": "negated"})
    validation = api.validate(fit, other)
    show(f"another batch of {validation.attrs['units']:,}", validation)
    print({name: round(validation.attrs[name], 3) for name in ("crps_plain_replay", "crps_matched_replay")})


def cau2025(published):
    files = sorted(published.rglob("*_shifts.json"))
    results = np.array([show(path.stem, api.crossval(api.import_data(path), sweeps=30, **QUICK)) for path in files])
    mean = results.mean(axis=0)
    error = FIGURES.index("crps_behind_replay_se")
    mean[error] = np.linalg.norm(results[:, error]) / len(files)
    row("mean", mean)


def sample(_):
    """The packaged runs of SmolLM2."""
    folder = ready.FOLDER.parent / "sample"
    show("the response law", api.validate(api.calibrate(folder / "view-situations.nc"), folder / "view-audit.nc"))
    network = api.load(folder / "network.nc")
    show("the aware law", api.validate(api.calibrate(network, holdout=0.4), network))
    show("the kernel law", api.validate(api.calibrate(folder / "dyads.nc", "kernel"), folder / "dyad-network.nc"))


PARTS = {
    "dyads": lambda published: held_out("kernel", published),
    "batch": batch,
    "cau2025": cau2025,
    "sample": sample,
}

if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    print(HEADER)
    for part in sys.argv[2:] or PARTS:
        PARTS[part](Path(sys.argv[1]))
