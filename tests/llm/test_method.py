"""A collection is measured in one way from its first reply to its last, and its data say which."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from llm.faulty_server import completion, conformist, question, refusal

from doxasim import InputError, api
from doxasim.records import files
from doxasim.records.experiments import Experiment

pytestmark = pytest.mark.slow
DECIDES = {" accept": 0.6, " reject": 0.1, " ignore": 0.3}
WHOLE = "I am right, and here is why."
STORED = Path(__file__).parents[1] / "stored"


def collect(server, folder, repeats=2, cells=((1, 5), (5, 1)), dry_run=False, scale=None, **options):
    options = {"model": "stand-in", "retries": 0, "check": False} | options
    llm = api.LLM(backend="openai", base_url=server.url, **options)
    return api.collect_debates(llm, folder, cells=cells, repeats=repeats, dry_run=dry_run, scale=scale)


def plain(request, **of_the_server):
    """Its logprobs follow the temperature."""
    if not request.get("logprobs"):
        status, body = completion("accept" if "one word" in question(request) else WHOLE)
    else:
        status, body = completion(" accept", DECIDES if request["temperature"] else {" accept": 1})
    return status, body | of_the_server


def cut(text, tokens):
    return completion(text, finish="length", tokens=tokens)


def heard(folder):
    lines = (folder / "transcripts.jsonl").read_text().splitlines()
    return {text for line in lines for who, text in json.loads(line)["said"] if "decides" not in who}


def repeated(server):
    asked = [json.dumps([one["messages"], one["seed"], one.get("logprobs")]) for one in server.requests]
    return len(asked) - len(set(asked))


@pytest.mark.parametrize("number", [1, 2, 6])
@pytest.mark.parametrize("odd", [cut("", 0), completion("**", {"**": 0.9}), completion("", reasoning="Hmm.")])
def test_one_odd_reply_is_asked_again_and_changes_no_other(server, tmp_path, odd, number):
    server.respond = lambda request: odd if len(server.requests) == number else plain(request)
    data = collect(server, tmp_path, batch_size=1, max_failed=0)
    np.testing.assert_allclose(data["debate_probabilities"][:, 0], [list(DECIDES.values())] * 4)
    assert not any("chat_template_kwargs" in request for request in server.requests)


def test_a_sample_that_the_server_cannot_parse_is_drawn_again(server, tmp_path):
    def respond(request):
        is_first = all(request[key] == server.requests[0][key] for key in ("seed", "messages"))
        return refusal(500, "Failed to parse input") if is_first else plain(request)

    server.respond = respond
    assert collect(server, tmp_path).attrs["failed"] == 0


@pytest.mark.parametrize("keep", [False, True])
def test_hidden_thinking_leaves_no_stumps_even_after_a_resume(server, tmp_path, keep):
    def gemini(request):
        stump = not request.get("logprobs") and request["max_tokens"] < 1000
        return cut("I am", 2) if stump else plain(request)

    server.respond = gemini
    collect(server, tmp_path, keep_cut_off=keep)
    before = len(server.requests)
    data = collect(server, tmp_path, repeats=4, keep_cut_off=keep)
    assert (data.attrs["failed"], heard(tmp_path)) == (0, {WHOLE})
    assert all(one.get("logprobs") or one["max_tokens"] > 1000 for one in server.requests[before:])
    assert data["thinking"].all()


def test_a_model_that_thinks_now_and_then_gets_room_only_then(server, tmp_path):
    def respond(request):
        thinks = not request.get("logprobs") and "position is 2" in request["messages"][0]["content"]
        return cut("I am", 2) if thinks and request["max_tokens"] < 1000 else plain(request)

    server.respond = respond
    data = collect(server, tmp_path, cells=[(1, 5), (2, 5), (5, 1)])
    assert (data.attrs["failed"], heard(tmp_path)) == (0, {WHOLE})
    assert "thinking" not in data.coords


@pytest.mark.parametrize("remedy", [{"max_tokens": 400}, {"keep_cut_off": True}])
def test_a_cut_off_argument_fails_and_its_remedies_pay_for_nothing_else_again(server, tmp_path, remedy):
    def wordy(request):
        is_long = not request.get("logprobs") and "position is 2" in request["messages"][0]["content"]
        return cut("word " * 300, 300) if is_long and request["max_tokens"] < 400 else plain(request)

    server.respond = wordy
    data = collect(server, tmp_path)
    assert json.loads(data.attrs["failed_by_cell"])["5,1"] == [2, 2]
    assert "cut off" in data.attrs["notices"]
    assert "word word" not in json.dumps(server.requests)
    assert collect(server, tmp_path, **remedy).attrs["failed"] == 0
    assert repeated(server) == (data.attrs["failed"] if "max_tokens" in remedy else 0)


def test_the_advice_of_the_check_repeats_no_trial_that_still_holds(server, tmp_path):
    server.respond = lambda request: completion("", {" accept": 0.2}) if request.get("logprobs") else plain(request)
    for name, remedy in ("mass", {"min_mass": 0.1}), ("written", {"read_replies": True}):
        server.requests.clear()
        with pytest.raises(InputError, match=r"--min-mass.*--read-replies"):
            collect(server, tmp_path / name, check=True)
        assert collect(server, tmp_path / name, check=True, **remedy).attrs["completed"] == 4
        assert not repeated(server)


@pytest.mark.parametrize("key", ["model", "provider"])
def test_another_model_or_provider_stops_the_run_and_enters_no_data(server, tmp_path, key):
    first = {"model": "m-2025", "provider": "One"}
    server.respond = lambda request: plain(request, **first)
    data = collect(server, tmp_path)
    assert (data["served_model"].item(), data["provider"].item()) == ("m-2025", "One")
    kept = (tmp_path / "journal.jsonl").read_text()
    server.respond = lambda request: plain(request, **first | {key: "Other"})
    with pytest.raises(InputError, match=f"answers as the {key} Other.* come from {first[key]}"):
        collect(server, tmp_path, repeats=3)
    assert (tmp_path / "journal.jsonl").read_text() == kept
    server.respond = lambda request: plain(request, **first)
    assert collect(server, tmp_path, repeats=3, model="m-2025").attrs["completed"] == 6


def test_fingerprints_and_the_place_of_a_file_may_change_and_are_recorded(server, tmp_path):
    def respond(request):
        turn = request["seed"] % 2
        return plain(request, model=f"/node{turn}/m.gguf", system_fingerprint=f"fp_{turn}")

    server.respond = respond
    data = collect(server, tmp_path, repeats=4)
    assert set(files.get(data, "measured")["system_fingerprints"]) == {"fp_0", "fp_1"}
    assert (data.attrs["failed"], data["served_model"].item()) == (0, "m.gguf")


def test_a_router_is_held_to_one_provider(server, tmp_path):
    def router(request):
        (provider,) = request.get("provider", {}).get("order", [f"P{len(server.requests) % 3}"])
        return plain(request, provider=provider)

    server.respond = router
    data = collect(server, tmp_path, repeats=4)
    assert data.attrs["failed"] == 0
    probes = [request["provider"] for request in server.requests if request.get("logprobs")]
    assert all(one["require_parameters"] and one["order"] == [data["provider"].item()] for one in probes)


def test_a_lack_of_logprobs_gives_written_answers_at_first_and_a_stop_later(server, tmp_path):
    def without(request):
        return plain(request | {"logprobs": False}, provider="One")

    server.respond = without
    written = collect(server, tmp_path / "never")
    assert written.attrs["completed"] == 4
    assert written["debate_probabilities"].isnull().all()

    server.respond = lambda request: plain(request, provider="One")
    collect(server, tmp_path / "later")
    server.respond = without
    with pytest.raises(InputError, match=r"no logprobs\. It answered such requests before"):
        collect(server, tmp_path / "later", repeats=3)
    server.respond = lambda request: plain(request, provider="One")
    fields = {"provider": {"require_parameters": True}}
    assert collect(server, tmp_path / "later", repeats=3, fields=fields).attrs["completed"] == 6


@pytest.mark.parametrize(("refused", "top_k"), [((), 0), ((0,), -1), ((0, -1), None)])
def test_a_servers_own_sampling_is_turned_off_or_else_stated(server, tmp_path, refused, top_k):
    server.respond = lambda request: refusal(400, "top_k") if request.get("top_k") in refused else plain(request)
    collect(server, tmp_path)
    server.requests.clear()
    data = collect(server, tmp_path, repeats=3)
    assert {request.get("top_k") for request in server.requests} == {top_k}
    assert files.get(data, "measured")["sampling"].get("min_p") == (None if top_k is None else 0)
    assert ("server_sampling" in data.coords) == (top_k is None)


def test_turns_that_ollama_drops_fail_their_meeting(server, tmp_path):
    def ollama(request):
        turns = [len(message["content"].split()) for message in request["messages"]]
        while sum(turns) > context:
            del turns[1]
        status, body = completion("word " * 100, *[{"4": 1}] * ("logprobs" in request), tokens=100)
        body["usage"]["prompt_tokens"] = sum(turns)
        return status, body | {"system_fingerprint": "fp_ollama"}

    server.respond = ollama
    llm = {"model": "m", "backend": "openai", "base_url": server.url, "check": False, "max_failed": 1}
    society = {"protocol": "dyad", "agents": 2, "start": [1, 0, 0, 0, 1], "sweeps": 1, "rounds": 2}
    context = 560
    data = api.collect_network(api.LLM(**llm), tmp_path, **society)
    assert data.attrs["failed"] == 2
    assert "dropped turns" in data.attrs["notices"]
    assert data["server_sampling"].all()
    context = 4096
    assert api.collect_network(api.LLM(**llm, retry_failed=True), tmp_path, **society).attrs["failed"] == 0


def test_a_dry_run_states_a_bound_that_thinking_cannot_pass(server, tmp_path):
    def thinker(request):
        limit = request["max_tokens"]
        return completion("accept", reasoning="Hmm.", tokens=limit) if limit > 4096 else cut("", limit)

    server.respond = thinker
    estimate = collect(server, tmp_path, check=True, dry_run=True).attrs
    collect(server, tmp_path, check=True)
    written = sum(request["max_tokens"] for request in server.requests)
    assert estimate["written_tokens_without_thinking"] < written <= estimate["written_tokens"]


def test_the_data_state_what_the_user_set(server, tmp_path):
    (tmp_path / "prompts.toml").write_text('traits = "Be so: $traits."')
    server.respond = conformist
    options = {"temperature": 0.3, "system_role": False, "fields": {"top_k": 5}, "prompts": tmp_path / "prompts.toml"}
    llm = api.LLM("m", "openai", base_url=server.url, check=False, **options)
    personas = pd.DataFrame({"temper": ["open"]})
    data = api.collect_game(llm, tmp_path / "out", agents=4, sweeps=1, personas=personas, statement="Tea.")
    stated = Experiment.load(data).conditions.iloc[0]
    assert stated[["model", "temperature", "system_role", "fields"]].tolist() == ["m", "0.3", "false", '{"top_k": 5}']
    assert all(stated[key].startswith("own-") for key in ("system_prompt", "personas_id", "statement_id"))
    assert (
        Experiment.load(api.import_data(tmp_path / "out", choices="A,B"))
        .conditions.iloc[0][stated.index]
        .equals(stated)
    )


def test_a_stored_collection_goes_on_as_it_began(server, tmp_path):
    """It holds 1..7 as 0..6, has the server's sampling, and lets agents hear messages that are cut off at 120."""
    folder = shutil.copytree(STORED / "v1" / "collection", tmp_path / "collection")
    server.respond = lambda request: plain(request) if request.get("logprobs") else cut("word " * 120, 120)
    for repeats, fields in (3, {"seed": None}), (4, {}):
        data = collect(server, folder, repeats, [(2, 6), (5, 3)], scale="1..7", min_mass=0.01, fields=fields)
    assert (data.attrs["completed"], str(files.scale_of(data))) == (8, "0..6")
    assert not any("top_k" in request for request in server.requests)
    assert len(server.requests) == len((folder / "journal.jsonl").read_text().splitlines()) - 8


