"""How often a large forecast's band holds a truth whose law is not one of ours. All of these agents are synthetic.

python benchmarks/truths.py [SEEDS [CASE...]]

Each case is fitted with default options to runs of 40 agents and 10 sweeps, and its truth is played in plain NumPy.
"""

import logging
import sys

import numpy as np
import pandas as pd

from doxasim import api

AGENTS, SWEEPS, STARTS = 40, 10, (0.2, 0.35, 0.5)


def logistic(held, share, lean=0.5):
    return 1 / (1 + np.exp(-2 * (2 * held - 1) - 2.5 * (2 * share - 1) - lean))


def threshold(held, share, lean=0):
    return np.where(held, 0.9, np.where(share >= 0.4, 0.8, 0.005))


def view(law, agents, start, rng, committed=0.0, lean=0.5):
    """The opinions by (sweep, agent) on an Erdős-Rényi graph of mean degree 6, and its edges."""
    ends = rng.integers(agents, size=(4 * agents, 2))
    edges = rng.permutation(np.unique(np.sort(ends[ends[:, 0] != ends[:, 1]]), axis=0))[: 3 * agents]
    speaker, listener = np.vstack([edges, edges[:, ::-1]]).T
    fixed, degree = rng.permutation(agents) < committed * agents, np.bincount(listener, minlength=agents)
    held = [(rng.permutation(agents) < round(start * agents)) | fixed]
    for _ in range(SWEEPS):
        share = np.where(
            degree, np.bincount(listener, held[-1][speaker], agents) / degree.clip(1), 0.5 * (law is logistic)
        )
        held.append((rng.random(agents) < law(held[-1], share, lean)) | fixed)
    return np.array(held), edges


def fit_of_views(law, runs, rng, spread=0.0):
    opinions, ties = [], []
    for run in range(runs):
        held, edges = view(law, AGENTS, STARTS[run % 3], rng, lean=0.5 + spread * rng.standard_normal())
        sweep, agent = np.indices(held.shape).reshape(2, -1)
        said = np.where(held.ravel(), "yes", "no")
        opinions.append(pd.DataFrame({"run": run, "sweep": sweep, "agent": agent, "opinion": said}))
        ties.append(pd.DataFrame(edges, columns=["source", "target"]).assign(run=run))
    return api.calibrate(api.import_data({"opinions": pd.concat(opinions), "edges": pd.concat(ties)}, scale="no,yes"))


def smooth(rng, runs=18, spread=0.0):
    run = api.simulate(fit_of_views(logistic, runs, rng, spread), agents=10**5, start=[4, 1], **VIEWS)
    truths = [
        view(logistic, 10**5, 0.2, rng, lean=0.5 + spread * rng.standard_normal()) for _ in range(10 if spread else 1)
    ]
    return run["shares"][:, -1, 1], [held[-1].mean() for held, _ in truths]


def step(rng):
    committed = {"committed": 0.1, "committed_opinion": "yes"}
    run = api.simulate(fit_of_views(threshold, 18, rng), agents=5000, start=[1, 0], **committed, **VIEWS)
    return run["shares"][:, -1, 1], [view(threshold, 5000, 0, rng, committed=0.1)[0][-1].mean() for _ in range(10)]


def debates(agents, rng):
    """Debates on 0..6, in which a fifth of the agents never move, and the others lean upward."""
    held, moves = rng.integers(7, size=agents), rng.random(agents) >= 0.2
    for sweep in range(SWEEPS):
        other = (np.arange(agents) + rng.integers(1, agents, agents)) % agents
        way = np.sign(held[other] - held)
        after = held + way * moves * (rng.random(agents) < np.where(way > 0, 0.6, 0.3))
        rows = {"sweep": sweep, "discussant": np.arange(agents), "opponent": other, "discussant_opinion": held}
        yield pd.DataFrame(rows | {"opponent_opinion": held[other], "discussant_after": after})
        held = after


def hidden(rng):
    rows = pd.concat(sweep.assign(run=run) for run in range(18) for sweep in debates(AGENTS, rng))
    fit = api.calibrate(api.import_data(rows, scale="0..6", protocol="stubborn"))
    run = api.simulate(fit, agents=10**5, start=[1] * 7, sweeps=SWEEPS, draws=40)
    return run["shares"][:, -1, 0], [(list(debates(10**5, rng))[-1]["discussant_after"] == 0).mean()]


VIEWS = {"family": "erdos-renyi", "sweeps": SWEEPS, "draws": 96}
CASES = {
    "smooth": smooth,
    "smooth-180": lambda rng: smooth(rng, runs=180),
    "runs-differ": lambda rng: smooth(rng, spread=0.3),
    "threshold": step,
    "hidden": hidden,
}

if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    print("| case | truth | band, on average | width | holds |")
    for name in sys.argv[2:] or CASES:
        found = []
        for seed in range(int(sys.argv[1]) if sys.argv[1:] else 10):
            draws, truths = CASES[name](np.random.default_rng([1, seed]))
            low, high = np.quantile(draws, [0.05, 0.95], method="weibull")
            found.append([np.mean(truths), low, high, high - low, np.mean([low <= one <= high for one in truths])])
            print(" ", np.round(found[-1], 3), file=sys.stderr, flush=True)
        print("| {} | {:.3f} | {:.3f} to {:.3f} | {:.3f} | {:.0%} |".format(name, *np.mean(found, axis=0)), flush=True)
