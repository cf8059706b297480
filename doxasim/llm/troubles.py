"""What went wrong in a collection's replies, as far as they show it."""

import math
from collections import Counter
from collections.abc import Iterable

from doxasim.errors import BackendError
from doxasim.llm import replies
from doxasim.llm.calls import CUT_OFF, DROPPED_TURNS, TRIAL, UNENDED_THOUGHTS, Call, Reply
from doxasim.notices import Notice, log

_THINKS = Notice(
    "thinking",
    "The model thinks before some or all of its replies. Its thoughts are kept in journal.jsonl, and no agent hears "
    "them. Where it always thinks before an answer, that is read from its text and has no probabilities.",
)
# Each works in the same folder, and asks again only what failed.
_REMEDIES = {
    CUT_OFF: "Raise --max-tokens, or let agents hear such messages with --keep-cut-off.",
    UNENDED_THOUGHTS: "Raise --thinking-tokens, and add --retry-failed.",
    DROPPED_TURNS: "Give the server a larger context, and add --retry-failed.",
    replies.LOW_MASS: "Lower --min-mass, if such answers should count.",
}


class Troubles:
    """The failures of one run of a collection, and the advice on them."""

    def __init__(self) -> None:
        self.failed: dict[str, str] = {}
        """The cause, by the name of each meeting that failed."""
        self.failed_trials: dict[str, str] = {}
        self.most_failed = math.inf
        self.notices: list[Notice] = []

    def note(self, call: Call, reply: Reply) -> None:
        """Remember the cause if the reply fails its meeting, and tell if the model thinks."""
        if call.meeting and (cause := replies.failure_of(call, reply)):
            (self.failed_trials if call.id.startswith(TRIAL) else self.failed).setdefault(call.meeting, cause)
        if reply.thoughts and not (reply.failure or self.notices):
            # This is told at once, since the user may want to stop a long run for it.
            self.notices.append(_THINKS)
            log(self.notices)

    def advice_on_trials(self) -> str:
        """Say why the trial calls failed, and which options may help."""
        causes = self.failed_trials.values()
        written = ", --read-replies" if replies.LOW_MASS in causes else ""
        return (
            f"Trials failed: {in_words(causes)}. {remedies(causes)}You can try other --prompts{written} or --no-check."
        )

    def require_few(self) -> None:
        """Stop the run once more than `most_failed` meetings have failed."""
        if len(self.failed) > self.most_failed:
            raise BackendError(
                f"The run stopped, since {len(self.failed):,} meetings have failed: {in_words(self.failed.values())}. "
                f"{remedies(self.failed.values())}To go on all the same, raise --max-failed; to ask refused calls "
                "again, add --retry-failed."
            )


def remedies(causes: Iterable[str]) -> str:
    """Return the advice for these causes of failure, as sentences that each end with a space."""
    return "".join(f"{_REMEDIES[cause]} " for cause in dict.fromkeys(causes) if cause in _REMEDIES)


def in_words(causes: Iterable[str]) -> str:
    """Count the commonest causes, as in "3 by a content filter"."""
    return ", ".join(f"{count:,} by {cause}" for cause, count in Counter(causes).most_common(4))
