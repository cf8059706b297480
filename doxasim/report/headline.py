"""What the first screen of a page says of a result: the question that it answers, and how far to trust the answer."""

from typing import Any

from doxasim.forecast import comparison_words, scope, trust
from doxasim.records import files
from doxasim.report import scale_styles
from doxasim.report.parts import Section, counted, shortened
from doxasim.scales.scale import Scale

_ASKED = {
    "run": "Where do {agents} stand{on} after {sweeps}?",
    "tipping": "How many of {agents} must be committed to turn the rest{on}?",
    "placements": "Which of {agents} should be committed to turn the rest{on}?",
    "hysteresis": "Does a flip of {agents}{on} outlast those who caused it?",
    "accuracy": "How often do {agents} vote for the right answer after discussing a question?",
    "designs": "Which design of a group is the most accurate for its calls?",
    "sweep": "How does the outcome change from one scenario to the next?",
    "robustness": "Which conclusions of the forecast hold when its assumptions change?",
    "validation": "How well did the fit forecast runs that it never saw?",
    "ranking": "Which law forecasts held-out runs best?",
    "transitions": "Who persuades whom?",
    "plan": "How narrow an answer will the budget buy?",
}
_ABOUT_OPINIONS = ("run", "tipping", "placements", "hysteresis", "sweep", "contrast", "robustness", "loop")


def question(result: Any) -> str:
    """Put a result's question into words, with the statement and the meaning of the scale."""
    if (kind := result.attrs["kind"]) not in (*_ASKED, *_ABOUT_OPINIONS):
        return ""
    told = files.get(result, "trust", {})
    agents = f"{files.get(result, 'scenario', {}).get('agents', 0):,} {told.get('model') or 'LLM'} agents"
    statement = told.get("wording") or told.get("statement")
    on = f" on “{shortened(statement, 200)}”" if statement else ""
    text = _ASKED.get(kind, "").format(agents=agents, on=on, sweeps=counted(result.sizes.get("sweep", 1) - 1, "sweep"))
    if kind == "contrast":
        text = f"How much do these scenarios differ in their {comparison_words.outcome_of(result)}?"
    elif kind == "loop":
        text = f"What is this society's {result.attrs['outcome'].replace('_', ' ')}?"
    if kind not in _ABOUT_OPINIONS or "scale" not in result.attrs:
        return text
    return f"{text} {_meaning(files.scale_of(result))}" + " In a sweep, each agent has one turn." * (kind == "run")


def _meaning(scale: Scale) -> str:
    if not scale.ordered:
        return f"Each chooses among: {shortened(', '.join(scale.names), 120)}."
    low, high = (scale_styles.described(scale, end) for end in (0, scale.size - 1))
    return f"Opinions run from “{low}” to “{high}”."


def cautions(section: Section) -> list[str]:
    """List what a reader must know in order to trust a section's answer. Its other notices come further down."""
    facts, said = section.facts, []
    if verdict := facts.get("Fit's verdict"):
        said.append(f"The fit's verdict: {verdict}.")
    if sizes := facts.get("Agents in the held-out runs"):
        said.append(f"The fit never saw those runs, which had {sizes} agents.")
    if bands := facts.get("Held-out 90% bands"):
        said.append(f"Held-out 90% bands were {bands}.")
    outside = [text for code, text in section.notices if code in (*scope.CODES, *trust.CODES)]
    if verdict and not any(code in scope.CODES for code, _ in section.notices):
        outside.append("This forecast is no extrapolation.")
    return [*said, *outside, *([f"Size {facts['Size']}."] if "Size" in facts else [])]
