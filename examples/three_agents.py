"""A protocol of your own: three agents meet, and each then keeps or changes its choice among three options.

The runs are synthetic, played here from known parameters, so that you can see the fit recover them.

python examples/three_agents.py [FOLDER]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from doxasim import api

TRUTH = {"stay": 2.5, "support": 0.8, "unanimity": 1.5}
CHOICES = ["bus", "tram", "bike"]
ROLES = ["host", "left", "right"]
AGENTS, SWEEPS, RUNS = 40, 8, 12

trio = api.Protocol("trio", roles=ROLES, movers=ROLES)


def logits(params, view):
    """An agent likes its own choice, each choice that another came with, and above all one that both came with."""
    supporters = (view.options[:, None] == view.others).sum(axis=1)
    stays = view.options == view.own
    return params["stay"] * stays + params["support"] * supporters + params["unanimity"] * (supporters == 2)


law = api.AgentLaw("conformity", dict.fromkeys(TRUTH, "Normal(0, 3)"), logits, protocol=trio)


def synthetic_run(run, rng):
    """One row for each meeting, with the columns in `trio.columns`, and each role's agent."""
    choices = rng.permutation(np.repeat([0, 1, 2], [18, 12, 10]))
    for sweep in range(SWEEPS):
        for host in rng.permutation(AGENTS):
            agents = [host, *rng.choice(np.delete(np.arange(AGENTS), host), 2, replace=False)]
            before = choices[agents]
            row = {"run": run, "sweep": sweep}
            for role, agent, own in zip(ROLES, agents, before, strict=True):
                stays = np.arange(3) == own
                supporters = np.bincount(before, minlength=3) - stays
                weights = np.exp(
                    TRUTH["stay"] * stays + TRUTH["support"] * supporters + TRUTH["unanimity"] * (supporters == 2)
                )
                choices[agent] = rng.choice(3, p=weights / weights.sum())
                row |= {role: agent, f"{role}_opinion": CHOICES[own], f"{role}_after": CHOICES[choices[agent]]}
            yield row


if __name__ == "__main__":
    folder = Path(sys.argv[1] if len(sys.argv) > 1 else "out/three_agents")
    folder.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    pd.DataFrame(row for run in range(RUNS) for row in synthetic_run(run, rng)).to_csv(folder / "runs.csv", index=False)

    data = api.import_data(folder / "runs.csv", choices=CHOICES, protocol=trio)
    fit = api.calibrate(data, law, holdout=0.5, chains=2)
    validation = api.validate(fit, data)
    run = api.simulate(fit, agents=1000, start=[0.45, 0.3, 0.25], sweeps=15, draws=40, validation=validation)
    page = api.report({"forecast": run, "held-out runs": validation, law.name: fit}, output=folder / "report.html")

    print(fit["summary"].to_dataset().to_dataframe().assign(truth=TRUTH.values()).round(2))
    print(f"Verdict: {validation.attrs['verdict']}. {validation.attrs['reason']}")
    print(f"Open {page} in a browser")
