"""Plots, tables, kept graphs and methods: what a paper takes from a result."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import networkx as nx
import numpy as np
import pandas as pd
import pytest
from IPython.core.interactiveshell import InteractiveShell

import doxasim
from doxasim import InputError, api

pytestmark = pytest.mark.slow

SOCIETY = {"agents": 60, "homophily": 0.75, "sweeps": 6, "draws": 5}


@pytest.fixture(scope="module")
def run():
    return api.simulate("llama3.1", **SOCIETY, history=True, committed=0.1, committed_opinion=0)


def test_the_tidy_shares_are_the_results_with_outcomes_as_words(run, tmp_path):
    rows = api.table(run, output=tmp_path / "shares.csv")
    everyone = rows[rows["group"] == "everyone"].set_index(["draw", "sweep", "opinion"])
    np.testing.assert_array_equal(everyone["share"].to_xarray(), run["shares"])
    minority = rows[rows["group"] == "minority"].set_index(["draw", "sweep", "opinion"])["share"]
    np.testing.assert_array_equal(minority.to_xarray(), run["group_shares"].isel(group=1))
    assert set(rows["outcome"]) <= set(run["outcome"].attrs["flag_meanings"].split())
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "shares.csv"), rows, check_dtype=False)


def test_the_suffix_of_an_output_is_its_format(tmp_path):
    run = api.simulate("llama3.1", **SOCIETY, output=tmp_path / "run.csv")
    assert len(pd.read_csv(tmp_path / "run.csv")) == len(api.table(run))
    with pytest.raises(InputError, match=r"as \.pdf"):
        api.report(run, output=tmp_path / "report.pdf")
    with pytest.raises(InputError, match="doxasim plot"):
        api.simulate("llama3.1", **SOCIETY, output=tmp_path / "run.png")


@pytest.mark.parametrize("path", sorted(Path(__file__).parents[1].glob("stored/v1/*.nc")), ids=lambda path: path.stem)
def test_every_kind_of_result_has_a_table_and_a_plot(path):
    assert len(api.table(path)) > 0
    assert api.plot(path).axes


def test_the_kept_graph_is_the_first_draws(run):
    graph = api.to_networkx(run, sweep=3)
    assert [opinion for _, opinion in graph.nodes(data="opinion")] == run["opinions"][0, 3].values.tolist()
    changed = api.table(run, "agents")["changed"]
    assert changed.tolist() == (run["opinions"][0, 0] != run["opinions"][0, -1]).values.tolist()


def test_a_users_graph_comes_back_with_its_names():
    graph = nx.florentine_families_graph()
    kept = api.to_networkx(api.simulate("llama3.1", network=graph, start=[1] * 7, sweeps=2, draws=2))
    assert nx.utils.edges_equal(kept.edges, graph.edges)


def test_a_plot_goes_on_the_users_axes_and_leaves_their_style(run):
    before, (figure, (left, right)) = dict(plt.rcParams), plt.subplots(1, 2)
    assert api.plot(run, ax=right, style="stacked") is figure
    assert right.collections
    assert not left.has_data()
    assert dict(plt.rcParams) == before
    plt.close(figure)


def test_small_multiples_have_a_panel_for_each_opinion(run):
    assert sum(axes.has_data() for axes in api.plot(run, style="panels").axes) >= 7
    with pytest.raises(InputError, match="The titles are"):
        api.plot(run, "no such figure")


def test_two_forecasts_share_one_figure():
    runs = {name: api.simulate(name, **SOCIETY) for name in ("llama3.1", "gemma3-aware")}
    figure = api.plot(runs)
    legends = [*figure.legends, *filter(None, (axes.get_legend() for axes in figure.axes))]
    assert {text.get_text() for legend in legends for text in legend.get_texts()} >= set(runs)


def test_the_methods_come_from_the_record_and_cite_only_what_was_used(run, tmp_path):
    api.report(run, output=tmp_path / "report.html", export=tmp_path)
    methods, entries = ((tmp_path / name).read_text() for name in ("methods.txt", "references.bib"))
    for fact in "60 agents", "6 sweeps", "0.75", doxasim.__version__:
        assert fact in methods
    assert "Ashery" not in entries
    assert re.search(r"@\w+\{cau", entries)


def test_the_citation_has_the_version():
    assert f"version: {doxasim.__version__}\n" in (Path(__file__).parents[2] / "CITATION.cff").read_text()


def test_a_long_run_has_a_small_report(tmp_path):
    run = api.simulate("llama3.1", agents=50, homophily=0.5, sweeps=10_000, draws=5, keep_graph=True)
    assert api.report(run, output=tmp_path / "report.html").stat().st_size < 2e6


def test_a_notebook_shows_a_summary_of_a_result_but_not_of_a_selection():
    shell = InteractiveShell.instance()
    try:
        run = api.simulate("llama3.1", **SOCIETY)
        whole, part = (shell.display_formatter.format(x)[0]["text/html"] for x in (run, run.isel(draw=0)))
    finally:
        InteractiveShell.clear_instance()
    assert "<img" in whole
    assert "<img" not in part


def test_tables_of_data_and_fits_have_the_users_words(view_data, view_fit, game_data):
    assert set(api.table(view_data, "opinions")["opinion"]) == set(view_data["opinion"].values)
    assert set(api.table(game_data, "meetings")["partner_opinion"]) == {"a", "b"}
    debates = pd.DataFrame({"discussant_opinion": [1, 5], "opponent_opinion": [4, 2], "discussant_after": [2, 5]})
    again = api.table(api.import_data(debates, scale="1..5"), "meetings")
    assert again[debates.columns].values.tolist() == debates.values.tolist()
    means = api.table(view_fit, "parameters").set_index("parameter")["mean"]
    np.testing.assert_allclose(api.table(view_fit, "draws")[means.index].mean(), means, atol=1e-5)


def test_the_methods_say_what_a_networks_edges_counted_for(tmp_path):
    graph = nx.DiGraph([("a", "b", {"weight": 3}), ("b", "c", {"weight": 1}), ("c", "b", {"weight": 1})])
    run = api.simulate("llama3.1", network=graph, directed=True, weighted=True, start=[1] * 7, sweeps=2, draws=2)
    assert "heeded the directions and weights" in api.report(run, output=tmp_path / "r.html").read_text()
