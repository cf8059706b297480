"""A fit, as the code sees the stored tree."""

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
from doxasim.records import chance, files, identity, overlaps, units
from doxasim.records.experiments import Experiment
from doxasim.records.identity import Trace
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale

if TYPE_CHECKING:
    from doxasim.calibrate.law import Law


@dataclass(frozen=True)
class Fit:
    """`laws.table.open_fit` makes one from a file or a tree."""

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
        return chance.of(self.tree.attrs)

    @property
    def grid(self) -> Grid:
        return self.protocol.grid(self.scale)

    @property
    def identity(self) -> str:
        """What ties validations and forecasts to this fit."""
        return self.tree.attrs["identity"]

    @property
    def rewires(self) -> bool:
        """Whether ties changed in its data, so that it holds who drops whom."""
        return "keeper" in self.tree.attrs

    @property
    def account(self) -> dict[str, Any]:
        """How it was made, in plain values, for the methods of a paper."""
        attrs, training = self.tree.attrs, self.training
        variant = attrs.get("variant")
        told = {key: attrs[key] for key in ("source", "inference", "approximation", "diagnosis") if key in attrs}
        return told | {
            "law": self.law.name if variant is None or variant in self.law.variants else variant,
            "unit": "discussion" if self.protocol.has_rounds else "run",
            "units": training["fingerprint"].size,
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
        """By (chain, draw, ...)."""
        return self.tree["posterior"].to_dataset()

    @property
    def parameters(self) -> pd.DataFrame:
        """The summary of each scalar."""
        return self.tree["summary"].to_dataset().to_dataframe()

    @property
    def constants(self) -> xr.Dataset:
        """What the law took from the data as it is, where it needs any."""
        return self.tree["constant_data"].to_dataset()

    @property
    def training(self) -> xr.Dataset:
        """What the fit kept of its data."""
        return self.tree["training"].to_dataset()

    @cached_property
    def data(self) -> Experiment:
        """The runs that were fitted, each with its conditions and shares."""
        return Experiment.kept_by_fit(self.training, self.protocol)

    @property
    def known(self) -> list[Trace]:
        """Each unit that the fit saw, itself or through a fit that it started from, and each that was held out."""
        known = identity.traces(self.training)
        # Format 1 kept only the patterns of the runs of a fit that this one started from.
        known += [Trace(pattern, pattern) for pattern in files.get(self.tree, "also_fitted", [])]
        if "other_units" in self.tree.children:
            known += identity.from_dataset(self.tree["other_units"].to_dataset())
        return known

    def has_seen(self, data: Experiment | xr.Dataset) -> tuple[NDArray, list[Notice]]:
        """Which units of `data` were fitted, and what a user should know about those that only look so."""
        data = Experiment.load(data).stored
        seen, notices = identity.recognise(self.known, data)
        if "run" in data.dims:
            seen |= overlaps.with_any(self.training, data)
        return seen, notices

    @property
    def validations(self) -> list[xr.Dataset]:
        """A ready fit carries its own."""
        return [self.tree["validation"].to_dataset()] if "validation" in self.tree.children else []

    @cached_property
    def conditions(self) -> pd.DataFrame:
        """The conditions of each fitted unit that could change a law, as text."""
        return units.law_conditions(self.training.assign_attrs(kind=self.protocol.kind))

    @cached_property
    def parts(self) -> list["Fit"]:
        """The fits that it holds for the values of `split_by`. Its own posterior is then that of all data pooled."""
        nested = [node for node in self.tree.descendants if node.attrs.get("kind") == "fit"]
        return [Fit(node, self.law) for node in sorted(nested, key=lambda node: int(str(node.name)))]

    @property
    def split_by(self) -> list[str]:
        """The conditions whose values have laws of their own. In format 2 that could only be the wording."""
        return files.get(self.tree, "split_by", ["wording"] if self.parts else [])

    @property
    def size(self) -> int:
        """The number of posterior draws."""
        return self.posterior.sizes["chain"] * self.posterior.sizes["draw"]

    def order(self, seed: int) -> NDArray:
        """The order in which `draws` takes the posterior's, with its chains end to end."""
        return np.random.default_rng(seed).permutation(self.size)

    def draws(self, number: int, seed: int) -> dict[str, NDArray]:
        """Posterior draws along the first axis, without repeats while they last. Asking for more only adds to them."""
        posterior = self.posterior
        picked = np.resize(self.order(seed), number)
        chain, draw = np.divmod(picked, posterior.sizes["draw"])
        return {str(name): values.values[chain, draw] for name, values in posterior.data_vars.items()}
