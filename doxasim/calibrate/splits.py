"""Chooses what is held out: whole runs or discussions, their later sweeps, or some of their agents."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.errors import InputError, require_choice, require_count
from doxasim.records import conditions
from doxasim.records.dyads import LEVEL_KEYS
from doxasim.records.experiments import Experiment, Run

Mask = NDArray[np.bool_]
_START = ("start", "minority", "reverse", *LEVEL_KEYS)


@dataclass(frozen=True)
class Split:
    """Which of the data are fitted, and which are held out for `validate`.

    Args:
        where: Keep only the units with these conditions, such as {"model": "llama", "homophily": [0, 0.5]}.
        holdout: The share of units to leave out of the fit. It takes the last repeats of each condition, or random
            units where no condition is repeated.
        holdout_where: In place of `holdout`, leave out the units with these conditions.
        holdout_after: For few runs: fit each run up to this sweep or round, so that `validate` forecasts the rest.
        holdout_agents: Or leave out the answers of this share of each run's agents. That is no clean hold-out, since
            `validate` then scores the runs that the fitted agents took part in.
        only: Fit only the "probes", which were asked outside any society, and hold out all whole runs. Or fit only
            those "runs", whether they list their answers or only their shares.
    """

    where: Mapping[str, Any] = field(default_factory=dict)
    holdout: float | None = None
    holdout_where: Mapping[str, Any] = field(default_factory=dict)
    holdout_after: int | None = None
    holdout_agents: float | None = None
    only: str | None = None

    def __post_init__(self) -> None:
        if self.only is not None:
            require_choice("part of the data", self.only, ("probes", "runs"))
        shares = {"--holdout": self.holdout, "--holdout-agents": self.holdout_agents}
        if sum(one is not None for one in (*shares.values(), self.holdout_after, self.holdout_where or None)) > 1:
            raise InputError("Give only one of --holdout, --holdout-where, --holdout-after and --holdout-agents.")
        for option, share in shares.items():
            if share is not None and not 0 < share < 1:
                raise InputError(f"{option} must lie between 0 and 1, not {share}.")
        if self.holdout_after is not None:
            object.__setattr__(self, "holdout_after", require_count("--holdout-after", self.holdout_after))

    @classmethod
    def within_runs_of(cls, fit: Fit) -> Self:
        """Return the hold-out of later sweeps or of agents that a fit was made with."""
        return cls(holdout_after=fit.settings.get("holdout_after"), holdout_agents=fit.settings.get("holdout_agents"))

    @property
    def holds_out(self) -> bool:
        return bool(self.holdout or self.holdout_where or self.only == "probes") or self.within_runs

    @property
    def within_runs(self) -> bool:
        """Whether it holds out a part of each run, in place of whole runs."""
        return bool(self.holdout_after or self.holdout_agents)

    def settings(self) -> dict[str, Any]:
        """Return the options that a fit records."""
        keys = "holdout", "holdout_where", *(("holdout_after", "holdout_agents") if self.within_runs else ())
        keys += ("only",) * bool(self.only)
        return {key: getattr(self, key) for key in keys}

    def in_words(self) -> str:
        """Describe what a validation scores, if the hold-out is within runs."""
        if self.holdout_after:
            return f"the sweeps after {self.holdout_after:,} of the fitted runs"
        share = f"{self.holdout_agents:.0%}"
        return f"the fitted runs, with {share} of their agents left out of the fit; no clean hold-out"

    def held_out(self, units: pd.DataFrame, seed: int) -> Mask:
        """Mark the units that are held out whole. `units` has the conditions of each."""
        asked = (units.get(conditions.SCRIPTED, pd.Series("", units.index)) == "true").to_numpy()
        mask = np.zeros(len(units), dtype=bool) if self.only is None else asked != (self.only == "probes")
        if mask.all():
            raise InputError(f"These data have no {self.only}. Drop --only.")
        if self.holdout:
            # Only whole runs can be scored, so probes stay in the fit.
            runs = ~asked | asked.all()
            mask[runs] |= _last_repeats(units[runs], self.holdout, seed)
        elif self.holdout_where:
            mask |= conditions.matching(units, self.holdout_where)
        if mask.all():
            hint = " For one long run, give --holdout-after SWEEP." if len(units) == 1 else ""
            raise InputError(f"The holdout takes all {len(units)} units and leaves nothing to fit.{hint}")
        return mask

    def training(self, data: Experiment, seed: int) -> Experiment:
        """Return the training data: all that is not held out."""
        kept = data.take(~self.held_out(data.conditions, seed))
        return kept.with_runs([self._fitted_part(run, seed) for run in kept.runs]) if self.within_runs else kept

    def _fitted_part(self, run: Run, seed: int) -> Run:
        """Cut a run off after the last fitted sweep, or mark a seeded share of its agents as held out."""
        if self.holdout_after:
            last = run.times.max(initial=0) if run.probes is None else len(run.probes.opinion) - 1
            return run.until(self.holdout_after) if last > self.holdout_after and not run.scripted else run
        if (
            not self.holdout_agents
            or run.counts
            or run.roster is None
            or run.answers is None
            or not run.answers.names_agents
        ):
            return run
        agents, rng = len(run.roster.name), np.random.default_rng([seed, int(run.pattern, 16)])
        # Rounding at random keeps the share right over many runs of few agents, such as discussions.
        held_out = rng.permutation(agents) < int(self.holdout_agents * agents + rng.random())
        return replace(run, roster=run.roster._replace(held_out=held_out)) if held_out.any() else run


def partly_fitted(fit: Fit, data: Experiment) -> Mask:
    """Mark the runs of which the fit saw only the early sweeps, or only some agents' answers."""
    seen = Split.within_runs_of(fit).training(data, fit.tree.attrs["seed"])
    return np.isin(seen.patterns, fit.data.patterns) & (seen.fingerprints != data.fingerprints)


