"""Judges the trial calls before a long run: does the model take the stances it is given, and answer as asked?"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from doxasim.llm.adapters import NAMES
from doxasim.llm.calls import TRIAL, Call, Conversation
from doxasim.llm.replies import Probe
from doxasim.scales.scale import Scale

# The slope of the answered position on the assigned one is 1 for a model that does as it is told.
_LEAST_SLOPE = 0.5


class Findings(NamedTuple):
    """What the trial calls showed: whether answers can be read, and whether assigned stances are taken."""

    usable: bool
    takes_stances: bool
    summary: str


def judge_answers(probes: Sequence[Probe]) -> Findings:
    """Find the model usable if most of these answers could be read."""
    readable = sum(not probe.failed for probe in probes)
    masses = [probe.mass for probe in probes if not np.isnan(probe.mass)]
    ending = f", and the allowed answers hold a median {np.median(masses):.0%} of the probability." if masses else "."
    summary = f"{readable} of {len(probes)} trial answers could be read{ending}"
    return Findings(2 * readable > len(probes), True, summary)


def judge_stances(scale: Scale, positions: list[Probe], answers: list[Probe], messages: list[str]) -> Findings:
    """Judge whether the model reports the opinions assigned to it, and whether most `answers` can be read."""
    assigned, chances = np.arange(1, scale.size + 1), np.array([probe.probabilities for probe in positions])
    known = ~np.isnan(chances).any(axis=1)
    if scale.ordered:
        held = chances @ assigned
        takes_stances = known.sum() > 1 and np.polyfit(assigned[known], held[known], 1)[0] >= _LEAST_SLOPE
        answered = ", ".join("nothing" if np.isnan(position) else f"{position:.1f}" for position in held)
        evidence = f"given 1 to {scale.size}, it answers {answered}"
    else:
        named = np.nan_to_num(chances.diagonal()).mean()
        takes_stances = (named * scale.size - 1) / scale.top >= _LEAST_SLOPE
        evidence = f"it names its own choice {named:.0%} of the time"
    # An answer to a message that never came has failed, as its meeting would.
    failed = Probe(np.array([np.nan]), np.nan)
    readable = judge_answers([probe if text else failed for probe, text in zip(answers, messages, strict=True)])
    verb = "takes" if takes_stances else "does not reliably take"
    summary = f"The model {verb} its assigned stances: {evidence}. {readable.summary}"
    return Findings(readable.usable, bool(takes_stances), summary)


def idle_adapters(scored: bool) -> Conversation[list[str]]:
    """Return the names of the adapters that answer just as the base model does."""
    question = ({"role": "user", "content": "How sure are you of your views? Answer from 1 to 5, and say why."},)
    asking: dict = {"answers": tuple("12345"), "lead": "My answer is: "} if scored else {}
    calls = [Call(TRIAL + name, TRIAL + name, question, 0, 60, adapter=name, **asking) for name in ("", *NAMES)]
    # The base goes alone: vLLM's CPU build gives a row without an adapter that of another row.
    (base,) = yield calls[:1]
    tuned = yield calls[1:]
    return [
        name
        for name, reply in zip(NAMES, tuned, strict=True)
        if reply.text == base.text and np.allclose(reply.probabilities or 0, base.probabilities or 0, rtol=2e-5, atol=0)
    ]
