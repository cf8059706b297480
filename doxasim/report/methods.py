"""A methods paragraph for each result, made from what the result records, and BibTeX for all that they cite."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from doxasim import __version__, protocols
from doxasim.forecast import accuracy_words, comparison_words, hysteresis, scope, tipping_points, trust
from doxasim.forecast.bands import Band
from doxasim.records import conditions, files
from doxasim.report import forecast_section, scale_styles, sections
from doxasim.report.parts import counted

_CITATION = re.compile(r"\[@(\w+)\]")
_LAW_SOURCES = {
    "bounded-confidence": "hegselmann2002",
    "degroot": "degroot1974",
    "friedkin-johnsen": "friedkin1990",
    "influence": "brockers2025",
    "voter": "holley1975",
}
_HEADINGS = {
    "contrast": "Contrast",
    "robustness": "Robustness",
    "placements": "Placements",
    "tipping": "Tipping point",
    "hysteresis": "Hysteresis",
    "run": "Forecast",
    "accuracy": "Forecast",
    "designs": "Designs",
    "validation": "Validation",
    "fit": "Fit",
}
_ORDERS = {
    "sequential": "Meetings took place one after another.",
    "synchronous": "In each sweep, every agent responded to the opinions of the sweep before.",
    "blocked": "Meetings took place in successive blocks, and at once within a block.",
}


class Methods(NamedTuple):
    """The methods text of a report, with its references and the source code of any users' laws."""

    paragraphs: list[tuple[str, str]]
    """Each with its heading. Citations are keys as Pandoc writes them: [@key]."""
    bibtex: str
    sources: list[tuple[str, str]]
    """The source code of each user's law, after its heading. It is only ever shown, and never run."""

    @property
    def references(self) -> list[str]:
        """Each cited work as a line to read."""
        listed = [_fields(entry) for entry in self.bibtex.split("\n\n") if entry.strip()]
        return [
            f"{one.get('author', '').replace(' and ', '; ')} ({one.get('year', 'n.d.')}). {one['title']}. "
            + ". ".join(one[key] for key in ("journal", "eprint", "note") if key in one)
            for one in listed
        ]

    @property
    def text(self) -> str:
        return "\n".join(f"{heading}\n\n{text}\n" for heading, text in self.paragraphs + self.sources)


def write(given: Sequence[sections.Named]) -> Methods:
    """Write the methods of the forecasts, validations and fits among the named results."""
    results, paragraphs, sources = sections.unpacked(given), [], dict[str, str]()
    validations = [result for _, result in results if result.attrs["kind"] == "validation"]
    describe: dict[str, Any] = {"validation": _describe_validation, "fit": _describe_fit}
    describe |= {"accuracy": _describe_accuracy, "designs": _describe_accuracy}
    describe |= {"contrast": _describe_contrast, "robustness": _describe_robustness, "placements": _describe_placements}
    for kind, heading in _HEADINGS.items():
        for name, result in (named for named in results if named[1].attrs["kind"] == kind):
            sentences = describe[kind](result) if kind in describe else _describe_forecast(result, validations)
            paragraphs.append((f"{heading}: {name}", " ".join([*sentences, _cite_software(result)])))
            fitted = [result.attrs, files.get(result, "fitted") or {}, *files.get(result, "others_fitted", {}).values()]
            for source in filter(None, (account.get("law_source") for account in fitted)):
                sources.setdefault(source, f"The source of the law in {name}")
    cited = {key for _, paragraph in paragraphs for key in _CITATION.findall(paragraph)}
    bibtex = "\n\n".join(entry for key, entry in _entries().items() if key in cited) + "\n"
    return Methods(paragraphs, bibtex, [(heading, source) for source, heading in sources.items()])


def _entries() -> dict[str, str]:
    """Read the BibTeX entries that ship with the package, by key."""
    text = Path(__file__).with_name("references.bib").read_text(encoding="utf-8").replace("VERSION", __version__)
    return {entry[entry.index("{") + 1 : entry.index(",")]: entry for entry in text.strip().split("\n\n")}


