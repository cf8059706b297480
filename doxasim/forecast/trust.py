"""What a forecast says of how far to trust it: whose law it follows, that fit's verdict, and every earlier warning."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr

from doxasim.calibrate.fit import Fit
from doxasim.forecast import scope
from doxasim.forecast.bands import Band
from doxasim.notices import Notice
from doxasim.records import conditions, files, ready
from doxasim.records.chance import FROZEN

Trust = dict[str, Any]

# The verdicts short of a pass, from the worst, each with the code of its notice.
_VERDICT_CODES = {"fails": "verdict-fails", "rough": "verdict-rough", "too little data": "verdict-too-little-data"}
# None stands for a fit that was not validated.
_ORDER = ["fails", "rough", None, "too little data", "passes"]
CODES = (*_VERDICT_CODES.values(), "verdict-by-earlier-rule")
_NO_WARNINGS = ("stances-taken", "frozen-as-stated", "empty-run")
_TOLD_BY_THE_FORECAST = ("law-by-condition",)
_ROUTINE = ("partly-scored",)
_LIKE_RUNS, _MOST_NAMED = 3, 8
_STEADY_DRAWS = 40
_SUBJECT = ("model", "statement", "prompt")
# A ready fit's validation has its publication's `held_out` as its method.
_PUBLISHED = {source.publication.held_out: source.publication for source in ready.SOURCES.values()}
_SCORED_BEFORE = "earlier forms of the law were scored on them too"
_NOT_UNTOUCHED = {
    ready.SOURCES[name].publication.held_out: cause
    for name, cause in {
        "llama3.1": "ideas for the law came from looking at all of the published runs",
        "specialists": _SCORED_BEFORE,
        "gun-control": _SCORED_BEFORE,
    }.items()
}


def subject(fit: Fit, given: Mapping[str, str]) -> Trust:
    """Return the model, statement, prompt, wording and kind of chance of a fit's data under `given` conditions."""
    stated = fit.conditions.assign(text=[run.origin.wording for run in fit.data.listed])
    for key, value in given.items():
        if key in stated and (stated[key] == value).any():
            stated = stated[stated[key] == value]
        elif key == "topic":
            stated = stated.assign(topic=value, text="")
    named = {}
    for name, keys in {"model": ["model"], "statement": ["statement", "topic"], "prompt": ["prompt"]}.items():
        values = sorted({value for key in keys if key in stated for value in stated[key]} - {conditions.UNSTATED})
        more = f" and {len(values) - _MOST_NAMED:,} more" * (len(values) > _MOST_NAMED)
        named[name] = ", ".join(values[:_MOST_NAMED]) + more or None
    texts = " / ".join(dict.fromkeys(filter(None, stated["text"])))
    return named | {"chance": fit.chance, "wording": texts or None}


def summarise(validation: xr.Dataset) -> Trust:
    """Return a validation's verdict, and what it rests on."""
    attrs = validation.attrs
    told = {key: attrs[key] for key in ("verdict", "reason", "method")}
    told |= {
        "units": int(attrs["units"]),
        "unit": str(validation["coverage_90"].dims[0]),
        "by_crps": bool(np.isfinite(attrs.get("crps", np.nan))),
    }
    return told | {"foreign": any(notice.code == "other-model" for notice in files.notices_of(validation))}


def account(fit: Fit, parts: Sequence[Fit] = ()) -> dict[str, Any]:
    """Say how a fit was made, for the methods of a paper. Only what the `parts` in use were fitted to counts."""
    laws = parts or fit.parts or [fit]
    told = fit.account | {"laws": len(laws), "units": sum(int(law.data.complete.sum()) for law in laws)}
    if "diagnosis" in told:
        told["diagnosis"] = "; ".join(law.account.get("diagnosis", "") for law in laws)
    told |= {key: fit.settings.get(key) for key in ("holdout_after", "holdout_agents")}
    return told | {"scripted": sum(run.scripted for law in laws for run in law.data.listed)}


