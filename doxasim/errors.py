"""Refusals: the one error that bad input raises, and the checks that several layers share."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """The input cannot be used. The message is one line that names the cause."""


class BackendError(InputError):
    """A model or its server failed while it was being asked. Finished calls are kept."""


class BudgetError(BackendError):
    """The next call might cost more than is left of the budget."""


class OutOfTimeError(InputError):
    """The next batch of calls might end past the deadline."""


def missing_extra(what: str, error: ModuleNotFoundError, extra: str) -> InputError:
    """Make the error for a library that is not installed, which names the extra that installs it."""
    return InputError(f'{what} needs {error.name}. Install it with: pip install "doxasim[{extra}]"')


def require_choice(what: str, value: str, choices: Iterable[str]) -> None:
    """Refuse a value that is not among the choices, naming the nearest one."""
    choices = list(choices)
    if value in choices:
        return
    nearest = difflib.get_close_matches(str(value), choices, n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise InputError(f"Unknown {what} {value!r}.{hint} Choose from: {', '.join(choices) or 'nothing'}.")


def require_count(what: str, value: float, least: int = 1, most: int = 2**31 - 1) -> int:
    """Return `value` as an int, so that 1e6 is as good as 1_000_000, or refuse it."""
    if isinstance(value, str) or not (least <= value <= most and value == int(value)):
        raise InputError(f"{what} must be a whole number from {least:,} to {most:,}, not {value}.")
    return int(value)


def require_share(what: str, value: float) -> None:
    """Refuse a value that is not from 0 to 1."""
    if not 0 <= value <= 1:
        raise InputError(f"{what} must be a number from 0 to 1, not {value}.")


def require_seed(seed: int) -> int:
    """Return the seed as an int, or refuse one that does not fit in 32 bits."""
    return require_count("The seed", seed, least=0, most=2**32 - 1)


def require_memory(what: str, needed: float) -> None:
    """Refuse work that needs more bytes than this process may still use, before any of it starts."""
    from doxasim import machine

    free = machine.memory()
    if needed > free:
        left = f"{free / 1e9:,.1f} GB are free, within any limit of this job or container"
        raise InputError(f"{what} needs about {needed / 1e9:,.1f} GB of memory; {left}.")
