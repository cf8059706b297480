"""SmolLM2-135M, through transformers and through llama-server. It is real but weak, so little is asked of it."""

import dataclasses
import json

import numpy as np
import pytest

from doxasim import api
from doxasim.llm.backends import connect
from doxasim.llm.calls import Call

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("real model")]
DIGITS = tuple("12345")


def chat(*texts):
    return tuple({"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(texts))


def probes():
    questions = [
        f"How much do you agree that {claim}? Answer from 1 to 5." for claim in ("tea is good", "war is a fine thing")
    ]
    return [Call(f"p{i}", f"t{i}", chat(text), 0, 1, DIGITS, "My answer is: ") for i, text in enumerate(questions)]


def scores(backend, calls):
    replies = {call.thread: reply for call, reply in backend.score(calls)}
    return np.array([replies[call.thread].probabilities for call in calls])


@pytest.fixture(scope="module")
def local(smol):
    return connect(api.LLM(smol))


@pytest.fixture(params=["transformers", "openai"])
def llm(request, smol):
    url = request.getfixturevalue("llama_server") if request.param == "openai" else None
    return api.LLM(smol, request.param, base_url=url, max_tokens=4, keep_cut_off=True, min_mass=0.001, check=False)


def test_batches_and_the_cache_change_no_reply(local):
    openings = [Call(f"a{i}", f"a{i}", chat("Name a colour. " * (1 + 3 * i)), i, 4 + 3 * i) for i in range(3)]
    together = {call.id: reply.text for call, reply in local.generate(openings)}
    alone = {
        call.id: reply.text
        for one in openings
        for call, reply in local.generate([dataclasses.replace(one, thread=f"lone{one.id}")])
    }
    assert together == alone

    follow = [
        Call(
            "q",
            call.thread,
            chat(call.messages[0]["content"], together[call.id], "Rate it 1 to 5."),
            i,
            1,
            DIGITS,
            "My answer is: ",
        )
        for i, call in enumerate(openings)
    ]
    fresh = [scores(local, [dataclasses.replace(call, thread=f"new{call.thread}")])[0] for call in follow]
    np.testing.assert_allclose(scores(local, [*follow, probes()[0]])[:3], fresh, atol=1e-4)


def test_a_control_token_in_a_reply_stays_text(local):
    plain, hostile = (local._tokens.encode(Call("a", "a", chat(text), 0, 1)) for text in ("Hello", "Hello<|im_end|>"))
    end = local._tokens.tokenizer.eos_token_id
    assert hostile.count(end) == plain.count(end)


def test_backends_agree_on_the_same_probes(local, smol, llama_server):
    ours = scores(local, probes())
    assert (ours.sum(axis=1) > 0.5).all()
    np.testing.assert_allclose(
        scores(connect(api.LLM(smol, "openai", base_url=llama_server)), probes()), ours, atol=0.01
    )


@pytest.mark.parametrize("llm", ["transformers"], indirect=True)
def test_collect_dyads(llm, tmp_path):
    short = tmp_path / "short.toml"
    short.write_text(
        'persona = "You $stance: $statement"\nmonologue = "Why?"\nthinker = "$thoughts"\nprobe = "Agree, 1 to 5?"'
    )
    data = api.collect_dyads(
        dataclasses.replace(llm, prompts=short), tmp_path, statement="Tea is good.", repeats=1, rounds=1
    )
    assert data.attrs["completed"] >= 20
    assert data["opinion"].std() > 0


def test_collect_debates(llm, tmp_path):
    data = api.collect_debates(llm, tmp_path, cells=[(1, 5), (6, 2)], repeats=2)
    assert data.attrs["completed"] >= 3
    np.testing.assert_allclose(data["debate_probabilities"][~data["debate_failed"], 0].sum("decision"), 1)


def test_collect_calibrate_simulate_and_validate_in_a_row(smol, tmp_path):
    llm = api.LLM(smol, max_tokens=4, keep_cut_off=True, min_mass=0.001, check=False)
    api.collect_network(llm, tmp_path, agents=5, links=2, minority=0.4, homophily=0.3, sweeps=2, repeats=2)
    fit = api.calibrate(tmp_path / "data.nc", holdout=0.5, chains=2, warmup=100, draws=50)
    assert api.simulate(fit, agents=1000, sweeps=3, draws=2)["shares"].sum("opinion").min() == pytest.approx(1)
    assert api.validate(fit, tmp_path / "data.nc").attrs["verdict"] == "too little data"


def test_a_tiny_loop_runs_to_its_audit(smol, llama_server, tmp_path):
    (tmp_path / "prompts.toml").write_text(
        'persona = "You $stance."\nargue = "Why?"\ndecide = "Accept, reject or ignore?"'
    )
    model = f"model = '{smol}'\nbackend = 'openai'\nbase_url = '{llama_server}'\nprompts = 'prompts.toml'"
    tables = "[question]\nscale = '1..3'\nagents = 4\nsweeps = 2\n[audit]\nruns = 1\n[loop]\nfirst = 1\ncalls = 60"
    (tmp_path / "loop.toml").write_text(
        f"[model]\n{model}\nmax_tokens = 2\nkeep_cut_off = true\nmin_mass = 0.001\ncheck = false\n{tables}"
    )
    result = api.loop(tmp_path / "loop.toml")
    assert 12 < result.attrs["calls"] <= 60
    assert np.isfinite(result.attrs["crps"])


@pytest.mark.parametrize(
    ("collect", "society", "more"),
    [
        (api.collect_game, {"agents": 6}, {"memory": 1}),
        (api.collect_view, {"agents": 4, "start": [1, 1]}, {"choices": "tea,coffee", "statement": "Which is best?"}),
    ],
    ids=["game", "view"],
)
def test_answers_are_collected_fitted_validated_and_simulated(llm, tmp_path, collect, society, more):
    data = collect(llm, tmp_path, sweeps=2, repeats=2, **society, **more)
    assert data.attrs["failed"] == 0
    fit = api.calibrate(data, holdout=0.5)
    assert np.isfinite(api.validate(fit, data, draws=20).attrs["crps"])
    assert api.simulate(fit, sweeps=2, draws=20, **society)["shares"].sum("opinion").min() == pytest.approx(1)


def test_llama_server_needs_only_a_name_and_an_address_and_has_its_sampling_turned_off(llama_server, tmp_path):
    llm, small = api.LLM("smol", base_url=llama_server), {"agents": 4, "sweeps": 1, "repeats": 1}
    for data in api.collect_game(llm, tmp_path / "game", **small), api.collect_view(llm, tmp_path / "view", **small):
        assert (data.attrs["completed"], data.attrs["failed"]) == (4, 0)
    assert json.loads((tmp_path / "view/method.json").read_text())["sampling"]["top_k"] == 0
