"""Rules of the classical laws with given parameters, to run in the engine without a fit."""

import numpy as np

from doxasim.laws.classical.law import definition
from doxasim.laws.own.dynamics import OwnBehaviour
from doxasim.scales.grid import Grid
from doxasim.surrogate.rules import General, Reading


def rule(module, protocol, scale, draws, frozen=False, reading=None, **given):
    law = definition(module.LAW, protocol, scale)
    given = {"rate": 1, "partner_rate": 1, "noise": 0} | given
    params = {name: np.full(draws, given[name], np.float32) for name in law.priors}
    fields = (params,), (OwnBehaviour(law, protocol, Grid(scale)),), protocol, Grid(scale), frozen
    return Reading(*fields, **(reading or {})) if protocol.reads else General(*fields)
