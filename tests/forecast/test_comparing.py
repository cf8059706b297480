"""Contrasts, robustness, whom to commit, and results by model."""

import json
import shlex
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import synthetic_games
from click.testing import CliRunner

from doxasim import InputError, api
from doxasim.cli import main
from doxasim.forecast import contrast
from doxasim.forecast.bands import Band
from doxasim.netgen import Network
from doxasim.society import placements

SMALL = {"agents": 200, "minority": 0.3, "sweeps": 10, "draws": 20}


def test_identical_scenarios_differ_by_exactly_nothing_whatever_their_seeds():
    runs = [api.simulate("llama3.1", **SMALL, homophily=0.75, seed=seed) for seed in (1, 2)]
    found = api.contrast(runs)
    assert not found["difference"].any()
    assert found["interval"].values.tolist() == found["single_run"].values.tolist() == [0, 0]


@pytest.mark.parametrize(("of_fit", "of_chance"), [(1, 0.1), (1, 2), (1, 4)])
def test_the_interval_holds_the_truth_nine_times_in_ten_and_leaves_out_chance(of_fit, of_chance):
    rng, held, widths = np.random.default_rng(0), [], []
    for _ in range(1000):
        laws = rng.normal(0, of_fit, 101)
        low, high = contrast._interval(laws[1:, None] + rng.normal(0, of_chance, (100, 12)), Band(100))
        held.append(low <= laws[0] <= high)
        widths.append(high - low)
    assert np.mean(held) == pytest.approx(0.9, abs=0.03)
    assert np.median(widths) == pytest.approx(3.29 * of_fit, rel=0.1)


def test_a_contrast_with_the_baseline_is_the_what_ifs_own_difference():
    fit = api.load("llama3.1").copy()
    fit.encoding.clear()
    what_if = api.simulate(fit, **SMALL, committed=0.2, committed_opinion=0)
    found = api.contrast([api.simulate(fit, **SMALL), what_if])
    assert found["difference"][:, 0].values == pytest.approx(what_if["difference"][:, -1].values)
    assert found["interval"][1] < 0


@pytest.mark.slow
def test_cells_of_a_sweep_give_a_difference_of_differences_and_have_bands(tmp_path):
    fits, study = ["llama3.1", "gemma3-aware"], tmp_path / "study.toml"
    fixed = "\n".join(f"{key} = {value}" for key, value in SMALL.items())
    study.write_text(f"[simulate]\n{fixed}\n[sweep]\nfit = {json.dumps(fits)}\nhomophily = [0.5, 0.75, 0.9]\n")
    sweep = api.sweep(study, output=tmp_path / "out")
    for name in "minority_survival", "probability", "consensus_time":
        low, high = sweep[f"{name}_band"].transpose("bound", ...)
        assert not ((sweep[name] < low - 1e-9) | (sweep[name] > high + 1e-9)).any()
    between = {"homophily": [0.5, 0.9], "fit": fits}
    found = api.contrast(tmp_path / "out/sweep.nc", between=between, outcome="minority_survival")
    effects = sweep["minority_survival"].sel(homophily=[0.5, 0.9]).diff("homophily").values.ravel()
    assert found["difference"][:, 0].mean() == pytest.approx(effects[1] - effects[0], abs=1e-6)
    with pytest.raises(InputError, match="--where fit=VALUE"):
        api.contrast(sweep, between={"homophily": [0.5, 0.9]})
    titles = [axes.get_title() for axes in api.plot(sweep, "Phase diagram").axes]
    assert [title.split("\n")[0] for title in titles[:2]] == fits


@pytest.mark.slow
def test_robustness_finds_that_polarisation_rests_on_size_and_on_chance(tmp_path):
    run = api.simulate("llama3.1", agents=10_000, minority=0.3, homophily=0.75, reverse=True)
    found = api.robustness(run, figure=tmp_path / "figure.png")
    moved = found["assumption"].values[found["moves_chance"].any("outcome").values]
    assert {"size", "chance"} <= set(moved)
    assert "Which conclusions" in api.report(found, output=tmp_path / "page.html").read_text()


@pytest.mark.slow
def test_robustness_overturns_nothing_for_the_same_law():
    run = api.simulate("llama3.1", agents=100, start=[0, 1, 0, 0, 0, 1, 0], sweeps=30)
    found = api.robustness(run, fits=["llama3.1"], effort=0.01)
    same = found.isel(variant=found["assumption"].values == "law")
    assert same["mean"].item() == pytest.approx(run["mean_opinion"][:, -1].mean().item())
    assert not same["overturns"].any()


