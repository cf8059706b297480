"""GOES: stands in for what `calibrate` is about to offer."""

from typing import Any

import jax
import numpy as np

from doxasim.calibrate import density
from doxasim.calibrate import nuts as _nuts
from doxasim.calibrate import whole_runs as _whole_runs
from doxasim.errors import InputError
from doxasim.laws.discussions import starts as _starts

_N: Any = _nuts
_W: Any = _whole_runs
_S: Any = _starts


class nuts:
    NotFinite = getattr(_N, "NotFinite", InputError)

    @staticmethod
    def sample_model(model: Any, effort: Any, seed: int, climbs: int) -> Any:
        if hasattr(_N, "sample_model"):
            return _N.sample_model(model, effort, seed, climbs)
        with jax.enable_x64():
            posterior = density.Density(model)
            size = len(posterior.centre)
            positions = np.random.default_rng(seed).normal(posterior.centre, 0.3, (effort.chains, size))
            if not np.isfinite(jax.jit(posterior)(positions[0])):
                raise InputError
            chains = _N.sample(posterior, positions, 0.1 * np.eye(size), effort, seed)
            return posterior.values(chains.positions), chains.stats


class whole_runs:
    METHOD, sample = _W.METHOD, _W.sample

    @staticmethod
    def needed(data: Any) -> bool:
        return any(run.answers is None for run in data.runs) if hasattr(_W, "Model") else _W.needed(data)


class starts:
    @staticmethod
    def constants(data: Any) -> Any:
        return _S.constants(_S.usable(data.stored) if hasattr(_S, "rounds_as_meetings") else data)
