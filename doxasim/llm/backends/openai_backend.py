"""Any server with OpenAI's chat interface. A batch's requests run at the same time."""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import Any

import openai

from doxasim.errors import InputError
from doxasim.llm.calls import Call, Reply, spelling
from doxasim.llm.options import LLM

# The most that OpenAI and vLLM allow.
_TOP_LOGPROBS = 20
_HINTS = {
    400: " If it refuses a started reply, a system role or logprobs: --no-lead, --no-system-role or --read-replies.",
    401: " Set the key in OPENAI_API_KEY.",
}
_HINTS[422] = _HINTS[400]


def revision(llm: LLM) -> str | None:
    """A server does not say, so this is what the user states."""
    return llm.revision


class Backend:
    def __init__(self, llm: LLM) -> None:
        self._llm = llm
        # Local servers need no key, but the client insists on one.
        self._key = os.environ.get("OPENAI_API_KEY") or "no-key-given"
        self._client = openai.OpenAI(
            base_url=llm.base_url, api_key=self._key, timeout=llm.timeout, max_retries=llm.retries
        )

    def generate(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Reply]]:
        def one(call: Call) -> Reply:
            response = self._ask(call, max_completion_tokens=call.max_tokens, temperature=self._llm.temperature)
            # llama-server repeats the lead in its reply.
            text = (response.choices[0].message.content or "").removeprefix(call.lead)
            return Reply(text, tokens=response.usage.completion_tokens if response.usage else 0)

        return self._all(one, calls)

    def score(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Reply]]:
        def one(call: Call) -> Reply:
            response = self._ask(
                call, max_completion_tokens=1, temperature=1, logprobs=True, top_logprobs=_TOP_LOGPROBS
            )
            choice = response.choices[0]
            if not (choice.logprobs and choice.logprobs.content and choice.logprobs.content[0].top_logprobs):
                if choice.finish_reason == "stop":
                    return Reply(probabilities=[0.0] * len(call.answers))
                raise InputError("The server gives no logprobs. Use --read-replies in a new folder, or another server.")
            top = choice.logprobs.content[0].top_logprobs
            sums = [sum(math.exp(t.logprob) for t in top if spelling(t.token) == answer) for answer in call.answers]
            return Reply(probabilities=sums, tokens=1)

        return self._all(one, calls)

    def _ask(self, call: Call, **options: Any) -> Any:
        messages: list[Any] = list(call.messages)
        if call.lead and self._llm.lead:
            messages.append({"role": "assistant", "content": call.lead})
            options["extra_body"] = {"continue_final_message": True, "add_generation_prompt": False}
        try:
            response = self._client.chat.completions.create(
                model=call.adapter or self._llm.model, messages=messages, seed=call.seed, top_p=1, **options
            )
        except openai.APIError as error:
            cause = str(error).replace(self._key, "(the key)")[:300].rstrip(".")
            hint = _HINTS.get(getattr(error, "status_code", 0), "")
            raise InputError(f"The server failed: {cause}.{hint} Finished calls are kept; rerun to go on.") from None
        if not getattr(response, "choices", None):
            raise InputError("The server's reply is not a chat completion. Check --base-url, which often ends in /v1.")
        return response

    def _all(self, one: Callable[[Call], Reply], calls: Sequence[Call]) -> Iterator[tuple[Call, Reply]]:
        """A failure waits for the rest of its batch, whose replies are already paid for."""
        with ThreadPoolExecutor(len(calls)) as pool:
            futures = {pool.submit(one, call): call for call in calls}
            for future in as_completed(futures):
                if not future.exception():
                    yield futures[future], future.result()
        for future in futures:
            future.result()