def worst_verdict(subjects: Sequence[Trust], validations: Sequence[xr.Dataset], run: xr.Dataset | None = None) -> Trust:
    """Judge a population by the worst verdict of its fits, whichever of them is named first.

    Each subject has its fit's `identity`, by which it finds its own among `validations`. If there are several, the
    result lists each under `fits`.
    """
    each = [
        _judged(own, [one for one in validations if scope.validates(one, own["identity"])], run) for own in subjects
    ]
    if len(each) == 1:
        return each[0]
    worst = min(each, key=lambda own: (_ORDER.index(own["verdict"]), own["identity"]))
    joined = {key: " and ".join(sorted({own[key] or "not stated" for own in each})) for key in _SUBJECT}
    named = {key: None if text == "not stated" else text for key, text in joined.items()}
    wordings = " / ".join(sorted({own["wording"] for own in each if own["wording"]}))
    return worst | named | {"wording": wordings or None, "fits": each}


def from_run(run: xr.Dataset, validations: Sequence[xr.Dataset]) -> Trust:
    """Return the verdict and subjects stored in a forecast, updated by any of these validations of its fits."""
    trust = dict.fromkeys(_SUBJECT) | {"identity": run.attrs["fit_identity"]} | files.get(run, "trust", {})
    return worst_verdict(trust.get("fits", [trust]), validations, run) | files.get(run, "situations", {})


def _judged(trust: Trust, validations: Sequence[xr.Dataset], run: xr.Dataset | None) -> Trust:
    """Return one fit's trust with the worst of its present verdict and those of these validations."""
    trust = {"verdict": None} | trust
    if not validations:
        return trust
    validation = min(validations, key=lambda one: _ORDER.index(one.attrs["verdict"]))
    if trust["verdict"] and _ORDER.index(trust["verdict"]) <= _ORDER.index(validation.attrs["verdict"]):
        return trust
    return trust | summarise(validation) | ({} if run is None else {"bands": _bands(run, validation)})


def tested_on(count: int, unit: str, method: str) -> str:
    """Say which units a validation scored, as in "12 runs held out at homophily 0.25 and 0.75"."""
    if method == f"held-out {unit}s":
        return _counted(count, f"held-out {unit}")
    return f"{_counted(count, unit)} {f'held out {method}' if method in _PUBLISHED else f'({method})'}"


def caveats(trust: Mapping[str, Any]) -> list[str]:
    """List a verdict's caveats: it is of another fit, or its data were seen before or are of another model."""
    method, said = trust.get("method", ""), []
    if method.startswith("leaving out"):
        said.append("The verdict is of other fits by the same recipe, each without a part of this fit's data.")
    elif method in _PUBLISHED and not _PUBLISHED[method].fitted_where:
        said.append("The verdict is of another fit by the same recipe, since this fit saw the held-out data too.")
    if method in _NOT_UNTOUCHED:
        said.append(f"The held-out data were not untouched: {_NOT_UNTOUCHED[method]}.")
    if trust.get("foreign"):
        said.append("The held-out data are of another model or prompt than the fit's.")
    return said


def _bands(run: xr.Dataset, validation: xr.Dataset) -> dict[str, Any]:
    """Return the mean width and coverage of the 90% bands in the held-out units that are most like this run."""
    unit, held_out = str(validation["width_90"].dims[0]), scope.scenarios(validation)
    like = np.ones(validation.sizes[unit], dtype=bool)
    if held_out:
        scenario, scale = files.get(run, "scenario"), files.scale_of(run)
        apart = np.array([scope.unlikeness(scenario, other, scale) for other in held_out])
        like = apart <= np.sort(apart)[:_LIKE_RUNS][-1] + 1e-9
    figures = {name: float(validation[name].values[like].mean()) for name in ("width_90", "coverage_90")}
    return {"unit": unit, "units": int(like.sum()), **figures}


