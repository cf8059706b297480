"""How `run_summaries.MISMATCH` is chosen: by CRPS on a split of the training runs of the published networks.

python benchmarks/mismatch.py PUBLISHED [VALUE ...]

The runs at homophily 0.25 and 0.75, which docs/evidence.md scores, are never read. A seeded third of the others is.
"""

import logging
import sys
from pathlib import Path
from unittest import mock

import numpy as np

from doxasim import api
from doxasim.api import ready_fits
from doxasim.calibrate import run_summaries
from doxasim.records import ready
from doxasim.records.experiments import Experiment

QUICK = {"chains": 2, "warmup": 100, "draws": 100}
NAMES = ["llama3.1", "llama3.1-aware", "gemma3-aware"]


def validation(name, published):
    training = Experiment.load(ready_fits.read(ready.SOURCES[name], published), {"homophily": [0, 0.5, 1]}).stored
    return api.validate(api.calibrate(training, holdout=1 / 3, **QUICK), training, draws=200).attrs


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    print(f"| mismatch | {' | '.join(NAMES)} | mean CRPS | 90% band holds |")
    for value in map(float, sys.argv[2:] or [0.01, 0.02, 0.04]):
        with mock.patch.object(run_summaries, "MISMATCH", value):
            results = [validation(name, Path(sys.argv[1])) for name in NAMES]
        scores = " | ".join(f"{one['crps']:.3f} ± {one['crps_se']:.3f}" for one in results)
        crps, coverage = (np.mean([one[figure] for one in results]) for figure in ("crps", "coverage_90"))
        print(f"| {value} | {scores} | {crps:.3f} | {coverage:.0%} |", flush=True)
