"""Ollama drops a conversation's old turns when it outgrows the context. Only its count of tokens read shows that."""

import threading
from collections import OrderedDict

from doxasim.llm.backends.completions import Completion
from doxasim.llm.calls import Call

# Every word takes at least one token. This leaves a margin below that.
_LEAST_TOKENS_PER_WORD = 0.8
# No context is this small. A lower count is that of a server which does not count, or leaves out what it has cached.
_LEAST_TOKENS = 128
_THREADS_REMEMBERED = 20_000


class DroppedTurns:
    def __init__(self) -> None:
        self._last: OrderedDict[str, tuple[int, int, int]] = OrderedDict()
        """For each thread, the turns, words and tokens of its last prompt for a message. Longer prompts begin so."""
        self._lock = threading.Lock()

    def shown_by(self, call: Call, completion: Completion) -> bool:
        """Whether the server read too few tokens for the prompt's words, or for those that it has gained."""
        words, tokens = sum(len(message["content"].split()) for message in call.messages), completion.prompt_tokens
        with self._lock:
            turns, words_before, tokens_before = self._last.get(call.thread, (0, 0, 0))
            too_few = tokens < _LEAST_TOKENS_PER_WORD * words or (
                len(call.messages) > turns and tokens - tokens_before < _LEAST_TOKENS_PER_WORD * (words - words_before)
            )
            if not (call.answers or too_few):
                self._last[call.thread] = len(call.messages), words, tokens
                self._last.move_to_end(call.thread)
                if len(self._last) > _THREADS_REMEMBERED:
                    self._last.popitem(last=False)
        return too_few and tokens >= _LEAST_TOKENS
