"""Whether the influence law's inference is right.

python benchmarks/influence_checks.py ranks [FITS]   simulation-based calibration, on synthetic discussions
python benchmarks/influence_checks.py modes RAW      the mode that five seeds reach for each model under RAW
"""

import sys
from pathlib import Path

import jax
import numpy as np
from scipy import stats

from doxasim import api
from doxasim.calibrate import nuts
from doxasim.laws.influence import dynamics, model, posterior
from doxasim.laws.influence.model import VARIANTS, Rows
from doxasim.records.experiments import Experiment
from doxasim.scales.grid import Grid
from doxasim.scales.scale import DYAD_SCALE

# The default priors make shifts of hundreds of scale steps. These span what real models show.
PRIORS = model.DEFAULT_PRIORS | {
    "alpha": "Normal(0, 0.5)",
    "beta_topic": "HalfNormal(0.2)",
    "beta_agree": "HalfNormal(0.2)",
    "beta_anchor": "Normal(0, 0.05)",
    "sigma_0": "LogNormal(-2, 0.3)",
    "gamma": "HalfNormal(0.5)",
    "epsilon": "HalfNormal(0.2)",
}
ROWS, KEPT = 800, 99
SPEAKER = dynamics.Speaker(Grid.fine(DYAD_SCALE), ("a", "b"), by_level=False)


def shaped(texts, speaker):
    return model.shaped_priors(texts, VARIANTS["full"], speaker)


def ranks_of_truth(seed):
    rng, distributions = np.random.default_rng(seed), shaped(PRIORS, SPEAKER)
    keys = jax.random.split(jax.random.key(seed), len(distributions))
    truth = {
        name: np.asarray(prior.sample(key)) for (name, prior), key in zip(distributions.items(), keys, strict=True)
    }
    own, other, anchor = rng.uniform(-2, 2, (3, ROWS))
    topic = np.arange(2)[:, None] == rng.integers(2, size=ROWS)
    now = dynamics.Situation(
        own=own,
        other=other,
        entropy=rng.random(ROWS),
        round=rng.integers(1, 6, ROWS),
        anchor=anchor,
        responds=rng.integers(2, size=ROWS),
        topic=topic,
        attractor=topic * rng.choice([-1, 1], ROWS),
    )
    now = jax.tree.map(np.float32, now)
    after = np.float32(own + rng.normal(*dynamics.moments(dynamics.Params(**truth), now)))
    effort = nuts.Effort(chains=2, warmup=200, draws=5 * KEPT)
    values = posterior.sample(Rows(now, after, np.arange(ROWS)), distributions, effort, seed)[0]
    jax.clear_caches()
    kept = {name: value.reshape(-1, truth[name].size)[::10] for name, value in values.items()}
    return {name: (draws < truth[name]).sum(axis=0)[0] for name, draws in kept.items()}


def ranks(fits="60"):
    found = [ranks_of_truth(seed) for seed in range(int(fits))]
    for name in found[0]:
        counts = np.bincount([one[name] * 5 // (KEPT + 1) for one in found], minlength=5)
        print(f"{name}: ranks by fifth {counts}, p = {stats.chisquare(counts).pvalue:.2f}")


def modes(raw):
    for folder in sorted(Path(raw).iterdir()):
        rows, speaker = model.rows(Experiment.load(api.import_data(folder)), by_level=False)
        heights = [
            posterior.highest_mode(rows, shaped(model.DEFAULT_PRIORS, speaker), seed).log_density for seed in range(5)
        ]
        print(f"{folder.name}: log density at the mode {np.round(heights, 2)}", flush=True)


if __name__ == "__main__":
    {"ranks": ranks, "modes": modes}[sys.argv[1]](*sys.argv[2:])
