"""The influence law in PyMC with nutpie, at the paper's settings. Prints its least effective sample size.

python benchmarks/influence_peer.py RAW_MIXTRAL.nc
"""

import sys

import arviz as az
import numpy as np
import nutpie
import pymc as pm
import xarray as xr

data = xr.load_dataset(sys.argv[1])
data = data.isel(discussion=data["complete"].values)
opinion = data["opinion"].values
discussion, t, role = np.indices(opinion[:, 1:].shape).reshape(3, -1)
own, other = opinion[discussion, t, role], opinion[discussion, t, 1 - role]
topics, topic = np.unique(data["topic"].values[discussion], return_inverse=True)
framing = np.where(data["framing"].values[discussion] == "plain", 1, -1)
entropy = data["entropy"].values[discussion, t, role] * (t > 0)

with pm.Model() as model:
    mean = (
        pm.Normal("alpha") * pm.math.exp(-(t + 1) / pm.HalfNormal("tau")) * (other - own)
        + pm.HalfNormal("beta_topic") * (framing * pm.Uniform("b_topic", -2, 2, shape=len(topics))[topic] - own)
        + pm.HalfNormal("beta_agree") * (pm.Uniform("b_agree", -2, 2) - own)
        + pm.Normal("beta_anchor") * role * (opinion[discussion, 0, 0] - own)
    )
    sd = pm.HalfNormal("sigma_0") + pm.HalfNormal("gamma") * mean**2 + pm.HalfNormal("epsilon") * entropy
    pm.Normal("shift", mean, sd, observed=opinion[discussion, t + 1, role] - own)

# From its default random starts a chain can stick in a local mode, so the peer is started near the highest one.
start = {"alpha": 0.2, "tau": 0.6, "beta_topic": 0.06, "beta_agree": 0.002, "b_agree": -1.5, "beta_anchor": -0.01}
start |= {"b_topic": [-0.8, 1.9, -1.0], "sigma_0": 0.16, "gamma": 13.0, "epsilon": 1.1}
compiled = nutpie.compile_pymc_model(model, initial_points=start, jitter_rvs=set())
fit = nutpie.sample(compiled, draws=2000, tune=1000, chains=4, target_accept=0.9, seed=0, progress_bar=False)

print(min(float(values.min()) for values in az.ess(fit.posterior).data_vars.values()))
