"""How often the verdict passes a right forecast, and three kinds of wrong one. All runs here are synthetic.

python benchmarks/verdict.py [WORLDS] [SEED]

A *world* is one draw of a ready fit's law, in one scenario. Ten of its runs are the training runs that replay gets.
Each forecast is scored on 60 others, and the verdict is taken on random sets of 3, 4, 10 and 30 of those.
"""

import logging
import sys
from collections import Counter
from itertools import cycle, islice, product
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from scipy import special

from doxasim import api
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.laws import table
from doxasim.laws.transition import pairs, run_tables
from doxasim.netgen import RandomNetwork
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import DEBATE_SCALE
from doxasim.society.scenario import Mixed, Scenario
from doxasim.validate import checks, runs, verdict

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from surrogate import reference

MODELS = ["llama3.1", "gemma3-aware", "llama3.1-aware"]
AGENTS, SWEEPS, TRAINING, HELD_OUT, DRAWS = 60, 12, 10, 60, 300
SIZES, SETS = (3, 4, 10, 30), 25
RATES = ["accept", "reject", "opponent_accept", "opponent_reject"]
SCENARIOS = [
    (Scenario(Mixed(AGENTS), shares=(1,) * 7), {}),
    (Scenario(RandomNetwork(AGENTS, 3, 0.3, 0.5)), {"links": 3, "minority": 0.3, "homophily": 0.5, "reverse": False}),
    (Scenario(Mixed(AGENTS), shares=(2, 0, 0, 0, 0, 0, 1)), {}),
    (
        Scenario(RandomNetwork(AGENTS, 3, 0.3, 0.75), True),
        {"links": 3, "minority": 0.3, "homophily": 0.75, "reverse": True},
    ),
]


def law_of(model, rng):
    """One draw's rates by pair, averaged over any classes of neighbourhood."""
    drawn = table.open_fit(model).draws(1, int(rng.integers(2**31)))
    return {name: drawn[name].reshape(1, -1, drawn[name].shape[-1]).mean(axis=1) for name in RATES}


def synthetic_runs(law, scenario, conditions, number, rng):
    """Played by the plain reference, and imported as a user's table would be."""
    outcomes, played = run_tables.draw(law, DEBATE_SCALE, rng)[0], []
    for run in range(number):
        debates = reference.debates(outcomes, scenario.realise(rng), SWEEPS, rng, mutual=True, synchronous=False)
        played.append(pd.DataFrame(debates).drop(columns="neighbourhood").assign(run=run, **conditions))
    return Experiment.load(api.import_data(pd.concat(played)))


def as_fit(law, training):
    """A fit whose posterior is these draws of the rates, and whose replay is these runs."""
    ready = table.open_fit(MODELS[0])
    posterior = xr.Dataset({name: (("chain", "draw", "pair"), rates[None]) for name, rates in law.items()})
    tree = xr.DataTree.from_dict({"posterior": posterior, "training": training.to_keep()})
    tree.attrs = ready.tree.attrs | {"chance": "fresh"}
    return Fit(tree, ready.law)


def sluggish(law):
    """The true law, 20 times too slow. It beats no change by about a tenth, or less."""
    return law | {name: law[name] / 20 for name in ("accept", "reject")}


def all_covering(law, rng):
    """The true law, with a drift so unsure that any end of the scale may win."""
    drift = rng.normal(0, 3, (DRAWS, 1)) * pairs.on_scale(DEBATE_SCALE).upward
    accept = special.expit(special.logit(law["accept"]) + drift)
    repeated = {name: np.repeat(rates, DRAWS, axis=0) for name, rates in law.items()}
    return repeated | {"accept": accept, "reject": law["reject"] / (1 - law["accept"]) * (1 - accept)}


def scores_in_world(model, scenario, conditions, rng):
    """Each forecast's scores by held-out run."""
    law, other = law_of(model, rng), law_of(MODELS[(MODELS.index(model) + 1) % len(MODELS)], rng)
    training = synthetic_runs(law, scenario, conditions, TRAINING, rng)
    held_out = synthetic_runs(law, scenario, conditions, HELD_OUT, rng)
    fits = {
        "the true law": as_fit(law, training),
        "a law that hardly beats no change": as_fit(sluggish(law), training),
        "a band that covers everything": as_fit(all_covering(law, rng), training),
        "another model's fit": as_fit(other, synthetic_runs(other, scenario, conditions, TRAINING, rng)),
    }
    scored = {
        name: runs.score(fit, held_out, np.zeros(HELD_OUT, int), None, Draws(DRAWS, 0)) for name, fit in fits.items()
    }
    return {name: xr.concat(list(by_run), "run") for name, by_run in scored.items()}


def worlds(number, rng):
    for model, (scenario, conditions) in islice(cycle(product(MODELS, SCENARIOS)), number):
        yield scores_in_world(model, scenario, conditions, rng)


def count_verdicts(scored_worlds, rng):
    counts = {}
    for world in scored_worlds:
        for (name, scores), size in product(world.items(), SIZES):
            for _ in range(SETS):
                chosen = scores.isel(run=rng.choice(HELD_OUT, size, replace=False))
                concluded = verdict.conclude(checks.pooled(chosen, "run", DEBATE_SCALE), "run")
                counts.setdefault((name, size), Counter())[concluded.attrs["verdict"]] += 1
    return counts


def show(counts):
    order = verdict.VERDICTS[::-1]
    print(f"| forecast | runs | {' | '.join(order)} |")
    for (name, size), count in counts.items():
        print(f"| {name} | {size} | {' | '.join(f'{count[one] / count.total():.0%}' for one in order)} |")


if __name__ == "__main__":
    logging.getLogger("doxasim").setLevel(logging.ERROR)
    number = int(sys.argv[1]) if len(sys.argv) > 1 else len(MODELS) * len(SCENARIOS)
    rng = np.random.default_rng(int(sys.argv[2]) if len(sys.argv) > 2 else 0)
    show(count_verdicts(worlds(number, rng), rng))
