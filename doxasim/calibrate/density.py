"""A NumPyro model as a log density over one flat, unconstrained vector, which is the form that `nuts` samples."""

from collections.abc import Callable

import jax
import numpy as np
from jax import Array
from jax.flatten_util import ravel_pytree
from numpy.typing import NDArray

from doxasim.libraries import dist, numpyro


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
        self._constrain_all = jax.jit(jax.vmap(jax.vmap(self._constrain)))
        self._draw_all = jax.jit(jax.vmap(self._draw))

    def __call__(self, position: Array) -> Array:
        """Return the log density at one position."""
        return self.given(position, *self._args)

    def given(self, position: Array, *args: object) -> Array:
        """Return the log density with other arguments to the model, which must leave its parameters as they are."""
        return -numpyro.infer.util.potential_energy(self._model, args, {}, self._unravel(position))

    def prior_draws(self, number: int, rng: np.random.Generator) -> NDArray:
        """Return positions (draw, dimension) from the prior."""
        return np.asarray(self._draw_all(jax.random.split(jax.random.key(rng.integers(2**31)), number)))

    def values(self, positions: NDArray) -> dict[str, NDArray]:
        """Return the model's parameters and deterministic sites by name, for positions (chain, draw, dimension)."""
        return jax.device_get(self._constrain_all(positions))

    def _constrain(self, position: Array) -> dict[str, Array]:
        return numpyro.infer.util.constrain_fn(
            self._model, self._args, {}, self._unravel(position), return_deterministic=True
        )

    def _draw(self, key: Array) -> Array:
        sites = numpyro.handlers.trace(numpyro.handlers.seed(self._model, key)).get_trace(*self._args)
        latent = {name: site for name, site in sites.items() if site["type"] == "sample" and not site["is_observed"]}
        return ravel_pytree(
            {name: dist.biject_to(site["fn"].support).inv(site["value"]) for name, site in latent.items()}
        )[0]

    def _prior_means(self, key: Array) -> dict[str, Array]:
        """Return each prior's mean, in unconstrained coordinates."""
        initialized = numpyro.infer.util.initialize_model(
            key, self._model, model_args=self._args, init_strategy=numpyro.infer.init_to_mean, validate_grad=False
        )
        return initialized.param_info.z
