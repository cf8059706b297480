"""What the backends of local models share: the limit of the context, and models that think."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from doxasim.llm import replies
from doxasim.llm.backends.chat_tokens import ChatTokens
from doxasim.llm.calls import TOO_LONG, UNENDED_THOUGHTS, Call, Reply
from doxasim.llm.method import Method
from doxasim.llm.options import LLM

Replies = Iterator[tuple[Call, Reply]]
Prompts = Sequence[list[int]]


class LocalBackend(ABC):
    _context: float

    def __init__(self, llm: LLM) -> None:
        self.method = Method()
        self._tokens = ChatTokens(llm)
        self._temperature = llm.temperature
        self._thinking_tokens = llm.thinking_tokens

    @abstractmethod
    def _score(self, calls: Sequence[Call], prompts: Prompts) -> Replies: ...

    @abstractmethod
    def _generate(self, calls: Sequence[Call], prompts: Prompts) -> Replies: ...

    def score(self, calls: Sequence[Call]) -> Replies:
        return self._within_context(self._score, calls)

    def generate(self, calls: Sequence[Call]) -> Replies:
        """Write the messages. One that thought until its limit is asked for again, with room to finish."""
        again = {}
        for call, reply in self._parted(calls):
            if reply.failure == UNENDED_THOUGHTS:
                again[call.id] = call, reply.tokens
            else:
                yield call, reply
        for longer, reply in self._parted([self._with_room(call) for call, _ in again.values()]):
            call, discarded = again[longer.id]
            yield call, reply._replace(discarded=discarded)

    def _parted(self, calls: Sequence[Call]) -> Replies:
        for call, reply in self._within_context(self._generate, calls):
            yield call, replies.from_text(reply._replace(cut_at=0), call, cut_off=bool(reply.cut_at))

    def _with_room(self, call: Call) -> Call:
        left = self._context - len(self._tokens.encode(call))
        return replace(call, max_tokens=int(min(call.max_tokens + self._thinking_tokens, left)))

    def _within_context(self, ask: Callable[[Sequence[Call], Prompts], Replies], calls: Sequence[Call]) -> Replies:
        fitting, prompts = [], []
        for call in calls:
            prompt = self._tokens.encode(call)
            if len(prompt) + call.max_tokens > self._context:
                yield call, Reply(failure=TOO_LONG)
            else:
                fitting.append(call)
                prompts.append(prompt)
        if fitting:
            yield from ask(fitting, prompts)
