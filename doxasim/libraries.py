"""Libraries that are slow to import, and that many commands never use. Each is imported at its first use."""

import importlib
from typing import TYPE_CHECKING, Any

import lazy_loader

__all__ = ["blackjax", "dist", "linalg", "numpyro", "optax", "optimize", "sparse", "special", "stats"]


class _Deferred:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        return getattr(importlib.import_module(self._name), attribute)


if TYPE_CHECKING:
    import blackjax
    import numpyro
    import numpyro.distributions as dist
    import optax
    from scipy import linalg, optimize, sparse, special, stats
else:
    blackjax, numpyro, optax = map(lazy_loader.load, ["blackjax", "numpyro", "optax"])
    dist = _Deferred("numpyro.distributions")
    linalg, optimize, sparse, special, stats = (
        _Deferred(f"scipy.{name}") for name in ["linalg", "optimize", "sparse", "special", "stats"]
    )
