"""The command line. Each module beside this one that has a `command` adds it.

A command imports its function of `doxasim.api` only when it is used, so `doxasim --help` is quick.
"""

import importlib
import pkgutil

import click

from doxasim.cli import running


@click.group(context_settings={"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 120})
@click.version_option(package_name="doxasim")
def main() -> None:
    """Forecast how opinions spread among LLM agents. Start with: doxasim demo -o demo"""
    running.set_up_jax()


for _found in pkgutil.iter_modules(__path__, f"{__name__}."):
    if _command := getattr(importlib.import_module(_found.name), "command", None):
        main.add_command(_command)
