"""Reading a model's reply: its answer, its thoughts, or why it is of no use."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.llm import thoughts
from doxasim.llm.calls import CUT_OFF, DROPPED_TURNS, UNENDED_THOUGHTS, Call, Reply
from doxasim.scales.scale import LONGEST_RATING

WORD_LETTERS = ("a", "A", "i", "I")
"""The letters that are also words."""
LOW_MASS, UNREADABLE = "too little probability on the allowed answers", "an answer that cannot be read"
# Each works in the same folder, and asks again only what failed.
_REMEDIES = {
    CUT_OFF: "Raise --max-tokens, or let agents hear such messages with --keep-cut-off.",
    UNENDED_THOUGHTS: "Raise --thinking-tokens, and add --retry-failed.",
    DROPPED_TURNS: "Give the server a larger context, and add --retry-failed.",
    LOW_MASS: "Lower --min-mass, if such answers should count.",
}
# The hyphens, figure dash, en dash and minus signs that stand before a negative number. An em dash is punctuation.
_MINUS_SIGNS = "\u2010\u2011\u2012\u2013\u2212\u2796\u02d7\ufe63\uff0d"
_EMPHASIS = " \n\t*_`\"'"
_NUMBER = re.compile(r"-?(\d+|\d*\.\d+|\d+,\d\d?)")
_FRAMES = (
    r"^(?:i(?:'d| would) say\b|i |(?:my )?(?:answer|decision|rating)(?: is)?(?: to)?\b"
    r'|\$?(?:\\boxed\{|\{\s*"\w+"\s*:)([^{}]*)\}\$?$)'
)
_BRACKETS = (("<", ">"), ("[", "]"), ("(", ")"))


class Probe(NamedTuple):
    """The model's probability distribution over the allowed answers to one question."""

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
        """Sample an answer by its probability, and return its index."""
        return int(rng.choice(len(self.probabilities), p=self.probabilities))


def probe_of(call: Call, reply: Reply) -> Probe:
    """Read the chance of each allowed answer from a reply's probabilities or, without those, from its text."""
    failed = np.full(len(call.answers), np.nan)
    if reply.failure:
        return Probe(failed, np.nan)
    if reply.probabilities is None:
        answer = read_answer(reply.text, call.answers, call.meanings)
        return Probe(failed if answer is None else np.equal(call.answers, answer).astype(float), np.nan)
    mass = sum(reply.probabilities)
    return Probe(np.array(reply.probabilities) / mass if mass >= call.least_mass else failed, mass)


def failure_of(call: Call, reply: Reply) -> str:
    """Return why the reply fails its meeting, or an empty text if it is of use."""
    if reply.failure:
        return reply.failure
    if reply.probabilities is not None:
        return LOW_MASS if sum(reply.probabilities) < call.least_mass else ""
    if not reply.text.strip():
        return UNENDED_THOUGHTS if reply.thoughts else "an empty message"
    if reply.cut_at and not call.may_be_cut:
        return CUT_OFF
    return UNREADABLE if call.answers and probe_of(call, reply).failed else ""


def explain(causes: Collection[str]) -> str:
    """Count the commonest causes of failure, as in "3 by a content filter.", and advise what mends them."""
    counted = ", ".join(f"{count:,} by {cause}" for cause, count in Counter(causes).most_common(4))
    return " ".join([f"{counted}.", *(_REMEDIES[cause] for cause in dict.fromkeys(causes) if cause in _REMEDIES)])


def from_text(reply: Reply, call: Call, cut_off: bool) -> Reply:
    """Part a written reply's thoughts from its text, and mark it as failed if no agent may hear it."""
    inline, message, mark = thoughts.apart(reply.text)
    reply = reply._replace(text=message, thoughts=inline or reply.thoughts)
    if mark:
        return reply._replace(failure=f"the mark {mark}, which may set off thoughts that no agent must hear")
    if cut_off and reply.thoughts:
        return reply._replace(failure=UNENDED_THOUGHTS)
    return reply._replace(cut_at=call.max_tokens) if cut_off and not call.answers else reply


