"""Any server with OpenAI's chat interface. A batch's requests run at the same time."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any

from doxasim.errors import InputError
from doxasim.llm.backends.completions import Completion
from doxasim.llm.backends.server import RefusalError, Server
from doxasim.llm.calls import FILTERED, Call, Reply
from doxasim.llm.options import LLM

# The most that OpenAI and vLLM allow.
_TOP_LOGPROBS = 20
_TOKENS_PAST_BLANKS = 4
# Strict servers refuse these fields, so each is sent only once a model has thought in spite of those before it.
_WAYS_TO_STOP_THINKING: tuple[dict[str, Any], ...] = (
    {},
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"reasoning_effort": "none"},
)


def revision(llm: LLM) -> str | None:
    """A server does not say, so this is what the user states."""
    return llm.revision


class Backend:
    def __init__(self, llm: LLM) -> None:
        self._llm = llm
        self._server = Server(llm)
        # By whether a call is scored: how many ways to stop the model's thinking have failed.
        self._ways_tried = {True: 0, False: 0}
        self._leads_before_blanks: set[str] = set()

    def generate(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Reply]]:
        return self._all(calls, scored=False)

    def score(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Reply]]:
        return self._all(calls, scored=True)

    def _all(self, calls: Sequence[Call], scored: bool) -> Iterator[tuple[Call, Reply]]:
        """A refusal fails its call alone if the server answers a harmless copy of that call, and still not the call."""
        refused = []
        for call, found in self._at_once(calls, scored):
            if isinstance(found, Reply):
                yield call, found
            else:
                refused.append((call, found))
        if not refused:
            return
        _require_of_prompts([refusal for _, refusal in refused])
        call, first = refused[0]
        harmless = replace(call, messages=tuple(message | {"content": "Hello."} for message in call.messages))
        if isinstance(self._attempt(harmless, scored), RefusalError):
            raise _stop(first)
        again = []
        for call, found in self._at_once([call for call, _ in refused], scored):
            if isinstance(found, Reply):
                yield call, found
            elif found.may_be_of_the_prompt:
                yield call, Reply(failure=f"a refusal of the server ({str(found)[:120]})")
            else:
                again.append(found)
        _require_of_prompts(again)

    def _at_once(self, calls: Sequence[Call], scored: bool) -> Iterator[tuple[Call, Reply | RefusalError]]:
        # This pool's threads do not keep a process alive that a second Ctrl-C ends.
        with ThreadPool(len(calls)) as pool:
            yield from pool.imap_unordered(lambda call: (call, self._attempt(call, scored)), calls)

    def _attempt(self, call: Call, scored: bool) -> Reply | RefusalError:
        try:
            return self._reply(call, scored)
        except RefusalError as refusal:
            return Reply(failure=refusal.lasting_cause) if refusal.lasting_cause else refusal

    def _reply(self, call: Call, scored: bool) -> Reply:
        while (tried := self._ways_tried[scored]) < len(_WAYS_TO_STOP_THINKING):
            try:
                reply = (self._scored if scored else self._written)(call, _WAYS_TO_STOP_THINKING[tried])
            except RefusalError as refusal:
                if not tried or refusal.status not in (400, 422) or refusal.lasting_cause:
                    raise
            else:
                if not reply.thoughts:
                    return reply
            self._ways_tried[scored] = max(self._ways_tried[scored], tried + 1)
        # A started reply would stand where the thoughts belong.
        return self._written(replace(call, lead="", max_tokens=call.max_tokens + self._llm.thinking_tokens), {})

    def _written(self, call: Call, fields: dict[str, Any]) -> Reply:
        completion = self._ask(call, max_completion_tokens=call.max_tokens, temperature=self._llm.temperature, **fields)
        if completion.filtered:
            return Reply(tokens=completion.tokens, failure=FILTERED)
        thoughts, text = completion.thoughts_and_text()
        # llama-server repeats the lead in its reply.
        return Reply(text.removeprefix(call.lead), None, completion.tokens, thoughts)

    def _scored(self, call: Call, fields: dict[str, Any]) -> Reply:
        """Many templates trim the space that a lead ends with. The model then writes it, and its answer comes next."""
        past_blanks = call.lead in self._leads_before_blanks
        asking = {"max_completion_tokens": 1, "temperature": 1}
        if past_blanks:
            asking = {"max_completion_tokens": _TOKENS_PAST_BLANKS, "temperature": 0}
        completion = self._ask(call, logprobs=True, top_logprobs=_TOP_LOGPROBS, **asking, **fields)
        if completion.filtered:
            return Reply(failure=FILTERED)
        thoughts, text = completion.thoughts_and_text()
        if thoughts:
            return Reply(thoughts=thoughts)
        if not completion.positions and (text.removeprefix(call.lead) or not completion.ended):
            raise RefusalError("it gives no logprobs", 200, " Use --read-replies, or another server.")
        if completion.positions and completion.positions[0].likeliest.is_blank and not past_blanks:
            self._leads_before_blanks.add(call.lead)
            return self._scored(call, fields)
        return Reply(probabilities=completion.chances(call.answers), tokens=len(completion.positions))

    def _ask(self, call: Call, **fields: Any) -> Completion:
        messages = list(call.messages)
        if call.lead and self._llm.lead:
            messages.append({"role": "assistant", "content": call.lead})
            fields |= {"continue_final_message": True, "add_generation_prompt": False}
        request = {"model": call.adapter or self._llm.model, "messages": messages, "seed": call.seed, "top_p": 1}
        return self._server.complete(request | fields)


def _require_of_prompts(refusals: Sequence[RefusalError]) -> None:
    for refusal in refusals:
        if not refusal.may_be_of_the_prompt:
            raise _stop(refusal)


def _stop(refusal: RefusalError) -> InputError:
    return InputError(f"The server failed: {refusal} Finished calls are kept; rerun to go on.")
