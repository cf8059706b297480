"""The sections on any set of results. Forecasts and verdicts come first."""

from collections.abc import Callable, Iterable, Sequence
from importlib import import_module
from typing import Any

from doxasim.errors import InputError, require_choice
from doxasim.records import files, units
from doxasim.report import (
    condition_parts,
    data_section,
    dyad_section,
    finetune_section,
    loop_section,
    network_section,
    overlay_section,
    parts,
    run_section,
    scale_styles,
    share_plots,
    sweep_section,
    tipping_section,
    transcript_section,
    transitions_section,
    validation_section,
)

Named = tuple[str, Any]


def _late(module: str, function: str) -> Callable[..., Any]:
    """For sections that need the laws, and so JAX, which would take longer to load than a forecast takes to draw."""
    return lambda *given: getattr(import_module(f"doxasim.report.{module}"), function)(*given)


def _opened(tree: Any) -> Any:
    from doxasim.laws.table import open_fit

    return open_fit(tree)


# Each kind with what makes its section, in the page's order. `_sections` says what runs and fits are given.
_KINDS: dict[str, Callable[..., Any]] = {
    "loop": loop_section.section,
    "tipping": tipping_section.section,
    "run": run_section.section,
    "sweep": sweep_section.section,
    "ranking": _late("ranking_section", "section"),
    "validation": validation_section.section,
    "transitions": transitions_section.section,
    "fit": _late("law_sections", "sections"),
    "comparison": _late("comparison_section", "section"),
    "finetune": finetune_section.section,
    "dyads": dyad_section.section,
    "debates": data_section.debates_section,
    "meetings": data_section.meetings_section,
    "games": data_section.meetings_section,
    "views": data_section.views_section,
    "network": network_section.section,
}


def of(results: Sequence[Named], style: str, given_first: bool = False) -> list[parts.Section]:
    """`results` pairs each result with the name to show for it. `given_first` puts what fits carry at the end."""
    require_choice("style", style, share_plots.STYLES)
    for name, result in results:
        if result.attrs["kind"] not in _KINDS:
            raise InputError(f"{name} is of kind '{result.attrs['kind']}', which has nothing to report.")
    by_kind, given = _by_kind(unpacked(results)), {result.attrs["kind"] for _, result in results}
    kinds = sorted(by_kind, key=lambda kind: given_first and kind not in given)
    return [section for kind in kinds for section in _sections(kind, by_kind, style)]


def unpacked(results: Sequence[Named]) -> list[Named]:
    """The results with what their fits carry: a ready fit's validation, and discussions that were not given too."""
    shown = set()
    for _, result in results:
        if result.attrs["kind"] == "dyads":
            shown.update(result["fingerprint"].values)
    validations, discussions = [], []
    for name, result in results:
        if result.attrs["kind"] != "fit":
            continue
        fit = _opened(result)
        validations += [(name, validation) for validation in fit.validations]
        fingerprints = fit.training["fingerprint"].values
        if "opinion" in fit.training.data_vars and not shown.issuperset(fingerprints):
            shown.update(fingerprints)
            discussions.append((name, fit.training))
    return [*validations, *results, *discussions]


def _by_kind(results: Iterable[Named]) -> dict[str, dict[str, Any]]:
    """Each kind's results by name, in the page's order. Files of one name from different folders are numbered."""
    by_kind: dict[str, dict[str, Any]] = {kind: {} for kind in _KINDS}
    for name, result in results:
        of_kind = by_kind[result.attrs["kind"]]
        distinct, number = name, 1
        while distinct in of_kind:
            number += 1
            distinct = f"{name} ({number})"
        of_kind[distinct] = result
    return {kind: of_kind for kind, of_kind in by_kind.items() if of_kind}


def _sections(kind: str, by_kind: dict[str, dict[str, Any]], style: str) -> list[parts.Section]:
    make, results = _KINDS[kind], by_kind[kind]
    if kind == "fit":
        return make({name: _opened(tree) for name, tree in results.items()})
    if kind in ("run", "tipping"):
        validations = list(by_kind.get("validation", {}).values())
        return overlay_section.sections(results) + [
            _with_scale(condition_parts.added_to(make(name, run, validations, style), run), run)
            for name, run in results.items()
        ]
    if kind in units.KINDS:
        return [
            section
            for name, data in results.items()
            for section in [_with_scale(make(name, data), data), *transcript_section.sections(name, data)]
        ]
    return [_with_scale(make(name, result), result) for name, result in results.items()]


def _with_scale(section: parts.Section, result: Any) -> parts.Section:
    if "scale" in result.attrs:
        section.facts["Scale"] = scale_styles.in_brief(files.scale_of(result))
    return section
