"""A NumPyro model as a log-density over one flat, unconstrained vector."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray
from numpyro import handlers
from numpyro.distributions import biject_to
from numpyro.infer import init_to_mean
from numpyro.infer.util import constrain_fn, potential_energy


class Density:
    """NumPyro's `initialize_model` does this too, but runs the model op by op, which takes ten seconds."""

    def __init__(self, model: Callable[..., None], *args: Any) -> None:
        self._model, self._args = model, args
        means, self._unravel = ravel_pytree(jax.jit(self._means)(jax.random.key(0)))
        self.centre = np.nan_to_num(means, posinf=0)
        """The point where every parameter is at its prior's mean, where it has one."""

    def __call__(self, flat: Array) -> Array:
        return -potential_energy(self._model, self._args, {}, self._unravel(flat))

    def values(self, positions: NDArray) -> dict[str, NDArray]:
        """The model's sites, deterministic ones too, for positions (chain, draw, dimension)."""

        def constrain(flat: Array) -> dict[str, Array]:
            return constrain_fn(self._model, self._args, {}, self._unravel(flat), return_deterministic=True)

        return jax.device_get(jax.jit(jax.vmap(jax.vmap(constrain)))(positions))

    def _means(self, key: Array) -> dict[str, Array]:
        at_means = handlers.substitute(handlers.seed(self._model, key), substitute_fn=init_to_mean())
        return {
            name: biject_to(site["fn"].support).inv(site["value"])
            for name, site in handlers.trace(at_means).get_trace(*self._args).items()
            if site["type"] == "sample" and not site["is_observed"]
        }
