from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("rerun")
@click.argument("result")
@options.pairs("--input", "inputs", metavar="NAME=PATH", help="Where an input now lies, as in fit=old/fit.nc.")
@options.output("The new result to write (.nc), or a tidy table of it (.csv).")
@job
def command(**given: Any) -> Answer:
    """Make a forecast or a tipping point again, from what its file records."""
    from doxasim import api

    result = api.rerun(**given)
    text, fields, _ = answers.forecast(result) if result.attrs["kind"] == "run" else answers.tipping(result)
    same = bool(result.attrs["same_numbers"])
    return Answer(
        f"{text}\nThe numbers are {'the same' if same else 'not the same'}", fields | {"same_numbers": same}, result
    )
