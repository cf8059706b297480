from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("import")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@options.output("The data file to write (.nc).", required=True)
@options.where
@options.pairs("--set", "stated", metavar="KEY=VALUE", help="State a condition, such as model or agents.")
@click.option("--scale", help="The scale of a tidy CSV: 0..6 or 1..7.  [default: 0..6]")
@job
def command(api: Any, **given: Any) -> Answer:
    """Read published files, folders of them, or a tidy CSV."""
    data = api.import_data(**given)
    kind, observations, runs = data.attrs["kind"], data.attrs["observations"], data.sizes["run"]
    steps = {name: sorted(set(data[name].values.tolist())) for name in ("discussant_steps", "opponent_steps")}
    listed = "; ".join(f"{name.replace('_', ' ')}: {', '.join(kinds)}" for name, kinds in steps.items())
    fields = {"kind": kind, "observations": observations, "runs": runs, **steps}
    return Answer(f"{observations:,} debates in {runs:,} runs ({listed})", fields, data)
