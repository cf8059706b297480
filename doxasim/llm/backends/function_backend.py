"""A Python function from messages to a reply, such as a lab's own agent. It is called for one message at a time."""

from collections.abc import Iterator, Sequence

from doxasim.errors import InputError
from doxasim.llm import replies
from doxasim.llm.calls import Call, Reply
from doxasim.llm.costs import CHARACTERS_PER_TOKEN
from doxasim.llm.method import Method
from doxasim.llm.options import LLM
from doxasim.llm.purse import Purse


class Backend:
    """Reads every answer from the function's text. Tokens are estimated from the characters."""

    purse: Purse

    def __init__(self, llm: LLM) -> None:
        assert llm.function is not None
        self.method, self._function = Method(), llm.function

    @staticmethod
    def revision(llm: LLM) -> str | None:
        return llm.revision

    def generate(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Reply]]:
        for call in calls:
            with self.purse.paying(call.messages, call.max_tokens) as took:
                try:
                    text = self._function([dict(message) for message in call.messages])
                except Exception as error:
                    raise InputError(f"The function raised {error!r}. Finished calls are kept.") from error
                if not isinstance(text, str):
                    raise InputError(f"The function must return text, and not {type(text).__name__}.")
                read = sum(len(message["content"]) for message in call.messages) // CHARACTERS_PER_TOKEN
                took(read, written := -(-len(text) // CHARACTERS_PER_TOKEN))
            yield call, replies.from_text(Reply(text, tokens=written, read=read), call, cut_off=False)

    score = generate
