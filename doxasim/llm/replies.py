"""Reading a model's reply: its answer, its thoughts, or why it is of no use."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.llm.calls import Call, Reply

THOUGHT_MARKS = {"<think>": "</think>", "<thinking>": "</thinking>", "<thought>": "</thought>", "[THINK]": "[/THINK]"}
"""The marks that open a model's thoughts, with those that close them."""


class Probe(NamedTuple):
    probabilities: NDArray
    """The chance of each allowed answer, scaled to sum to 1. NaN if the probe failed."""
    mass: float
    """Their sum before that scaling. NaN where the answer was read from a written reply."""

    @property
    def failed(self) -> bool:
        return bool(np.isnan(self.probabilities).any())

    @property
    def stated(self) -> NDArray:
        """The model's own probabilities, or NaN where it gave none."""
        return np.full_like(self.probabilities, np.nan) if np.isnan(self.mass) else self.probabilities

    def drawn(self, rng: np.random.Generator) -> int:
        return int(rng.choice(len(self.probabilities), p=self.probabilities))


def probe_of(call: Call, reply: Reply) -> Probe:
    failed = np.full(len(call.answers), np.nan)
    if reply.probabilities is None:
        answer = read_answer(reply.text, call.answers, call.meanings)
        return Probe(failed if answer is None else np.equal(call.answers, answer).astype(float), np.nan)
    mass = sum(reply.probabilities)
    return Probe(np.array(reply.probabilities) / mass if mass >= call.least_mass else failed, mass)


def failure_of(call: Call, reply: Reply) -> str:
    """Why the reply fails its meeting. It is empty if the reply is of use."""
    if reply.failure:
        return reply.failure
    if reply.probabilities is not None:
        return "too little probability on the allowed answers" if sum(reply.probabilities) < call.least_mass else ""
    if not reply.text.strip():
        return "thoughts that did not end" if reply.thoughts else "an empty message"
    return "an answer that cannot be read" if call.answers and probe_of(call, reply).failed else ""


def spelling(token: str) -> str:
    """Several tokens spell one answer: "4" and " 4", or "accept" and " Accept"."""
    return token.strip().lower()


def read_answer(text: str, answers: Sequence[str], meanings: Sequence[str] = ()) -> str | None:
    """The answer that a written reply plainly is. Anything more, such as "I cannot accept", is unreadable."""
    bare = re.sub(r"^(?:i |(?:my )?(?:answer|decision)(?: is)?(?: to)?\b)", "", text.lower().strip(" \n*_`\"'"))
    bare = bare.strip(" \n\t*_`\"'<>[]():.!")
    if bare in answers:
        return bare
    for answer, meaning in zip(answers, meanings, strict=False):
        if _words(text) in (_words(meaning), _words(f"{answer} {meaning}")) or _words(bare) == _words(meaning):
            return answer
    return None


def _words(text: str) -> list[str]:
    return re.findall(r"-?\w+", text.lower()) or [text.strip()]


def thoughts_apart(text: str) -> tuple[str, str]:
    """A reply's thoughts, and its message. Some templates open the thoughts in the prompt, so only their end shows."""
    for opening, closing in THOUGHT_MARKS.items():
        if closing in text:
            thoughts, _, message = text.rpartition(closing)
            return thoughts.strip().removeprefix(opening).strip(), message.lstrip()
    if text.lstrip().startswith(tuple(THOUGHT_MARKS)):
        return text.strip(), ""
    return "", text
