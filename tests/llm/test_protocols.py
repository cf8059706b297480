import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doxasim import InputError, api
from doxasim.llm import preparing, society
from doxasim.llm.design import Design
from doxasim.llm.replies import read_answer
from doxasim.records.experiments import Experiment
from doxasim.society import real_runs

HOSTILE = "=Cats {rule} $the <script>world"


def llm(server, **options):
    return api.LLM("stand-in", "openai", base_url=server.url, **{"min_mass": 0.01, "check": False} | options)


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        ("**4**", "4"),
        ("4.", "4"),
        ("My answer is: 4", "4"),
        ("<ACCEPT>", "accept"),
        ("I accept.", "accept"),
        ("I cannot accept this", None),
        ("4.5", None),
        ("-4", None),
        ("4 or 5", None),
        ("", None),
    ],
)
def test_written_replies_are_read_rightly_or_not_at_all(reply, answer):
    assert read_answer(reply, ["4", "5", "accept", "reject"]) == answer


@pytest.mark.slow
def test_dyads_follow_the_protocol(server, tmp_path):
    data = api.collect_dyads(
        llm(server), tmp_path, topics="cats", statement=HOSTILE, negation="No.", repeats=1, rounds=2
    )
    assert (data.attrs["completed"], data.attrs["observations"], data.sizes["prior"]) == (50, 200, 2)
    np.testing.assert_allclose(data["answers"].sum("answer"), 1)
    assert (data["mass"] < 1).all()
    for request in server.requests:
        turns = [message for message in request["messages"] if message["role"] != "system"]
        assert all(turn["role"] == ("user", "assistant")[index % 2] for index, turn in enumerate(turns))
        assert "How much do you agree" not in json.dumps(turns[: -2 if request.get("logprobs") else None])
    assert len({request["seed"] for request in server.requests}) == len(server.requests)

    said = json.loads((tmp_path / "transcripts.jsonl").read_text().splitlines()[0])["said"]
    (last,) = [
        r["messages"] for r in server.requests if r.get("logprobs") and said[-1][1] in r["messages"][-2]["content"]
    ]
    assert HOSTILE in last[0]["content"]
    assert said[0][1] in last[0]["content"]


@pytest.mark.slow
def test_a_dry_run_calls_nothing_and_states_the_calls_of_the_run(server, tmp_path):
    estimate = api.collect_dyads(llm(server), tmp_path / "new", repeats=1, rounds=1, dry_run=True)
    assert not server.requests
    assert not (tmp_path / "new").exists()
    api.collect_dyads(llm(server), tmp_path / "new", repeats=1, rounds=1)
    assert len(server.requests) == estimate.attrs["calls"]


@pytest.mark.parametrize(("protocol", "exchanges"), [("mutual", 2), ("stubborn", 6)])
@pytest.mark.parametrize("seed", range(4))
def test_a_dry_run_counts_the_longest_course_of_a_debate(server, tmp_path, protocol, exchanges, seed):
    options = {"cells": [(2, 5)], "repeats": 1, "protocol": protocol, "seed": seed, "dry_run": True}
    assert api.collect_debates(llm(server), tmp_path, **options).attrs["calls"] == 2 * exchanges


@pytest.mark.slow
def test_debates_draw_decisions_from_the_stored_probabilities(server, tmp_path):
    data = api.collect_debates(llm(server), tmp_path, cells=[(2, 5)], repeats=300, neighbours=[1, 0, 0, 0, 0, 0, 3])
    accepted, chance = data["debate_discussant_step"].values == 1, data["debate_probabilities"].values[:, 0, 0]
    assert accepted.mean() == pytest.approx(chance.mean(), abs=0.08)
    assert np.corrcoef(accepted, chance)[0, 1] > 0.1
    assert not data["debate_opponent_step"][data["debate_discussant_step"] != -1].any()
    assert any("25% strongly disagree, 75% strongly agree" in json.dumps(request) for request in server.requests)


@pytest.mark.parametrize("protocol", ["mutual", "stubborn"])
@pytest.mark.slow
def test_a_batched_network_run_means_what_its_order_says(server, tmp_path, protocol):
    options = {"agents": 14, "links": 2, "homophily": 0.4, "sweeps": 3, "protocol": protocol, "aware": True}
    data = api.collect_network(llm(server), tmp_path, **options)
    edges, state = data["society_edges"].values[0], data["society_opinions"].values[0, 0].copy()
    for index in range(data.sizes["debate"]):
        one = {name.removeprefix("debate_"): v.values[index] for name, v in data.items() if "debate" in v.dims}
        visible = state if protocol == "mutual" else data["society_opinions"].values[0, one["sweep"]]
        around = np.concatenate([edges[1, edges[0] == one["agent"]], edges[0, edges[1] == one["agent"]]])
        assert one["other"] in around
        assert (one["discussant_opinion"], one["opponent_opinion"]) == (visible[one["agent"]], visible[one["other"]])
        assert one["neighbours"].tolist() == np.bincount(visible[around], minlength=7).tolist()
        state[[one["agent"], one["other"]]] += one["discussant_step"], one["opponent_step"]
    np.testing.assert_array_equal(state, data["society_opinions"][0, -1])
    assert data["debate_opponent_step"].any() == (protocol == "mutual")


@given(st.integers(0, 999), st.booleans())
def test_waves_share_no_agent_and_are_far_fewer_than_debates(seed, aware):
    script, scenario, _ = preparing.society_for(Design(society={"agents": 100, "homophily": 0.5}))
    start = society.Start.from_scenario(script, scenario, seed, 0)
    meetings = society.schedule(script, start, 0, "", np.random.default_rng(seed))
    waves = list(society.waves(meetings, start.network, 100, aware))
    assert all(len({agent for meeting in wave for agent in meeting.agents}) == 2 * len(wave) for wave in waves)
    assert sum(map(len, waves)) == 100 > 2 * len(waves)


def test_a_run_on_a_given_network_is_replayed_on_that_network(server, tmp_path):
    network = api.network(agents=10, links=2)
    (run,) = Experiment.load(api.collect_network(llm(server), tmp_path, network=network, sweeps=1, reverse=True)).runs
    scenario = real_runs.scenario(run)
    assert scenario.opinions.tolist() == (6 * network["group"]).values.tolist()
    assert scenario.population.degree.tolist() == np.diff(network["offsets"]).tolist()


def test_on_a_dyad_network_each_agent_keeps_its_own_end_opinion(server, tmp_path):
    data = api.collect_network(llm(server), tmp_path, agents=6, sweeps=2, protocol="dyad", rounds=1)
    kept = data["society_opinions"].values[0, data["meeting_sweep"] + 1, data["meeting_agent"]]
    role = np.isclose(data["opinion"].values[:, -1], kept[:, None], rtol=0, atol=1e-12)
    assert role.any(axis=1).all()
    assert role.any(axis=0).all()


def test_prompts_can_be_replaced_and_their_faults_are_named(server, tmp_path):
    path = tmp_path / "prompts.toml"
    path.write_text('argue = "Persuade them about $statement for $$5."')
    api.collect_debates(llm(server, prompts=path, system_role=False), tmp_path / "a", cells=[(0, 1)], repeats=1)
    (message,) = server.requests[0]["messages"]
    assert message["content"].endswith("the same ship. for $5.")
    for text, cause in ('argu = "x"', "Did you mean 'argue'"), ('argue = "$who"', "field of argue"), ("argue", "TOML"):
        path.write_text(text)
        with pytest.raises(InputError, match=cause):
            api.collect_debates(llm(server, prompts=path), tmp_path / "b")
