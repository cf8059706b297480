"""The response law, and how its fit gives habits to the personas of a society."""

import json
import math
import zlib

import numpy as np
import pandas as pd
import xarray as xr

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import require_memory
from doxasim.laws.response import departures, factors, fitting, terms
from doxasim.laws.response.factors import RUN, TOPIC
from doxasim.notices import Notice
from doxasim.records import conditions
from doxasim.records.experiments import Experiment
from doxasim.surrogate.behaviour import Behaviour, Tree


class Response(Law):
    """A hierarchical multinomial logit of answers, whose coefficients differ by topic, trait and run."""

    name = "response"
    modelled = ("topic",)

    def __init__(self, *why_chosen: Notice) -> None:
        self._why_chosen = list(why_chosen)

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        return fitting.fit(data, recipe, self._why_chosen)

    def topics(self, fit: Fit) -> list[str]:
        return fit.posterior["topic"].values.tolist()

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        """Sum each persona's coefficients. The run, and any unseen topic or trait, draws its effect from a prior."""
        shown, aware = fit.tree.attrs.get("answers_shown"), bool(fit.tree.attrs.get("sees_neighbourhood"))
        responds = terms.Responds(fit.protocol, fit.grid, None if shown is None else int(shown), aware)
        drawn, constants, habit_of = fit.draws(draws.number, draws.seed), fit.constants, responds.habit_of
        topics = self.topics(fit)
        topic = "" if cast.topic == conditions.UNSTATED and cast.topic not in topics else cast.topic
        agents = cast.personas.assign(**{TOPIC: topic, RUN: str(draws.run)})
        # Societies with about as many personas then share their compiled code.
        places = 2 ** math.ceil(math.log2(len(agents)))
        require_memory(f"Drawing habits for {len(agents):,} personas", 12 * draws.number * places * len(habit_of))
        habits = np.repeat(drawn["usual"][:, None, : len(habit_of)], places, axis=1)
        lean = factors.opening_lean(
            constants["opening"].values[topics.index(topic)] if topic in topics else cast.opening
        )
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
            if json.loads(factor) == [RUN] and "run_spread" in drawn:
                effects *= drawn["run_spread"][:, None, None]
            habits[:, : len(agents)] += effects[:, which]
        params = terms.Params(habits.astype(np.float32), drawn["usual"][:, len(habit_of) :].astype(np.float32))
        if "most_neighbours" not in fit.tree.attrs:
            return responds, params
        return departures.around(responds, params, fit, draws, agents)