def _last_repeats(units: pd.DataFrame, fraction: float, seed: int) -> Mask:
    """Mark the last repeats of every condition, or a seeded choice where no condition is repeated."""
    if "repeat" in units:
        repeat = pd.to_numeric(units["repeat"], errors="coerce").reset_index(drop=True)
        by_condition = repeat.groupby(_labels(units, units.columns.drop("repeat")))
        repeats = by_condition.transform("nunique")
        if (repeats > 1).any():
            wanted = np.minimum(np.maximum(np.round(fraction * repeats), 1), repeats - 1)
            return (by_condition.rank(method="dense", ascending=False) <= wanted).to_numpy()
    return np.random.default_rng(seed).permutation(len(units)) < max(1, round(fraction * len(units)))


def folds(units: pd.DataFrame, by: str) -> dict[str, Mask]:
    """Return the groups that cross-validation leaves out in turn."""
    require_choice("grouping", by, dict.fromkeys(["run", "start", *units.columns]))
    keys = [key for key in _START if key in units] if by == "start" else [by]
    labels = units.index.to_numpy() if by == "run" else _labels(units, keys)
    groups = {label: labels == label for label in pd.unique(labels)}
    if len(groups) < 2:
        raise InputError(f"The data have only one {by}, so nothing can be left out by it.")
    return groups


def fifths(units: pd.DataFrame, seed: int) -> dict[str, Mask]:
    """Return five folds, for units too many to leave out singly: by repeat, or seeded where there are no repeats."""
    repeated = "repeat" in units and units["repeat"].nunique() > 1
    number = pd.factorize(units["repeat"])[0] if repeated else np.random.default_rng(seed).permutation(len(units))
    return {f"fold {fold + 1}": number % 5 == fold for fold in np.unique(number % 5)}


def _labels(units: pd.DataFrame, keys: list[str] | pd.Index) -> NDArray:
    """Describe each unit's values of these conditions in one text, by which units can be grouped."""
    return np.array([conditions.describe(row) for row in units[keys].to_dict("records")] or [""] * len(units))
