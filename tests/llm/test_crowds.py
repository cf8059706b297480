"""Societies that the engine runs from the model's answer to each distinct prompt."""

import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import synthetic_games
from click.testing import CliRunner
from llm.faulty_server import completion, conformist, question

from doxasim import InputError, api
from doxasim.cli import main
from doxasim.records import files
from doxasim.records.experiments import Experiment
from doxasim.society import real_runs

pytestmark = pytest.mark.slow
GAME = {"memory": 2, "agents": 20_000, "sweeps": 4}
VIEW = {"agents": 20_000, "sweeps": 3, "homophily": 0.8, "reads": 2, "committed": 0.05, "committed_opinion": 1}


def player(request):
    met = re.findall(r"you chose (\w) and your partner chose (\w)", question(request))
    chances = synthetic_games.chances([tuple(map("AB".index, pair)) for pair in met])
    return completion("", dict(zip("AB", chances, strict=True)))


@pytest.fixture
def llm(server):
    server.respond = player
    return api.LLM("stand-in", "openai", base_url=server.url, check=False, retries=0)


def test_a_large_game_pays_once_for_each_prompt_and_agrees_with_a_plain_simulation(server, llm, tmp_path):
    assert api.collect_game(llm, tmp_path, **GAME, dry_run=True).attrs["calls"] == 21
    data = api.collect_game(llm, tmp_path, **GAME)
    assert len(server.requests) == data.attrs["calls"] == 21
    assert (data.attrs["answers"], data.attrs["exact"]) == (160_000, 1)
    assert len((tmp_path / "transcripts.jsonl").read_text().splitlines()) == 21
    plain = np.array(list(synthetic_games.play(np.random.default_rng(0), 20_000, 4)))[:, 2:].reshape(4, -1).mean(axis=1)
    assert data["shares"][0, 1:, 1].values == pytest.approx(plain, abs=0.015)


def test_a_stopped_crowd_keeps_its_sweeps_and_resumes_to_the_same_run(server, llm, tmp_path):
    server.respond, options = conformist, VIEW | {"reads": 4}
    whole, calls = api.collect_view(llm, tmp_path / "whole", **options), len(server.requests)
    server.fault = lambda number: 500 if number > 2 * calls - 5 else None
    with pytest.raises(InputError, match="meetings so far are in"):
        api.collect_view(llm, tmp_path / "stopped", **options)
    assert 1 < api.load(tmp_path / "stopped" / "data.nc").sizes["sweep"] < whole.sizes["sweep"]
    server.fault = lambda number: None
    resumed = api.collect_view(llm, tmp_path / "stopped", **options)
    assert resumed.equals(whole)
    assert resumed.attrs["calls"] == calls


def test_a_large_view_is_forecast_exactly_from_its_own_prompts(server, llm, tmp_path):
    server.respond, personas = conformist, pd.DataFrame({"temper": ["open", "open", "sceptic"]})
    most = api.collect_view(llm, tmp_path, **VIEW, committed_on="hubs", personas=personas, dry_run=True).attrs["calls"]
    data = api.collect_view(llm, tmp_path, **VIEW, committed_on="hubs", personas=personas, repeats=2)
    assert len(server.requests) <= most == 2 * 5 * 15
    assert data["group_shares"].sel(group="minority", opinion=1)[0, 0] == 1

    scenario = real_runs.scenario(Experiment.load(tmp_path / "data.nc").runs[0])
    assert (scenario.committed.placement, scenario.population.homophily, scenario.reads) == ("hubs", 0.8, 2)
    assert scenario.traits.personas.iloc[scenario.traits.rows]["temper"].tolist() == ["open", "open", "sceptic"]
    validation = api.validate(api.calibrate(tmp_path / "prompts.nc"), data, draws=20)
    assert validation.attrs["crps"] < 0.015 < 0.3 < validation.attrs["crps_no_change"]
    assert api.report(data, output=tmp_path / "report.html").exists()
    with pytest.raises(InputError, match=r"prompts\.nc"):
        api.calibrate(data)


