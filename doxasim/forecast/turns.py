"""The turns that a forecast's draws take: one for each case of its fit, with the laws and the topic of that case."""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.personas import Cast
from doxasim.errors import InputError
from doxasim.forecast import cases, casting
from doxasim.forecast.options import Request
from doxasim.laws.discussions import starts
from doxasim.laws.discussions.starts import Subject
from doxasim.notices import Notice
from doxasim.records import conditions
from doxasim.society.scenario import Scenario


class Turn(NamedTuple):
    conditions: dict[str, str]
    fits: list[Fit]
    """The main law, and then those that share the population with it."""
    subject: Subject | None
    cast: Cast | None
    scenario: Scenario
    """With the agents' traits in the terms of this turn's law."""


def plan(fits: Sequence[Fit], scenario: Scenario, request: Request) -> tuple[list[Turn], list[Notice]]:
    """A fit that shares the population takes the main fit's conditions where it has them, and else each of its laws."""
    main, *others = fits
    given = {**request.given, **{key: value for key in ("topic", "framing") if (value := getattr(request, key))}}
    new_topic = _new_topic(main, given)
    if new_topic:
        del given["topic"]
    chosen = cases.select(main, given, request.seed)
    if new_topic:
        renamed = [case._replace(conditions=case.conditions | {"topic": new_topic}) for case in chosen]
        chosen = list({(id(case.fit), *case.conditions.items()): case for case in renamed}.values())

    turns, notices = [], []
    for stated, law in chosen:
        topic = stated.get("topic")
        subject, cast, own = None, None, scenario
        if law.protocol.has_rounds:
            first = starts.subjects(law.constants)[0]
            subject = Subject(topic or first.topic, stated.get("framing", first.framing))
        if law.protocol.reads:
            unnamed = topic == conditions.UNSTATED and topic not in law.law.topics(law)
            own, cast, of_cast = casting.of(law, scenario, "" if unnamed else topic)
            notices += of_cast
        wanted = {key: conditions.show(value) for key, value in given.items()} | stated
        beside = product(*(cases.laws_for(other, wanted) for other in others))
        turns += [Turn(stated, [law, *laws], subject, cast, own) for laws in beside]
    return turns, notices + cases.notices(main, len(turns), request.draws)


def _new_topic(fit: Fit, given: dict[str, Any]) -> str | None:
    """The given topic, if the fit never saw it and its law can forecast a new one."""
    topic = given.get("topic")
    if not isinstance(topic, str) or ("topic" in fit.conditions and (fit.conditions["topic"] == topic).any()):
        return None
    if fit.protocol.has_rounds:
        starts.require_seen(fit.constants, Subject(topic, given.get("framing", "plain")))
    if "topic" not in fit.conditions and not fit.law.topics(fit):
        raise InputError("The data of this fit name no topics. Leave --topic out.")
    return topic if fit.law.topics(fit) else None
