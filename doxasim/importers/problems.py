"""One line for what a parser found wrong."""

from pydantic import ValidationError


def first_problem(error: ValueError, place: bool = True) -> str:
    """Describe the first thing that a parser found wrong and, with `place`, where it is."""
    if not isinstance(error, ValidationError):
        return str(error)
    problem = error.errors()[0]
    where = " / ".join(f"entry {part + 1}" if isinstance(part, int) else part for part in problem["loc"])
    found = "" if isinstance(problem["input"], dict) else f", found {str(problem['input']).strip()[:40]!r}"
    message = f"{problem['msg']}{found}"
    return f"{where}: {message}" if place and where else message
