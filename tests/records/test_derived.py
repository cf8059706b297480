"""What each reader heard, and which of its answers are evidence, follow from the opinions and the edges."""

import numpy as np
import pandas as pd
import pytest

from doxasim import InputError, api
from doxasim.records.experiments import Experiment
from doxasim.records.ties import Age


def imported(opinions, edges=None, **tables):
    tables["opinions"] = pd.DataFrame(opinions, columns=["sweep", "agent", "opinion"])
    if edges is not None:
        tables["edges"] = pd.DataFrame(edges)
    return Experiment.load(api.import_data(tables, scale="0..1")).runs[0]


def test_an_agent_who_misses_a_sweep_is_still_heard_and_one_who_joins_late_is_not():
    held = [(0, "a", 0), (0, "b", 1), (1, "a", 1), (1, "c", 0), (2, "a", 1), (2, "b", 0), (2, "c", 0)]
    answers = imported(held).answers
    assert (answers.sweep.tolist(), answers.agent.ravel().tolist()) == ([0, 0, 1, 1, 1], [0, 2, 0, 1, 2])
    assert answers.evidence.ravel().tolist() == [True, False, True, True, True]
    assert answers.heard[[0, 2]].tolist() == [[0, 1], [1, 1]]
    assert answers.before[2:].ravel().tolist() == [1, 1, 0]


def test_the_answers_of_a_sweep_come_along_that_sweeps_edges():
    opinions = [(sweep, agent, opinion) for sweep in range(4) for agent, opinion in zip("abc", (0, 0, 1), strict=True)]
    run = imported(opinions, {"sweep": [0, 1, 2], "speaker": ["b", "b", "c"], "listener": "a"})
    assert run.answers.heard.reshape(3, 3, 2)[:, 0].tolist() == [[1, 0], [0, 1], [0, 1]]
    assert not run.answers.heard.reshape(3, 3, 2)[:, 1:].any()
    assert [ties.age.item() for ties in run.ties_by_sweep()] == [Age.FIRST, Age.SECOND, Age.NEW, Age.SETTLED]


def test_weights_share_out_attention_and_tell_runs_apart():
    opinions = [(sweep, agent, opinion) for sweep in range(2) for agent, opinion in zip("abc", (0, 0, 1), strict=True)]
    edges = {"source": "a", "target": ["b", "c"]}
    weighted = imported(opinions, edges | {"weight": [3, 1]})
    np.testing.assert_allclose(weighted.answers.heard, [[1.5, 0.5], [1, 0], [1, 0]])
    assert (
        weighted.fingerprint
        != imported(opinions, edges).fingerprint
        == imported(opinions, edges | {"weight": 2}).fingerprint
    )
    with pytest.raises(InputError, match="row 1: weight is '1', but must be the one that an earlier row"):
        imported(opinions, {"source": ["a", "b"], "target": ["b", "a"], "weight": [3, 1]})


def test_a_probability_that_rounding_left_below_zero_is_zero():
    rows = pd.DataFrame({"sweep": [0, 1, 2], "agent": "a", "opinion": 1, "p_0": -0.001, "p_1": 1.001})
    assert api.import_data(rows, scale="0..1")["held_chances"].values[1:].tolist() == [[0, 1], [0, 1]]
    with pytest.raises(InputError, match="must be a probability"):
        api.import_data(rows.assign(p_0=-0.2), scale="0..1")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ({"time": [0, 1]}, "--column sweep=time"),
        ({"strength": [1, 2]}, "--column weight=strength"),
        ({"sweep": [5, 6]}, "after its last"),
    ],
)
def test_edges_that_would_be_read_as_another_graph_are_refused(more, message):
    opinions = [(sweep, agent, 0) for sweep in range(2) for agent in "abc"]
    with pytest.raises(InputError, match=message):
        imported(opinions, {"source": "a", "target": ["b", "c"]} | more)
