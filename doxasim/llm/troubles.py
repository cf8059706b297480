"""What went wrong in a collection's replies, as far as they show it."""

import logging
import math
from collections import Counter
from collections.abc import Iterable

from doxasim.errors import BackendError
from doxasim.llm import replies
from doxasim.llm.calls import TRIAL, Call, Reply
from doxasim.notices import Notice

_OVERLONG = Notice(
    "ignored-limit",
    "The server writes past the limit on tokens. If it knows that limit by another name, as Ollama does, start a new "
    "folder with --field max_tokens=@max_completion_tokens.",
)
_THINKS = Notice(
    "thinking",
    "The model's thinking cannot be turned off. Its thoughts are kept in journal.jsonl, and no agent hears them. An "
    "answer that follows thoughts is read from its text, and has no probabilities.",
)


class Troubles:
    def __init__(self) -> None:
        self.failed: dict[str, str] = {}
        """The cause, by the name of each meeting that failed."""
        self.failed_trials: dict[str, str] = {}
        self.most_failed = math.inf
        self.notices: list[Notice] = []

    def note(self, call: Call, reply: Reply) -> None:
        if call.meeting and (cause := replies.failure_of(call, reply)):
            (self.failed_trials if call.id.startswith(TRIAL) else self.failed).setdefault(call.meeting, cause)
        if reply.thoughts:
            self._tell(_THINKS)
        elif max(reply.tokens, len(reply.text.split())) > call.max_tokens + 1:
            self._tell(_OVERLONG)

    def _tell(self, notice: Notice) -> None:
        """At once, since the user may want to stop a long run for it."""
        if notice not in self.notices:
            self.notices.append(notice)
            logging.getLogger("doxasim").warning(notice.text)

    def require_few(self) -> None:
        if len(self.failed) > self.most_failed:
            raise BackendError(
                f"The run stopped, since {len(self.failed):,} meetings have failed: {in_words(self.failed.values())}. "
                "To go on all the same, raise --max-failed; to ask refused calls again, add --retry-failed."
            )


def in_words(causes: Iterable[str]) -> str:
    return ", ".join(f"{count:,} by {cause}" for cause, count in Counter(causes).most_common(4))
