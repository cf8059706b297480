"""The report on other scales, groups and laws than the default ones. Nothing here runs NUTS."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from doxasim import api
from doxasim.laws.own.law import Own
from doxasim.laws.table import open_fit
from doxasim.records import files
from doxasim.report import (
    data_section,
    figures,
    fit_section,
    forecast_section,
    marks,
    scale_styles,
    share_plots,
)
from doxasim.report.marks import Curve
from doxasim.scales.scale import DEBATE_SCALE, Scale

STORED = Path(__file__).parents[1] / "stored" / "v1"
LONG = Scale.parse("-20..20")
MANY = Scale.from_choices([f"name {number}" for number in range(64)])


@pytest.fixture(scope="module")
def run():
    return api.load(STORED / "run.nc")


def legend_of(figure):
    return [text.get_text() for text in figure.legends[0].get_texts()]


@pytest.mark.parametrize(("scale", "middles"), [("0..1", []), ("1..4", []), ("1..5", [2]), ("low,middle,high", [1])])
def test_only_a_real_middle_opinion_is_grey_and_dotted(scale, middles):
    scale = Scale.parse(scale)
    styles = scale_styles.lines(scale, np.ones(scale.size))
    assert [index for index, style in enumerate(styles) if style["color"] == DEBATE_SCALE.colours[3]] == middles
    assert [index for index, style in enumerate(styles) if style["linestyle"] == ":"] == middles


def test_a_long_scale_has_a_colour_bar_in_place_of_a_legend_and_of_numbers():
    figure, axes = figures.canvas()
    share_plots.over_time(axes, LONG, Curve(np.full((3, 41), 1 / 41)), np.ones(41))
    scale_styles.add_legend(figure, LONG, np.ones(41))
    assert not figure.legends
    assert [label.get_text() for label in figure.axes[1].get_yticklabels()] == ["-20", "-10", "0", "10", "20"]

    cells = np.full((41, 41), 0.5)
    table, _bar = marks.pair_table(LONG, ("one", "other"), cells, cells).axes
    assert not table.texts


def test_only_the_most_common_of_many_choices_are_named_and_no_two_look_alike():
    commonness = np.arange(64)
    figure, _ = figures.canvas()
    scale_styles.add_legend(figure, MANY, commonness)
    assert legend_of(figure) == [*MANY.labels[-11:], "53 others"]
    styles = scale_styles.lines(MANY, commonness)[-11:]
    assert len({(style["color"], style["linestyle"]) for style in styles}) == 11


def test_a_forecast_among_choices_has_no_mean_and_a_difference_for_each(run):
    scale = Scale.from_choices("a,b,c,d,e,f,g")
    among = run.drop_vars("mean_opinion").assign_coords(opinion=scale.coordinate).assign_attrs(scale=scale.to_json())
    among["difference"] = among["shares"] * 0 + 0.125
    files.put(among, "what_if", ["a symmetric law"])
    section = forecast_section.section(among, [], "lines")
    assert "mean opinion" not in section.lead
    assert "share of “a” by +12.5 (78% band: +12.5 to +12.5) percentage points" in section.lead
    assert legend_of(section.plots[-1].figure) == scale.labels


def test_two_groups_show_under_their_own_labels(run):
    section = forecast_section.section(run.assign_coords(group_label=("group", ["staff", "guests"])), [], "lines")
    assert [plot.title for plot in section.plots[1:3]] == ["Group staff", "Group guests"]
    assert "Smallest group (guests) still on its side" in section.facts


def test_only_the_largest_of_many_groups_are_drawn_and_the_page_says_so(run):
    labels = [f"town {number}" for number in range(12)]
    towns = run.isel(group=[0] * 12).assign_coords(group=labels)
    scenario = {"agents": 96, "network": "mixed", "groups": dict.fromkeys(labels, 1 / 12), "start_shares": [1 / 7] * 7}
    files.put(towns, "scenario", scenario)
    section = forecast_section.section(towns, [], "lines")
    assert section.facts["Groups"].endswith("town 7 8%, and 4 more")
    of_groups = [plot for plot in section.plots if plot.title.startswith("Group")]
    assert len(of_groups) == 8
    assert "The 8 largest of 12 groups" in of_groups[0].caption

    network = api.network(agents=240, family="block", group_shares=dict.fromkeys(labels, 1))
    assert "The 7 largest of 12 groups" in data_section.network_section(network).plots[0].caption


@pytest.mark.slow
def test_a_law_without_a_section_of_its_own_gets_the_general_one():
    fit = open_fit(STORED / "fit-influence.nc")
    fit.tree.attrs["variant"] = "follower"
    (section,) = fit_section.sections({"mine": replace(fit, law=Own(None))})
    assert section.lead.startswith("The follower law, fitted to")
    assert [plot.title for plot in section.plots] == ["Posteriors over priors", "Traces: mine"]


@pytest.mark.slow
def test_meetings_have_a_section_and_the_words_of_a_scale_stay_text(tmp_path):
    words = ["<script>", "$x^$", "_plain"]
    rows = [(sweep, word, words[0], word) for sweep in range(2) for word in words]
    visit = api.Protocol("visit", roles=["host", "guest"])
    pd.DataFrame(rows, columns=["sweep", *visit.columns]).to_csv(tmp_path / "visits.csv", index=False)
    data = api.import_data(tmp_path / "visits.csv", choices=words, protocol=visit)
    html = api.report(data, output=tmp_path / "report.html", export=tmp_path / "figures").read_text()
    assert "6 meetings in 1 run" in html
    assert html.count("<script") == 1, "only the page's own"
    (figure,) = (tmp_path / "figures").glob("*.svg")
    assert all(text in figure.read_text() for text in ["&lt;script&gt;", "$x^$", "_plain"])
