"""A NumPyro model as a log density over one flat, unconstrained vector, which is the form that `nuts` samples."""

from collections.abc import Callable

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray
from numpyro.infer import init_to_mean
from numpyro.infer.util import constrain_fn, initialize_model, potential_energy


class Density:
    """The log posterior density of `model(*args)`, up to a constant.

    `centre` is the position where every parameter is at its prior's mean. A parameter whose prior has no finite mean
    is at zero.
    """

    def __init__(self, model: Callable[..., None], *args: object) -> None:
        self._model = model
        self._args = args
        # Without jit, NumPyro runs the model one operation at a time, which is slow.
        means = jax.jit(self._prior_means)(jax.random.key(0))
        flat_means, self._unravel = ravel_pytree(means)
        self.centre = np.nan_to_num(flat_means, nan=0, posinf=0)

    def __call__(self, position: Array) -> Array:
        """Return the log density at one position."""
        return -potential_energy(self._model, self._args, {}, self._unravel(position))

    def values(self, positions: NDArray) -> dict[str, NDArray]:
        """Return the model's parameters and deterministic sites by name, for positions (chain, draw, dimension)."""

        def constrain(position: Array) -> dict[str, Array]:
            return constrain_fn(self._model, self._args, {}, self._unravel(position), return_deterministic=True)

        constrain_all = jax.jit(jax.vmap(jax.vmap(constrain)))
        return jax.device_get(constrain_all(positions))

    def _prior_means(self, key: Array) -> dict[str, Array]:
        """Return each prior's mean, in unconstrained coordinates."""
        initialized = initialize_model(
            key, self._model, model_args=self._args, init_strategy=init_to_mean, validate_grad=False
        )
        return initialized.param_info.z
