"""Answers a conversation's calls from the journal where it can, and from the backend in batches otherwise."""

import logging
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

from doxasim import progress
from doxasim.errors import BackendError, BudgetError, InputError, OutOfTimeError
from doxasim.llm.calls import SHARED, TRIAL, Backend, Call, Conversation, Reply, T, UnansweredError
from doxasim.llm.journal import Journal
from doxasim.llm.options import LLM
from doxasim.llm.purse import Purse, shown
from doxasim.llm.replies import explain, failure_of
from doxasim.notices import Notice, log

_THINKS = Notice(
    "thinking",
    "The model thinks before some or all of its replies. Its thoughts are kept in journal.jsonl, and no agent hears "
    "them. Where it always thinks before an answer, that is read from its text and has no probabilities.",
)


class Runner:
    """Runs conversations against one journal and one backend."""

    def __init__(
        self,
        connect: Callable[[], Backend],
        journal: Journal,
        llm: LLM,
        purse: Purse,
        deadline: float = math.inf,
        most_tokens: float = math.inf,
    ) -> None:
        """No batch starts that might end after `deadline`, or once the journal holds over `most_tokens` written."""
        self.journal, self._connect, self._llm, self._purse = journal, connect, llm, purse
        self._deadline, self._most_tokens = deadline, most_tokens
        self._slowest = self._seconds = self._tokens = 0.0
        self.answered = 0
        self.failed: dict[str, str] = {}
        """The cause, by the name of each meeting that failed."""
        self.failed_trials: dict[str, str] = {}
        self.most_failed = math.inf
        self.paid: dict[str, dict[str, Reply]] = {}
        """By meeting, the replies that it was the first to need, by their calls' names."""
        self._seen: set[str] = set()
        self.notices: list[Notice] = []

    @cached_property
    def _backend(self) -> Backend:
        """The backend, made on first use so that a complete collection loads no model."""
        return self._connect()

    def run(self, conversation: Conversation[T], advance: progress.Advance = lambda _: None) -> T:
        """Run a conversation to its end, and pay for the calls that the journal lacks."""
        try:
            calls = next(conversation)
            while True:
                self._buy(calls, advance)
                replies = self._replies(calls)
                if len(self.failed) > self.most_failed:
                    raise BackendError(
                        f"The run stopped, since {len(self.failed):,} meetings have failed: "
                        f"{explain(self.failed.values())} To go on all the same, raise --max-failed; to ask refused "
                        "calls again, add --retry-failed."
                    )
                calls = conversation.send(replies)
        except StopIteration as end:
            return end.value

    def replay(self, conversation: Conversation[T]) -> T | None:
        """Run a conversation on the journal's replies alone. If one is missing, give what it has finished, or None."""
        try:
            calls = next(conversation)
            while all(map(self._is_answered, calls)):
                calls = conversation.send(self._replies(calls))
            conversation.throw(UnansweredError())
        except StopIteration as end:
            return end.value
        except UnansweredError:
            pass
        return None

    def _is_idle(self, call: Call) -> bool:
        """Say whether a call only asks for probabilities to share, which the model is known not to give."""
        return call.id.startswith(SHARED) and self.journal.method.writes_answers and call not in self.journal

    def _is_answered(self, call: Call) -> bool:
        return call in self.journal or self._is_idle(call)

    def _replies(self, calls: Sequence[Call]) -> list[Reply]:
        """Return the journal's replies to these calls, and remember the cause of any that fails its meeting."""
        replies = [Reply() if self._is_idle(call) else self.journal.reply_to(call) for call in calls]
        for call, reply in zip(calls, replies, strict=True):
            if self._is_idle(call):
                continue
            if self._llm.price and call.meeting:
                self.paid.setdefault(call.meeting, {}).update({} if call.id in self._seen else {call.id: reply})
                self._seen.add(call.id)
            if call.meeting and (cause := failure_of(call, reply)):
                (self.failed_trials if call.id.startswith(TRIAL) else self.failed).setdefault(call.meeting, cause)
            if reply.thoughts and not (reply.failure or self.notices):
                # This is told at once, since the user may want to stop a long run for it.
                self.notices.append(_THINKS)
                log(self.notices)
        return replies

    def _buy(self, calls: Sequence[Call], advance: progress.Advance) -> None:
        """Ask the backend for those of the calls that the journal lacks."""
        new = {call.id: call for call in calls if not self._is_answered(call)}
        advance(len(calls) - len(new))
        self.answered += len(calls)
        for scored in True, False:
            wanted = [call for call in new.values() if call.is_scored(self._llm.read_replies) == scored]
            for first in range(0, len(wanted), self._llm.batch_size):
                self._ask(wanted[first : first + self._llm.batch_size], scored, advance)

    def _ask(self, batch: Sequence[Call], scored: bool, advance: progress.Advance) -> None:
        """Send one batch to the backend, and add each reply to the journal as it comes."""
        self._backend.method, self._backend.purse = self.journal.method, self._purse
        ask = self._backend.score if scored else self._backend.generate
        start = time.monotonic()
        if start + 2 * self._slowest >= self._deadline:
            raise OutOfTimeError("The time is up.")
        if self.journal.tokens > self._most_tokens:
            raise BackendError("The model's thoughts and retries have used up the budget of tokens. Raise it to go on.")
        try:
            with _finished_first():
                for call, reply in ask(batch):
                    self.journal.add(call, reply)
                    self._tokens += reply.tokens
                    advance(1)
                self.journal.sync()
        except (InputError, RuntimeError) as error:
            raise (BudgetError if isinstance(error, BudgetError) else BackendError)(str(error)) from None
        self._slowest = max(self._slowest, time.monotonic() - start)
        self._seconds += time.monotonic() - start
        spent = f", {shown(self._purse.spent)} spent" if self._llm.price else ""
        progress.note(f"{self._tokens / max(self._seconds, 1e-9):,.0f} tokens/s{spent}")


@contextmanager
def _finished_first() -> Iterator[None]:
    """Put off Ctrl-C, or a scheduler's SIGTERM, until the block ends. A second one acts at once."""
    in_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM) if in_main}
    handlers = {number: handler for number, handler in handlers.items() if handler not in (None, signal.SIG_IGN)}
    caught = []

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def put_off(number: int, _: object) -> None:
        restore()
        caught.append(number)
        logging.getLogger("doxasim").warning("Waiting for the replies that are paid for. Ctrl-C again drops them.")

    for number in handlers:
        signal.signal(number, put_off)
    try:
        yield
    finally:
        restore()
        if caught:
            signal.raise_signal(caught[0])