def two_cliques():
    """Agents 0 and 8 join two cliques, and agent 1 is a hub with two leaves."""
    graph = nx.disjoint_union(nx.complete_graph(8), nx.complete_graph(8))
    graph.add_edges_from([(0, 8), (1, 16), (1, 17), (2, 18)])
    return graph


@pytest.mark.parametrize("group", [np.zeros(19, int), (np.arange(19) // 8 == 1).astype(int)])
def test_bridges_join_groups_or_else_communities(group):
    network, rng = Network.from_edges(*np.array(two_cliques().edges).T, group), np.random.default_rng(0)
    first = placements.ranked(19, "bridges", network, rng)
    assert set(first[:2]) == {0, 8}
    assert placements.ranked(19, "hubs", network, rng)[0] == 1


def test_a_file_of_scores_commits_the_highest_and_is_found_again(tmp_path):
    scores = pd.DataFrame({"node": range(19), "reach": np.isin(range(19), [3, 17]) * 2.5}).sample(
        frac=1, random_state=0
    )
    scores.to_csv(file := tmp_path / "scores.csv", index=False)
    options = {"agents": 19, "start": [0] * 6 + [1], "sweeps": 2, "draws": 2, "committed": 0.1, "committed_opinion": 0}
    run = api.simulate("llama3.1", **options, committed_on=file, history=True, output=tmp_path / "run.nc")
    assert np.flatnonzero(run["opinions"][0, 0].values == 0).tolist() == [3, 17]
    assert api.rerun(tmp_path / "run.nc").attrs["same_numbers"]
    scores[1:].to_csv(file, index=False)
    with pytest.raises(InputError, match="no score for the agent"):
        api.simulate("llama3.1", **options, committed_on=file)
    with pytest.raises(InputError, match="random, hubs, bridges or a file"):
        api.simulate("llama3.1", **options, committed_on="hub")


def test_tipping_compares_placements_as_it_finds_each_alone(tmp_path):
    options = SMALL | {"homophily": 0.75, "reverse": True, "committed_opinion": 6}
    both = api.tipping("llama3.1", **options, committed_on="random,hubs", output=tmp_path / "both.nc")
    for name in "random", "hubs":
        assert (
            both["median"].sel(placement=name) == api.tipping("llama3.1", **options, committed_on=name).attrs["median"]
        )
    assert "hubs takes fewer" in api.report(tmp_path / "both.nc", output=tmp_path / "page.html").read_text()


@pytest.mark.parametrize("agents", [200, 100_000])
def test_the_models_of_a_mixed_society_add_up_to_the_whole(agents):
    run = api.simulate("llama3.1", **SMALL | {"agents": agents, "draws": 3}, homophily=0.5, mix={"gemma3-aware": 0.25})
    first, second = run["final_shares_by_fit"].transpose("fit", ...).values
    assert 0.75 * first + 0.25 * second == pytest.approx(run["shares"][:, -1].values)
    assert np.abs(first - second).max() > 0.02
    assert run["fit"].values[0] == "llama3.1"


def test_a_result_keeps_the_command_that_makes_it_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = {"start": [1, 0, 0, 0, 0, 0, 2], "mix": {"llama3.1": 0.2}, "events": ["sweep=2 commit=0.1 opinion=0"]}
    run = api.simulate("llama3.1", **SMALL, **options, tally=False, independent=True)
    result = CliRunner().invoke(main, [*shlex.split(run.attrs["command"])[1:], "-o", "again.nc"])
    assert result.exit_code == 0, result.stderr
    assert api.load(Path("again.nc")).equals(run)


@pytest.mark.slow
def test_robustness_gives_a_what_ifs_effect_and_tries_a_law_that_the_data_allow():
    data = api.import_data(synthetic_games.tables(range(8)), choices="a,b")
    society = {"agents": 100, "start": [1, 0], "sweeps": 8, "draws": 40, "committed": 0.3, "committed_opinion": "b"}
    run = api.simulate(fit := api.calibrate(data), **society)
    found = api.robustness(run, data=data, laws=["response"], effort=0.01, inputs={"fit": fit})
    assert "response" in found["value"]
    assert "on average the what-if raises the share of “b”" in found["conclusion"]
    assert (found["effect"] > 0.2).all()
