from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("run")
@options.study
@job
def command(api: Any, **given: Any) -> Answer:
    """Run a study from its data to its report, reusing finished stages."""
    stages = api.run(**given)
    told = [
        answer(stages[name].to_dataset())
        for name, answer in {"validation": answers.validation, "run": answers.forecast}.items()
        if name in stages.children
    ]
    fields = {key: value for one in told for key, value in one.fields.items()} | dict(stages.attrs)
    return Answer("\n".join([*(one.text for one in told), f"Open {fields['report']} in a browser"]), fields)
