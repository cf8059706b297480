"""From fits to the rules that the engine runs, as they are or as a what-if changes them."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from doxasim.calibrate import dyad_runs, run_tables
from doxasim.errors import InputError, require_choice
from doxasim.records.dyads import ANSWERS
from doxasim.records.scale import LEVELS
from doxasim.surrogate import influence
from doxasim.surrogate.discussion import GRID
from doxasim.surrogate.rules import Discussed, Tabulated


@dataclass(frozen=True)
class WhatIf:
    """Changes to the law. Committed agents and the shares of a mix belong to the scenario."""

    symmetric: bool = False
    without: tuple[str, ...] = ()
    others: tuple[xr.DataTree, ...] = ()
    """The fits that share the population with the main one."""

    def require_fitting(self, fit: xr.DataTree) -> None:
        if any(levels(other) != levels(fit) for other in self.others):
            raise InputError(
                "Fits of debates and fits of dyads have different scales, so they cannot share a population."
            )
        for term in self.without:
            require_choice("term", term, influence.TERMS)
        if self.without and any(one.attrs["law"] != "influence" for one in (fit, *self.others)):
            raise InputError("--without needs a fit of the influence law, whose terms are separate. Try --symmetric.")


def levels(fit: xr.DataTree) -> int:
    return LEVELS if fit.attrs["law"] == "transition" else len(ANSWERS)


def protocol(fit: xr.DataTree, asked: str | None) -> str:
    own = fit.attrs["protocol"]
    asked = asked or own
    if (asked == "dyad") != (own == "dyad"):
        kind, law = ("dyads", "the transition law") if own == "dyad" else ("debates", "the kernel or influence law")
        raise InputError(f"This fit is of {kind}, and the {asked} protocol needs a fit of {law}. Leave --protocol out.")
    if asked == "mutual" != own:
        raise InputError(
            "Opponents never moved in this fit's data, so it has no law for them. Use --protocol stubborn."
        )
    return asked


def of_debates(fit: xr.DataTree, what_if: WhatIf, mutual: bool, draws: int, seed: int) -> Tabulated:
    each = [run_tables.of_fit(one, draws, seed) for one in (fit, *what_if.others)]
    tables = run_tables.mixed(each) if what_if.others else each[0]
    return Tabulated.of(run_tables.symmetric(tables) if what_if.symmetric else tables, mutual)


def of_dyads(fit: xr.DataTree, what_if: WhatIf, topic: str, framing: str, draws: int, seed: int) -> Discussed:
    each = [dyad_runs.ends(one, topic, framing, draws, seed, what_if.without) for one in (fit, *what_if.others)]
    ends = np.stack(each, axis=1)
    if what_if.symmetric:
        ends = np.sort(np.concatenate([ends, len(GRID) - 1 - ends[:, :, ::-1, ::-1]], axis=-1))
    return Discussed(ends)
