"""Any server with OpenAI's chat interface. A batch's requests run at the same time.

The first batch of each kind of call settles the way in which all calls of that kind are asked. After that, an odd reply
is asked for again in the same way, and changes nothing for any other call.
"""

import threading
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from multiprocessing.pool import ThreadPool
from typing import Any

from doxasim.errors import BudgetError, InputError
from doxasim.llm import method, replies
from doxasim.llm.agents import without_system
from doxasim.llm.backends.completions import Completion, DroppedTurns
from doxasim.llm.backends.server import RefusalError, Server
from doxasim.llm.calls import CUT_OFF, DROPPED_TURNS, FILTERED, TOO_LONG, UNENDED_THOUGHTS, Call, Reply
from doxasim.llm.dialect import OF_A_LEAD, Dialect
from doxasim.llm.method import AFTER_THOUGHTS, SWITCHES, Method
from doxasim.llm.options import LLM
from doxasim.llm.purse import Purse

Found = tuple[Call, Reply | RefusalError]

# With less than this on the allowed answers, a server has taken a started reply for a finished one.
_MASS_OF_A_NEW_TURN = 0.1
# Servers cut off unlikely tokens and punish repeats, by their own defaults or the model's. These fields turn that off.
# Some servers write no limit on top_k as -1, and strict ones know none of them.
_SAMPLINGS: tuple[dict[str, float], ...] = (
    {"top_k": 0, "min_p": 0, "repetition_penalty": 1, "repeat_penalty": 1},
    {"top_k": -1, "min_p": 0, "repetition_penalty": 1},
    {},
)
_OF_THE_PROMPT = FILTERED, TOO_LONG, DROPPED_TURNS


class _OtherModelError(RefusalError):
    def __init__(self, now: str, before: str) -> None:
        advice = " Have it serve that again, or use a new folder for the new one."
        super().__init__(f"it answers as {now}, and this collection's replies come from {before}", 0, advice)


class _NoMoneyError(RefusalError):
    """Carries a `BudgetError` past the other calls of its batch, whose replies are paid for."""


def _mass_is_lost(found: Iterable[Found]) -> bool:
    """Say whether most of these probes have hardly any probability on their answers."""
    told = [(call, one.probabilities) for call, one in found if isinstance(one, Reply) and one.probabilities]
    return 2 * sum(sum(own) < min(call.least_mass, _MASS_OF_A_NEW_TURN) for call, own in told) > len(told)


def _tokens_of(found: Iterable[Found]) -> dict[str, int]:
    return {call.id: one.tokens + one.discarded for call, one in found if isinstance(one, Reply)}


