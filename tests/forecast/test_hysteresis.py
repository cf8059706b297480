"""Joiners who come and go: flips, whether they last, and the loop."""

import numpy as np
import pandas as pd
import pytest

from doxasim import api
from doxasim.errors import InputError
from doxasim.forecast import hysteresis
from doxasim.society import events
from doxasim.society.events import Event

SOCIETY = {"agents": 50, "start": [1, 0], "sweeps": 30, "draws": 40}
PULSE = ["sweep=2 join=400% opinion=yes", "sweep=12 leave=1"]


def test_a_ramp_is_one_event():
    written = ["sweep=10..20 join=5 opinion=1", "sweep=30..34 leave=0.8", "sweep=0.5 join=10% opinion=0"]
    listed = sorted((Event.parse(Event.parse(text).as_written()) for text in written), key=lambda event: event.sweep)
    made = events.joiners([Event(**vars(x) | {"opinion": x.opinion and int(x.opinion)}) for x in listed], 50, 2)
    assert made.at([0, 0.5, 10, 12, 16, 20, 30, 32, 40]).tolist() == [
        [0, 0], [5, 0], [5, 0], [5, 1], [5, 3], [5, 5], [5, 5], [3, 3], [1, 1],
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("sweep=1 join=0.3 opinion=1", "a number of agents, or a percentage"),
        ("sweep=1 join=-2 opinion=1", "a number of agents"),
        ("sweep=5..5 join=2 opinion=1", "must rise"),
        ("sweep=1..5 cut=0.2", "takes one sweep"),
        ("sweep=1.5 commit=0.2 opinion=1", "whole number"),
        ("sweep=1 join=3", "needs opinion="),
    ],
)
def test_an_unclear_event_is_refused(text, message):
    with pytest.raises(InputError, match=message):
        Event.parse(text)


def test_a_flip_outlasts_its_joiners_only_where_both_sides_hold(count_fit):
    lasting, passing = (api.simulate(count_fit, topic=topic, events=PULSE, **SOCIETY) for topic in ("parks", "curfew"))
    assert lasting["flipped"].mean() > 0.9
    assert (2 < lasting["flip_time"].median() < 6, lasting["flipped"].attrs["challenger"]) == (True, "yes")
    assert (passing["flipped"].mean() < 0.2, lasting["baseline_shares"][:, -1, 1].mean() < 0.2) == (True, True)


def test_a_schedule_is_the_same_as_its_events_and_is_recorded(count_fit, tmp_path):
    pd.DataFrame({"sweep": [2, 12], "committed_yes": [200, 0]}).to_csv(path := tmp_path / "joiners.csv", index=False)
    by_table = api.simulate(count_fit, topic="parks", schedule=path, **SOCIETY)
    assert by_table["shares"].equals(api.simulate(count_fit, topic="parks", events=PULSE, **SOCIETY)["shares"])
    assert api.rerun(by_table, inputs={"fit": count_fit}).attrs["same_numbers"]


def test_agents_who_are_committed_by_an_event_give_a_flip_too():
    run = api.simulate("llama3.1", agents=100, sweeps=40, draws=20, events=["sweep=2 commit=0.8 opinion=0"])
    assert (run["flipped"].mean() > 0.5, (run["flip_time"].dropna("draw") > 2).all()) == (True, True)


def test_the_loop_tips_where_the_true_law_does_and_tells_which_topics_lock_in(count_fit, count_data, tmp_path):
    result = api.hysteresis(count_fit, agents=50, data=count_data, figure=tmp_path / "loop.svg")
    table = hysteresis.by_case(result)
    assert (table["locked_in"] > 0.5).to_dict() == {"parks": True, "tolls": True, "curfew": False}
    # Without noise or delay, a society of this law loses its low state at a pressure of 0.27.
    assert 0.15 < table.loc["parks", "tips_up"] < 0.5
    assert -0.5 < table.loc["parks", "tips_down"] < -0.15
    assert table.loc["tolls", "tips_up"] < table.loc["parks", "tips_up"] < table.loc["curfew", "tips_up"]
    assert (result.sizes["run"], np.nanmin(result["real_pressure"])) == (6, -0.6)
    assert "2 of 3 values of topic can be locked in" in hysteresis.in_words(result)
    assert "real runs" in (tmp_path / "loop.svg").read_text()
    api.report([result, count_fit, count_data], output=tmp_path / "page.html")
