"""Games and views, against a stand-in whose rule is known."""

import json
import re

import networkx as nx
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from llm.faulty_server import conformist, question, refusal

from doxasim import InputError, api, protocols
from doxasim.llm import preparing
from doxasim.llm.design import Design
from doxasim.records.experiments import Experiment

PERSONAS = pd.DataFrame({"temper": ["open", "sceptic"]})
EVEN = {"start": [1] * 5}


@pytest.fixture
def llm(server):
    server.respond = conformist
    return lambda **options: api.LLM("stand-in", "openai", base_url=server.url, **options)


@pytest.mark.slow
def test_a_player_is_shown_its_last_meetings_and_a_committed_one_is_never_asked(llm, server, tmp_path):
    options = {"agents": 8, "memory": 2, "start": [1, 0], "committed": 0.25, "committed_opinion": "B"}
    data = api.collect_game(llm(check=False), tmp_path, sweeps=4, **options)
    meetings, agents = pd.read_csv(tmp_path / "meetings.csv"), pd.read_csv(tmp_path / "agents.csv")
    prompts = [json.loads(line)["said"] for line in (tmp_path / "transcripts.jsonl").read_text().splitlines()]
    committed = set(agents.query("committed == 'B'")["agent"])
    pasts = {agent: [("A", "A")] * 2 for agent in agents["agent"]}
    for row, said in zip(meetings.itertuples(), prompts, strict=True):
        seats = [(row.agent, row.opinion, row.partner_opinion), (row.partner, row.partner_opinion, row.opinion)]
        asked = [text for who, text in said if who == "prompt"]
        for (agent, _, _), text in zip([seat for seat in seats if seat[0] not in committed], asked, strict=True):
            for number, (own, heard) in enumerate(pasts[agent][-2:], start=1):
                assert f"Round {number}: you chose {own} and your partner chose {heard}." in text
        for agent, own, heard in seats:
            assert own == "B" or agent not in committed
            pasts[agent].append((own, heard))
    assert (len(committed), len(meetings)) == (2, 32)
    # A prompt decides its probabilities, so each is bought once.
    assert len(server.requests) == len({question(request) for request in server.requests})
    assert api.import_data(tmp_path, choices="A,B")["fingerprint"].equals(data["fingerprint"])
    tables = api.import_data([tmp_path / f"{name}.csv" for name in ("meetings", "agents", "runs")], choices="A,B")
    assert tables["pattern"].equals(data["pattern"])


@pytest.mark.parametrize("more", [{}, {"reads": 2}, {"unfollow": True}, {"weights": True}])
@pytest.mark.slow
def test_the_data_of_a_view_hold_what_each_agent_was_shown(llm, tmp_path, more):
    graph = nx.gnm_random_graph(12, 30, seed=0, directed=True)
    if "weights" in more:
        nx.set_edge_attributes(graph, {edge: 1 + 4 * (sum(edge) % 2) for edge in graph.edges}, "weight")
    options = {key: value for key, value in more.items() if key != "weights"}
    data = api.collect_view(llm(), tmp_path, network=graph, sweeps=3, personas=PERSONAS, **EVEN, **options)
    (run,) = Experiment.load(data).runs
    held = [json.loads(line) for line in (tmp_path / "transcripts.jsonl").read_text().splitlines()]
    told = {one["meeting"]: dict(one["said"]) for one in held if "follows" not in one["meeting"]}
    answers = run.answers
    assert len(answers.sweep) == len(told) == 3 * 12
    for sweep, (agent,), (own,), heard in zip(answers.sweep, answers.agent, answers.before, answers.heard, strict=True):
        said = told[f"run0/{sweep + 1}/{run.roster.name[agent]}"]
        assert run.roster.traits["temper"][agent] in said["persona"]
        assert f"so far: {own + 1} " in said["prompt"]
        shown = {int(word): int(count) for word, count in re.findall(r"(\d) \([a-z ]+\) from (\d+)", said["prompt"])}
        assert [shown.get(opinion, 0) for opinion in range(1, 6)] == heard.tolist()
    along = run.ties_by_sweep()
    assert (set(along[0].codes()) != set(along[-1].codes())) == ("unfollow" in more)
    assert answers.heard.sum(axis=-1).max() == 2 or "reads" not in more


@pytest.mark.slow
def test_a_stopped_view_writes_its_sweeps_and_resumes_to_the_same_data(llm, server, tmp_path):
    options = {"agents": 10, "family": "small-world", "links": 2, "sweeps": 4, "repeats": 2, "memory": 2, **EVEN}
    whole, calls = api.collect_view(llm(check=False), tmp_path / "whole", **options), len(server.requests)
    server.fault = lambda number: 503 if number > calls + 45 else None
    with pytest.raises(InputError, match=r"503.* meetings so far are in"):
        api.collect_view(llm(check=False, retries=0), tmp_path / "stopped", **options)
    assert api.load(tmp_path / "stopped" / "data.nc").sizes["sweep"] == 3
    server.fault, before = lambda number: None, len(server.requests)
    assert api.collect_view(llm(check=False), tmp_path / "stopped", **options).equals(whole)
    assert len(server.requests) - before == calls - 45


