"""Loads a user's law from the Python file that they name, and finds the code of a law for a fit to keep."""

import inspect
import runpy
from contextlib import suppress
from pathlib import Path

from doxasim.errors import InputError, require_choice
from doxasim.laws.own.definition import DEFINED, AgentLaw
from doxasim.laws.transition.own_rates import Law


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


def source(law: Law | AgentLaw | str) -> str:
    """Return the whole file of a law that is given by its address, and otherwise the code of the law's functions."""
    if isinstance(law, str):
        return Path(law.rpartition(":")[0]).read_text(encoding="utf-8", errors="replace")
    parts = []
    for function in filter(callable, vars(law).values()):
        # Python does not have the code of a function that was typed at its prompt.
        with suppress(OSError, TypeError):
            parts.append(inspect.getsource(function))
    return "\n".join(dict.fromkeys(parts))