def readable(paragraph: str) -> str:
    """Replace the keys of a paragraph's citations by authors and years."""

    def cited(found: re.Match[str]) -> str:
        fields = _fields(_entries().get(found[1], ""))
        if "author" not in fields or found[1] == "doxasim":
            return "" if found[1] == "doxasim" else found[0]
        names = [name.partition(",")[0] for name in fields["author"].split(" and ")]
        return f" ({' and '.join(names) if len(names) < 3 else f'{names[0]} et al.'}, {fields['year']})"

    return re.sub(f" ?{_CITATION.pattern}", cited, paragraph)


def _fields(entry: str) -> dict[str, str]:
    return {
        key: re.sub(r"[{}\\]", "", text) for key, text in re.findall(r"^  (\w+) = \{(.*)\},?$", entry, re.MULTILINE)
    }


def _cite_software(result: files.Stored) -> str:
    version = files.get(result, "versions", {}).get("doxasim", "")
    seed = f", with seed {result.attrs['seed']}" if "seed" in result.attrs else ""
    return f"This was done with doxasim {version} [@doxasim]{seed}."


def _fitting(account: Mapping[str, Any], subject: Mapping[str, Any]) -> list[str]:
    """Say how a law was fitted, as far as `account` tells, which is in the form that `trust.account` gives."""
    law = f"The {account['law']} law" + (f" [@{key}]" if (key := _LAW_SOURCES.get(account["law"])) else "")
    if "units" not in account:
        return [f"{law} gave the agents' moves."]
    data = _data(account) + (f" of {subject['model']} agents" if subject.get("model") else "")
    if source := re.match(r"((\w+)[^\d]*) (\d{4})", account.get("source", "")):
        data += f", published by {source[1]} [@{source[2].lower()}{source[3]}]"
    sentences = [f"{law} was fitted to {data}."]
    if after := account.get("holdout_after"):
        sentences.append(f"The fit saw each run only up to sweep {after:,}.")
    if share := account.get("holdout_agents"):
        sentences.append(f"The fit left out the answers of {share:.0%} of the agents.")
    if account["has_chains"]:
        diagnosis = account.get("diagnosis", "")
        sentences.append(f"Its posterior was sampled by NUTS [@hoffman2014] ({diagnosis[:1].lower()}{diagnosis[1:]}).")
    elif "approximation" in account:
        sentences.append(f"Its uncertainty was given by {account['approximation']}.")
    if account.get("inference") == "whole runs":
        sentences.append("The rates that the data do not list were inferred by simulating whole runs.")
    if split_by := account.get("split_by"):
        which = ", and these figures are of the one that was used" if account.get("laws") == 1 else ""
        sentences.append(f"The law was fitted separately by {' and '.join(split_by)}{which}.")
    return sentences


def _data(account: Mapping[str, Any]) -> str:
    """Count the fitted runs. Answers to scripted situations are named apart, since no society was run for them."""
    scripted = account.get("scripted", 0)
    whole = [counted(account["units"] - scripted, account["unit"])] if account["units"] > scripted else []
    return " and ".join(whole + ["the answers to scripted situations"] * bool(scripted))


def _state_verdict(told: Mapping[str, Any]) -> list[str]:
    if not told["verdict"]:
        return ["No verdict on this fit is recorded."]
    tested = trust.tested_on(told["units"], told["unit"], told["method"])
    return [f"The verdict was “{told['verdict']}”, on {tested}.", *trust.caveats(told)]


def _describe_fit(tree: xr.DataTree) -> list[str]:
    fit = sections.opened(tree)
    scale = f"The protocol was {fit.protocol.name}, on the scale {scale_styles.in_brief(fit.scale)}."
    priors = "; ".join(f"{name} {prior}" for name, prior in fit.settings.get("priors", {}).items())
    sentences = [*_fitting(trust.account(fit), trust.subject(fit, {})), scale]
    return sentences + ([f"The priors were: {priors}."] if priors else [])


