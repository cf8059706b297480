"""Rules of known laws, and a way to run any rule on the general path."""

from unittest import mock

import numpy as np

from doxasim.laws.transition.dynamics import Stepping
from doxasim.scales.grid import Grid
from doxasim.surrogate import paths
from doxasim.surrogate.rules import Rule

MEDDLING = {
    "committed": 0.1,
    "events": ["sweep=1 broadcast=0.2 opinion=0", "sweep=2 release=0.5", "sweep=3 commit=0.05 opinion=0 on=hubs"],
    "committed_opinion": 0,
}


def classical(like, name, **shares):
    """A classical law with these parameters, on the protocol and scale of a fit."""
    tree, ones = like.copy(), like["posterior"].to_dataset()[[]].assign_coords(chain=[0], draw=[0])
    known = {"rate": 0.7, "partner_rate": 0.4, "noise": 0.05} | shares
    tree["posterior"] = ones.assign({key: (("chain", "draw"), [[value]]) for key, value in known.items()})
    for group in {"sample_stats", "summary", "constant_data"} & set(tree.children):
        del tree[group]
    tree.attrs["law"] = name
    return tree


def stepping(tables, protocol, scale, draws, frozen=False):
    """The rule of a population that follows these tables of outcomes, the same in every draw."""
    by_class = [table.reshape(-1, *table.shape[-3:]).astype(np.float32) for table in tables]
    params = tuple(np.broadcast_to(table, (draws, *table.shape)) for table in by_class)
    return Rule(params, tuple(Stepping(scale, len(table) > 1) for table in by_class), protocol, Grid(scale), frozen)


def on_general_path():
    """Find no table for any rule, so that JAX asks the behaviours for each answer."""
    return mock.patch.object(paths, "_layout", return_value=None)
