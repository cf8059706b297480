"""What a user writes to define a law. Importing this loads no JAX."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from doxasim import protocols
from doxasim.errors import InputError
from doxasim.protocols import Protocol

# Stored code is never run, so a stored fit finds its law again by name. The latest definition of a name counts.
DEFINED: dict[str, "AgentLaw"] = {}


@dataclass(frozen=True, eq=False)
class AgentLaw:
    """A law of your own, for any protocol and scale. Pass it to `calibrate` or `crossval` as the law.

    Its functions describe one agent, and JAX traces them: write them with `jax.numpy`, and with `jnp.where` in place
    of an `if` on an opinion. They get a *view* of the meeting, with these fields:

    - `role`: the agent's role, as text.
    - `own`: its opinion. Opinions are the scale's values; words and choices count from 0.
    - `others`: the opinions that the other agents came with, in the order of their roles.
    - `others_now`: the same, after the moves of those who have already decided.
    - `heard`: how many of the others hold each of `options`. Under the view protocol these are all the neighbours
      that the agent reads, and `others` is empty.
    - `options`: every opinion that the agent could take.
    - `state`: what the agent remembers.
    - `traits` and `conditions`: the agent's traits and its run's conditions, by name. One that holds numbers is a
      number. Compare any other with a text, as in `view.traits["temper"] == "stubborn"`.

    In a game both speak at once, so `own` and `others` are one below the scale in `logits`, and `remember` finds the
    partner's word in `others`. `start` gets that value too for an agent without a past.

    A fit keeps the law's code only for reading. Before you simulate or validate a stored fit, define the law again or
    get it by `load_law`.

    Args:
        name: What to call the law.
        priors: The prior of each parameter, such as {"pull": "Normal(0, 1)"}.
        logits: `logits(params, view)` gives the log-probability of each of `view.options`, up to a constant.
        start: `start(opinion)` gives an agent's first state: a number, an array, or a tuple or dict of them. A law
            with a state needs data that name their agents.
        remember: `remember(view, after)` gives its state after a decision. Without it, the state never changes.
        protocol: The only protocol that the law suits, or its name. By default it suits all.

    Example:
        >>> def logits(params, view):
        ...     stays = view.options == view.own
        ...     return params["stay"] * stays - params["pull"] * abs(view.options - view.others[0])
        >>> law = api.AgentLaw("follower", {"pull": "Normal(0, 1)", "stay": "Normal(0, 2)"}, logits)
        >>> fit = api.calibrate("data.nc", law)
    """

    name: str
    priors: Mapping[str, str]
    logits: Callable[[Mapping[str, Any], Any], Any]
    start: Callable[[Any], Any] | None = None
    remember: Callable[[Any, Any], Any] | None = None
    protocol: str | Protocol | None = None

    def __post_init__(self) -> None:
        if not self.priors:
            raise InputError(f"The law {self.name} has no parameter to fit. Give it at least one prior.")
        if unusable := [name for name in self.priors if not str(name).isidentifier() or name in ("chain", "draw")]:
            raise InputError(f"A parameter cannot be called {unusable[0]!r}. Use one word, other than chain or draw.")
        if self.remember is not None and self.start is None:
            raise InputError(f"The law {self.name} has `remember`, so it needs `start` for an agent's first state.")
        if self.protocol is not None:
            object.__setattr__(self, "protocol", protocols.named(self.protocol))
        DEFINED[self.name] = self
