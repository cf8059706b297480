"""A scale says which opinions exist: their values and names, their order or none, distances, sides and colours.

Inside the package an opinion is its *index* on the scale, counted from 0. Users see its value or its word.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from decimal import Decimal
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError

MOST_POINTS = 121
LONGEST_RATING = 41
"""An ordered scale with more points is a *slider*."""
MOST_CHOICES = 64
_LARGEST_VALUE = 10_000
_END = r"[+-]?\d{1,9}(?:\.\d{1,6})?"
_AGREEMENT = ("strongly disagree", "disagree", "mildly disagree", "neutral", "mildly agree", "agree", "strongly agree")
# Red to green. The greens lean to blue and each arm darkens outward, so the order survives colour blindness.
_RAMP = ("#8f1d14", "#dd5f1b", "#f2b06a", "#9a9a9a", "#86d0c4", "#1f9e89", "#00503f")
_OKABE_ITO = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DISTINCT = (*_OKABE_ITO, "#882255", "#999933", "#44aa99")


@dataclass(frozen=True)
class Scale:
    """A range of numbers, words from low to high, or choices without an order."""

    size: int
    low: Any = 0
    """The value of the first opinion. Words and choices have the values 0, 1, 2 and so on."""
    words: tuple[str, ...] = ()
    ordered: bool = True
    step: Any = 1
    """The distance from one point to the next. Only a slider has another than 1."""

    def __post_init__(self) -> None:
        most = MOST_CHOICES if not self.ordered else LONGEST_RATING if self.words else MOST_POINTS
        if not 2 <= self.size <= most:
            hint = " Part the words with commas, or give a range such as 1..5." if self.size == 1 else ""
            raise InputError(f"A scale needs 2 to {most} opinions, and {str(self)[:60]} has {max(self.size, 0)}.{hint}")
        if abs(self.low / self.step) > _LARGEST_VALUE:
            raise InputError(f"A scale must start within {_LARGEST_VALUE:,} steps of zero, and {self} does not.")
        if "" in self.words or len({word.casefold() for word in self.words}) < len(self.words):
            raise InputError(f"The scale {self} has an empty or repeated opinion. Letter case makes no difference.")

    @classmethod
    def parse(cls, given: str | Sequence[str]) -> Self:
        """Make an ordered scale, from a range such as "1..5" or "0.0..1.0", or from words such as "low,middle,high"."""
        if isinstance(given, str) and ".." in given and "," not in given:
            ends = re.fullmatch(rf"\s*({_END})\s*\.\.\s*({_END})\s*", given.replace("\N{MINUS SIGN}", "-"))
            if not ends or Decimal(ends[2]) <= Decimal(ends[1]):
                raise InputError(f"The scale {given!r} is not a rising range, such as 1..5, -3..3 or 0.0..1.0.")
            low, high = Decimal(ends[1]), Decimal(ends[2])
            is_whole = "." not in ends[1] + ends[2] and high - low < MOST_POINTS
            return cls(int(high - low) + 1, int(low)) if is_whole else cls._slider(low, high)
        words = _words(given)
        return cls(len(words), words=words)

    @classmethod
    def _slider(cls, low: Decimal, high: Decimal) -> Self:
        """Make a slider with the finest round step that meets both ends, or else with a hundred steps."""
        steps = [digit * Decimal(10) ** ((high - low).adjusted() - power) for power in (2, 1) for digit in (1, 2, 5)]
        meeting = (x for x in steps if not (low % x or high % x) and LONGEST_RATING <= (high - low) / x < MOST_POINTS)
        step = next(meeting, (high - low) / 100)
        number = int if low % 1 == step % 1 == 0 else float
        return cls(int((high - low) / step) + 1, number(low), step=number(step))

    @classmethod
    def from_choices(cls, given: str | Sequence[str]) -> Self:
        """Make an unordered scale, from choices such as "M,Q"."""
        words = _words(given)
        return cls(len(words), words=words, ordered=False)

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(fields["size"], fields["low"], tuple(fields["words"]), fields["ordered"], fields.get("step", 1))

    def to_json(self) -> str:
        return self._json

    @cached_property
    def _json(self) -> str:
        # Stored hashes rest on this text.
        return json.dumps({key: value for key, value in asdict(self).items() if key != "step" or value != 1})

    def __str__(self) -> str:
        if self.words[:2] == ("right", "wrong 1"):
            return "right and wrong answers"
        if not self.words:
            return f"{self.low}..{round(self.low + self.top * self.step, 9)}"
        return ",".join(self.words) if self.ordered else f"{','.join(self.words)} (unordered)"

    @property
    def top(self) -> int:
        """The index of the last opinion."""
        return self.size - 1

    @property
    def is_slider(self) -> bool:
        """Whether its points are so many that an opinion may lie between them, and counts at the nearest."""
        return self.ordered and self.size > LONGEST_RATING

    @property
    def length(self) -> float:
        """The greatest distance between two opinions."""
        return self.gap(0, self.top) * self.step

    @property
    def values(self) -> NDArray:
        return (self.low + self.step * np.arange(self.size)).round(9) + 0

    def point(self, value: Any) -> Any:
        """Return the index of the opinion that is nearest to each of an array of values, in NumPy or in JAX."""
        return ((value - self.low) / self.step).round().astype("int32")

    @property
    def labels(self) -> list[str]:
        """Each opinion as users write it."""
        return list(self.words) or [f"{value:.10g}" for value in self.values]

    @property
    def coordinate(self) -> NDArray:
        """The xarray coordinate of a dimension of opinions: the scale's words, or else its values."""
        return np.array(self.words) if self.words else self.values

    @property
    def names(self) -> list[str]:
        """Each opinion in words, where it has any. The two default scales measure agreement."""
        if self in _NAMED_STOPS:
            return [_AGREEMENT[stop] for stop in _NAMED_STOPS[self]]
        return self.labels

    @property
    def colours(self) -> list[str]:
        """Each opinion's colour in plots, as #rrggbb."""
        if not self.ordered:
            return [_DISTINCT[index % len(_DISTINCT)] for index in range(self.size)]
        stops = _NAMED_STOPS.get(self, np.linspace(0, len(_RAMP) - 1, self.size).tolist())
        channels = np.array([list(bytes.fromhex(colour[1:])) for colour in _RAMP]).T
        mixed = np.array([np.interp(stops, range(len(_RAMP)), channel) for channel in channels]).T
        return [f"#{bytes(colour.round().astype(np.uint8)).hex()}" for colour in mixed]

    @property
    def sides(self) -> NDArray[np.int64]:
        """The side of the scale that each opinion is on, as a number.

        An ordered scale has -1 below its middle, 0 at it and 1 above it. Each choice is a side of its own.
        """
        indices = np.arange(self.size)
        return np.sign(2 * indices - self.top) if self.ordered else indices

    @property
    def camp_width(self) -> int:
        """How many neighbouring opinions count as one camp: those within a quarter of the scale's length."""
        return 1 + self.top // 4 if self.ordered else 1

    def index_of(self, opinion: object, what: str) -> int:
        """Return the index of a value or a word that a user gave. `what` names it in the refusal."""
        text = str(opinion).strip()
        words = [word.casefold() for word in self.words]
        if text.casefold() in words:
            return words.index(text.casefold())
        try:
            if self.is_slider and self.low <= float(text) <= self.values[-1]:
                return int(self.point(np.float64(text)))
            if not words:
                return self.values.tolist().index(float(text))
            return words.index(f"{float(text):g}")
        except ValueError:
            raise InputError(f"{what} is {text[:40]}, which is not on the scale {self}.") from None

    def gap(self, one: Any, other: Any) -> Any:
        """Return the steps between two opinions, as numbers or arrays. Different choices are 1 apart."""
        return abs(one - other) if self.ordered else (one != other) * 1

    def distance(self, shares: NDArray, other: NDArray) -> NDArray:
        """Return the Wasserstein-1 distance between distributions of opinions, which lie along the last axis.

        It is the mean distance that agents must cross to turn one distribution into the other.
        """
        if self.ordered:
            return np.abs(np.cumsum(shares - other, axis=-1)[..., :-1]).sum(axis=-1) * self.step
        return np.abs(shares - other).sum(axis=-1) / 2

    def require_same(self, other: "Scale", ours: str, theirs: str) -> None:
        """Refuse another scale than this one. `ours` and `theirs` say whose each is."""
        if self != other:
            raise InputError(f"{ours} and {theirs} have different scales: {self} and {other}.{self._way_from(other)}")

    def _way_from(self, other: "Scale") -> str:
        """Say how a user can bring opinions from another scale onto this one, if both have as many."""
        if self.size != other.size:
            return ""
        if self.words != other.words and {*map(str.casefold, self.words)} == {*map(str.casefold, other.words)}:
            return " Import both with their opinions listed in one order and letter case."
        change = f"write {other.labels[0]} as {self.labels[0]}, {other.labels[1]} as {self.labels[1]} and so on"
        return (
            f" Opinions are never renumbered. If both scales mean the same, {change} in your table, and read it on "
            f"{self}. Otherwise use a fit to data on {other}."
        )


def _words(given: str | Sequence[str]) -> tuple[str, ...]:
    parts = given.split(",") if isinstance(given, str) else given
    return tuple(str(part).strip() for part in parts)


DEBATE_SCALE = Scale(7)
DYAD_SCALE = Scale(5, low=-2)
ANSWERS = Scale.from_choices(["right", *(f"wrong {number}" for number in range(1, 32))])
"""The scale of questions that have a right answer. Each run numbers its own wrong answers."""
RIGHT_OR_WRONG = Scale.from_choices("right,wrong")
# The places of each default scale's opinions among the seven names and colours. Five points lack the mild ones.
_NAMED_STOPS: dict[Scale, Sequence[int]] = {DEBATE_SCALE: range(7), DYAD_SCALE: (0, 1, 3, 5, 6)}
