"""The influence law in PyMC with nutpie, at the paper's settings. Prints its least effective sample size.

python benchmarks/influence_peer.py DATA.nc
"""

import sys

import arviz as az
import numpy as np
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

with pm.Model():
    mean = (
        pm.Normal("alpha") * pm.math.exp(-(t + 1) / pm.HalfNormal("tau")) * (other - own)
        + pm.HalfNormal("beta_topic") * (framing * pm.Uniform("b_topic", -2, 2, shape=len(topics))[topic] - own)
        + pm.HalfNormal("beta_agree") * (pm.Uniform("b_agree", -2, 2) - own)
        + pm.Normal("beta_anchor") * role * (opinion[discussion, 0, 0] - own)
    )
    sd = pm.HalfNormal("sigma_0") + pm.HalfNormal("gamma") * mean**2 + pm.HalfNormal("epsilon") * entropy
    pm.Normal("shift", mean, sd, observed=opinion[discussion, t + 1, role] - own)
    fit = pm.sample(
        2000, tune=1000, chains=4, target_accept=0.9, nuts_sampler="nutpie", random_seed=0, progressbar=False
    )

print(min(float(values.min()) for values in az.ess(fit.posterior).data_vars.values()))
