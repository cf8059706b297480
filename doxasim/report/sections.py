"""Makes the sections of a page for any set of results. Forecasts and verdicts come first."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from doxasim.calibrate.fit import Fit
from doxasim.errors import InputError, require_choice
from doxasim.records import experiments, files
from doxasim.records.experiments import Experiment
from doxasim.report import (
    accuracy_section,
    comparison_sections,
    data_section,
    forecast_section,
    headline,
    hysteresis_section,
    llm_sections,
    ranking_section,
    scale_styles,
    share_plots,
    sweep_section,
    tipping_section,
    transitions_section,
    validation_section,
)
from doxasim.report.parts import Section

Named = tuple[str, Any]
"""A result, after the name that the page shows for it."""

# Each kind of result in the page's order, with its heading and what makes its section. Fits are described together.
_KINDS: dict[str, tuple[str, Callable[..., Section]]] = {
    "contrast": ("Contrast", comparison_sections.contrast),
    "robustness": ("Robustness", comparison_sections.robustness),
    "placements": ("Placements", tipping_section.placements_section),
    "loop": ("Loop", llm_sections.loop_section),
    "plan": ("Plan", llm_sections.plan_section),
    "tipping": ("Tipping point", tipping_section.section),
    "hysteresis": ("Hysteresis", hysteresis_section.section),
    "run": ("Forecast", forecast_section.section),
    "designs": ("Designs", accuracy_section.designs),
    "accuracy": ("Forecast", accuracy_section.forecast),
    "sweep": ("Sweep", sweep_section.section),
    "ranking": ("Laws compared", ranking_section.laws),
    "validation": ("Validation", validation_section.section),
    "transitions": ("Transitions", transitions_section.section),
    "fit": ("Fit", Section),
    "comparison": ("Comparison", ranking_section.variants),
    "finetune": ("Adapters", llm_sections.finetune_section),
    **dict.fromkeys(experiments.KINDS, ("Data", data_section.section)),
    "network": ("Network", data_section.network_section),
}
_SIMULATED = "contrast", "robustness", "placements", "plan", "tipping", "run", "designs", "accuracy", "sweep"
_ORIGINS = dict.fromkeys(_SIMULATED, "Simulated") | dict.fromkeys(
    ("validation", "ranking"), "Forecast against held-out runs"
)
_COMPARED = {"run": forecast_section.compared, "tipping": tipping_section.compared}
_FORECASTS = (*_COMPARED, "hysteresis")
_WITHOUT_ANSWER = (ranking_section.variants, data_section.section, data_section.network_section)


def make(results: Sequence[Named], style: str, given_first: bool = False) -> list[Section]:
    """Make a page's sections, also on the validations and data stored in fits, which `given_first` puts last."""
    require_choice("style", style, share_plots.STYLES)
    by_kind: dict[str, dict[str, Any]] = {kind: {} for kind in _KINDS}
    for name, result in unpacked(results):
        if (of_kind := by_kind.get(result.attrs["kind"])) is None:
            raise InputError(f"{name} is of kind '{result.attrs['kind']}', which has nothing to report.")
        # Files of one name from different folders are numbered.
        names = [name, *(f"{name} ({number + 2})" for number in range(len(of_kind)))]
        of_kind[next(one for one in names if one not in of_kind)] = result
    given, validations = {result.attrs["kind"] for _, result in results}, list(by_kind["validation"].values())
    kinds = sorted(filter(by_kind.__getitem__, by_kind), key=lambda kind: given_first and kind not in given)
    return [section for kind in kinds for section in _sections(kind, by_kind[kind], validations, style)]


def _sections(kind: str, results: dict[str, Any], validations: list[Any], style: str) -> list[Section]:
    """Make the sections on all results of one kind, beginning with any that compares them."""
    if kind == "fit":
        # Only here, since the laws load JAX, which takes longer than drawing a forecast.
        from doxasim.report import fit_section

        of_fits = fit_section.sections({name: opened(tree) for name, tree in results.items()})
        commands = {f"Fit: {name}": _command(name, tree) for name, tree in results.items()}
        return [replace(one, origin="Fitted to observations", command=commands.get(one.title, "")) for one in of_fits]
    (heading, describe), made = _KINDS[kind], _COMPARED[kind](results) if kind in _COMPARED else []
    for name, result in results.items():
        section = describe(result, validations, style) if kind in _FORECASTS else describe(result)
        section.title, section.answers = f"{heading}: {name}", describe not in _WITHOUT_ANSWER
        section.question, section.command = headline.question(result), _command(name, result)
        section.origin = _ORIGINS.get(kind, "Observed" if isinstance(result, Experiment) else "")
        if kind not in _FORECASTS:
            section.verdict = result.attrs.get("verdict", section.verdict)
            section.notices = list(dict.fromkeys(files.notices_of(result) + section.notices))
        if "scale" in result.attrs:
            section.facts["Scale"] = scale_styles.in_brief(files.scale_of(result))
        made += [section, *(llm_sections.transcripts(name, result) if isinstance(result, Experiment) else [])]
    return made


def _command(name: str, result: Any) -> str:
    """Return the command that makes a result again, if the result records one."""
    file = re.sub(r"[^\w.]+", "-", name).strip("-") + ".nc"
    if "command" in result.attrs:
        return result.attrs["command"] + ("" if result.attrs["kind"] in ("sweep", "designs") else f" -o {file}")
    return f"doxasim rerun {file}" if "call" in result.attrs else ""


def unpacked(results: Sequence[Named]) -> list[Named]:
    """Load the data among the results, and add the validations and training discussions stored in their fits."""
    given = [(name, Experiment.load(x) if x.attrs["kind"] in experiments.KINDS else x) for name, x in results]
    shown = {one for _, data in given if isinstance(data, Experiment) for one in data.fingerprints}
    validations, discussions = [], []
    for name, fit in ((name, opened(tree)) for name, tree in results if tree.attrs["kind"] == "fit"):
        validations += [(name, validation) for validation in fit.validations]
        if not shown.issuperset(fit.data.fingerprints) and fit.data.listed[0].probes is not None:
            shown.update(fit.data.fingerprints)
            discussions.append((name, fit.data))
    return [*validations, *given, *discussions]


def opened(tree: Any) -> Fit:
    """Open a stored fit. The laws are imported only now, since they load JAX."""
    from doxasim.laws.table import open_fit

    return open_fit(tree)
