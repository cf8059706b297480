"""The command line. The modules beside this one define its commands, by topic.

A command imports its function of `doxasim.api` only when it is used, so `doxasim --help` is quick.
"""

import click

from doxasim.cli import collecting, data, fitting, forecasting, reporting, running, studies


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120})
@click.version_option(package_name="doxasim")
def main() -> None:
    """Forecast how opinions spread among LLM agents. Start with: doxasim demo -o demo"""
    running.set_up_jax()


for _module in data, collecting, fitting, forecasting, studies, reporting:
    for _value in vars(_module).values():
        if isinstance(_value, click.Command):
            main.add_command(_value)
