"""A law of your own: agents accept less from those who stand further off. Calibrate, validate and simulate it.

python examples/own_law.py [DEBATES.csv]
doxasim calibrate data.nc --law examples/own_law.py:fading -o fit.nc
"""

import sys
from pathlib import Path

import jax.numpy as jnp

from doxasim import api


def rates(params, discussant, opponent):
    accept = params["openness"] * jnp.exp(-(jnp.abs(opponent - discussant) - 1) / params["reach"])
    return {
        "accept": accept,
        "reject": params["backfire"] * (1 - accept),
        "opponent_accept": params["yielding"] * params["answering"],
        "opponent_reject": (1 - params["yielding"]) * params["answering"],
    }


shares = dict.fromkeys(["openness", "backfire", "answering", "yielding"], "Beta(2, 2)")
fading = api.Law("fading confidence", shares | {"reach": "LogNormal(1.5, 1)"}, rates)

if __name__ == "__main__":
    data = api.import_data(sys.argv[1] if sys.argv[1:] else Path(__file__).parent / "tutorial" / "debates.csv")
    fit = api.calibrate(data, fading, holdout=0.4, chains=2)
    validation = api.validate(fit, data)
    run = api.simulate(fit, agents=10_000, homophily=0.75, sweeps=30, draws=20, validation=validation)

    print(fit["summary"].to_dataset().to_dataframe().loc[list(fading.priors)].round(2))
    print(f"Verdict: {validation.attrs['verdict']}. {validation.attrs['reason']}")
    print(f"Mean opinion at the end: {float(run['mean_opinion'].isel(sweep=-1).mean()):.2f}")
