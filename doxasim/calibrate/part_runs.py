"""Holding out a part of each run, for labs that have few: its later sweeps, or some of its agents."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.errors import InputError, require_count
from doxasim.records import run_datasets, selections, societies, units
from doxasim.records.experiments import Experiment
from doxasim.records.runs import SocietyRun


@dataclass(frozen=True)
class Part:
    after: int | None = None
    """The last sweep that is fitted."""
    agents: float | None = None
    """The share of each run's agents whose answers are not fitted. The others still hear them."""
    seed: int = 0

    def __post_init__(self) -> None:
        if self.after is not None:
            object.__setattr__(self, "after", require_count("--holdout-after", self.after))
        if self.agents is not None and not 0 < self.agents < 1:
            raise InputError(f"--holdout-agents must lie between 0 and 1, not {self.agents}.")

    @classmethod
    def of_settings(cls, settings: Mapping[str, Any], seed: int) -> Self:
        return cls(settings.get("holdout_after"), settings.get("holdout_agents"), seed)

    def __bool__(self) -> bool:
        return self.after is not None or self.agents is not None

    def settings(self) -> dict[str, Any]:
        return {"holdout_after": self.after, "holdout_agents": self.agents} if self else {}

    def in_words(self) -> str:
        if self.after is not None:
            return f"the sweeps after {self.after:,} of the fitted runs"
        return f"the fitted runs, with {self.agents:.0%} of their agents left out of the fit; no clean hold-out"

    def require_possible(self, data: xr.Dataset) -> None:
        protocol = units.protocol_of(data)
        if not protocol.reads:
            raise InputError(
                f"--holdout-after and --holdout-agents are for the view protocol, and these data are of the "
                f"{protocol.name} protocol. Hold out whole runs, with --holdout or --holdout-where."
            )
        if self.after is not None and self.after >= data.sizes["sweep"] - 1:
            raise InputError(
                f"--holdout-after {self.after} holds out nothing: the last sweep is {data.sizes['sweep'] - 1}."
            )

    def fitted(self, data: xr.Dataset) -> xr.Dataset:
        """The data as the fit may see them."""
        part = run_datasets.to_dataset([self._of_run(run) for run in run_datasets.societies_in(data)])
        return selections.with_extent(part.assign_attrs(data.attrs | part.attrs))

    def _of_run(self, run: SocietyRun) -> SocietyRun:
        tables = run.tables
        if self.after is None:
            assert self.agents is not None
            kept = int(np.clip(round((1 - self.agents) * tables.agents), 1, tables.agents - 1))
            fitted = np.random.default_rng([self.seed, int(run.pattern, 16)]).permutation(tables.agents) < kept
            return replace(run, tables=replace(tables, person={**tables.person, societies.FITTED: fitted * 1}))
        tie, held = (self._early(table) for table in (tables.tie, tables.held))
        return replace(run, shares=run.shares[: self.after + 1], tables=replace(tables, tie=tie, held=held))

    def _early(self, table: societies.Table | None) -> societies.Table | None:
        if table is None or not (early := table["sweep"] <= self.after).any():
            return None
        return {name: column[early] for name, column in table.items()}


def partly_fitted(fit: Fit, data: Experiment) -> NDArray:
    """Mark the runs of which the fit saw only the early sweeps, or only some agents' answers."""
    part = Part.of_settings(fit.settings, fit.tree.attrs["seed"])
    if not part:
        return np.zeros(len(data), dtype=bool)
    seen = part.fitted(data.stored)["fingerprint"].values
    return np.isin(seen, fit.training["fingerprint"].values) & (seen != data.stored["fingerprint"].values)
