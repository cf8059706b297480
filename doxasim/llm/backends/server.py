"""Sends one request to a server with OpenAI's chat interface, and says what kind of failure came back."""

import os
import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import openai
from pydantic import ValidationError

from doxasim.llm.backends.completions import Completion
from doxasim.llm.backends.pace import Pace
from doxasim.llm.calls import FILTERED, TOO_LONG
from doxasim.llm.dialect import LIMITS, Dialect
from doxasim.llm.options import LLM
from doxasim.llm.purse import Purse, most_read

_PATH = "/chat/completions"
_CAUSES = {
    FILTERED: r"content[ _]?(filter|policy|management)|ResponsibleAIPolicy|moderation|flagged|invalid_prompt",
    TOO_LONG: r"context[ _](length|size|window)|max(imum)?[ _]model[ _]len|prompt is too long|too many (input )?tokens",
}
_OF_THE_REQUEST = (400, 403, 413, 422)
_FIRST_WAIT, _LONGEST_WAIT = 0.5, 30.0
# A server that has never answered, or that fails on one prompt, is not waited for.
_FEW_RETRIES = 2
_DOWN = (0, 408, 502, 503, 504, 529)
_SPENT = r"insufficient[ _](quota|balance|credit)|credit balance|out of credits|per[ _-]?day|spend(ing)? limit"


class RefusalError(Exception):
    """The server gave no completion. `status` is 0 where no reply came, and 200 where the reply was of no use."""

    def __init__(self, text: str, status: int, advice: str = "") -> None:
        super().__init__(f"{' '.join(text.split())[:300].rstrip('.')}.")
        self.status, self.advice, self.text = status, advice, text
        self.remedy: Dialect | None = None
        self.wait: float | None = None
        """The seconds after which the server asks to be tried again."""
        self.is_final = status in (401, 402) or (status in (400, 403, 429) and bool(re.search(_SPENT, text, re.I)))
        """Whether the key is bad or its quota is spent, so that no request will be answered."""
        self.may_be_of_the_prompt = status in (200, 500, *_OF_THE_REQUEST) and not self.is_final
        causes = (cause for cause, signs in _CAUSES.items() if re.search(signs, text, re.IGNORECASE))
        self.lasting_cause = next(causes, "") if self.may_be_of_the_prompt else ""
        """Why this prompt will never be answered, if the server says so."""
        self.is_of_a_field = status in (400, 422) and not (self.lasting_cause or self.is_final)


class Server:
    """A client for the chat completions endpoint of an OpenAI-compatible server."""

    def __init__(self, llm: LLM) -> None:
        self._fields, self._retries = llm.fields or {}, llm.retries
        # Local servers need no key, but the client insists on one.
        self._key = os.environ.get("OPENAI_API_KEY") or "no-key-given"
        address = urlsplit(str(llm.base_url))
        query = dict(parse_qsl(address.query))
        self._client = openai.OpenAI(
            base_url=address._replace(path=address.path.rstrip("/").removesuffix(_PATH), query="").geturl(),
            default_query=query,
            # Azure's versioned addresses take the key under this name.
            default_headers={"api-key": self._key} if "api-version" in query else None,
            api_key=self._key,
            timeout=llm.timeout,
            max_retries=0,
        )
        self._pace, self._has_answered = Pace(), False
        self._final: RefusalError | None = None

    def complete(self, request: Mapping[str, Any], purse: Purse) -> Completion:
        """Send a request. Wait out a limit on the rate, and repeat it while the server is down or fails."""
        body, failures = with_fields(request, self._fields), 0
        while not isinstance(found := self._try(body, purse), Completion):
            if found.is_final or (found.status == 429 and not self._pace.refused(found.wait)):
                self._final = found
                raise found
            if found.status == 429:
                continue
            is_down = found.status in _DOWN and self._has_answered
            is_lasting = found.lasting_cause or (400 <= found.status < 500 and found.status not in _DOWN)
            if is_lasting or failures >= (self._retries if is_down else min(self._retries, _FEW_RETRIES)):
                raise found
            time.sleep(min(_FIRST_WAIT * 2**failures if found.wait is None else found.wait, _LONGEST_WAIT))
            failures += 1
        self._pace.answered()
        self._has_answered = True
        return found

    def _try(self, body: dict[str, Any], purse: Purse) -> Completion | RefusalError:
        """Send a request once. If it may have been answered and nobody knows with how much, it stays booked in full."""
        limit = max(body.get(name) or 0 for name in LIMITS)
        with self._pace.turn(), purse.paying(body["messages"], limit) as took:
            if self._final:
                took(0, 0)
                raise self._final
            try:
                found = self._read(self._client.post(_PATH, body=body, cast_to=str))
            except openai.APIStatusError as error:
                took(0, 0)
                found = self._refusal(str(error), error.status_code)
                found.wait = _wait_in(error.response.headers)
            except openai.APIError as error:
                found = self._refusal(str(error), 0)
                if type(error.__cause__).__name__ in ("ConnectError", "ConnectTimeout"):
                    took(0, 0)
            if isinstance(found, Completion) and found.written_tokens:
                took(found.prompt_tokens or most_read(body["messages"]), found.written_tokens)
            return found

    def _read(self, text: str) -> Completion | RefusalError:
        """Return the completion in a reply's text, or the error that the text holds in its place."""
        try:
            completion = Completion.model_validate_json(text)
        except ValidationError:
            completion = Completion.model_validate({})
        if problem := completion.problem:
            status = int(problem.code) if str(problem.code).isdecimal() else 200
            return self._refusal(f"{problem.code or 'error'}: {problem.message}", status)
        if completion.choice is None:
            return RefusalError("its reply is no whole chat completion", 200, " --base-url often ends in /v1.")
        return completion

    def _refusal(self, text: str, status: int) -> RefusalError:
        """Make an error that hides the key."""
        advice = {401: " Set the key in OPENAI_API_KEY.", 404: " Check --model and --base-url."}.get(status, "")
        return RefusalError(text.replace(self._key, "(the key)"), status, advice)


def _wait_in(headers: Mapping[str, str]) -> float | None:
    """Return the seconds that a refusal asks to wait, if it gives a number."""
    for name, unit in ("retry-after-ms", 1000), ("retry-after", 1):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) / unit
    return None


def with_fields(request: Mapping[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Return the request with the user's fields set, removed or renamed."""
    body = dict(request)
    for name, value in fields.items():
        if value is None or value == "null":
            body.pop(name, None)
        elif isinstance(value, dict) and isinstance(body.get(name), dict):
            body[name] = body[name] | value
        elif not (isinstance(value, str) and value.startswith("@")):
            body[name] = value
        elif value[1:] in request:
            body.pop(value[1:], None)
            body[name] = request[value[1:]]
    return body
