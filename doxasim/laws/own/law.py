"""A user's `AgentLaw`, as the rest of the package uses it."""

from collections.abc import Mapping
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import whole_runs
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.personas import CONDITION, NO_VALUE, NOBODY, Cast, Vocabulary
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError
from doxasim.importers import tables
from doxasim.laws import situations
from doxasim.laws.own.definition import DEFINED, AgentLaw
from doxasim.laws.own.dynamics import Columns, OwnBehaviour
from doxasim.laws.parametric import Parametric
from doxasim.notices import Notice
from doxasim.protocols import Protocol
from doxasim.records import conditions, files
from doxasim.records.answers import Answers
from doxasim.records.experiments import Experiment, Roster, Run
from doxasim.scales.grid import Grid
from doxasim.society.traits import Traits
from doxasim.surrogate.behaviour import Behaviour, Tree

# A *signature* is so many sums over the chances of random meetings. One that names no sizes has a meeting for each.
_SUMS, _SIGNED_MEETINGS, _SIGNED_GROUPS = 48, 8192, 128
_LEAST_SIZES = {"meetings": _SUMS, "groups": 8, "tolerance": 1e-3}


class Own(Parametric):
    """Wraps a user's `AgentLaw`. Its fits are stored as the law `own`, with the user's name for it as the variant.

    Without its `definition`, a fit can be reported but not run.
    """

    name = "own"

    def __init__(self, definition: AgentLaw | None) -> None:
        self.definition = definition
        self.default_priors = definition.priors if definition else {}

    def variant(self, recipe: Recipe) -> str:
        assert self.definition is not None
        return self.definition.name

    def require_suits(self, protocol: Protocol) -> None:
        law = self.definition
        if law is not None and isinstance(law.protocol, Protocol) and law.protocol != protocol:
            raise InputError(
                f"The law {law.name} is for the {law.protocol.name} protocol, not the {protocol.name} protocol."
            )

    def form(self, protocol: Protocol, grid: Grid, columns: Columns = ()) -> OwnBehaviour:
        assert self.definition is not None
        return OwnBehaviour(self.definition, protocol, columns)

    def fit_form(self, data: Experiment, recipe: Recipe, notices: list[Notice]) -> xr.DataTree:
        replayed, grid = whole_runs.needed(data), data.protocol.grid(data.scale)
        self.require_suits(data.protocol)
        agents = situations.agents_in(data.runs)
        usual = {str(name): _usual_value(str(name), texts) for name, texts in agents.items()}
        trial = self.form(data.protocol, grid, _columns(agents[:1], usual))
        usual = {name: usual[name] for name in trial.columns_read(jnp.asarray(grid.values))}
        notices = notices + _unmatched_texts(trial, agents)
        if replayed and (varying := [name for name in usual if agents[name].nunique() > 1]):
            raise InputError(
                f"These runs list no single answers, so a law that reads {varying[0].removeprefix(CONDITION)} takes "
                "one value of it at a time. Choose one with --where."
            )
        if trial.law.remember and not replayed and (slips := situations.slips_of_order(data)):
            raise InputError(
                f"The law {trial.law.name} remembers, so each sweep's rows must be in the order in which they "
                f"happened. But {slips:,} times an agent comes with another opinion than it last left with."
            )
        cast = Traits.from_table(agents[list(usual)])
        behaviour = self.form(data.protocol, grid, _columns(cast.personas, usual))
        tree = self.sample(behaviour, data, recipe, notices, cast.rows)

        traits = [name for name in usual if not name.startswith(CONDITION)]
        uncut: dict[str, list[float]] = {name: [] for name in traits if not isinstance(usual[name], str)}
        Vocabulary(Traits.from_table(agents[traits]), uncut).store(tree)
        some = cast.personas.sample(_SIGNED_GROUPS * data.protocol.seats, replace=True, random_state=0)
        params = {name: float(Fit(tree, self).posterior[name][0, 0]) for name in self.default_priors}
        signature: dict[str, Any] = {"params": params, "columns": _columns(some, usual)}
        signature |= {"meetings": _SIGNED_MEETINGS, "groups": _SIGNED_GROUPS, "tolerance": 2e-5}
        files.put(tree, "signature", signature | {"chances": self._signed(Fit(tree, self), signature)})
        files.put(tree, "usual_values", usual)
        self.modelled = _conditions_read(tree)
        return tree

    @classmethod
    def from_fit(cls, tree: xr.DataTree) -> Self:
        """Return the law that is defined under the fit's name, if it gives the chances that the fitted one gave."""
        law = cls(DEFINED.get(tree.attrs["variant"]))
        fit, signature = Fit(tree, law), _LEAST_SIZES | files.get(tree, "signature")
        try:
            law.require_suits(fit.protocol)
            same = set(law.default_priors) == set(signature["params"]) and np.allclose(
                law._signed(fit, signature), np.nan_to_num(signature["chances"]), signature["tolerance"], atol=1e-20
            )
        except InputError:
            same = False
        law = law if same else cls(None)
        law.modelled = _conditions_read(tree)
        return law

    def behaviour(self, fit: Fit, draws: Draws, cast: Cast = NOBODY) -> tuple[Behaviour, Tree]:
        if self.definition is None:
            name = fit.tree.attrs["variant"]
            cause = "Stored code is never run" + (f", and here are only {', '.join(DEFINED)}" if DEFINED else "")
            if name in DEFINED:
                cause = "The law of that name here behaves differently"
            raise InputError(
                f"This fit is of your own law {name}. {cause}: name the law that was fitted with --law FILE.py:NAME, "
                "or define it in the program that uses the fit. The fit's report shows its code."
            )
        agents = cast.personas.assign(**{CONDITION + key: value for key, value in cast.conditions.items()})
        columns = _columns(agents, files.get(fit.tree, "usual_values", {}))
        return self.form(fit.protocol, fit.grid, columns), super().behaviour(fit, draws)[1]

    def _signed(self, fit: Fit, signature: Mapping[str, Any]) -> NDArray:
        """Return summed chances of fixed test meetings, which tell this law from another of the same name."""
        protocol, grid, roles = fit.protocol, fit.grid, len(fit.protocol.roles)
        rng, meeting = np.random.default_rng(0), np.arange(signature["meetings"])
        before, after = rng.integers(grid.size, size=(2, len(meeting), roles))
        agent = np.arange(before.size).reshape(before.shape) % (signature["groups"] * roles)
        crowds = rng.poisson(rng.exponential(size=(len(meeting), grid.size))) * (meeting >= _SUMS)[:, None]
        seated = (field[:, : protocol.seats] for field in (agent, before, after))
        answers = Answers.listed(agent[:, 0], *seated)._replace(heard=np.eye(grid.size)[before[:, 1]] + crowds)
        run = Run("", protocol, fit.scale, {}, answers=answers, roster=Roster.numbered(np.unique(agent) * 0))
        columns = tuple((name, tuple(values)) for name, values in signature.get("columns", ()))
        behaviour = self.form(protocol, grid, columns)
        found = situations.from_runs(behaviour, [run], np.unique(agent) * protocol.seats // roles)
        logs = np.asarray(found.log_chances(behaviour, signature["params"]))[np.arange(len(found.answer)), found.answer]
        return np.bincount(meeting % _SUMS, np.nan_to_num(np.exp(np.bincount(found.meeting, logs))))


def _unmatched_texts(traced: OwnBehaviour, agents: pd.DataFrame) -> list[Notice]:
    """Tell of each text that the law compares with and no agent has. Refuse one that is another spelling of theirs."""
    notices = []
    for column, text in sorted(traced.compared):
        if text not in (values := sorted(set(agents[column]))):
            name = column.removeprefix(CONDITION)
            fault = f"The law {traced.law.name} looks for {name}={text}, and the data have only {', '.join(values)}."
            if text.strip().casefold() in map(str.casefold, values):
                raise InputError(f"{fault} Spell it as they do.")
            notices.append(Notice("unmatched-text", f"{fault} What depends on it stays at its prior."))
    return notices


def _usual_value(name: str, texts: pd.Series) -> float | str:
    """Return what stands in where a trait or condition is not given: its mean, a condition's commonest text, or ""."""
    given = texts[~texts.isin(NO_VALUE)]
    numbers, is_condition = tables.as_numbers(given), name.startswith(CONDITION)
    if len(given) and np.isfinite(numbers).all() and not (is_condition and conditions.is_name(name[1:])):
        return float(numbers.mean())
    return texts.mode()[0] if is_condition else ""


def _columns(agents: pd.DataFrame, usual: Mapping[str, float | str]) -> Columns:
    """Return the agents' values of each trait or condition in `usual`, which also fills in missing values."""
    columns = []
    for name, value in usual.items():
        texts = agents.get(name, pd.Series(str(value), agents.index))
        columns.append((name, tuple(texts if isinstance(value, str) else tables.as_numbers(texts).fillna(value))))
    return tuple(columns)


def _conditions_read(tree: xr.DataTree) -> tuple[str, ...]:
    """Return the names of the conditions that the fitted law's functions look up."""
    return tuple(name[1:] for name in files.get(tree, "usual_values", {}) if name.startswith(CONDITION))
