"""A typed view of a stored fit."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim import protocols
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import chance, files, identity
from doxasim.records.experiments import Experiment
from doxasim.records.identity import Trace
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale

if TYPE_CHECKING:
    from doxasim.calibrate.law import Law


@dataclass(frozen=True)
class Fit:
    """A stored tree with the law that runs it. `laws.table.open_fit` makes one from a file or a tree."""

    tree: xr.DataTree
    law: "Law"

    @cached_property
    def scale(self) -> Scale:
        return files.scale_of(self.tree)

    @cached_property
    def protocol(self) -> Protocol:
        return protocols.from_result(self.tree)

    @property
    def chance(self) -> str:
        """Whether the randomness of the fitted runs' answers was fresh or frozen."""
        return chance.from_conditions(self.tree.attrs)

    @property
    def grid(self) -> Grid:
        return self.protocol.grid(self.scale)

    @property
    def identity(self) -> str:
        """The hash that ties validations and forecasts to this fit."""
        return self.tree.attrs["identity"]

    @property
    def rewires(self) -> bool:
        """Whether ties changed in the fitted runs, so that the fit has a posterior of how ties change."""
        return "keeper" in self.tree.attrs

    @property
    def account(self) -> dict[str, Any]:
        """An account of how the fit was made, in plain values, for the methods of a paper."""
        attrs = self.tree.attrs
        variant = attrs.get("variant")
        told = "source", "law_source", "inference", "approximation", "diagnosis"
        return {key: attrs[key] for key in told if key in attrs} | {
            "law": self.law.name if variant is None or variant in self.law.variants else variant,
            "unit": self.data.unit,
            "units": len(self.data),
            "has_chains": "sample_stats" in self.tree.children and "approximation" not in attrs,
            "split_by": self.split_by,
            "laws": len(self.parts) or 1,
        }

    @property
    def settings(self) -> dict[str, Any]:
        return files.get(self.tree, "settings")

    @property
    def notices(self) -> list[Notice]:
        return files.notices_of(self.tree)

    @property
    def posterior(self) -> xr.Dataset:
        """The posterior draws, by (chain, draw, ...)."""
        return self.tree["posterior"].to_dataset()

    @property
    def parameters(self) -> pd.DataFrame:
        """A table of each scalar parameter's posterior mean, 94% HDI, effective sample size and R-hat."""
        return self.tree["summary"].to_dataset().to_dataframe()

    @property
    def constants(self) -> xr.Dataset:
        """The arrays that the law keeps from its data unfitted, such as counts of moves or first opinions."""
        return self.tree["constant_data"].to_dataset()

    @property
    def training(self) -> xr.Dataset:
        """The stored form of `data`."""
        return self.tree["training"].to_dataset()

    @cached_property
    def data(self) -> Experiment:
        """The runs that were fitted, each with its conditions and shares."""
        return Experiment.kept_by_fit(self.training, self.protocol)

    @property
    def known(self) -> list[Trace]:
        """The identities of the runs that were fitted, here or in a fit it started from, or were held out."""
        known = identity.traces(self.data)
        if "other_units" in self.tree.children:
            known += identity.from_dataset(self.tree["other_units"].to_dataset())
        return known

    def has_seen(self, data: Experiment) -> tuple[NDArray, list[Notice]]:
        """Mark the runs of `data` that were fitted, with notices about those that only resemble fitted runs."""
        seen, notices = identity.recognise(self.known, data)
        return seen | identity.overlapping(self.data, data), notices

    @property
    def validations(self) -> list[xr.Dataset]:
        """The validations that are stored within the fit, as they are in a ready fit."""
        return [self.tree["validation"].to_dataset()] if "validation" in self.tree.children else []

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """The conditions of each fitted unit that could change a law, as text."""
        return self.data.law_conditions

    @cached_property
    def parts(self) -> list["Fit"]:
        """The separate fits for the values of `split_by`. This fit's own posterior pools all the data."""
        nested = [node for node in self.tree.descendants if node.attrs.get("kind") == "fit"]
        return [Fit(node, self.law) for node in sorted(nested, key=lambda node: int(str(node.name)))]

    @property
    def split_by(self) -> list[str]:
        """The conditions whose values have laws of their own."""
        return files.get(self.tree, "split_by", [])

    @property
    def size(self) -> int:
        """The number of posterior draws."""
        return self.posterior.sizes["chain"] * self.posterior.sizes["draw"]

    def order(self, seed: int) -> NDArray:
        """Return the order in which `draws` takes the posterior's draws, with its chains end to end."""
        return np.random.default_rng(seed).permutation(self.size)

    def draws(self, number: int, seed: int) -> dict[str, NDArray]:
        """Return `number` posterior draws of each variable, in a seeded order that repeats once all are used."""
        posterior = self.posterior
        picked = np.resize(self.order(seed), number)
        chain, draw = np.divmod(picked, posterior.sizes["draw"])
        return {str(name): values.values[chain, draw] for name, values in posterior.data_vars.items()}
