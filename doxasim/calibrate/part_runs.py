"""Holds out a part of each run, for labs that have few runs: its later sweeps, or some of its agents."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.errors import InputError, require_count
from doxasim.records.experiments import Experiment, Run


@dataclass(frozen=True)
class Part:
    """Which part of each run a fit may see. One that holds nothing out is false."""

    after: int | None = None
    """The last sweep that is fitted or, in a discussion, the last round."""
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
        """Describe what a validation of such a fit scores."""
        if self.after is not None:
            return f"the sweeps after {self.after:,} of the fitted runs"
        return f"the fitted runs, with {self.agents:.0%} of their agents left out of the fit; no clean hold-out"

    def why_nothing_is_held_out(self) -> str:
        """Word the error for data that this leaves whole."""
        cause = f"--holdout-after {self.after} holds out nothing: no run lists a later sweep."
        if self.after is None:
            cause = f"--holdout-agents {self.agents} holds out nothing: the runs name too few agents, or none."
        return f"{cause} Hold out whole runs, with --holdout or --holdout-where."

    def fitted(self, data: Experiment) -> Experiment:
        """Return the data as the fit may see them."""
        return data.with_runs([self._fitted_run(run) for run in data.runs]) if self else data

    def _fitted_run(self, run: Run) -> Run:
        if self.after is not None:
            last = len(run.tallies.shares if run.probes is None else run.probes.opinion) - 1
            return run.until(self.after) if last > self.after and not run.scripted else run
        if self.agents is None or run.roster is None or run.answers is None or not run.answers.names_agents:
            return run
        agents, rng = len(run.roster.name), np.random.default_rng([self.seed, int(run.pattern, 16)])
        # Rounding at random keeps the share right over many runs of few agents, such as discussions.
        held_out = rng.permutation(agents) < int(self.agents * agents + rng.random())
        return replace(run, roster=run.roster._replace(held_out=held_out)) if held_out.any() else run


WHOLE = Part()


def partly_fitted(fit: Fit, data: Experiment) -> NDArray:
    """Mark the runs of which the fit saw only the early sweeps, or only some agents' answers."""
    seen = Part.of_settings(fit.settings, fit.tree.attrs["seed"]).fitted(data)
    return np.isin(seen.patterns, fit.data.patterns) & (seen.fingerprints != data.fingerprints)
