"""The command line. Commands import `doxasim.api` only when they run, so `--help` is quick."""

import click

from doxasim.cli import (
    calibrate,
    collect,
    compare,
    crossval,
    demo,
    finetune,
    import_,
    loop,
    models,
    network,
    plot,
    report,
    rerun,
    run,
    simulate,
    sweep,
    table,
    tipping,
    transitions,
    validate,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="doxasim")
def main() -> None:
    """Forecast how opinions spread among LLM agents. Start with: doxasim demo -o demo"""


for _module in (
    calibrate,
    collect,
    compare,
    crossval,
    demo,
    finetune,
    import_,
    loop,
    models,
    network,
    plot,
    report,
    rerun,
    run,
    simulate,
    sweep,
    table,
    tipping,
    transitions,
    validate,
):
    main.add_command(_module.command)