class Backend:
    """Answers calls through an OpenAI-compatible server, and finds out which request settings work with it."""

    def __init__(self, llm: LLM) -> None:
        self.method = Method()
        self.purse = Purse(llm, None)
        self._only_stand_ins = True
        self._llm = llm
        self._server = Server(llm)
        self._dropped_turns = DroppedTurns()
        self._is_router = False
        self._settling = threading.Lock()

    @staticmethod
    def revision(llm: LLM) -> str | None:
        """Return the revision that the user states, since a server names none."""
        return llm.revision

    def generate(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Reply]]:
        yield from self._all([call for call in calls if not call.answers], method.MESSAGES)
        yield from self._all([call for call in calls if call.answers], method.WRITTEN_ANSWERS)

    def score(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Reply]]:
        return self._all(calls, method.PROBABILITIES)

    def _all(self, calls: Sequence[Call], kind: str) -> Iterator[tuple[Call, Reply]]:
        """Answer calls of one kind. A refusal stops the run, unless the server takes a harmless copy of that call."""
        refused = []
        for call, found in self._batch(calls, kind):
            if isinstance(found, Reply):
                yield call, found
            else:
                refused.append((call, found))
        if not refused:
            return
        self._require_of_prompts([refusal for _, refusal in refused], kind)
        call, first = refused[0]
        hello = tuple(message | {"content": "Hello."} for message in call.messages)
        harmless = replace(call, thread="", messages=hello)
        if isinstance(self._attempt(harmless, kind, self.method.ways.get(kind, "plainly")), RefusalError):
            if kind in self.method.ways or not self._finds_a_dialect(harmless, kind):
                raise self._stop(first, kind)
            yield from self._all([call for call, _ in refused], kind)
            return
        again = []
        # llama-server refuses a reply of its own that ends within a character, so the same seed would fail again.
        reseeded = [replace(call, seed=(call.seed + method.TRIES_OF_A_PROBE) % 2**31) for call, _ in refused]
        for call, found in self._batch(reseeded, kind):
            if isinstance(found, Reply):
                yield call, found
            elif found.may_be_of_the_prompt:
                yield call, Reply(failure=f"a refusal of the server ({str(found)[:120]})")
            else:
                again.append(found)
        self._require_of_prompts(again, kind)

    def _finds_a_dialect(self, harmless: Call, kind: str) -> bool:
        """For a refusal that names nothing, try all remedies at once, and then take back each that is not needed."""
        before, remedies = self.method.dialect, self.method.dialect.remedies(self._llm.temperature)

        def works(chosen: list[dict[str, Any]]) -> bool:
            self.method.dialect = before.with_remedies(chosen)
            return self.method.dialect != before and isinstance(self._attempt(harmless, kind, "plainly"), Reply)

        if self._has_begun:
            remedies.remove({"system_role": False})
        is_found = works(remedies)
        for remedy in list(remedies) if is_found else ():
            remedies = fewer if works(fewer := [one for one in remedies if one != remedy]) else remedies
        self.method.dialect = before.with_remedies(remedies) if is_found else before
        return is_found

    @property
    def _has_begun(self) -> bool:
        return bool(self.method.ways)

    def _require_of_prompts(self, refusals: Sequence[RefusalError], kind: str) -> None:
        """Stop the run for any refusal that a single prompt cannot have caused."""
        for refusal in refusals:
            if not refusal.may_be_of_the_prompt:
                raise self._stop(refusal, kind)

    def _stop(self, refusal: RefusalError, kind: str) -> InputError:
        """Make the error that stops the run. It advises no other options once calls of this kind have been answered."""
        if isinstance(refusal, _NoMoneyError):
            return BudgetError(refusal.text)
        changed = not refusal.is_final and kind in self.method.ways and refusal.status in (200, 400, 422)
        advice = " It answered such requests before, so check what has changed on it." if changed else refusal.advice
        return InputError(f"The server failed: {refusal}{advice} Finished calls are kept; rerun to go on.")

    def _batch(self, calls: Sequence[Call], kind: str) -> Iterable[Found]:
        """Send calls with the reasoning switch chosen for their kind, or choose one if there is none yet."""
        if not calls:
            return []
        way = self.method.ways.get(kind)
        return self._at_once(calls, kind, way) if way else self._settled_by(calls, kind)

    def _settled_by(self, calls: Sequence[Call], kind: str) -> list[Found]:
        """Answer the calls under each reasoning switch in turn, and keep the first where at most half think."""
        spent = Counter[str]()
        for way in *SWITCHES, AFTER_THOUGHTS:
            found = self._with_probabilities_settled(calls, kind, way, spent)
            told = [one for _, one in found if isinstance(one, Reply) and one.failure not in _OF_THE_PROMPT]
            if told and (way == AFTER_THOUGHTS or 2 * sum(bool(one.thoughts) for one in told) <= len(told)):
                if not all(one.failure for one in told):
                    self.method.ways[kind] = way
                break
            refuses_switch = SWITCHES.get(way) and any(
                isinstance(one, RefusalError) and one.is_of_a_field for _, one in found
            )
            if not (told or refuses_switch):
                break
            spent.update(_tokens_of(found))
        if self.method.ways.get(kind) in SWITCHES:
            # The few that thought may now have room for it, as such a reply has from here on.
            stumps = [pair for pair in found if isinstance(pair[1], Reply) and pair[1].failure == UNENDED_THOUGHTS]
            spent.update(_tokens_of(stumps))
            found = [pair for pair in found if pair not in stumps]
            found += self._batch([call for call, _ in stumps], kind)
        return [
            (call, one._replace(discarded=one.discarded + spent[call.id]) if isinstance(one, Reply) else one)
            for call, one in found
        ]

    def _with_probabilities_settled(
        self, calls: Sequence[Call], kind: str, way: str, spent: Counter[str]
    ) -> list[Found]:
        """Answer the first calls of a kind. Ask again in another way if their probabilities mean nothing."""
        found, dialect = list(self._at_once(calls, kind, way)), self.method.dialect
        if self._only_stand_ins and any(isinstance(one, Reply) and one.probabilities for _, one in found):
            self.method.dialect = dialect.but(top_logprobs=0)
        elif _mass_is_lost(found) and dialect.lead and self._llm.lead:
            self.method.dialect = dialect.but(lead=False)
        else:
            return found
        spent.update(_tokens_of(found))
        return list(self._at_once(calls, kind, way))

    def _at_once(self, calls: Sequence[Call], kind: str, way: str) -> Iterator[Found]:
        """Send the calls concurrently, and yield each with its reply or refusal as it finishes."""
        # This pool's threads do not keep a process alive that a second Ctrl-C ends.
        with ThreadPool(len(calls)) as pool:
            yield from pool.imap_unordered(lambda call: (call, self._attempt(call, kind, way)), calls)

    def _attempt(self, call: Call, kind: str, way: str) -> Reply | RefusalError:
        """Make one call, and make it again for as long as its refusal shows a way to change the dialect."""
        while True:
            dialect = self.method.dialect
            try:
                found = self._tried(call, kind, way, dialect)
            except BudgetError as error:
                return _NoMoneyError(str(error), 0)
            if isinstance(found, Reply):
                return found
            with self._settling:
                if self.method.dialect == dialect and found.remedy and self._may_change(found.remedy, kind):
                    self.method.dialect = found.remedy
                if self.method.dialect == dialect:
                    return found

    def _may_change(self, wanted: Dialect, kind: str) -> bool:
        """Say whether this dialect measures the same as the calls that have been answered."""
        now = self.method.dialect
        if now.system_role != wanted.system_role:
            return not self._has_begun
        return kind not in self.method.ways or now.conditions == wanted.conditions

    def _tried(self, call: Call, kind: str, way: str, dialect: Dialect) -> Reply | RefusalError:
        """Make one call, and retry an unusable reply with a new seed. Return the last reply or the refusal."""
        scored = kind == method.PROBABILITIES and way != AFTER_THOUGHTS and dialect.top_logprobs
        found: Reply | RefusalError
        spent, read, roomy = 0, 0, way == AFTER_THOUGHTS
        call = call if dialect.lead and self._llm.lead else replace(call, lead="")
        for number in range(method.TRIES_OF_A_PROBE if scored else method.TRIES_OF_A_TEXT):
            tried = replace(call, seed=(call.seed + number) % 2**31)
            try:
                reply, odd = self._scored(tried, way, dialect) if scored else self._written(tried, way, dialect, roomy)
            except _OtherModelError as refusal:
                found = refusal
                continue
            except RefusalError as refusal:
                return Reply(failure=refusal.lasting_cause) if refusal.lasting_cause else refusal
            read += reply.read
            found = reply._replace(discarded=spent, read=read)
            spent += reply.tokens
            roomy |= reply.failure == UNENDED_THOUGHTS and kind in self.method.ways
            if not odd:
                break
        return found

    def _written(self, call: Call, way: str, dialect: Dialect, roomy: bool) -> tuple[Reply, bool]:
        """Ask for text, with extra tokens for thoughts if `roomy`. Return the reply, and whether to retry it."""
        limit = max(call.max_tokens, dialect.least_limit * bool(call.answers)) + roomy * self._llm.thinking_tokens
        if way == AFTER_THOUGHTS:
            # A started reply would stand where the thoughts belong.
            call = replace(call, lead="")
        completion = self._ask(call, way, dialect, limit, temperature=self._llm.temperature)
        self._require_same_model(call, completion)
        known = Reply(
            tokens=completion.written_tokens, fingerprint=completion.fingerprint, read=completion.prompt_tokens
        )
        if failure := self._failure_of_the_prompt(call, completion):
            return known._replace(failure=failure), False
        # llama-server repeats the lead in its reply.
        text = completion.text.removeprefix(call.lead)
        self._require_within(dialect, limit, max(completion.tokens - completion.reasoning_tokens, len(text.split())))
        thoughts = completion.separate_thoughts(limit, text)
        reply = replies.from_text(known._replace(text=text, thoughts=thoughts), call, completion.cut_off)
        if roomy and completion.cut_off:
            return reply._replace(failure=reply.failure or UNENDED_THOUGHTS), False
        if way != AFTER_THOUGHTS and not (reply.thoughts or call.answers) and completion.tokens > call.max_tokens + 1:
            # The room for thoughts went into the message, which every other call would have cut off.
            return reply._replace(failure=CUT_OFF, cut_at=call.max_tokens), False
        return reply, bool(reply.failure) or not reply.text.strip()

    def _scored(self, call: Call, way: str, dialect: Dialect) -> tuple[Reply, bool]:
        """Ask for the answers' probabilities at temperature 1. Return the reply, and whether to retry it."""
        limit, most = max(method.TOKENS_OF_A_PROBE, dialect.least_limit), dialect.top_logprobs
        asking = {"logprobs": most} if dialect.counts_logprobs else {"logprobs": True, "top_logprobs": most}
        completion = self._ask(call, way, dialect, limit, **asking, temperature=1)
        text = completion.text.removeprefix(call.lead)
        known = Reply(tokens=len(completion.positions) or completion.tokens, fingerprint=completion.fingerprint)
        known = known._replace(read=completion.prompt_tokens)
        if failure := self._failure_of_the_prompt(call, completion):
            return known._replace(failure=failure), False
        thoughts = completion.thoughts_before_an_answer(text)
        is_lacking = not completion.positions and (text or completion.finish_reason != "stop")
        if not thoughts and (is_lacking or completion.lists_no_rival):
            if self.method.provider:
                self._require_same_model(call, completion)
            refusal = RefusalError(f"{completion.provider or 'it'} gives no logprobs", 200)
            may_count = completion.lists_no_rival and not dialect.counts_logprobs
            refusal.remedy = dialect.but(counts_logprobs=True) if may_count else dialect.but(top_logprobs=0)
            raise refusal
        self._require_same_model(call, completion)
        if thoughts:
            return known._replace(thoughts=thoughts, failure="thoughts in place of an answer"), True
        self._require_within(dialect, limit, len(completion.positions))
        self._only_stand_ins &= completion.has_stand_ins
        # After a lead such as "My answer is:", an "A" is the label.
        doubtful = [answer for answer in call.answers if answer != "A" or not call.lead]
        if completion.begins_with_a_word(doubtful):
            return known._replace(failure="a sentence whose first word is also an option's label"), False
        reply = known._replace(probabilities=completion.chances(call.answers))
        return reply, not completion.reaches_its_answer

    def _failure_of_the_prompt(self, call: Call, completion: Completion) -> str:
        if completion.finish_reason == "content_filter" or completion.refusal:
            return FILTERED
        return DROPPED_TURNS if self._dropped_turns.shown_by(call, completion) else ""

    def _require_within(self, dialect: Dialect, limit: int, tokens: int) -> None:
        """Raise a `RefusalError` if the server ignored the limit on the tokens of its reply."""
        if tokens > limit + 1:
            refusal = RefusalError(f"it wrote {tokens:,} tokens, past the limit of {limit:,}", 0)
            refusal.remedy = dialect.with_other_limit
            raise refusal

    def _require_same_model(self, call: Call, completion: Completion) -> None:
        """Refuse a reply of another model or provider than the first. Its system fingerprint may differ."""
        with self._settling:
            known, model, provider = self.method, completion.model_name, completion.provider
            if provider and known.provider and provider != known.provider:
                raise _OtherModelError(f"the provider {provider}", known.provider)
            if model and model != (before := known.models.get(call.adapter, model)):
                raise _OtherModelError(f"the model {model}", before)
            known.provider = known.provider or provider
            if model:
                known.models = known.models | {call.adapter: model}

    def _ask(self, call: Call, way: str, dialect: Dialect, limit: int, **fields: Any) -> Completion:
        """Send the request for one call in a dialect. A refusal of it gets the remedy that its text suggests."""
        messages = list(call.messages) if dialect.system_role else without_system(call.messages)
        if call.lead:
            messages.append({"role": "assistant", "content": call.lead})
            fields |= OF_A_LEAD
        request = {"model": call.adapter or self._llm.model, "messages": messages, "seed": call.seed, "top_p": 1}
        request |= {dialect.limit: limit} | fields | SWITCHES.get(way, {})
        # Only a temperature of 1 can be left to the server.
        dropped = {*dialect.dropped} - ({"temperature"} if request["temperature"] != 1 else set())
        request = {name: value for name, value in request.items() if name not in dropped}
        try:
            return self._routed(request)
        except RefusalError as refusal:
            refusal.remedy = dialect.mended(refusal.text, request) if refusal.is_of_a_field else None
            if refusal.status == 404 and self._is_router and "logprobs" in request:
                # None of the router's providers takes that field.
                refusal.remedy = dialect.but(top_logprobs=0)
            raise

    def _routed(self, request: dict[str, Any]) -> Completion:
        """Send a request to the provider that has answered so far, if the server is a router."""
        routing = {"order": [self.method.provider], "allow_fallbacks": False} if self.method.provider else {}
        if "logprobs" in request and (routing or self._is_router):
            # This passes over the providers that lack any field of the request, so it goes without those of sampling.
            return self._server.complete(request | {"provider": routing | {"require_parameters": True}}, self.purse)
        completion = self._sampled(request | ({"provider": routing} if routing else {}))
        self._is_router |= bool(completion.provider)
        self.method.ignores_sampling |= completion.fingerprint == "fp_ollama"
        is_misrouted = "logprobs" in request and completion.provider and not completion.positions
        return self._routed(request) if is_misrouted else completion

    def _sampled(self, request: dict[str, Any]) -> Completion:
        """Send the request with the first of `_SAMPLINGS` that the server takes, and keep to that one."""
        *doubtful, sampling = _SAMPLINGS if self.method.sampling is None else [self.method.sampling]
        for tried in *doubtful, sampling:
            try:
                completion = self._server.complete(request | tried, self.purse)
                break
            except RefusalError as refusal:
                if tried is sampling or not refusal.is_of_a_field:
                    raise
        if self.method.sampling is None:
            self.method.sampling = tried
        return completion
