"""A classical law, as the rest of the package uses it. It is fitted and run as a user's own law would be."""

from collections.abc import Mapping
from functools import cache

import jax.numpy as jnp
import numpy as np
import xarray as xr
from jax import Array

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws, Law
from doxasim.calibrate.personas import NOBODY, Cast
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.laws.classical import bounded_confidence, degroot, friedkin_johnsen, majority, voter
from doxasim.laws.classical.textbook import Seen, Textbook
from doxasim.laws.own import fitting
from doxasim.laws.own.definition import AgentLaw
from doxasim.laws.own.dynamics import OwnBehaviour
from doxasim.protocols import DYAD, Protocol
from doxasim.records import files, units
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import Scale
from doxasim.surrogate.behaviour import Situation, Tree
from doxasim.surrogate.readings import Averaging

_FLAT = "Beta(1, 1)"
_RATES = {"rate": _FLAT, "partner_rate": _FLAT, "noise": "Beta(0.5, 5)"}
_TINY = 1e-30


class Classical(Law):
    kinds = tuple(kind for kind in units.KINDS if kind != DYAD.kind)
    lands_alone = True

    def __init__(self, textbook: Textbook) -> None:
        self.name, self._textbook = textbook.name, textbook
        self.default_priors = _RATES | dict.fromkeys(textbook.shares, _FLAT)
        self.shares = tuple(self.default_priors)

    def fit(self, data: Experiment, recipe: Recipe) -> xr.DataTree:
        scale = files.scale_of(data.stored)
        if self._textbook.averages and not scale.ordered:
            raise InputError(f"The {self.name} law averages opinions, and the choices {scale} have no order.")
        law = definition(self._textbook, units.protocol_of(data.stored), scale)
        # A law that suits the data badly has several modes, and a rival must be judged by its best.
        return fitting.fit(law, data.stored, recipe, seek_mode=True)

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[OwnBehaviour, Tree]:
        drawn = fit.draws(draws.number, draws.seed)
        params = {name: drawn[name].astype(np.float32) for name in self.default_priors if name in drawn}
        return OwnBehaviour(definition(self._textbook, fit.protocol, fit.scale), fit.protocol, fit.grid), params

    def offers_reading(self, fit: Fit) -> bool:
        return True

    def reading_table(self, fit: Fit, draws: Draws, cast: Cast) -> Averaging:
        drawn, lacking = fit.draws(draws.number, draws.seed), {"weight": 1, "confidence": 1, "anchor": 0}
        shares = [drawn["rate"], drawn["noise"]]
        shares += [drawn.get(name, np.full(draws.number, neutral)) for name, neutral in lacking.items()]
        return Averaging(np.full(draws.number, self._textbook.form), np.column_stack(shares).astype(np.float32))


class _BuiltIn(AgentLaw):
    def __post_init__(self) -> None:
        """It stays out of the list of users' laws, which may use its name."""


@cache
def definition(textbook: Textbook, protocol: Protocol, scale: Scale) -> AgentLaw:
    """With the chance `noise` an agent takes any opinion. Otherwise it updates with the chance `rate`, or stays."""
    has_partner_rate = protocol.moves_others and not protocol.is_game
    names = ["rate", *["partner_rate"] * has_partner_rate, "noise", *textbook.shares]

    def chances(params: Mapping[str, Array], role: str, own: Array, first: Array, heard: Array) -> Array:
        seen = Seen(own - scale.low, first - scale.low, heard / jnp.maximum(heard.sum(), 1e-6))
        rate = params["partner_rate" if has_partner_rate and role != protocol.roles[0] else "rate"] * (heard.sum() > 0)
        meant = rate * textbook.update(params, seen) + (1 - rate) * seen.rounded(seen.own)
        return (1 - params["noise"]) * meant + params["noise"] / scale.size + _TINY

    def logits(params: Mapping[str, Array], view: Situation) -> Array:
        return jnp.log(chances(params, view.role, view.own, view.state if textbook.anchored else view.own, view.heard))

    def logits_in_game(params: Mapping[str, Array], view: Situation) -> Array:
        """A player holds what it said last, and hears what it heard last. Without a past it says anything."""
        said, first, heard = view.state
        return jnp.log(chances(params, view.role, said, first, (view.options == heard) * 1.0)) * (said >= scale.low)

    def remember_game(view: Situation, after: Array) -> Tree:
        first = view.state[1]
        return after, jnp.where(first < scale.low, after, first), view.others[0]

    priors = {name: _RATES.get(name, _FLAT) for name in names}
    if protocol.is_game:
        return _BuiltIn(textbook.name, priors, logits_in_game, lambda opinion: (opinion,) * 3, remember_game)
    return _BuiltIn(textbook.name, priors, logits, (lambda opinion: opinion) if textbook.anchored else None)


LAWS = [Classical(module.LAW) for module in (voter, majority, bounded_confidence, degroot, friedkin_johnsen)]