def in_words(trust: Mapping[str, Any]) -> dict[str, str]:
    """Word a forecast's subject, verdict, caveats and held-out bands as short facts, by heading."""
    facts = {key.capitalize(): trust[key] or "not stated" for key in _SUBJECT}
    if trust.get("wording"):
        facts["Statement"] += f", “{trust['wording']}”"
    if trust.get("chance") == FROZEN:
        facts["Chance in its data"] = "frozen, so a repeated meeting ends as it did before"
    facts["Fit's verdict"] = "not validated"
    if trust["verdict"]:
        facts["Fit's verdict"] = f"{trust['verdict']}, on {tested_on(trust['units'], trust['unit'], trust['method'])}"
    if "fits" in trust:
        each = (f"{own['model'] or 'a fit'}: {own['verdict'] or 'not validated'}" for own in trust["fits"])
        facts["It is the worst of"] = "; ".join(sorted(each))
    if said := caveats(trust):
        facts["About the verdict"] = " ".join(said)
    if trust.get("covered") is not None:
        facts["Situations"] = f"about {trust['covered']:.0%} of the answers are in situations that the fitted data had"
    if "size" in trust:
        facts["Size"] = f"{'matters' if trust['size_matters'] else 'adds no new situations'}, since {trust['size']}"
    if bands := trust.get("bands"):
        which = "most like this one" if bands["unit"] == "run" else "in all"
        width = format(bands["width_90"], ".3f" if bands["width_90"] < 0.01 else ".2f")
        facts["Held-out 90% bands"] = (
            f"{width} wide, holding {bands['coverage_90']:.0%} of the time, "
            f"in the {_counted(bands['units'], bands['unit'])} {which}"
        )
    return facts


def _counted(count: int, thing: str) -> str:
    return f"1 {thing}" if count == 1 else f"{count:,} {thing}s"


def verdict_notices(trust: Mapping[str, Any], fit: str = "this fit") -> list[Notice]:
    """Warn of each verdict that falls short of a pass, and of each pass by the earlier, easier rule."""
    if "fits" in trust:
        named = [(own, f"the fit of {own['model']}" if own["model"] else "one of the fits") for own in trust["fits"]]
        return [notice for own, name in named for notice in verdict_notices(own, name)]
    verdict = trust["verdict"]
    if verdict in _VERDICT_CODES:
        return [Notice(_VERDICT_CODES[verdict], f"The verdict on {fit} is “{verdict}”. {trust['reason']}")]
    if verdict and not trust["by_crps"]:
        text = f"The pass of {fit} is by an earlier rule, which was easier to pass. Validate it again."
        return [Notice("verdict-by-earlier-rule", text)]
    return []


def inherited_notices(fit: Fit, parts: Sequence[Fit], whose: str = "the") -> list[Notice]:
    """Pass on the warnings from collecting and importing a fit's data, and from fitting the `parts` in use."""
    of_data = [notice for notice in fit.data.notices if notice.code not in _NO_WARNINGS]
    notices = [Notice(code, f"From {whose} fit's data: {text}") for code, text in of_data]
    of_parts = dict.fromkeys(notice for part in parts for notice in part.notices)
    of_fit = [notice for notice in of_parts if notice not in of_data and notice.code not in _TOLD_BY_THE_FORECAST]
    notices += [Notice(code, f"From {whose} fit: {text}") for code, text in of_fit]
    if inferred := fit.law.inferred(fit):
        text = f"In {whose} fit, {', '.join(inferred)} are inferred from how populations changed, and not measured."
        notices.append(Notice("inferred-rates", text))
    return notices


def validation_notices(validations: Sequence[xr.Dataset]) -> list[Notice]:
    """Pass on the validations' warnings that bear on what their verdicts are worth."""
    notices = [notice for validation in validations for notice in files.notices_of(validation)]
    return [Notice(code, f"From the validation: {text}") for code, text in notices if code not in _ROUTINE]


def draw_notices(run: xr.Dataset) -> list[Notice]:
    """Warn if the fit has so few posterior draws that simulated runs reuse them, and so are not independent."""
    draws, laws = run.sizes["draw"], run.attrs["distinct_laws"]
    if laws >= min(draws, _STEADY_DRAWS):
        return []
    band = Band.from_run(run)
    text = (
        f"The fit has only {laws} posterior draws, so some of these {draws:,} simulated runs repeat one. They tell as "
        f"much as {band.distinct:,} independent runs, and the {band.name}s are computed for that number."
    )
    return [Notice("few-laws", text)]


def renewed(run: xr.Dataset, validations: Sequence[xr.Dataset]) -> tuple[Trust, list[Notice]]:
    """Return a forecast's trust and notices, recomputed to include these validations of its fits."""
    trust = from_run(run, validations)
    of_main = [one for one in validations if scope.validates(one, run.attrs["fit_identity"])]
    of_any = [
        one for one in validations if any(scope.validates(one, own["identity"]) for own in trust.get("fits", [trust]))
    ]
    kept = [notice for notice in scope.renewed(run, of_main) if notice.code not in CODES]
    return trust, list(dict.fromkeys(verdict_notices(trust) + kept + validation_notices(of_any)))
