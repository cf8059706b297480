"""One offline page for any set of results. Forecasts and verdicts come first."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import jinja2

from doxasim import progress
from doxasim.errors import InputError
from doxasim.records import files
from doxasim.report import (
    data_section,
    dyad_section,
    finetune_section,
    fit_section,
    influence_section,
    kernel_section,
    loop_section,
    parts,
    run_section,
    sweep_section,
    transitions_section,
    validation_section,
)

Named = tuple[str, Any]
# Each kind with what makes its section, in the page's order.
_KINDS: dict[str, Any] = {
    "loop": loop_section.section,
    "run": run_section.section,
    "sweep": sweep_section.section,
    "validation": validation_section.section,
    "transitions": transitions_section.section,
    "fit": fit_section.section,
    "comparison": influence_section.comparison_section,
    "finetune": finetune_section.section,
    "dyads": dyad_section.section,
    "debates": data_section.debates_section,
    "network": data_section.network_section,
}


def write(results: Sequence[Named], path: Path, export: files.PathLike | None) -> None:
    """`results` pairs each result with the name to show for it."""
    for name, result in results:
        if result.attrs["kind"] not in _KINDS:
            raise InputError(f"{name} is of kind '{result.attrs['kind']}', which has nothing to report.")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("doxasim.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(number=parts.number, slug=parts.slug)
    results = sorted(_unpacked(_distinct(results)), key=lambda named: list(_KINDS).index(named[1].attrs["kind"]))
    with parts.styled(), progress.task("Drawing the report", len(results) + 1) as advance:
        sections = []
        for name, result in results:
            sections += _sections(name, result, results)
            advance(1)
        html = environment.get_template("report.html").render(sections=sections, version=version("doxasim"))
        with files.atomic(path) as scratch:
            scratch.write_text(html, encoding="utf-8")
        if export is not None:
            _export(sections, Path(export))


def _export(sections: Sequence[parts.Section], folder: Path) -> None:
    for number, section in enumerate(sections, start=1):
        exported: list[parts.Plot | parts.Table] = [*section.plots, *section.tables]
        for index, part in enumerate(exported, start=1):
            for suffix, content in part.files().items():
                with files.atomic(folder / f"{number}-{index}-{parts.slug(part.title)}{suffix}") as scratch:
                    scratch.write_bytes(content)


def _distinct(results: Sequence[Named]) -> Iterator[Named]:
    """Files of one name from different folders are numbered."""
    seen = Counter[tuple[str, str]]()
    for name, result in results:
        seen[key := (name, result.attrs["kind"])] += 1
        yield name if seen[key] == 1 else f"{name} ({seen[key]})", result


def _unpacked(results: Iterable[Named]) -> list[Named]:
    """With what fits carry: a ready fit's validation, and discussions that were not given as data too."""
    results, validations = list(results), []
    shown = {mark for _, data in results if data.attrs["kind"] == "dyads" for mark in data["fingerprint"].values}
    for name, fit in [named for named in results if named[1].attrs["kind"] == "fit"]:
        if "validation" in fit.children:
            validations.append((name, fit["validation"].to_dataset()))
        training = fit["training"].to_dataset()
        if "opinion" in training.data_vars and not shown.issuperset(training["fingerprint"].values):
            shown.update(training["fingerprint"].values)
            results.append((name, training))
    return validations + results


def _sections(name: str, result: Any, results: Sequence[Named]) -> list[parts.Section]:
    def of_kind(kind: str, **attrs: str) -> dict[str, Any]:
        return {name: other for name, other in results if ({"kind": kind} | attrs).items() <= other.attrs.items()}

    match result.attrs["kind"], result.attrs.get("law"):
        case "run", _:
            validations = of_kind("validation", fit_identity=result.attrs["fit_identity"])
            return [run_section.section(name, result, list(validations.values()))]
        case "fit", "influence":
            # All fits of this law share one section, which the first of them makes.
            together = of_kind("fit", law="influence")
            return [influence_section.section(together)] if name == next(iter(together)) else []
        case "fit", "kernel":
            return [kernel_section.section(name, result)]
    return [_KINDS[result.attrs["kind"]](name, result)]
