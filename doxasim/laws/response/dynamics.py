"""From a fit of the response law to the habits of a society's personas on its topic."""

import json
import math
import zlib

import numpy as np
import pandas as pd

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.personas import Cast
from doxasim.errors import require_memory
from doxasim.laws.response import factors, terms
from doxasim.laws.response.factors import RUN, TOPIC


def responds(fit: Fit) -> terms.Responds:
    shown = fit.tree.attrs.get("answers_shown")
    return terms.Responds(fit.scale, None if shown is None else int(shown))


def params(fit: Fit, draws: Draws, cast: Cast) -> terms.Params:
    """The run, and any level that the fit has not seen, gets an effect from its factor's prior in each draw."""
    drawn, constants, habit_of = fit.draws(draws.number, draws.seed), fit.constants, terms.habit_of(fit.scale)
    agents = cast.personas.assign(**{TOPIC: cast.topic, RUN: str(draws.run)})
    # Societies with about as many personas then share their compiled code.
    places = 2 ** math.ceil(math.log2(len(agents)))
    require_memory(f"Drawing habits for {len(agents):,} personas", 12 * draws.number * places * len(habit_of))
    habits = np.repeat(drawn["usual"][:, None, : len(habit_of)], places, axis=1)
    known = cast.topic in constants["topic"].values
    lean = factors.opening_lean(constants["opening"].sel(topic=cast.topic).values if known else cast.opening)
    habits[..., : len(lean)] += drawn["follows_opening"][:, None, None] * lean

    fitted = pd.Index(fit.posterior["level"].values)
    for factor, spread in zip(constants["factor"].values, constants["spread"].values, strict=True):
        which, levels = pd.factorize(factors.levels(agents, tuple(json.loads(factor))))
        effects = np.zeros((draws.number, len(levels), len(habit_of)), np.float32)
        for index, (level, place) in enumerate(zip(levels, fitted.get_indexer(levels), strict=True)):
            if place >= 0:
                effects[:, index] = drawn["effects"][:, place]
            elif level:
                rng = np.random.default_rng([draws.seed, zlib.crc32(level.encode())])
                effects[:, index] = spread[habit_of] * rng.standard_normal((draws.number, len(habit_of)))
        habits[:, : len(agents)] += effects[:, which]
    return terms.Params(habits.astype(np.float32), drawn["usual"][:, len(habit_of) :].astype(np.float32))
