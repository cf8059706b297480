from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


def _shares(ctx: click.Context, param: click.Parameter, text: str | None) -> list[float] | None:
    return None if text is None else [click.FLOAT(part, param, ctx) for part in text.split(",")]


@click.command("simulate")
@click.argument("fit")
@click.option("--network", type=click.Path(), help="A network file, in place of the next four options.")
@click.option("--agents", type=options.COUNT)
@click.option("--links", type=int, help="Links that each new agent makes.  [default: 3]")
@click.option("--minority", type=float, help="The minority's share of agents.  [default: 0.3]")
@click.option("--homophily", type=float, help="From 0 to 1. Leave it out for a fully mixed population.")
@click.option("--reverse", is_flag=True, help="Start the majority at 0 and the minority at 6.")
@click.option("--start", metavar="S0,...,S6", callback=_shares, help="Start from these shares, not two camps.")
@click.option("--sweeps", type=options.COUNT, default=100)
@click.option("--draws", type=options.COUNT, default=100, help="Runs, each with its own posterior draw.")
@click.option("--protocol", help="stubborn or mutual.  [default: the fit's]")
@click.option("--order", help="synchronous, sequential or blocked.  [default: by protocol and size]")
@click.option("--blocks", default=4096, help="Blocks of a sweep in the blocked order.")
@click.option("--history", is_flag=True, help="Keep every agent's opinion at every sweep.")
@options.output("The run to write (.nc).")
@options.seed
@job
def command(api: Any, **given: Any) -> Answer:
    """Forecast a society from a fit, or from a ready fit's name."""
    return answers.forecast(api.simulate(**given))
