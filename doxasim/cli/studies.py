"""The commands that run a study file."""

from typing import Any

from doxasim import api
from doxasim.cli import answers, collecting
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("run", without=["function"])
def run(**given: Any) -> Answer:
    """Run a study from its data to its report, reusing finished stages."""
    stages = api.run(**given)
    if given["dry_run"]:
        return collecting.estimate(stages.to_dataset().attrs)
    describers = {"validation": answers.validation, "run": answers.forecast}
    told = [describe(stages[stage].to_dataset()) for stage, describe in describers.items() if stage in stages.children]
    fields = {key: value for answer in told for key, value in answer.fields.items()}
    fields |= {key: stages.attrs[key] for key in ("scale", "report", "ran")}
    lines = [f"Scale: {fields['scale']}", *(answer.text for answer in told), f"Open {fields['report']} in a browser"]
    return Answer("\n".join(lines), fields)


@command_for("sweep")
def sweep(**given: Any) -> Answer:
    """Forecast a study's grid of scenarios. The same command resumes."""
    result = api.sweep(**given)
    if result.attrs["kind"] == "designs":
        from doxasim.forecast import accuracy_words

        best, cheapest = (design.to_dict() for design in accuracy_words.best_and_cheapest(result))
        text = f"{accuracy_words.designs_in_words(result)}\nOpen {result.attrs['report']} in a browser"
        told = {"designs": result.sizes["design"], "best": best, "cheapest": cheapest, "report": result.attrs["report"]}
        return Answer(text, told, result)
    fields = {"cells": result["draws"].size, "axes": dict(result["draws"].sizes), "report": result.attrs["report"]}
    return Answer("{cells:,} cells\nOpen {report} in a browser".format(**fields), fields, result)


@command_for("loop", without=["function"])
def loop(**given: Any) -> Answer:
    """Spend a budget of LLM calls where a question needs them. The same command resumes."""
    result = api.loop(**given)
    if given["dry_run"]:
        from doxasim.report.llm_sections import plan_in_words

        planned = "width", "calls", "money", "most_money", "society_calls", "society_money", "society_prompts", "report"
        told = {key: result.attrs[key] for key in planned if key in result.attrs}
        return Answer(f"{plan_in_words(result)}\nOpen {told['report']} in a browser", told, result)
    keys = "outcome", "level", "stopped_by", "calls", "tokens", "money", "verdict", "reason", "advice", "report"
    fields = {key: result.attrs[key] for key in keys} | {"rounds": result.sizes["round"]}
    fields |= {key: float(result[key][-1]) for key in ("mean", "low", "high")}
    text = (
        "{outcome}: {mean:.3f} ({level:.0%} interval: {low:.3f} to {high:.3f})\n"
        "Stopped by {stopped_by} after {rounds} rounds, {calls:,.0f} calls and {tokens:,.0f} written tokens{spent}\n"
        "Verdict of the audit: {verdict}. {reason} {advice}\nOpen {report} in a browser"
    )
    spent = f", for {fields['money']:,.4g}" if fields["money"] else ""
    return Answer(text.format(**fields, spent=spent), fields, result)
