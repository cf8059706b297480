"""What a collection has spent. Each request is booked at its most before it is sent, and corrected by its reply."""

import json
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from doxasim.errors import BudgetError
from doxasim.llm.calls import Message
from doxasim.llm.options import LLM

NAME = "usage.jsonl"
TOKENS_AROUND_A_PROMPT, TOKENS_AROUND_A_MESSAGE = 100, 10


def money(llm: LLM, read: float, written: float) -> float:
    """Return what so many tokens cost, or 0 without a price."""
    return (read * llm.price[0] + written * llm.price[1]) / 1e6 if llm.price else 0.0


def shown(amount: float) -> str:
    """Write an amount in the currency of the price, with two decimals or else two digits."""
    return f"{amount:,.2f}" if amount >= 0.1 or not amount else f"{amount:.{1 - math.floor(math.log10(amount))}f}"


def most_read(messages: Sequence[Message]) -> int:
    """Return the most tokens that a prompt can have. A token holds at least one byte."""
    return TOKENS_AROUND_A_PROMPT + sum(TOKENS_AROUND_A_MESSAGE + len(x["content"].encode()) for x in messages)


class Purse:
    """The tokens that a folder's requests have read and written. One that a kill cuts short stays booked in full."""

    def __init__(self, llm: LLM, folder: Path | None) -> None:
        self._llm, self._path, self._change = llm, folder and folder / NAME, threading.Condition()
        self._under_way = self.read = self.written = self._overrun = 0
        for line in self._path.read_text().splitlines() if self._path and self._path.exists() else ():
            # A kill may have cut off a line, before its request was sent or after it was booked in full.
            with suppress(ValueError):
                read, written = json.loads(line)
                self.read, self.written = self.read + read, self.written + written

    @property
    def spent(self) -> float:
        return money(self._llm, self.read, self.written)

    @contextmanager
    def paying(self, messages: Sequence[Message], limit: int) -> Iterator[Callable[[int, int], None]]:
        """Book a request, once the budget has room for it. Yield a function to call with what it really took."""
        with self._change:
            booked = most_read(messages), limit + self._overrun
            self._change.wait_for(lambda: self._has_room(*booked) or not self._under_way)
            if not self._has_room(*booked):
                budget = shown(self._llm.budget or 0)
                raise BudgetError(f"The next call might pass the budget of {budget}. Raise --budget to go on.")
            self._book(*booked)
            self._under_way += 1

        def took(read: int, written: int) -> None:
            with self._change:
                self._book(read - booked[0], written - booked[1])
                if written > limit + 1:
                    # Some servers do not count thoughts against the limit.
                    self._overrun = max(self._overrun, 2 * written, self._llm.thinking_tokens)

        try:
            yield took
        finally:
            with self._change:
                self._under_way -= 1
                self._change.notify_all()

    def _has_room(self, read: int, written: int) -> bool:
        return self._llm.budget is None or self.spent + money(self._llm, read, written) <= self._llm.budget

    def _book(self, read: int, written: int) -> None:
        if self._path:
            with self._path.open("a") as file:
                file.write(f"\n[{read}, {written}]")
        self.read, self.written = self.read + read, self.written + written
