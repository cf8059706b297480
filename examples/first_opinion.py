"""A law of your own with a memory: agents are drawn to their opponent, and back to the opinion that they began with.

The runs are synthetic, played here from known parameters, so that you can see the fit recover them.

python examples/first_opinion.py [FOLDER]
doxasim calibrate data.nc --law examples/first_opinion.py:law -o fit.nc
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from doxasim import api

TRUTH = {"stay": 1.0, "persuasion": 0.6, "loyalty": 0.9}
OPINIONS = np.arange(1, 6)
AGENTS, SWEEPS, RUNS = 40, 10, 12


def logits(params, view):
    """How much the agent likes each opinion that it could take. Its state is its first opinion."""
    stays = view.options == view.own
    from_opponent = abs(view.options - view.others[0])
    from_first = abs(view.options - view.state)
    return params["stay"] * stays - params["persuasion"] * from_opponent - params["loyalty"] * from_first


law = api.AgentLaw("first opinion", dict.fromkeys(TRUTH, "Normal(0, 2)"), logits, start=lambda opinion: opinion)


def synthetic_run(run, rng):
    """One row for each debate. A law with a state needs the agents' names."""
    first = rng.permutation(np.repeat(OPINIONS, [16, 4, 4, 4, 12]))
    opinions = first.copy()
    for sweep in range(SWEEPS):
        before = opinions.copy()
        for agent in range(AGENTS):
            opponent = rng.choice(np.delete(np.arange(AGENTS), agent))
            weights = np.exp(
                TRUTH["stay"] * (before[agent] == OPINIONS)
                - TRUTH["persuasion"] * abs(OPINIONS - before[opponent])
                - TRUTH["loyalty"] * abs(OPINIONS - first[agent])
            )
            opinions[agent] = rng.choice(OPINIONS, p=weights / weights.sum())
            yield {
                "run": run,
                "sweep": sweep,
                "discussant": agent,
                "opponent": opponent,
                "discussant_opinion": before[agent],
                "opponent_opinion": before[opponent],
                "discussant_after": opinions[agent],
            }


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out/first_opinion")
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    pd.DataFrame(row for run in range(RUNS) for row in synthetic_run(run, rng)).to_csv(folder / "runs.csv", index=False)

    data = api.import_data(folder / "runs.csv", scale="1..5", protocol="stubborn")
    fit = api.calibrate(data, law, holdout=0.5, chains=2)
    validation = api.validate(fit, data)
    run = api.simulate(fit, agents=10_000, homophily=0.75, sweeps=20, draws=40, validation=validation)
    page = api.report({"forecast": run, "held-out runs": validation, law.name: fit}, output=folder / "report.html")

    print(fit["summary"].to_dataset().to_dataframe().assign(truth=TRUTH.values()).round(2))
    print(f"Verdict: {validation.attrs['verdict']}. {validation.attrs['reason']}")
    print(f"Open {page} in a browser")
