"""Answers a conversation's calls from the journal where it can, and from the backend in batches otherwise."""

import math
import time
from collections.abc import Callable, Sequence
from functools import cached_property

from doxasim import progress
from doxasim.errors import BackendError, InputError, OutOfTimeError
from doxasim.llm.calls import Backend, Call, Conversation, Reply, T
from doxasim.llm.journal import Journal


class Runner:
    def __init__(
        self,
        connect: Callable[[], Backend],
        journal: Journal,
        batch_size: int,
        read_replies: bool,
        deadline: float = math.inf,
    ) -> None:
        """No batch starts that might end after `deadline`, a value of `time.monotonic`."""
        self._connect = connect
        self._journal = journal
        self._batch_size = batch_size
        self._read_replies = read_replies
        self._deadline = deadline
        self._slowest = 0.0
        self._tokens = 0
        self._seconds = 0.0
        self.answered = 0

    @cached_property
    def _backend(self) -> Backend:
        """A collection that is already complete loads no model."""
        return self._connect()

    def run(self, conversation: Conversation[T], advance: progress.Advance = lambda _: None) -> T:
        try:
            calls = next(conversation)
            while True:
                calls = conversation.send(self._answer(calls, advance))
        except StopIteration as end:
            return end.value

    def replay(self, conversation: Conversation[T]) -> T | None:
        """Run a conversation on the journal's replies alone. Return None if one is missing."""
        try:
            calls = next(conversation)
            while all(call.id in self._journal.replies for call in calls):
                calls = conversation.send([self._journal.replies[call.id] for call in calls])
        except StopIteration as end:
            return end.value
        return None

    def _answer(self, calls: Sequence[Call], advance: progress.Advance) -> list[Reply]:
        new = [call for call in calls if call.id not in self._journal.replies]
        advance(len(calls) - len(new))
        self.answered += len(calls)
        to_score = [call for call in new if self._is_scored(call)]
        to_write = [call for call in new if not self._is_scored(call)]
        for scored, wanted in ((True, to_score), (False, to_write)):
            for first in range(0, len(wanted), self._batch_size):
                self._ask(wanted[first : first + self._batch_size], scored, advance)
        return [self._journal.replies[call.id] for call in calls]

    def _is_scored(self, call: Call) -> bool:
        return bool(call.answers) and not self._read_replies

    def _ask(self, batch: Sequence[Call], scored: bool, advance: progress.Advance) -> None:
        """Send one batch to the backend, and add each reply to the journal as it comes."""
        ask = self._backend.score if scored else self._backend.generate
        start = time.monotonic()
        if start + 2 * self._slowest >= self._deadline:
            raise OutOfTimeError("The time is up.")
        try:
            for call, reply in ask(batch):
                self._journal.add(call.id, reply)
                self._tokens += reply.tokens
                advance(1)
        except (InputError, RuntimeError) as error:
            raise BackendError(str(error)) from None
        self._slowest = max(self._slowest, time.monotonic() - start)
        self._journal.sync()
        self._seconds += time.monotonic() - start
        progress.note(f"{self._tokens / self._seconds:,.0f} tokens/s")
