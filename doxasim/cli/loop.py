from typing import Any

import click

from doxasim.cli import options
from doxasim.cli.running import Answer, job


@click.command("loop")
@options.study
@job
def command(**given: Any) -> Answer:
    """Spend a budget of LLM calls where a question needs them. The same command resumes."""
    from doxasim import api

    result = api.loop(**given)
    fields = {
        key: result.attrs[key]
        for key in ("outcome", "level", "stopped_by", "calls", "tokens", "verdict", "reason", "advice", "report")
    }
    fields |= {key: float(result[key][-1]) for key in ("mean", "low", "high")} | {"rounds": result.sizes["round"]}
    text = (
        "{outcome}: {mean:.3f} ({level:.0%} interval: {low:.3f} to {high:.3f})\n"
        "Stopped by {stopped_by} after {rounds} rounds, {calls:,.0f} calls and {tokens:,.0f} tokens\n"
        "Verdict of the audit: {verdict}. {reason} {advice}\nOpen {report} in a browser"
    )
    return Answer(text.format(**fields), fields, result)
