"""Rules of known laws, and a way to run any rule on the general path."""

from unittest import mock

import numpy as np

from doxasim.laws.transition.dynamics import Stepping
from doxasim.scales.grid import Grid
from doxasim.surrogate import paths
from doxasim.surrogate.rules import Rule


def stepping(tables, protocol, scale, draws, frozen=False):
    """The rule of a population that follows these tables of outcomes, the same in every draw."""
    by_class = [table.reshape(-1, *table.shape[-3:]).astype(np.float32) for table in tables]
    params = tuple(np.broadcast_to(table, (draws, *table.shape)) for table in by_class)
    return Rule(params, tuple(Stepping(scale, len(table) > 1) for table in by_class), protocol, Grid(scale), frozen)


def on_general_path():
    """Find no table for any rule, so that JAX asks the behaviours for each answer."""
    return mock.patch.object(paths, "_layout", return_value=None)
