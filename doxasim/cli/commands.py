"""Makes a command whose arguments, options, defaults and help are those of a function in `doxasim.api`."""

import dataclasses
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import click

from doxasim import api
from doxasim.api import declarations
from doxasim.api.spellings import SPELLINGS, Spelling
from doxasim.cli import parameters, running
from doxasim.cli.running import Answer

# A function with one of these parameters may be given a fit of a user's law.
_TAKING_FITS = {"fit", "result", "results", "study"}
_LAW_HELP = "The file and the name of your own law, for a fit that was made with it. A fit never runs stored code."


def command_for(
    function: str, name: str = "", *, required: Sequence[str] = (), without: Sequence[str] = (), **spellings: Spelling
) -> Callable[[Callable[..., Answer]], click.Command]:
    """Make a command of a job, which gets all arguments of `api.<function>` as keywords and returns what to print.

    Args:
        function: The name of the public function. It is imported only when the command is used.
        name: The command's name, if it is not the function's.
        required: Keywords that the function may do without, but the command may not.
        without: Keywords that get no option.
        **spellings: How keywords are written, where `SPELLINGS` does not say or this command differs.
    """
    return lambda job: _Derived(name or function, function, job, required, without, SPELLINGS | spellings)


class _Derived(click.Command):
    """A command whose parameters are derived from a function of `doxasim.api` when they are first needed."""

    def __init__(
        self,
        name: str,
        function: str,
        job: Callable[..., Answer],
        required: Sequence[str],
        without: Sequence[str],
        spellings: dict[str, Spelling],
    ) -> None:
        # These are the options that `click.option` has put on the job itself.
        own = list(reversed(getattr(job, "__click_params__", [])))
        super().__init__(name, callback=self._run, params=own, help=job.__doc__)
        self._function, self._job = function, job
        self._required, self._without, self._spellings = required, without, spellings

    @cached_property
    def _declared(self) -> declarations.Flattened:
        """The function's options. An object that it takes, such as an LLM, is given field by field."""
        options = declarations.options(getattr(api, self._function))
        kept = {name: option for name, option in options.items() if name not in self._without}
        classes = {
            name: kind
            for name, option in kept.items()
            for kind in option.types
            if isinstance(kind, type) and dataclasses.is_dataclass(kind) and str not in option.types
        }
        return declarations.Flattened(kept, classes)

    @cached_property
    def _derived(self) -> list[click.Parameter]:
        """The click parameters for the function's options, with `--json` and, where fits are read, `--law`."""
        options = self._declared.options
        derived = {
            name: parameters.derive(option, self._spellings.get(name, Spelling()), name in self._required)
            for name, option in options.items()
        }
        flags = {name: one.opts[-1] for name, one in derived.items() if isinstance(one, click.Option)}
        for name, parameter in derived.items():
            vars(parameter)["help"] = parameters.reworded(options[name].help, parameter, flags)
        shared = [click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON object.")]
        if "law" not in options and _TAKING_FITS & options.keys():
            shared.insert(0, click.Option(["--law", "own_laws"], multiple=True, metavar="FILE.py:NAME", help=_LAW_HELP))
        return [*derived.values(), *shared]

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._derived, *super().get_params(ctx)]

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the arguments, the command's own options, and then each group of options under its heading."""
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            option = self._declared.options.get(str(parameter.name))
            if isinstance(parameter, click.Argument):
                sections["Arguments"].append((parameter.make_metavar(ctx), vars(parameter)["help"]))
            elif row := parameter.get_help_record(ctx):
                sections.setdefault(option.heading if option and option.heading else "Options", []).append(row)
        for heading, rows in sections.items():
            if rows:
                with formatter.section(heading.partition(". ")[0].removesuffix(".")):
                    formatter.write_dl(rows, col_max=24)

    def format_arguments(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List nothing, since `format_options` lists the arguments under every version of click."""

    def _run(self, as_json: bool, own_laws: Sequence[str] = (), **given: Any) -> None:
        def job() -> Answer:
            for choice in own_laws:
                api.load_law(choice)
            return self._job(**self._declared.gather(given))

        running.run(job, as_json, given.get("output"))
