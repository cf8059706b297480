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
from doxasim.llm.calls import FILTERED, TOO_LONG
from doxasim.llm.options import LLM

_PATH = "/chat/completions"
_CAUSES = {
    FILTERED: r"content[ _]?(filter|policy|management)|ResponsibleAIPolicy|moderation|flagged|invalid_prompt",
    TOO_LONG: r"context[ _](length|size|window)|max(imum)?[ _]model[ _]len|prompt is too long|too many (input )?tokens",
}
_OF_THE_REQUEST = (400, 403, 413, 422)
_FIRST_WAIT, _LONGEST_WAIT = 0.25, 8.0
_ADVICE = {
    "continue_final_message": "--no-lead",
    "add_generation_prompt": "--no-lead",
    "logprobs": "--read-replies",
    "top_logprobs": "--read-replies",
    "max_completion_tokens": "--field max_tokens=@max_completion_tokens",
}


class RefusalError(Exception):
    """The server gave no completion. `status` is 0 where no reply came, and 200 where the reply was of no use."""

    def __init__(self, text: str, status: int, advice: str = "") -> None:
        super().__init__(f"{' '.join(text.split())[:300].rstrip('.')}.")
        self.status, self.advice = status, advice
        self.may_be_of_the_prompt = status in (200, *_OF_THE_REQUEST) or status >= 500
        causes = (cause for cause, signs in _CAUSES.items() if re.search(signs, text, re.IGNORECASE))
        self.lasting_cause = next(causes, "") if self.may_be_of_the_prompt else ""
        """Why this prompt will never be answered, if the server says so."""
        self.is_of_a_field = status in (400, 422) and not self.lasting_cause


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
            max_retries=llm.retries,
        )

    def complete(self, request: Mapping[str, Any]) -> Completion:
        """Send a request, and repeat it while its reply holds an error. The client repeats a failing status itself."""
        body = with_fields(request, self._fields)
        for attempt in range(self._retries + 1):
            found = self._read(self._post(body), body)
            if isinstance(found, Completion):
                return found
            if found.lasting_cause or (400 <= found.status < 500 and found.status not in (408, 429)):
                break
            if attempt < self._retries:
                time.sleep(min(_FIRST_WAIT * 2**attempt, _LONGEST_WAIT))
        assert isinstance(found, RefusalError)
        raise found

    def _post(self, body: dict[str, Any]) -> str:
        try:
            return self._client.post(_PATH, body=body, cast_to=str)
        except openai.APIError as error:
            raise self._refusal(str(error), getattr(error, "status_code", 0), body) from None

    def _read(self, text: str, body: Mapping[str, Any]) -> Completion | RefusalError:
        """Return the completion in a reply's text, or the error that the text holds in its place."""
        try:
            completion = Completion.model_validate_json(text)
        except ValidationError:
            completion = Completion.model_validate({})
        if problem := completion.problem:
            status = int(problem.code) if str(problem.code).isdecimal() else 200
            return self._refusal(f"{problem.code or 'error'}: {problem.message}", status, body)
        if completion.choice is None:
            return RefusalError("its reply is no whole chat completion", 200, " --base-url often ends in /v1.")
        return completion

    def _refusal(self, text: str, status: int, body: Mapping[str, Any]) -> RefusalError:
        """Make an error that hides the key, and advises an option for each field that the server names."""
        advice = " Set the key in OPENAI_API_KEY." if status == 401 else ""
        if status in (400, 422):
            named = [name for name in body if name not in ("model", "messages") and re.search(rf"\b{name}\b", text)]
            if "top_p" in named and "temperature" in named:
                named.remove("temperature")
            options = dict.fromkeys(_ADVICE.get(name, f"--field {name}=null") for name in named)
            advice = f" Try {' '.join(options) or '--no-lead, --no-system-role or --read-replies'}."
        return RefusalError(text.replace(self._key, "(the key)"), status, advice)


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