def spelling(token: str) -> str:
    """Return the answer that a token spells, such as "accept" for " Accept". The word "a" is not the label "A"."""
    # Some servers give a token as its vocabulary writes it, with a mark for the space before it.
    bare = _plain(token).lstrip("\u0120\u2581").strip()
    return bare if bare in WORD_LETTERS else bare.lower()


def _plain(text: str) -> str:
    """Write the digits and signs of every script in ASCII, and drop invisible characters."""

    def plain(character: str) -> str:
        category = unicodedata.category(character)
        if category == "Nd":
            return str(unicodedata.decimal(character))
        if character in _MINUS_SIGNS:
            return "-"
        # NFKC would make a power or a fraction into more digits.
        return {"Cf": "", "No": character}.get(category, unicodedata.normalize("NFKC", character))

    return text if text.isascii() else "".join(map(plain, unicodedata.normalize("NFC", text)))


def read_answer(text: str, answers: Sequence[str], meanings: Sequence[str] = ()) -> str | None:
    """Return the answer that a written reply plainly is, or None if it says more, as in "I cannot accept"."""
    text = _plain(text).lower().strip(_EMPHASIS)
    # A reason may follow on a new line or, after a word, in a new sentence. It must name no other answer.
    first, *reason = re.split(r"\n|(?<=[^\W\d]{2})[.!] ", text, maxsplit=1)
    whole, opening = (_lone_answer(part, answers, meanings) for part in (text, first))
    others = {one.lower() for one in answers if one != opening and one not in WORD_LETTERS}
    return whole or (None if others.intersection(re.findall(r"\w+", "".join(reason))) else opening)


def _lone_answer(text: str, answers: Sequence[str], meanings: Sequence[str]) -> str | None:
    """Read a text that holds one answer, perhaps in a usual frame such as "Rating: 4/5" or JSON."""
    top = max(filter(str.isdecimal, answers), key=int, default=answers[-1])
    bare = re.sub(_FRAMES, lambda found: found[1] or "", text.strip(_EMPHASIS))
    bare = re.sub(rf"(?<=\d)(?:\.0+|\s*(?:/|out of)\s*{re.escape(top)})\W*$", "", bare)
    said = [_words(text), _words(bare)]
    forms = [(answer, answer) for answer in answers]
    for answer, meaning in zip(answers, meanings, strict=False):
        forms += [(answer, meaning), (answer, f"{answer} {meaning}")]
    found = next((answer for answer, form in forms if form and _words(form) in said), None)
    return _on_slider(said, answers) if found is None and len(answers) > LONGEST_RATING else found


def _on_slider(said: Sequence[list[str]], answers: Sequence[str]) -> str | None:
    """Return the point of a slider that is nearest to a lone number within its range."""
    if not all(_NUMBER.fullmatch(answer) for answer in answers):
        return None
    points = np.array(answers, float)
    numbers = (float(words[0].replace(",", ".")) for words in said if len(words) == 1 and _NUMBER.fullmatch(words[0]))
    return next((answers[np.abs(points - x).argmin()] for x in numbers if points[0] <= x <= points[-1]), None)


def _words(text: str) -> list[str]:
    """Split a text into words. A number keeps its sign and decimals, and a mark beside it, as in "~3", is a word."""
    text = _plain(text).lower()
    for opening, closing in _BRACKETS:
        text = re.sub(rf"\{opening}([^\{closing}]*)\{closing}", r" \1 ", text)
    # A dash between an answer and its meaning is no sign.
    text = re.sub(r"(?<=\w)\s+[-\u2014]\s+(?=[^\W\d])", " ", re.sub(r"[*_`\"']", "", text))
    found = re.findall(r"[-+]?[.,]?\d+(?:[.,]\d+)*(?!\w)|\w+|[^\w\s]", text)
    has_number = any(character.isnumeric() for character in text)
    kept = [word for word in found if any(map(str.isalnum, word)) or (has_number and word not in ".,:!)\u3002")]
    return [word.removeprefix("+") or word for word in kept] or [text.strip()]
