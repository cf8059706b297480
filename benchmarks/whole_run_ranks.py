"""Simulation-based calibration of whole-run inference. All runs here are synthetic.

python benchmarks/whole_run_ranks.py [TRIALS]

Each trial draws every parameter of an aware law from its prior, runs six societies under frozen chance, and infers the
law from their counts. The truth's rank in the last round's population should be uniform.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import stats

from doxasim.calibrate import fit_files, run_summaries, whole_runs
from doxasim.importers.cau import camp_shares, network_conditions
from doxasim.laws.transition import evidence, fitting, pairs, prior
from doxasim.laws.transition.dynamics import Stepping
from doxasim.protocols import MUTUAL
from doxasim.records import debates
from doxasim.records.answers import UNKNOWN, Tallies
from doxasim.records.debates import ListedStep
from doxasim.records.experiments import Experiment, Run
from doxasim.scales.scale import DEBATE_SCALE

AGENTS, SWEEPS = 100, 20
DESIGN = [(share, h, reverse) for share, reverse in ((0.5, False), (0.1, False), (0.1, True)) for h in (0.0, 0.75)]


def planned(minority, homophily, reverse):
    """A run of which only the design is used. Its counts merely tell the sampler how well-observed pairs will be."""
    unequal = pairs.on_scale(DEBATE_SCALE)
    rows = pd.DataFrame({"discussant": [*unequal.discussant, 0], "opponent": [*unequal.opponent, 0], "count": 20})
    rows.loc[unequal.size, "count"] = AGENTS * SWEEPS - 20 * unequal.size
    tally = debates.count(
        rows.assign(sweep=UNKNOWN, discussant_step=ListedStep.NOT_TOWARD, opponent_step=ListedStep.UNLISTED)
    )
    stated = network_conditions(minority, homophily, reverse) | {"agents": AGENTS, "chance": "frozen"}
    tallies = Tallies(camp_shares(AGENTS, minority, reverse)[None], "average", moves=tally)
    return Run("synthetic", MUTUAL, DEBATE_SCALE, stated, tallies)


def scalars(inference, positions):
    sites = inference.density.values(positions[None])
    return {name: draws[0] for name, draws in fit_files.scalars(fitting.labelled(sites, MUTUAL, DEBATE_SCALE)).items()}


def ranks(inference, mismatch, seed):
    """The summary gets the mismatch that the likelihood allows for, since that is part of the model."""
    rng = np.random.default_rng(seed)
    truth = inference.density.prior_draws(1, rng)
    _, (summary,) = inference.simulate(truth, rng)
    population, _ = inference.condition(rng.normal(summary, mismatch), mismatch, rng)
    drawn = scalars(inference, population)
    return {name: np.mean(drawn[name] < value) for name, value in scalars(inference, truth).items()}


def show(trials):
    p = trials.apply(lambda own: stats.kstest(own, "uniform").pvalue)
    held = ((trials - 0.5).abs() <= 0.45).mean()
    table = pd.DataFrame({"mean rank": trials.mean(), "p": p, "holds": held})
    kinds = table.groupby(table.index.str.partition("[").get_level_values(0))
    print(kinds.agg({"mean rank": "mean", "p": ["size", "min"], "holds": "mean"}).round(4).to_string())
    print(f"{len(trials)} trials. 90% intervals hold the truth {held.mean():.1%} of the time.")
    print(f"Least p of {len(p)}: {p.min():.5f} ({p.idxmin()}), or {min(1, p.min() * len(p)):.2f} after Bonferroni.")


if __name__ == "__main__":
    runs = Experiment.from_runs([planned(*scenario) for scenario in DESIGN]).runs
    listings = evidence.gather(runs, mutual=True).listings
    rates = prior.Prior(prior.DEFAULT_PRIORS, pairs.on_scale(DEBATE_SCALE), mutual=True, aware=True)
    law = partial(rates.for_whole_runs, np.bincount(listings.pair, listings.debates))
    inference, trials = whole_runs.Inference(law, Stepping(DEBATE_SCALE, aware=True), runs, seed=0), []
    for seed in range(int(sys.argv[1]) if sys.argv[1:] else 100):
        trials.append(ranks(inference, run_summaries.summarise_real(runs)[1], seed))
        if len(trials) % 25 == 0:
            show(pd.DataFrame(trials))
            sys.stdout.flush()
    if len(trials) % 25:
        show(pd.DataFrame(trials))
