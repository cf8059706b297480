"""A NumPyro model as a log density over one flat, unconstrained vector, which is called a *position*."""

from collections.abc import Callable, Mapping
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray

from doxasim.libraries import dist, numpyro


class Density:
    """The log posterior density of a model, up to a constant.

    `centre` is the position of the priors' means. A parameter whose prior has no finite mean is at zero there.
    """

    def __init__(self, model: Callable[..., Any]) -> None:
        self._model = model
        at_means = numpyro.handlers.substitute(model, substitute_fn=numpyro.infer.init_to_mean())
        # Without jit, NumPyro runs the model one operation at a time, which is slow.
        means, self._unravel = ravel_pytree(jax.jit(lambda key: _latent_values(at_means, key))(jax.random.key(0)))
        self.centre = np.nan_to_num(means, nan=0, posinf=0)
        self._constrain_all = jax.jit(jax.vmap(jax.vmap(self._constrain)))

    def __call__(self, position: Array, *args: object) -> Array:
        """Return the log density at one position. `args` go to the model, and must not change its parameters."""
        return -numpyro.infer.util.potential_energy(self._model, args, {}, self._unravel(position))

    def prior_draws(self, number: int, rng: np.random.Generator) -> NDArray:
        """Draw positions (draw, dimension) from the prior."""
        keys = jax.random.split(jax.random.key(rng.integers(2**31)), number)
        return np.asarray(jax.jit(jax.vmap(lambda key: ravel_pytree(_latent_values(self._model, key))[0]))(keys))

    def values(self, positions: NDArray) -> dict[str, NDArray]:
        """Return the model's parameters and deterministic sites by name, for positions (chain, draw, dimension)."""
        return jax.device_get(self._constrain_all(positions))

    def _constrain(self, position: Array) -> dict[str, Array]:
        return numpyro.infer.util.constrain_fn(self._model, (), {}, self._unravel(position), return_deterministic=True)


def _latent_values(model: Callable[..., Any], key: Array) -> dict[str, Array]:
    """Run the model once, and return the values of its parameters in unconstrained coordinates."""
    return latent(numpyro.handlers.trace(numpyro.handlers.seed(model, key)).get_trace())


def latent(sites: Mapping[str, Any]) -> dict[str, Array]:
    """Return the parameters among the sites of a NumPyro trace, in unconstrained coordinates."""
    drawn = {name: site for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"]}
    return {name: dist.biject_to(site["fn"].support).inv(site["value"]) for name, site in drawn.items()}
