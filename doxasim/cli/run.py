from typing import Any

import click

from doxasim.cli import answers, options
from doxasim.cli.running import Answer, job


@click.command("run")
@options.study
@job
def command(**given: Any) -> Answer:
    """Run a study from its data to its report, reusing finished stages."""
    from doxasim import api
    from doxasim.records import files

    stages = api.run(**given)
    scale = str(files.scale_of(next(iter(stages.children.values()))))
    lines = [f"Scale: {scale}"]
    fields: dict[str, Any] = {"scale": scale}
    for stage, answer_to in (("validation", answers.validation), ("run", answers.forecast)):
        if stage in stages.children:
            answer = answer_to(stages[stage].to_dataset())
            lines.append(answer.text)
            fields |= answer.fields
    fields |= {"report": stages.attrs["report"], "ran": stages.attrs["ran"]}
    lines.append(f"Open {fields['report']} in a browser")
    return Answer("\n".join(lines), fields)
