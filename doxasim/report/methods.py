"""A methods paragraph for each result, made from what the result records, and BibTeX for all that they cite."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from doxasim import __version__
from doxasim.forecast import scope, tipping_points, trust
from doxasim.records import files, protocols
from doxasim.report import scale_styles, scenario_facts
from doxasim.report.parts import counted

_CITATION = re.compile(r"\[@(\w+)\]")
_LAW_SOURCES = {
    "bounded-confidence": "hegselmann2002",
    "degroot": "degroot1974",
    "friedkin-johnsen": "friedkin1990",
    "influence": "brockers2025",
    "voter": "holley1975",
}
_ORDERS = {
    "sequential": "Meetings took place one after another.",
    "synchronous": "In each sweep, every agent responded to the opinions of the sweep before.",
    "blocked": "Meetings took place in successive blocks, and at once within a block.",
}


class Methods(NamedTuple):
    paragraphs: list[tuple[str, str]]
    """Each with its heading. Citations are keys as Pandoc writes them: [@key]."""
    bibtex: str

    @property
    def text(self) -> str:
        return "\n".join(f"{heading}\n\n{paragraph}\n" for heading, paragraph in self.paragraphs)


def of(results: Sequence[tuple[str, Any]]) -> Methods:
    paragraphs = []
    for kind, (heading, describe) in _KINDS.items():
        for name, result in results:
            if result.attrs["kind"] == kind:
                paragraphs.append((f"{heading}: {name}", " ".join([*describe(result), _software(result)])))
    cited = {key for _, paragraph in paragraphs for key in _CITATION.findall(paragraph)}
    return Methods(paragraphs, "\n\n".join(entry for key, entry in _entries().items() if key in cited) + "\n")


def _entries() -> dict[str, str]:
    text = Path(__file__).with_name("references.bib").read_text(encoding="utf-8").replace("VERSION", __version__)
    return {entry[entry.index("{") + 1 : entry.index(",")]: entry for entry in text.strip().split("\n\n")}


def _software(result: files.Stored) -> str:
    version = files.get(result, "versions", {}).get("doxasim", "")
    seed = f", with seed {result.attrs['seed']}" if "seed" in result.attrs else ""
    return f"This was done with doxasim {version} [@doxasim]{seed}."


def _fitting(account: Mapping[str, Any], subject: Mapping[str, Any]) -> list[str]:
    """`account` is as `Fit.account` gives it. Forecasts of format 1 know only the law."""
    law = f"The {account['law']} law" + (f" [@{key}]" if (key := _LAW_SOURCES.get(account["law"])) else "")
    if "units" not in account:
        return [f"{law} gave the agents' moves."]
    data = counted(account["units"], account["unit"]) + (
        f" of {subject['model']} agents" if subject.get("model") else ""
    )
    if source := re.match(r"((\w+)[^\d]*) (\d{4})", account.get("source", "")):
        data += f", published by {source[1]} [@{source[2].lower()}{source[3]}]"
    sentences = [f"{law} was fitted to {data}."]
    if account["has_chains"]:
        diagnosis = account.get("diagnosis", "")
        sentences.append(f"Its posterior was sampled by NUTS [@hoffman2014] ({diagnosis[:1].lower()}{diagnosis[1:]}).")
    elif "approximation" in account:
        sentences.append(f"Its uncertainty was given by {account['approximation']}.")
    if account.get("inference") == "whole runs":
        sentences.append("The rates that the data do not list were inferred by simulating whole runs.")
    if account["wordings"]:
        sentences.append(
            f"The fit pools {account['wordings']} wordings of the prompt, and the draws take them in turn."
        )
    return sentences


def _of_fit(tree: xr.DataTree) -> list[str]:
    from doxasim.laws.table import open_fit

    fit = open_fit(tree)
    scale = f"The protocol was {fit.protocol.name}, on the scale {scale_styles.in_brief(fit.scale)}."
    priors = "; ".join(f"{name} {prior}" for name, prior in fit.settings.get("priors", {}).items())
    return [
        *_fitting(fit.account, trust.subject(fit, None)),
        scale,
        *([f"The priors were: {priors}."] if priors else []),
    ]


def _society(run: xr.Dataset) -> list[str]:
    scenario, scale = files.get(run, "scenario"), files.scale_of(run)
    facts, network = scenario_facts.of(scenario, scale), scenario["network"]
    names = {"mixed": "in a fully mixed population", "given": "on a given network"}
    where = names.get(network, f"on {network} networks" + (" [@karimi2018]" if network == "BA-homophily" else ""))
    details = [f"{key.lower()} {facts[key]}" for key in ("Links", "Homophily", "Groups", "Reads") if key in facts]
    return [
        f"We simulated {counted(run.sizes['draw'], 'run')} of {scenario['agents']:,} agents {where}"
        + (f" ({', '.join(details)})" if details else "")
        + f", for {counted(run.sizes['sweep'] - 1, 'sweep')} of the {protocols.of(run).name} protocol.",
        f"The scale was {scale_styles.in_brief(scale)}.",
        f"At the start: {facts['Start']}." if "Start" in facts else f"The first shares were {facts['Start shares']}.",
    ]


def _of_run(run: xr.Dataset) -> list[str]:
    settings, told = files.get(run, "settings"), files.get(run, "trust", {})
    sentences = _fitting(files.get(run, "fitted") or {"law": run.attrs["law"]}, told)
    sentences += [notice.text for notice in files.notices_of(run) if notice.code == "inferred-rates"]
    if told.get("verdict"):
        units = counted(told["units"], f"held-out {told['unit']}")
        sentences.append(f"The fit's verdict on {units} was “{told['verdict']}”.")
    else:
        sentences.append("The forecast records no validation of the fit.")
    sentences += _society(run)
    if heeded := files.get(run, "heeded"):
        sentences.append(f"The agents heeded the {' and '.join(heeded)} of the network's edges.")
    if settings.get("topic"):
        sentences.append(f"The topic was {settings['topic']}.")
    if order := _ORDERS.get(run.attrs.get("order", "")):
        sentences.append(order)
    if run.attrs.get("chance") == "frozen":
        sentences.append("Chance was frozen, so a repeated meeting ended as it had before.")
    if settings.get("independent") is False:
        sentences.append("Sets of 16 runs shared one network and one order of meetings.")
    if run.attrs["kind"] == "tipping":
        sentences.append("Each run's least committed share that flips it was found by bisection.")
        sentences.append(tipping_points.in_words(run))
    elif changes := files.get(run, "what_if"):
        sentences.append(f"Each run had {' and '.join(changes)}, and was repeated without, on the same random numbers.")
    sentences.append("Runs drew their parameters from the posterior. Bands span the 5% to 95% quantiles over runs.")
    if told.get("verdict") and any(notice.code in scope.CODES for notice in files.notices_of(run)):
        sentences.append("The forecast goes beyond the conditions in which the fit was validated.")
    return sentences


def _of_validation(validation: xr.Dataset) -> list[str]:
    attrs, unit = validation.attrs, str(validation["score"].dims[0])
    units = counted(int(attrs["units"]), f"held-out {unit}")
    how = "" if attrs["method"] in units + "s" else f" ({attrs['method']})"
    sentences = [f"Forecasts of the {attrs['law']} law were scored on {units}{how}."]
    if "crps" in attrs:
        rivals = {"replaying fitted data": attrs["crps_replay"], "no change": attrs["crps_no_change"]}
        against = " and ".join(f"{score:.3f} for {rival}" for rival, score in rivals.items() if math.isfinite(score))
        sentences.append(
            f"Their continuous ranked probability score [@gneiting2007] was {attrs['crps']:.3f}, against {against}."
        )
    sentences.append(f"The 90% bands held {attrs['coverage_90']:.0%} of the time.")
    return [*sentences, f"The verdict was “{attrs['verdict']}”.", attrs["reason"]]


_KINDS: dict[str, tuple[str, Any]] = {
    "tipping": ("Tipping point", _of_run),
    "run": ("Forecast", _of_run),
    "validation": ("Validation", _of_validation),
    "fit": ("Fit", _of_fit),
}
