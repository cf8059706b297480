"""`doxasim report`."""

from pathlib import Path
from typing import Any

from doxasim import InputError, api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("report")
def command(results: tuple[str, ...], **given: Any) -> Answer:
    """Write one offline page for any results."""
    page = api.report(named_files(results), **given)
    return Answer(f"A report on {', '.join(results)}", {"report": str(page)})


def named_files(given: tuple[str, ...]) -> list[str] | dict[str, str]:
    """Read files that may each be written as NAME=FILE, to show them under that name."""
    pairs = [one.rsplit("=", 1) if "=" in one and not Path(one).exists() else [Path(one).stem, one] for one in given]
    if all(file == one for (_, file), one in zip(pairs, given, strict=True)):
        return list(given)
    if len(named := {pair[0]: pair[1] for pair in pairs}) < len(pairs):
        raise InputError("Two results have one name.")
    return named
