"""One offline page for any set of results. Forecasts and verdicts come first."""

from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

import jinja2

from doxasim import progress
from doxasim.report import data_section, fit_section, parts, run_section, validation_section

_ORDER = ("run", "validation", "fit", "debates", "network")


def render(results: Sequence[tuple[str, Any]]) -> str:
    """`results` pairs each result with the name to show for it."""
    results = [
        *results,
        *(
            (name, result["validation"].to_dataset())
            for name, result in results
            if result.attrs["kind"] == "fit" and "validation" in result.children
        ),
    ]
    results.sort(key=lambda named: _ORDER.index(named[1].attrs["kind"]))
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("doxasim.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number=parts.number, slug=parts.slug)
    with parts.styled(), progress.task("Drawing the report", len(results) + 1) as advance:
        sections = []
        for name, result in results:
            sections.append(_section(name, result, [other for _, other in results]))
            advance(1)
        return environment.get_template("report.html").render(sections=sections, version=version("doxasim"))


def _section(name: str, result: Any, others: Sequence[Any]) -> parts.Section:
    match result.attrs["kind"]:
        case "run":
            validations = [
                other
                for other in others
                if other.attrs["kind"] == "validation" and other.attrs["fit_identity"] == result.attrs["fit_identity"]
            ]
            return run_section.section(name, result, validations)
        case "validation":
            return validation_section.section(name, result)
        case "fit":
            return fit_section.section(name, result)
        case "debates":
            return data_section.debates_section(name, result)
    return data_section.network_section(name, result)