def test_small_and_large_societies_on_a_given_network_end_alike(server, llm, tmp_path, monkeypatch):
    server.respond = conformist
    options = {"network": api.network(agents=1500, homophily=0.9), "reads": 3, "sweeps": 2, "repeats": 3}
    listed = api.collect_view(llm, tmp_path / "listed", **options)
    monkeypatch.setattr("doxasim.llm.planning._MOST_LISTED_AGENTS", 1000)
    assert "held_run" in api.collect_view(llm, tmp_path / "listed", **options)
    crowd = api.collect_view(llm, tmp_path / "crowd", **options)
    assert crowd["shares"].mean("run").values == pytest.approx(listed["shares"].mean("run").values, abs=0.03)
    assert real_runs.scenario(Experiment.load(crowd.isel(run=1)).runs[0]).population.agents == 1500


def test_without_probabilities_each_prompt_is_sampled_and_the_run_is_not_called_exact(server, llm, tmp_path):
    server.respond = lambda request: completion("AB"[request["seed"] % 4 == 0])
    command = f"collect game --model m --backend openai --base-url {server.url} --no-check --read-replies --json"
    command += f" --agents 1e4 --memory 1 --sweeps 2 --samples 40 -o {tmp_path}"
    planned, told = (json.loads(CliRunner().invoke(main, command + more).stdout) for more in (" --dry-run", ""))
    assert planned["calls"] == told["calls"] == len(server.requests) == 5 * 40
    assert (told["exact"], told["calls_saved"]) == (False, 40_000 - 200)
    assert told["final_shares"] == pytest.approx([0.75, 0.25], abs=0.12)
    assert "sampled-prompts" in [notice.code for notice in files.notices_of(api.load(tmp_path / "data.nc"))]


def test_a_crowd_whose_commonest_prompt_fails_is_refused(server, llm, tmp_path):
    def respond(request):
        return completion("", {"Well": 0.99, "A": 0.01}) if "partner chose" in question(request) else player(request)

    server.respond = respond
    with pytest.raises(InputError, match=r"fail.*--max-failed"):
        api.collect_game(llm, tmp_path, **GAME)
    assert not (tmp_path / "data.nc").exists()


def test_a_crowd_with_too_many_prompts_is_refused_before_any_call(server, llm, tmp_path):
    with pytest.raises(InputError, match="distinct prompts, and one collection holds at most"):
        api.collect_game(llm, tmp_path, choices=list("BCDFGH"), agents=10**5)
    assert not server.requests


def test_another_society_reuses_the_prompts_of_the_same_model_and_of_no_other(server, llm, tmp_path):
    api.collect_game(llm, tmp_path / "first", **GAME)
    again = api.collect_game(llm, tmp_path / "second", **GAME, homophily=0.2, reuse=tmp_path / "first")
    assert (len(server.requests), again.attrs["calls"]) == (21, 0)
    with pytest.raises(InputError, match="cannot be reused, since they had another model"):
        api.collect_game(replace(llm, model="other"), tmp_path / "third", **GAME, reuse=tmp_path / "first")
    assert api.collect_game(llm, tmp_path / "second", **GAME, homophily=0.2).equals(again)
    assert len(server.requests) == 21


def test_wordings_whose_probabilities_differ_get_laws_of_their_own(server, llm, tmp_path):
    def likes_the_first(request):
        first, second = re.search(r"from: (\w), (\w)", question(request)).groups()
        pull = 0.1 * (question(request).count(f"partner chose {first}") - 1)
        return completion("", {first: 0.55 + pull, second: 0.45 - pull})

    server.respond = likes_the_first
    data = api.collect_game(replace(llm, orders="listed,reversed"), tmp_path, **GAME)
    run = api.simulate(api.calibrate(tmp_path / "prompts.nc"), agents=20_000, sweeps=4, draws=4)
    forecast, real = (one["shares"][:, -1, 0].groupby("wording").mean().values for one in (run, data))
    assert forecast == pytest.approx(real, abs=0.02)
    assert real[0] > real[1] + 0.08
