"""A user's functions as a behaviour, with the traits and conditions that they read."""

from collections import UserDict
from dataclasses import dataclass, field
from functools import partial
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from doxasim.calibrate.personas import CONDITION
from doxasim.errors import InputError, require_choice
from doxasim.laws.own.definition import AgentLaw
from doxasim.protocols import Protocol
from doxasim.records import conditions
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree

Columns = tuple[tuple[str, tuple], ...]
"""The name of each trait or marked condition, with its number or text for each persona."""


@dataclass(frozen=True)
class OwnBehaviour(Behaviour):
    """A behaviour that calls the functions of a user's `AgentLaw`, and checks the shapes that they return."""

    law: AgentLaw
    protocol: Protocol
    columns: Columns = ()
    read: set[str] = field(default_factory=set, compare=False, repr=False)
    """The columns that the user's functions have looked up so far."""
    compared: set[tuple[str, str]] = field(default_factory=set, compare=False, repr=False)
    """Each column with each text that they have compared it with."""

    def predict(self, params: Tree, view: Situation) -> Array:
        try:
            logits = jnp.asarray(self.law.logits(params, self._shown(view)), dtype=float)
        except IndexError as error:
            raise InputError(
                f"The law {self.law.name} fails with “{error}”. Under the {self.protocol.name} protocol `view.others` "
                f"has {len(view.others)} entries, and `view.heard` counts those that are heard at each opinion."
            ) from error
        if logits.shape != view.options.shape:
            raise InputError(
                f"`logits` of the law {self.law.name} must give one number for each of the {len(view.options)} "
                f"`view.options`, and gives the shape {logits.shape}."
            )
        return logits

    def start(self, opinion: Array, options: Array) -> Tree:
        """Return the first state. One that starts as a whole number and later holds fractions is made a float."""
        state = () if self.law.start is None else jax.tree.map(jnp.asarray, self.law.start(opinion))
        if self.law.remember is None:
            return state
        for view in self._among_equals(opinion, options):
            later = self.law.remember(self._shown(view._replace(state=state)), opinion)
            if jax.tree.map(jnp.shape, later) != jax.tree.map(jnp.shape, state):
                raise InputError(f"`start` and `remember` of the law {self.law.name} must give states of one shape.")
            state = jax.tree.map(lambda first, then: first.astype(jnp.result_type(first, then)), state, later)
        return state

    def remember(self, view: Situation, after: Array) -> Tree:
        if self.law.remember is None:
            return view.state
        later = self.law.remember(self._shown(view), after)
        return jax.tree.map(lambda new, old: jnp.asarray(new, old.dtype), later, view.state)

    def columns_read(self, options: Array) -> list[str]:
        """Trace the user's functions in each role, and list the traits and conditions that they look up."""
        state = self.start(options[0], options)
        for view in self._among_equals(options[0], options):
            jax.eval_shape(partial(self.predict, view=view._replace(state=state)), dict.fromkeys(self.law.priors, 0.0))
        return sorted(self.read)

    def _among_equals(self, opinion: Array, options: Array) -> list[Situation]:
        """Return a dummy situation for each moving role, in which everyone holds this opinion."""
        others, heard = jnp.full(self.protocol.seats - 1, opinion), (options == opinion) * 1.0
        return [Situation(role, opinion, others, others, options, (), heard=heard) for role in self.protocol.movers]

    def _shown(self, view: Situation) -> SimpleNamespace:
        """Return the view that the user's functions get: the situation, with `traits` and `conditions` added."""
        traits, stated = (_Lookup(self, view.persona, prefix) for prefix in ("", CONDITION))
        return SimpleNamespace(**view._asdict(), traits=traits, conditions=stated)


class _Lookup(UserDict):
    """One agent's traits or conditions by name, as JAX values. It notes which of them a law reads."""

    def __init__(self, behaviour: OwnBehaviour, persona: Array | int, prefix: str) -> None:
        """Hold the conditions if `prefix` is `CONDITION`, or the traits if it is empty, to look up for `persona`."""
        own = ((name, values) for name, values in behaviour.columns if name.startswith(CONDITION) == bool(prefix))
        super().__init__({name.removeprefix(prefix): values for name, values in own})
        self._behaviour, self._persona, self._prefix = behaviour, persona, prefix

    def __getitem__(self, name: str) -> Any:
        require_choice("condition" if self._prefix else "trait", name, self.data)
        column, values = self._prefix + name, self.data[name]
        self._behaviour.read.add(column)
        if isinstance(values[0], str):
            return _Label(column, values, self._persona, self._behaviour.compared)
        return jnp.asarray(values)[self._persona]


@dataclass(eq=False)
class _Label:
    """An agent's text for a trait or a condition. JAX cannot hold text, so it can only be compared."""

    column: str
    by_persona: tuple[str, ...]
    persona: Array | int
    compared: set[tuple[str, str]]

    def __eq__(self, text: object) -> Any:
        self.compared.add((self.column, conditions.show(text)))
        return jnp.asarray([own == conditions.show(text) for own in self.by_persona])[self.persona]

    def __ne__(self, text: object) -> Any:
        return ~(self == text)
