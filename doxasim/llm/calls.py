"""The two things that a protocol asks of a model, and the interface of a backend that answers them."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from doxasim.llm.method import Method

Message = dict[str, str]
T = TypeVar("T")

TRIAL = "check/"
"""What the names of the calls before a run begin with."""
SHARED = "asked/"
"""What the name of a call begins with if all agents with its prompt share its reply."""
FILTERED, TOO_LONG = "a content filter", "a conversation too long for the model's context"
DROPPED_TURNS = "a conversation too long for the server's context, of which it dropped turns"
UNENDED_THOUGHTS, CUT_OFF = "thoughts that left no room for a whole reply", "a message cut off at the limit on tokens"


@dataclass(frozen=True)
class Call:
    """One request to the model: for a message or, given `answers`, for the probability of each of them."""

    id: str
    thread: str
    """Calls of one thread begin alike, so a backend may reuse its work."""
    messages: tuple[Message, ...]
    seed: int
    max_tokens: int
    answers: tuple[str, ...] = ()
    lead: str = ""
    """The start of the model's reply, written for it."""
    adapter: str = ""
    """The LoRA adapter that answers; none means the base model."""
    meeting: str = ""
    """The meeting that fails if this call does."""
    least_mass: float = 0.0
    meanings: tuple[str, ...] = ()
    """What each of `answers` stands for, which a written reply may say in its place."""
    written: bool = False
    """Whether the answer must be written out, even where the model gives probabilities."""
    may_be_cut: bool = False
    """Whether a message counts even if it is cut off at `max_tokens`."""
    prolonging: int = 0
    """The answer after which its meeting can go on longest. An estimate of the cost assumes this one."""
    model: str = ""
    """The model that answers, where a conversation has several."""

    def is_scored(self, read_replies: bool) -> bool:
        """Say whether the model is asked for probabilities, and not for text."""
        return bool(self.answers) and not (read_replies or self.written)


class Reply(NamedTuple):
    text: str = ""
    probabilities: list[float] | None = None
    """The probability of each allowed answer. Other tokens hold the rest, so these sum to less than 1."""
    tokens: int = 0
    thoughts: str = ""
    """What the model wrote to itself first. No agent hears it."""
    failure: str = ""
    """Why this call can never be answered."""
    cut_at: int = 0
    """The limit on tokens at which the message was cut off, if it was."""
    discarded: int = 0
    """The tokens of earlier tries, which were paid for and not used."""
    fingerprint: str = ""
    """The `system_fingerprint` that a server sent with the reply."""
    reused: bool = False
    """Whether another folder has paid for it."""
    read: int = 0
    """The tokens of its prompt over all tries, if a server counts them."""


Conversation = Generator[list[Call], list[Reply], T]
"""Yields the calls that are ready, is sent their replies, and returns its result."""


class UnansweredError(Exception):
    """Thrown into a conversation that gets no more replies. A society then returns the sweeps that it finished."""


class Backend(Protocol):
    """Answers calls with text or with probabilities, and yields each reply as soon as it is finished, in any order."""

    method: Method
    """The method of the collection that is asking. A server's backend settles what is still open in it."""
    purse: Any
    """Its `Purse`, through which a backend that has a price pays."""

    def generate(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Reply]]: ...

    def score(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Reply]]: ...


def together(conversations: Iterable[Conversation[T]]) -> Conversation[list[T]]:
    """Advance several conversations in step, so that their calls share batches."""
    started = list(conversations)
    results: dict[int, T] = {}
    waiting: dict[int, list[Reply] | None] = dict.fromkeys(range(len(started)))
    while True:
        asked = {}
        for index, replies in waiting.items():
            try:
                asked[index] = next(started[index]) if replies is None else started[index].send(replies)
            except StopIteration as end:
                results[index] = end.value
        if not asked:
            return [results[index] for index in range(len(started))]
        all_replies = yield [call for calls in asked.values() for call in calls]
        answered = iter(all_replies)
        waiting = {index: [next(answered) for _ in calls] for index, calls in asked.items()}
