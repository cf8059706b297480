"""Slows requests down while a server limits their rate."""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

PATIENCE = 300
"""The seconds for which a server may refuse every request for its rate. A limit by the minute is over by then."""
_LONGEST_WAIT = 30


class Pace:
    """Each refusal halves the requests that are under way at a time, and has all of them wait. Replies restore that."""

    def __init__(self) -> None:
        self._change, self._room = threading.Condition(), math.inf
        self._under_way = self._waits = 0
        self._until, self._refused_since = 0.0, math.inf

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Wait until a request may be sent."""
        with self._change:
            self._change.wait_for(lambda: self._under_way + 1 <= self._room)
            self._under_way += 1
        try:
            while (wait := self._until - time.monotonic()) > 0:
                time.sleep(wait)
            yield
        finally:
            with self._change:
                self._under_way -= 1
                self._change.notify_all()

    def answered(self) -> None:
        with self._change:
            self._room, self._waits, self._refused_since = self._room + 1 / self._room, 0, math.inf

    def refused(self, wait: float | None) -> bool:
        """Slow down, for at least the seconds that the server names. Say whether waiting is still of use."""
        with self._change:
            now = time.monotonic()
            if now >= self._until:
                own = min(2**self._waits - (wait is not None), _LONGEST_WAIT)
                self._until, self._waits = now + max(wait or 0, own), self._waits + 1
                self._room = max(1, min(self._room, self._under_way + 1) / 2)
            self._refused_since = min(self._refused_since, now)
            if is_of_use := self._until - self._refused_since <= PATIENCE:
                return is_of_use
            self._until = now
            return False