def test_an_agent_whose_question_is_filtered_misses_that_sweep(llm, server, tmp_path):
    filtered = refusal(400, "content_filter")
    llm = llm(check=False)
    server.respond = lambda request: filtered if "so far: 5" in question(request) else conformist(request)
    data = api.collect_view(llm, tmp_path, agents=10, sweeps=2, **EVEN)
    assert data.attrs["failed"] >= 4
    assert all(cell.startswith("holds 5") for cell in json.loads(data.attrs["failed_by_cell"]))


@pytest.mark.slow
def test_situations_that_are_asked_directly_give_the_law_that_whole_runs_follow(llm, tmp_path):
    asked = api.collect_game(llm(), tmp_path / "asked", memory=1, situations=["none", "A/A", "A/B", "B/A", "B/B"])
    fit = api.calibrate(asked)
    assert fit["posterior"]["keeps_after_success"].mean() == pytest.approx(1.1 / 1.2, abs=0.02)
    assert fit["posterior"]["adopts_after_failure"].mean() == pytest.approx(1.1 / 1.2, abs=0.02)
    with pytest.raises(InputError, match="outside any society"):
        api.validate(api.calibrate(api.collect_game(llm(), tmp_path / "other", memory=1, spread=3)), asked)


@given(st.integers(0, 999), st.sampled_from(list(protocols.BUILT_IN)), st.integers(1, 4))
def test_a_situation_is_known_again_by_its_label(seed, protocol, memory):
    remembering = {"memory": memory} if protocol in ("game", "view") else {}
    design = Design(protocol=protocol, personas=PERSONAS, society={"scale": "-1..3"}, **remembering)
    script = preparing.script_for(design)
    for situation in script.spread(8, seed):
        assert script.from_label(script.label(situation)) == situation


@pytest.mark.parametrize(
    ("collect", "options", "cause"),
    [
        (api.collect_view, {"situations": "2:1,1"}, "how many neighbours hold each of 1..5"),
        (api.collect_view, {"situations": "9:1,1,1,1,1"}, "is 9, which is not on the scale"),
        (api.collect_view, {"spread": 5, "agents": 9}, "drop --agents"),
        (api.collect_view, {"agents": 9, "unfollow": True}, "nobody to unfollow"),
        (api.collect_view, {"agents": 9, "scale": "1..3", "choices": "a,b"}, "not both"),
        (api.collect_view, {"agents": 9, "personas": PERSONAS.assign(start=1)}, "cannot be called start"),
        (api.collect_game, {"agents": 9, "memory": 0}, "memory must be"),
        (api.collect_game, {"agents": 9, "committed": 1, "committed_opinion": "A"}, "nobody to ask"),
        (
            api.collect_network,
            {"agents": 9, "protocol": "dyad", "aware": True},
            "--aware has no meaning under the dyad",
        ),
        (api.collect_network, {"agents": 9, "protocol": "dyad", "scale": "1..7"}, "five points"),
        (api.collect_network, {"agents": 9, "committed": 0.2}, "go together"),
        (api.collect_network, {"situations": "1,2,3"}, "opinions of discussant, opponent"),
        (api.collect_debates, {"cells": [(2, 2)]}, "two different opinions"),
    ],
)
def test_bad_options_are_refused_before_any_call(llm, server, tmp_path, collect, options, cause):
    with pytest.raises(InputError, match=cause):
        collect(llm(), tmp_path, **options)
    assert not server.requests


@pytest.mark.slow
def test_debates_take_words_and_personas(server, tmp_path):
    llm = api.LLM("stand-in", "openai", base_url=server.url, min_mass=0.01)
    options = {"scale": "against,unsure,for", "personas": PERSONAS}
    data = api.collect_debates(llm, tmp_path / "cells", cells=[("against", "for")], repeats=20, **options)
    assert data["opinion"].values.tolist() == ["against", "unsure", "for"]
    assert set(data["debate_personas"].values.ravel()) == {0, 1}
    assert any("temper: sceptic" in request["messages"][0]["content"] for request in server.requests)
    run = api.collect_network(llm, tmp_path / "run", agents=6, sweeps=2, choices="bus,train,car", start=[1, 1, 1])
    assert run["shares"].shape == (1, 3, 3)


def test_failures_and_a_prompt_that_shows_no_neighbours_are_told(llm, server, tmp_path, caplog):
    (tmp_path / "prompts.toml").write_text('view = "The possible answers are: $options. $past"')
    server.respond = lambda request: (
        refusal(400, "content_filter") if "far: 1" in question(request) else conformist(request)
    )
    api.collect_view(llm(check=False, prompts=tmp_path / "prompts.toml"), tmp_path / "out", agents=10, sweeps=1, **EVEN)
    assert "view lacks $heard" in caplog.text
    assert "Failures that gather in some cells bias a fit" in caplog.text


@pytest.mark.slow
def test_a_collected_network_validates_its_own_recipe(llm, tmp_path):
    society = {"agents": 12, "homophily": 0.7, "sweeps": 2}
    data = api.collect_view(llm(check=False), tmp_path, repeats=3, **society)
    fit = api.calibrate(data, holdout=0.4)
    run = api.simulate(fit, validation=api.validate(fit, data, draws=20), draws=4, **society)
    assert "extrapolation" not in json.loads(run.attrs["notice_codes"])