def test_debates_keep_the_users_scale(server, tmp_path):
    server.respond = plain
    data = collect(server, tmp_path / "cells", cells=[(1, 7)], scale="1..7")
    assert data["opinion"].values.tolist() == [*range(1, 8)]
    assert data["debate_opponent_opinion"].values.tolist() == [7, 7]
    llm = api.LLM("stand-in", "openai", base_url=server.url, check=False)
    data = api.collect_network(llm, tmp_path / "run", opinions={"a": 1, "b": 7}, scale="1..7", sweeps=1)
    assert (data["society_opinions"].values[0, 0].tolist(), str(files.scale_of(data))) == ([1, 7], "1..7")


def test_dyads_keep_the_users_scale(server, tmp_path):
    server.respond = lambda request: completion("4", {"4": 1}) if request.get("logprobs") else None
    llm = api.LLM("stand-in", "openai", base_url=server.url, check=False)
    options = {"protocol": "dyad", "opinions": {"a": 1, "b": 5}, "scale": "1..5", "sweeps": 1, "rounds": 1}
    data = api.collect_network(llm, tmp_path, **options)
    assert data["society_opinions"].values[0].tolist() == [[1, 5], [4, 4]]
    assert (data["opinion"] == 4).all()
    assert {*data["initiator_level"].values, *data["responder_level"].values} == {1, 5}
