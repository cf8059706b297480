"""The command line. Commands import `doxasim.api` only when they run, so `--help` is quick."""

import click

from doxasim.cli import (
    calibrate,
    collect,
    compare,
    crossval,
    demo,
    import_,
    models,
    network,
    report,
    simulate,
    validate,
)


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="doxasim")
def main() -> None:
    """Forecast how opinions spread among LLM agents. Start with: doxasim demo -o demo"""


for _module in (demo, import_, collect, calibrate, compare, network, simulate, validate, crossval, report, models):
    main.add_command(_module.command)
