"""The one society collector, under each built-in protocol and under one that `llm` has never heard of."""

import json
import re

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from llm.faulty_server import completion, question

from doxasim import api, protocols
from doxasim.cli.collecting import collect
from doxasim.protocols.exposures import Partners
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment

pytestmark = pytest.mark.slow
ROLES = ("first", "second", "third")
PERSONAS = pd.DataFrame({"temper": ["open", "sceptic"]})


def trio(hears, movers=ROLES):
    return api.Protocol("trio", ROLES, movers, exposure=Partners(hears=hears))


def llm(server, **options):
    return api.LLM("stand-in", "openai", base_url=server.url, min_mass=0.01, **options)


def transcripts(folder):
    return [json.loads(line) for line in (folder / "transcripts.jsonl").read_text().splitlines()]


def one_above(request):
    """Answers one more than the highest opinion that it is shown, its own included, and after 7 begins again."""
    shown = re.findall(r"(?:so far|answers): (\d)", question(request))
    return completion("", {str(max(map(int, shown)) % 7 + 1): 1})


@pytest.mark.parametrize("movers", [ROLES, ROLES[:1]], ids=["in turn", "at once"])
@pytest.mark.parametrize("hears", ["earlier", "all", "afterwards"])
def test_each_mover_is_told_just_what_its_protocol_lets_it_hear(server, tmp_path, hears, movers):
    server.respond, protocol = one_above, trio(hears, movers)
    options = {"agents": 9, "scale": "1..7", "start": [1] * 7, "sweeps": 3}
    (run,) = Experiment.load(api.collect_network(llm(server), tmp_path, protocol=protocol, **options)).runs
    assert (run.protocol, len(run.answers.sweep), run.conditions["prompt"]) == (protocol, 27, "default")
    state = run.roster.start.copy()
    for sweep, agents, before, after in zip(*run.answers[:4], strict=True):
        now = (state if len(movers) > 1 else run.opinions()[sweep])[agents]
        assert (before.tolist(), len(set(agents))) == (now.tolist(), 3)
        for seat in range(len(movers)):
            shown = {"earlier": now[: seat + 1], "all": now, "afterwards": now[seat : seat + 1]}[hears]
            now[seat] = (shown.max() + 1) % 7
        assert after.tolist() == now.tolist()
        state[agents[: len(movers)]] = now[: len(movers)]
    assert run.opinions()[-1].tolist() == state.tolist()
    assert (run.answers.chances[:, : len(movers)].argmax(axis=-1) == run.answers.after[:, : len(movers)]).all()


@pytest.mark.parametrize("protocol", [*protocols.BUILT_IN.values(), trio("earlier")], ids=lambda one: one.name)
def test_personas_committed_agents_wordings_and_a_given_network_reach_the_data(server, tmp_path, protocol):
    graph = nx.relabel_nodes(nx.wheel_graph(6), dict(enumerate("hubcde")))
    personas = pd.DataFrame({"agent": list(graph), "temper": ["open", "sceptic"] * 3})
    society = {"network": graph, "scale": "1..5", "start": [1] * 5, "personas": personas, "rounds": 1}
    options = society | {"committed": 0.2, "committed_opinion": 5, "committed_on": "hubs", "protocol": protocol}
    model = llm(server, orders="listed,reversed", check=False)
    api.collect_network(model, tmp_path, sweeps=1, **options)
    estimate = api.collect_network(model, tmp_path, sweeps=2, dry_run=True, **options).attrs
    data = Experiment.load(api.collect_network(model, tmp_path, sweeps=2, **options))

    # A second sweep extends the collection, within the estimate for both.
    assert len(server.requests) == len((tmp_path / "journal.jsonl").read_text().splitlines()) <= estimate["calls"]
    assert data.attrs["completed"] <= estimate["meetings"]
    assert any("temper: sceptic" in request["messages"][0]["content"] for request in server.requests)
    assert all(graph.has_edge(one["agents"][0], x) for one in transcripts(tmp_path) for x in one["agents"][1:])
    runs = data.societies or data.runs
    assert [run.conditions["wording"] for run in runs] == ["listed", "reversed"]
    for run in runs:
        names, hub = run.roster.name.tolist(), run.roster.name.tolist().index("h")
        assert run.roster.traits["temper"].tolist() == personas.set_index("agent")["temper"][names].tolist()
        assert run.roster.committed.tolist() == [4 if name == "h" else UNKNOWN for name in names]
        assert (run.opinions()[:, hub] == run.grid.size - 1).all()
        assert len(run.ties["source"]) == graph.number_of_edges()
    for run in data.runs:
        assert not run.answers.evidence[run.roster.committed[run.answers.agent] != UNKNOWN].any()


