from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("sweep")
@click.option("--scheduler", metavar="ADDRESS", help="A Dask scheduler, such as tcp://127.0.0.1:8786.")
@options.pairs("--where", metavar="AXIS=V1,V2", help="Run only this part of the grid.", lists=True)
@options.study
@job
def command(**given: Any) -> Answer:
    """Forecast a study's grid of scenarios. The same command resumes."""
    from doxasim import api

    result = api.sweep(**given)
    fields = {
        "cells": result["draws"].size,
        "axes": dict(result["draws"].sizes),
        "report": result.attrs["report"],
    }
    return Answer(f"{fields['cells']:,} cells\nOpen {fields['report']} in a browser", fields, result)