def _describe_society(run: xr.Dataset) -> list[str]:
    scenario, scale = files.get(run, "scenario"), files.scale_of(run)
    facts, network = forecast_section.scenario_facts(run), scenario["network"]
    names = {"mixed": "in a fully mixed population", "given": "on a given network"}
    where = names.get(network, f"on {network} networks" + (" [@karimi2018]" if network == "BA-homophily" else ""))
    settings = "Links", "Minority", "Homophily", "Rewiring", "Groups", "Reads"
    details = [f"{key.lower()} {facts[key]}" for key in settings if key in facts]
    return [
        f"We simulated {counted(run.sizes['draw'], 'run')} of {scenario['agents']:,} agents {where}"
        + (f" ({', '.join(details)})" if details else "")
        + f", for {counted(run.sizes['sweep'] - 1, 'sweep')} of the {protocols.from_result(run).name} protocol.",
        f"The scale was {scale_styles.in_brief(scale)}.",
        f"At the start: {facts['Start']}." if "Start" in facts else f"The first shares were {facts['Start shares']}.",
    ]


def _fits(run: xr.Dataset, told: Mapping[str, Any]) -> list[str]:
    """Describe each fit that the population followed, with its own verdict."""
    main, *others = told.get("fits", [told])
    sentences = _fitting(files.get(run, "fitted") or {"law": run.attrs["law"]}, main) + _state_verdict(main)
    for other in others:
        account = files.get(run, "others_fitted")[other["identity"]]
        sentences += [
            "In the what-if, some agents followed another fit.",
            *_fitting(account, other),
            *_state_verdict(other),
        ]
    if others:
        verdict = f"the worst of their verdicts, “{told['verdict']}”" if told["verdict"] else "no verdict"
        sentences.append(f"The fits were not tested together, and the forecast has {verdict}.")
    return sentences


def _chance(run: xr.Dataset) -> list[str]:
    """Say what the runs' random numbers decided, and which of them the runs shared."""
    protocol, sentences = protocols.from_result(run), []
    if order := _ORDERS.get(run.attrs.get("order", "")):
        sentences.append(order)
    if run.attrs.get("chance") == "frozen":
        sentences.append("Chance was frozen, so a repeated meeting ended as it had before.")
    shared = [] if files.get(run, "scenario")["network"] in ("mixed", "given") else ["one network"]
    shared += ["one order of meetings"] if protocol.seats > 1 else []
    if files.get(run, "settings").get("independent") is False and shared and run.sizes["draw"] > 1:
        # Forecasts of format 2 do not store the number, which was 16.
        sentences.append(f"Sets of up to {run.attrs.get('sharing', 16)} runs shared {' and '.join(shared)}.")
    return sentences


def _draws(run: xr.Dataset) -> list[str]:
    """Say which parameters and conditions the runs took, and what their bands mean."""
    draws, band = run.sizes["draw"], Band.from_run(run)
    sentences = ["Each run took one draw of the fit's parameters."]
    if given := {key: value for key, value in files.get(run, "given", {}).items() if key != "topic"}:
        sentences.append(f"The forecast was given {conditions.describe(given)}.")
    for key, values in run.coords.items():
        if values.dims == ("draw",) and key != "draw":
            sentences.append(f"The runs took {counted(len(set(values.values)), 'value')} of {key} in turn.")
    if band.distinct < draws:
        laws = run.attrs["distinct_laws"]
        sentences.append(f"The fit has {laws:,} such draws, and the effective number of runs was {band.distinct:,}.")
    if draws > 1:
        sentences.append(f"Bands are {band.level:.0%} prediction intervals for a further run, from order statistics.")
    return sentences


