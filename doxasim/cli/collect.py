"""`doxasim collect`, with a subcommand for each `collect_` function."""

import json
from typing import Any

import click

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer

_SUMMARIES = {
    "dyads": "Collect two-agent discussions for all 25 pairs of stances.",
    "debates": "Collect single debates between chosen opinions, by default from 0 to 6.",
    "network": "Run a whole society of LLM agents under any protocol, sweep by sweep.",
    "game": "Have LLM agents play a game of choosing alike, by default between A and B.",
    "view": "Have LLM agents read their neighbours and answer, by default from 1 to 5.",
}
_ESTIMATE = (
    "{meetings:,} meetings: up to {calls:,} calls, {written_tokens_without_thinking:,} tokens written and about "
    "{prompt_tokens:,} read, if the model does not think and no reply is asked for again. With thinking and retries, "
    "at most {written_tokens:,} tokens are written."
)


@click.group("collect")
def command() -> None:
    """Run real LLM agents, and keep their data and transcripts."""


def _subcommand(kind: str, summary: str) -> click.Command:
    def job(**given: Any) -> Answer:
        result = getattr(api, f"collect_{kind}")(**given)
        if given["dry_run"]:
            keys = "meetings", "calls", "written_tokens", "written_tokens_without_thinking", "prompt_tokens"
            return Answer(_ESTIMATE.format(**result.attrs), {key: result.attrs[key] for key in keys})
        fields = {key: result.attrs[key] for key in ("completed", "failed", "kind", "observations")}
        fields["failed_by_cell"] = json.loads(result.attrs["failed_by_cell"])
        text = f"{fields['completed']:,} completed and {fields['failed']:,} failed, in {given['folder']}"
        return Answer(text, fields, result)

    job.__doc__ = summary
    return command_for(f"collect_{kind}", kind)(job)


for _kind, _summary in _SUMMARIES.items():
    command.add_command(_subcommand(_kind, _summary))
