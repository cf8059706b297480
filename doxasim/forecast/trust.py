"""What a forecast says of how far to trust it: whose law it follows, that fit's verdict, and every earlier warning."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from doxasim.calibrate.fit import Fit
from doxasim.forecast import scope
from doxasim.notices import Notice
from doxasim.records import files, units
from doxasim.records.chance import FROZEN

Trust = dict[str, Any]

# The verdicts short of a pass, from the worst, each with the code of its notice.
_VERDICT_CODES = {"fails": "verdict-fails", "rough": "verdict-rough", "too little data": "verdict-too-little-data"}
_ORDER = [*_VERDICT_CODES, "passes"]
CODES = (*_VERDICT_CODES.values(), "verdict-by-earlier-rule")
_NO_WARNINGS = ("stances-taken", "frozen-as-stated", "empty-run")
_ROUTINE = ("partly-scored",)
_LIKE_RUNS = 3
_STEADY_DRAWS = 40


def subject(fit: Fit, topic: str | None) -> Trust:
    """The model, statement and prompt of a fit's data. Each is None where the data do not state it."""
    stated = units.table(fit.training)
    named = {}
    for key in ("model", "statement", "prompt"):
        values = sorted(set(stated[key]) - {""}) if key in stated else []
        named[key] = ", ".join(values) or None
    wordings = fit.training["source_wording"].values
    if topic is not None:
        named["statement"], wordings = topic, wordings[stated.get("topic") == topic]
    return named | {"chance": fit.chance, "wording": " / ".join(dict.fromkeys(filter(None, wordings))) or None}


def of_validation(validation: xr.Dataset) -> Trust:
    attrs = validation.attrs
    told = {key: attrs[key] for key in ("verdict", "reason", "method")}
    told |= {"units": int(attrs["units"]), "unit": str(validation["score"].dims[0]), "by_crps": "crps" in attrs}
    return told | {"foreign": any(notice.code == "other-model" for notice in files.notices_of(validation))}


def worst(validations: Sequence[xr.Dataset]) -> xr.Dataset:
    return min(validations, key=lambda validation: _ORDER.index(validation.attrs["verdict"]))


def of_run(run: xr.Dataset, validations: Sequence[xr.Dataset]) -> Trust:
    """What the run records, in the light of these validations of its fit. Of several verdicts, the worst stands."""
    trust = {"model": None, "statement": None, "prompt": None, "verdict": None} | files.get(run, "trust", {})
    if not validations:
        return trust
    validation = worst(validations)
    if trust["verdict"] and _ORDER.index(trust["verdict"]) <= _ORDER.index(validation.attrs["verdict"]):
        return trust
    return trust | of_validation(validation) | {"bands": _bands(run, validation)}


def _bands(run: xr.Dataset, validation: xr.Dataset) -> dict[str, Any]:
    """How wide the held-out bands were, and how often they held, in the units that are most like this run."""
    unit, held_out = str(validation["width_90"].dims[0]), scope.scenarios(validation)
    like = np.ones(validation.sizes[unit], dtype=bool)
    if held_out:
        scenario, scale = files.get(run, "scenario"), files.scale_of(run)
        apart = np.array([scope.unlikeness(scenario, other, scale) for other in held_out])
        like = apart <= np.sort(apart)[:_LIKE_RUNS][-1] + 1e-9
    figures = {name: float(validation[name].values[like].mean()) for name in ("width_90", "coverage_90")}
    return {"unit": unit, "units": int(like.sum()), **figures}


def in_words(trust: Mapping[str, Any]) -> dict[str, str]:
    """Short facts under their headings, for the terminal and the report."""
    facts = {key.capitalize(): trust[key] or "not stated" for key in ("model", "statement", "prompt")}
    if trust.get("wording"):
        facts["Statement"] += f", “{trust['wording']}”"
    if trust.get("chance") == FROZEN:
        facts["Chance in its data"] = "frozen, so a repeated meeting ends as it did before"
    facts["Fit's verdict"] = "not validated"
    if trust["verdict"]:
        whose = " of another model or prompt" if trust.get("foreign") else ""
        facts["Fit's verdict"] = (
            f"{trust['verdict']}, on {_counted(trust['units'], 'held-out ' + trust['unit'])}{whose}"
        )
    if bands := trust.get("bands"):
        which = "most like this one" if bands["unit"] == "run" else "in all"
        facts["Held-out 90% bands"] = (
            f"{bands['width_90']:.2f} wide, holding {bands['coverage_90']:.0%} of the time, "
            f"in the {_counted(bands['units'], bands['unit'])} {which}"
        )
    return facts


def _counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def verdict_notices(trust: Mapping[str, Any]) -> list[Notice]:
    verdict = trust["verdict"]
    if verdict in _VERDICT_CODES:
        return [Notice(_VERDICT_CODES[verdict], f"The verdict on this fit is “{verdict}”. {trust['reason']}")]
    if verdict and not trust["by_crps"]:
        text = "This fit passed by an earlier rule, which was easier to pass. Validate it again."
        return [Notice("verdict-by-earlier-rule", text)]
    return []


def inherited(fit: Fit, whose: str = "the") -> list[Notice]:
    """The warnings from collecting and importing a fit's data, and from fitting them."""
    of_data = [notice for notice in files.notices_of(fit.training) if notice.code not in _NO_WARNINGS]
    notices = [Notice(code, f"From {whose} fit's data: {text}") for code, text in of_data]
    notices += [Notice(code, f"From {whose} fit: {text}") for code, text in fit.notices if (code, text) not in of_data]
    if inferred := fit.law.inferred(fit):
        text = f"In {whose} fit, {', '.join(inferred)} are inferred from how populations changed, and not measured."
        notices.append(Notice("inferred-rates", text))
    return notices


def of_validations(validations: Sequence[xr.Dataset]) -> list[Notice]:
    """The warnings that bear on what their verdicts are worth."""
    notices = [notice for validation in validations for notice in files.notices_of(validation)]
    return [Notice(code, f"From the validation: {text}") for code, text in notices if code not in _ROUTINE]


def draw_notices(draws: int, distinct_laws: int) -> list[Notice]:
    if distinct_laws >= min(draws, _STEADY_DRAWS):
        return []
    text = (
        f"These {draws:,} draws share the fit's {distinct_laws} distinct draws of the law. In a large society they "
        f"count as about {distinct_laws}, so the bands are rough and tend to be too narrow."
    )
    return [Notice("few-laws", text)]


def renewed(run: xr.Dataset, validations: Sequence[xr.Dataset]) -> tuple[Trust, list[Notice]]:
    """A run's trust and notices, in the light of validations of its fit that it may not have known of."""
    trust = of_run(run, validations)
    kept = [notice for notice in scope.renewed(run, validations) if notice.code not in CODES]
    return trust, list(dict.fromkeys(verdict_notices(trust) + kept + of_validations(validations)))
