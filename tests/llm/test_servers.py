"""Stand-ins for the ways in which real servers depart from OpenAI's interface. None of those servers is run here."""

import json
import os
import signal
import threading

import pytest
from llm.faulty_server import completion, question, refusal

from doxasim import InputError, api
from doxasim.llm.backends import connect
from doxasim.llm.calls import Call

pytestmark = pytest.mark.slow
DECIDES = {" accept": 0.6, " reject": 0.1, " ignore": 0.2}


def collect(server, folder, cells=((1, 5), (5, 1), (2, 4), (0, 6)), repeats=1, **options):
    llm = api.LLM("stand-in", "openai", base_url=server.url, **{"min_mass": 0.01, "retries": 1} | options)
    return api.collect_debates(llm, folder, cells=cells, repeats=repeats)


def said(folder):
    lines = (folder / "transcripts.jsonl").read_text().splitlines()
    return [text for line in lines for _, text in json.loads(line)["said"]]


def written(request):
    return "accept" if "one word" in question(request) else "4" if "one number" in question(request) else "I am right."


def test_a_template_that_trims_the_lead_gives_the_same_probabilities(server):
    digits = {"1": 0.1, "2": 0.2, "3": 0.6}

    def trimming(request):
        positions = [{" ": 0.9, " four": 0.05}, digits, {".": 0.9}, {"\n": 0.9}]
        return completion(" 3.", *positions[: request["max_tokens"]])

    server.respond = trimming
    call = Call("a", "a", ({"role": "user", "content": "Well?"},), 0, 12, tuple("123"), "My answer is: ")
    ((_, reply),) = connect(api.LLM("m", "openai", base_url=server.url)).score([call])
    assert reply.probabilities == pytest.approx([0.9 * chance for chance in digits.values()])


@pytest.mark.parametrize("switch", ["chat_template_kwargs", "reasoning_effort", None])
@pytest.mark.parametrize("apart", [False, True])
def test_thinking_is_turned_off_or_else_finished_and_kept_apart(server, tmp_path, switch, apart):
    def thinker(request):
        limit = request["max_tokens"]
        if switch in request:
            return None
        thoughts, text = "Hmm. " * min(limit, 200), written(request) if limit > 200 else ""
        ending = {"finish": "stop" if text else "length", "tokens": min(limit, 205)}
        if apart:
            return completion(text, reasoning=thoughts, **ending)
        return completion(f"<think>{thoughts}" + (text and f"</think>{text}"), **ending)

    server.respond = thinker
    data = collect(server, tmp_path)
    assert data.attrs["failed"] == 0
    assert not any("Hmm" in text for text in said(tmp_path))
    assert ("Hmm" in (tmp_path / "journal.jsonl").read_text()) == (switch is None)
    assert data["debate_probabilities"][:, 0].notnull().all() == (switch is not None)


def test_thoughts_that_never_end_fail_and_are_no_argument(server, tmp_path):
    server.respond = lambda request: completion("<think>Hmm", finish="length")
    with pytest.raises(InputError, match="thoughts that left no room"):
        collect(server, tmp_path)


FILTERED = refusal(400, "The response was filtered due to the prompt triggering the content management policy.")
TOO_LONG = refusal(400, "This model's maximum context length is 512 tokens.")


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (FILTERED, "a content filter"),
        (completion(finish="content_filter"), "a content filter"),
        (TOO_LONG, "too long"),
        (refusal(400, "No."), "a refusal of the server"),
    ],
)
def test_a_call_that_can_never_succeed_fails_its_meeting_alone_and_is_not_asked_again(server, tmp_path, reply, cause):
    server.respond = lambda request: reply if "position is 7" in request["messages"][0]["content"] else None
    data, calls = collect(server, tmp_path, check=False), len(server.requests)
    assert json.loads(data.attrs["failed_by_cell"]) == {"0,6": [1, 1]}
    assert cause in data.attrs["notices"]
    assert collect(server, tmp_path, check=False).equals(data)
    assert len(server.requests) == calls
    server.respond = lambda request: None
    assert collect(server, tmp_path, check=False, retry_failed=True).attrs["failed"] == 0


def test_a_run_stops_once_over_half_of_its_meetings_fail_and_writes_the_rest(server, tmp_path):
    server.respond = lambda request: FILTERED if "position is 7" in request["messages"][0]["content"] else None
    options = {"cells": [(1, 5), (0, 6), (1, 6), (2, 6)], "repeats": 4, "batch_size": 4, "check": False}
    with pytest.raises(InputError, match=r"9 meetings have failed.*--max-failed"):
        collect(server, tmp_path, **options)
    assert api.load(tmp_path / "data.nc").attrs["completed"] == 2
    assert collect(server, tmp_path, max_failed=0.8, **options).attrs["completed"] == 4


def test_an_address_with_a_version_keeps_it(server, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "secret")
    server.url = server.url.replace("/v1", "/openai/deployments/mine/chat/completions?api-version=2024-10-21")
    collect(server, tmp_path, check=False)
    assert set(server.paths) == {"/openai/deployments/mine/chat/completions?api-version=2024-10-21"}
    assert set(server.keys) == {"secret"}


@pytest.mark.parametrize(
    "body", [{"error": {"code": 502, "message": "Provider returned error"}}, b'{"choices": [{"message": {"cont']
)
def test_an_error_or_a_cut_with_the_status_200_is_retried_and_then_shown(server, tmp_path, body):
    server.respond = lambda request: (200, body) if len(server.requests) == 2 else None
    assert collect(server, tmp_path / "once", check=False, batch_size=1).attrs["completed"] == 4
    server.respond = lambda request: (200, body)
    with pytest.raises(InputError, match=r"Provider returned error|no whole chat completion"):
        collect(server, tmp_path / "always")


def test_content_in_parts_and_a_null_logprob_are_read(server, tmp_path):
    def odd(request):
        if not request.get("logprobs"):
            return completion([{"type": "text", "text": "I am "}, {"type": "text", "text": "right."}])
        status, body = completion("", DECIDES)
        body["choices"][0]["logprobs"]["content"][0]["top_logprobs"][1]["logprob"] = None
        return status, body

    server.respond = odd
    data = collect(server, tmp_path, check=False)
    assert said(tmp_path)[0] == "I am right."
    assert data["debate_probabilities"].values[0, 0] == pytest.approx([0.75, 0, 0.25])


@pytest.fixture
def in_foreground():
    """A shell's background jobs start with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.usefixtures("in_foreground")
def test_ctrl_c_keeps_every_reply_that_was_paid_for(server, tmp_path):
    once = threading.Lock()

    def interrupt(number):
        if number >= calls + calls // 2 and once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)

    whole = collect(server, tmp_path / "whole", repeats=3, check=False, batch_size=4)
    calls, server.fault = len(server.requests), interrupt
    with pytest.raises(KeyboardInterrupt):
        collect(server, tmp_path, repeats=3, check=False, batch_size=4)
    assert "unfinished" in api.load(tmp_path / "data.nc").attrs["notice_codes"]
    assert collect(server, tmp_path, repeats=3, check=False, batch_size=4).equals(whole)
    assert len(server.requests) == 2 * calls
