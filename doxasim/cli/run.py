"""`doxasim run`."""

from typing import Any

from doxasim import api
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("run")
def command(**given: Any) -> Answer:
    """Run a study from its data to its report, reusing finished stages."""
    stages = api.run(**given)
    describers = {"validation": answers.validation, "run": answers.forecast}
    told = [describe(stages[stage].to_dataset()) for stage, describe in describers.items() if stage in stages.children]
    fields = {key: value for answer in told for key, value in answer.fields.items()}
    fields |= {key: stages.attrs[key] for key in ("scale", "report", "ran")}
    lines = [f"Scale: {fields['scale']}", *(answer.text for answer in told), f"Open {fields['report']} in a browser"]
    return Answer("\n".join(lines), fields)
