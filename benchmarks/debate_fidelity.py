"""Held-out scores of the transition law on the published debates, for docs/fidelity.md.

python benchmarks/debate_fidelity.py DATA [cau2025] [cau2026]
"""

import sys
from pathlib import Path

import numpy as np

from doxasim import api

FIGURES = ("score", "replay", "no_change", "behind_replay", "behind_replay_se", "coverage_90", "width_90")
SETTINGS = {
    "Llama 3.1": ("llama3.1", False),
    "Llama 3.1 aware": ("llama3.1", True),
    "Gemma 3 aware": ("gemma3:4b", True),
}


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


def cau2025(published):
    files = sorted(published.rglob("*_shifts.json"))
    results = np.array(
        [
            show(path.stem, api.crossval(api.import_data(path), by="run", sweeps=30, chains=2, warmup=200, draws=200))
            for path in files
        ]
    )
    mean = results.mean(axis=0)
    error = FIGURES.index("behind_replay_se")
    mean[error] = np.linalg.norm(results[:, error]) / len(files)
    row("mean", mean)


def cau2026(published):
    for name, (model, aware) in SETTINGS.items():
        data = api.import_data(
            next(published.rglob("opinion_proba_results.json")), where={"model": model, "aware": aware}
        )
        show(name, api.validate(api.calibrate(data, holdout_where={"homophily": [0.25, 0.75]}), data))


if __name__ == "__main__":
    parts = {"cau2025": cau2025, "cau2026": cau2026}
    print("| held out | score | replay | no change | score - replay | 90% band holds | its width | verdict |")
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
