from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("import")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@options.output("The data file to write (.nc).", required=True)
@options.where
@options.pairs("--set", "stated", metavar="KEY=VALUE", help="State a condition, such as model or agents.")
@click.option("--topic", help="The topic of discussions that name none.")
@click.option(
    "--scale",
    metavar="A..B|W1,W2,...",
    help="A table's scale: a range, or words from low to high.  [default: 0..6 for debates, -2..2 for dyads]",
)
@click.option("--choices", metavar="C1,C2,...", help="A table's opinions, where they have no order.")
@click.option("--network", type=click.Path(), help="The graph that society tables or .jsonl logs were run on.")
@click.option("--sheet", help="The sheet to read, where a workbook has several.")
@click.option("--start-round", default=0, help="The round of a dyad table that has the opinions before the discussion.")
@options.pairs("--column", "columns", metavar="KNOWN=YOURS", help="Name your table's column, as in run=run_id.")
@click.option("--ignore-column", "ignore_columns", multiple=True, metavar="YOURS", help="Leave this column out.")
@job
def command(**given: Any) -> Answer:
    """Read published files, your own tables, society tables or collections into one data file."""
    from doxasim import api
    from doxasim.records import files

    data = api.import_data(**given)
    answer, scale = answers.data(data), str(files.scale_of(data))
    return Answer(f"{answer.text}\nScale: {scale}", answer.fields | {"scale": scale}, data)
