"""`doxasim loop`."""

from typing import Any

from doxasim import api
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("loop")
def command(**given: Any) -> Answer:
    """Spend a budget of LLM calls where a question needs them. The same command resumes."""
    result = api.loop(**given)
    keys = "outcome", "level", "stopped_by", "calls", "tokens", "verdict", "reason", "advice", "report"
    fields = {key: result.attrs[key] for key in keys} | {"rounds": result.sizes["round"]}
    fields |= {key: float(result[key][-1]) for key in ("mean", "low", "high")}
    text = (
        "{outcome}: {mean:.3f} ({level:.0%} interval: {low:.3f} to {high:.3f})\n"
        "Stopped by {stopped_by} after {rounds} rounds, {calls:,.0f} calls and {tokens:,.0f} tokens\n"
        "Verdict of the audit: {verdict}. {reason} {advice}\nOpen {report} in a browser"
    )
    return Answer(text.format(**fields), fields, result)
