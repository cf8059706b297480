"""Libraries that are slow to import, and that many commands never use. Each is imported at its first use."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["blackjax", "dist", "linalg", "numpyro", "optax", "optimize", "sparse", "special", "stats"]


class _Deferred:
    """Stands in for a module. `lazy_loader.load` cannot: a submodule of a package that it defers is imported twice."""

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
    blackjax, numpyro, dist, optax = map(_Deferred, ["blackjax", "numpyro", "numpyro.distributions", "optax"])
    linalg, optimize, sparse, special, stats = (
        _Deferred(f"scipy.{name}") for name in ["linalg", "optimize", "sparse", "special", "stats"]
    )
