"""The conformity law, and how its fit gives a curve to a topic."""

import zlib
from functools import partial

import jax
import numpy as np
import xarray as xr

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.laws.conformity import fitting
from doxasim.laws.conformity.dynamics import Conforms
from doxasim.protocols import Protocol
from doxasim.records import conditions
from doxasim.records.experiments import Experiment
from doxasim.surrogate.behaviour import Behaviour, Tree

# A normal variable with this mean and deviation, cut off at 0, says how fast a law fades past the largest crowd.
# So two draws in three keep it, and one in ten halves it within a doubling, as GPT-4o does between 50 and 100.
_FADING = -0.3, 0.7


class Conformity(Law):
    """A smooth curve from an opinion's share of a crowd to its logit, which differs by topic and the crowd's size."""

    name = "conformity"
    modelled = ("topic",)
    has_pointwise = False
    fits_shares = True

    def unmet_need(self, protocol: Protocol) -> str | None:
        return None if protocol.seats == 1 else "agents who read the opinions of many others"

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        return fitting.fit(data, recipe)

    def topics(self, fit: Fit) -> list[str]:
        return fit.posterior["topic"].values.tolist()

    def covered(self, fit: Fit) -> None:
        """Return nothing, since a smooth curve needs no data at each single count."""

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        """Sum the coefficients. The run, and an unseen topic, draws its effects from their prior."""
        conforms, topics = Conforms(fit.scale, bool(fit.tree.attrs["knows_own"])), self.topics(fit)
        topic = "" if cast.topic == conditions.UNSTATED and cast.topic not in topics else cast.topic
        posterior, constants, picked = (
            fit.posterior,
            fit.constants,
            np.resize(fit.order(draws.seed), draws.number),
        )
        coefficients, by_topic = posterior["usual"].values[0, picked], constants["topic_spread"].values
        rng = np.random.default_rng([draws.seed, zlib.crc32(topic.encode()), draws.run % 2**32])
        of_topic, of_run = np.moveaxis(rng.standard_normal((draws.number, 2, len(by_topic))), 1, 0)
        if topic in topics:
            coefficients[:, by_topic > 0] += posterior["effects"].values[0, picked, topics.index(topic)]
        else:
            coefficients += by_topic * of_topic
        coefficients += posterior["run_spread"].values[0, picked, None] * constants["run_spread"].values * of_run
        fading = np.random.default_rng([draws.seed, 7]).normal(*_FADING, draws.number).clip(0).astype(np.float32)
        return conforms, jax.device_get(
            _tables(conforms, coefficients, np.float32(fit.tree.attrs["largest_crowd"]), fading)
        )


@partial(jax.jit, static_argnums=0)
def _tables(conforms: Conforms, coefficients: jax.Array, crowd: jax.Array, fading: jax.Array) -> Tree:
    return jax.vmap(conforms.params, (0, None, 0))(coefficients, crowd, fading)
