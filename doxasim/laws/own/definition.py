"""What a user writes to define a law, and how it is loaded from their file. Importing this loads no JAX."""

import inspect
import runpy
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from doxasim import protocols
from doxasim.errors import InputError, require_choice
from doxasim.laws.transition.own_rates import Law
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

    In a game both speak at once. Since nobody has spoken yet, `own` and `others` in `logits` are the scale's lowest
    value minus one, which `start` also gets for an agent without a past. `remember` finds the partner's word in
    `others`.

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
        """Check the definition, and register the law under its name so that stored fits can find it."""
        if not self.priors:
            raise InputError(f"The law {self.name} has no parameter to fit. Give it at least one prior.")
        if unusable := [name for name in self.priors if not str(name).isidentifier() or name in ("chain", "draw")]:
            raise InputError(f"A parameter cannot be called {unusable[0]!r}. Use one word, other than chain or draw.")
        if self.remember is not None and self.start is None:
            raise InputError(f"The law {self.name} has `remember`, so it needs `start` for an agent's first state.")
        if self.protocol is not None:
            object.__setattr__(self, "protocol", protocols.named(self.protocol))
        DEFINED[self.name] = self


def load_law(address: str) -> Law | AgentLaw:
    """Run a Python file, and return the `Law` or `AgentLaw` that it defines. Stored fits of that law can then be used.

    Only name a file that you trust. Its `__name__` is not "__main__", so code under that test does not run.

    Args:
        address: The file and the variable that holds the law, as in "my_law.py:law".

    Returns:
        The law, which `calibrate`, `compare` and `crossval` take. They also take the address itself.

    Example:
        >>> api.load_law("examples/first_opinion.py:law").name
        'first opinion'
    """
    path, _, name = address.rpartition(":")
    if not path.endswith(".py") or not name:
        raise InputError(f"Give a law of your own as FILE.py:NAME, where NAME is its variable, and not as {address}.")
    if not Path(path).is_file():
        raise InputError(f"There is no file {path} to load a law from.")
    try:
        variables = runpy.run_path(path)
    except (Exception, SystemExit) as error:
        raise InputError(f"Running {path} failed with {type(error).__name__}: {error}") from error
    laws = {key: value for key, value in variables.items() if isinstance(value, Law | AgentLaw)}
    require_choice(f"law in {path}", name, laws)
    if isinstance(law := laws[name], AgentLaw):
        # The file may define other versions under the same name.
        DEFINED[law.name] = law
    return law


def source_of(law: Law | AgentLaw | str) -> str:
    """Return the whole file of a law that is given by its address, and otherwise the code of the law's functions."""
    if isinstance(law, str):
        return Path(law.rpartition(":")[0]).read_text(encoding="utf-8", errors="replace")
    parts = []
    for function in filter(callable, vars(law).values()):
        # Python does not have the code of a function that was typed at its prompt.
        with suppress(OSError, TypeError):
            parts.append(inspect.getsource(function))
    return "\n".join(dict.fromkeys(parts))