def _describe_forecast(run: xr.Dataset, validations: Sequence[xr.Dataset]) -> list[str]:
    """Describe a forecast or a tipping point, in the light of those validations that are of its fits."""
    settings, (told, notices) = files.get(run, "settings"), trust.renewed(run, validations)
    sentences = _fits(run, told) + [notice.text for notice in notices if notice.code == "inferred-rates"]
    sentences += _describe_society(run)
    if heeded := files.get(run, "heeded"):
        sentences.append(f"The agents heeded the {' and '.join(heeded)} of the network's edges.")
    if topic := settings.get("topic"):
        sentences.append(f"The topic was {topic}{', negated' if settings.get('framing') == 'negated' else ''}.")
    sentences += _chance(run)
    if run.attrs["kind"] == "tipping":
        sentences.append("Each run was repeated with different committed shares, to find those that flip it.")
        sentences.append(tipping_points.in_words(run))
    elif run.attrs["kind"] == "hysteresis":
        most = float(run["pressure"].max())
        sentences.append(
            f"Committed agents joined and left in even steps, up to {most:g} for each agent, first for one"
        )
        sentences.append(f"side and then for the other. {hysteresis.in_words(run)}")
    elif changes := files.get(run, "what_if"):
        # Another kind of chance replaces the random numbers themselves.
        same = "" if f"{run.attrs.get('chance')} chance" in changes else ", on the same random numbers"
        sentences.append(f"The what-if was this: {'; '.join(changes)}. Each run was repeated without it{same}.")
    sentences += _draws(run)
    codes = {notice.code for notice in notices}
    if "no-society-validation" in codes:
        sentences.append("The law was fitted to single discussions, and was not validated on a society.")
    elif told["verdict"] and codes.intersection(scope.CODES):
        sentences.append("The forecast goes beyond the conditions in which the fit was validated.")
    return sentences


def _describe_contrast(result: xr.Dataset) -> list[str]:
    return [
        f"All scenarios were simulated on the same {result.sizes['draw']:,} posterior draws and random numbers, and "
        f"that was done {result.sizes['repeat']} times with other random numbers. The interval is that of the draws' "
        "mean differences, shrunk by the variance within draws.",
        comparison_words.of_contrast(result),
    ]


def _describe_robustness(result: xr.Dataset) -> list[str]:
    return [
        f"The forecast was set beside {counted(result.sizes['variant'] - 1, 'variant')}, each with one assumption "
        "changed. A change counted if it passed 2.5 standard errors, and 15 points of a chance or 5% of the scale.",
        comparison_words.of_robustness(result),
    ]


def _describe_placements(result: xr.Dataset) -> list[str]:
    searched = f"Each of {result.sizes['draw']:,} runs was repeated with different committed shares and placements."
    return [*_fits(result, trust.from_run(result, [])), searched, tipping_points.placements_in_words(result)]


def _describe_accuracy(result: xr.Dataset) -> list[str]:
    """Describe a forecast of accuracy, or a sweep of designs."""
    told, account = files.get(result, "trust"), files.get(result, "fitted") or {"law": "deliberation"}
    words = accuracy_words.designs_in_words if "design" in result.dims else accuracy_words.in_words
    return [
        *_fitting(account, told),
        *_state_verdict(told),
        f"We simulated {counted(result.sizes['draw'], 'draw')} of its {result.attrs['questions']:,} questions.",
        "Each drew the law's parameters and every question's difficulty. A tied vote counted as its chance.",
        words(result),
    ]


def _describe_validation(validation: xr.Dataset) -> list[str]:
    attrs, told = validation.attrs, trust.summarise(validation)
    tested = trust.tested_on(told["units"], told["unit"], told["method"])
    scale = scale_styles.in_brief(files.scale_of(validation))
    sentences = [f"Forecasts of the {attrs['law']} law were scored on {tested}.", f"The scale was {scale}."]
    if math.isfinite(attrs["crps"]):
        rivals = {f"replaying real {told['unit']}s": attrs["crps_replay"], "no change": attrs["crps_no_change"]}
        against = " and ".join(f"{score:.3f} for {rival}" for rival, score in rivals.items() if math.isfinite(score))
        sentences.append(
            f"The continuous ranked probability score [@gneiting2007] was {attrs['crps']:.3f}, against {against}."
        )
    sentences.append(f"The 90% bands held {attrs['coverage_90']:.0%} of the time.")
    return [*sentences, f"The verdict was “{attrs['verdict']}”.", attrs["reason"], *trust.caveats(told)]