@pytest.mark.parametrize("protocol", [*protocols.BUILT_IN.values(), trio("earlier")], ids=lambda one: one.name)
def test_single_meetings_keep_the_persona_of_each_agent(server, tmp_path, protocol):
    options = {"protocol": protocol, "scale": "1..5", "rounds": 1, "personas": PERSONAS, "spread": 6}
    data = Experiment.load(api.collect_network(llm(server, check=False), tmp_path, **options))
    assert data.attrs["failed"] == 0
    fitted = [run.roster.traits["temper"][run.answers.agent[run.answers.evidence]] for run in data.runs]
    assert set(pd.concat(fitted)) == {"open", "sceptic"}


def test_debates_keep_which_persona_decided_and_its_chance_of_each_opinion(server, tmp_path):
    def respond(request):
        gives_in = "temper: open" in request["messages"][0]["content"]
        chances = {" accept": 0.75, " ignore": 0.25} if gives_in else {" ignore": 1}
        return completion("", chances) if request.get("logprobs") else None

    server.respond = respond
    data = api.collect_debates(llm(server, check=False), tmp_path, cells=[(1, 5)], repeats=20, personas=PERSONAS)
    (run,) = Experiment.load(tmp_path / "data.nc").runs
    is_open = run.roster.traits["temper"].to_numpy()[run.answers.agent[:, 0]] == "open"
    assert is_open.tolist() == (data["debate_personas"].values[:, 0] == 0).tolist()
    assert 0 < is_open.sum() < 20
    np.testing.assert_allclose(run.answers.chances[:, 0, 1:3], np.where(is_open[:, None], [0.25, 0.75], [1, 0]))
    assert np.isnan(run.answers.chances[:, 1]).all()


def test_a_mover_is_shown_as_many_of_its_own_answers_as_its_memory_holds(server, tmp_path):
    options = {"protocol": trio("earlier"), "agents": 4, "scale": "1..7", "start": [1] * 7, "sweeps": 2, "memory": 2}
    (run,) = Experiment.load(api.collect_network(llm(server, check=False), tmp_path, **options)).runs
    pasts = [[opinion] for opinion in run.roster.start]
    for held, agents, after in zip(transcripts(tmp_path), run.answers.agent, run.answers.after, strict=True):
        prompts = [text for who, text in held["said"] if who == "prompt"]
        for agent, answer, prompt in zip(agents, after, prompts, strict=True):
            assert [int(x) - 1 for x in re.findall(r"(?:so far:|then) (\d)", prompt)] == pasts[agent][-2:]
            pasts[agent].append(answer)
    assert run.conditions["memory"] == 2


def test_a_protocol_gets_its_command_by_being_built_in(server, tmp_path, monkeypatch):
    monkeypatch.setitem(protocols.BUILT_IN, "trio", trio("earlier"))
    server.respond, group = one_above, type(collect)("collect")
    del group.commands
    line = f"trio --model m --backend openai --base-url {server.url} --agents 6 --scale 1..7 --sweeps 2 --json"
    answer = CliRunner().invoke(group, [*line.split(), "-o", str(tmp_path)], catch_exceptions=False)
    assert json.loads(answer.stdout)["completed"] == 12
    assert Experiment.load(tmp_path / "data.nc").protocol.name == "trio"
    assert "The second answers" in dict(transcripts(tmp_path)[0]["said"])["prompt"]
    assert "--aware" not in CliRunner().invoke(group, ["trio", "--help"]).stdout
