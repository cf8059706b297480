"""Rules of the classical laws with given parameters, to run in the engine without a fit."""

import numpy as np

from doxasim.laws import table
from doxasim.scales.grid import Grid
from doxasim.surrogate.rules import from_behaviour


def rule(update, protocol, scale, draws, frozen=False, **given):
    """`update` is a rule in `laws.classical`, such as `voter`."""
    law, grid = table.named(update.__name__.replace("_", "-")), Grid(scale)
    given = {"rate": 1, "partner_rate": 1, "noise": 0} | given
    params = {name: np.full(draws, given[name], np.float32) for name in law.parameters(protocol)}
    return from_behaviour(law.form(protocol, grid), params, protocol, grid, frozen)
