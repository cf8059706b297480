"""Probes, shares and committed agents, as labs keep them in place of single agents."""

import numpy as np
import pandas as pd
import pytest
import synthetic_forums
from hypothesis import given
from hypothesis import strategies as st

from doxasim import api
from doxasim.errors import InputError
from doxasim.records.experiments import Experiment
from doxasim.records.joiners import Joiners

TABLES = synthetic_forums.tables(repeats=1, every=7.5)


def changed(table, column, row, value):
    rows = TABLES[table].copy().astype({column: object})
    rows.loc[row, column] = value
    return TABLES | {table: rows}


def test_counts_shares_and_joiners_come_back_from_a_stored_file(tmp_path):
    for name, rows in TABLES.items():
        rows.sample(frac=1, random_state=0).to_csv(tmp_path / f"{name}.csv", index=False)
    api.import_data(tmp_path, choices="no,yes", output=tmp_path / "data.nc")
    runs = {run.name: run for run in Experiment.load(tmp_path / "data.nc").runs}
    run, listed = runs["tolls-1"], TABLES["shares"].query("run == 'tolls-1'")
    assert (run.protocol.name, run.conditions["agents"], run.times.tolist()) == ("forum", 50, listed["sweep"].tolist())
    np.testing.assert_allclose(run.tallies.shares[:, 1], listed["share_yes"])
    assert run.joiners.at([0, 1.9, 2, 60]).tolist() == [[30, 0], [30, 0], [28, 0], [0, 30]]
    asked = runs["probes topic=tolls"]
    assert asked.counts.chose[:, 1].sum() == TABLES["probes"].query("topic == 'tolls'")["chose_yes"].sum()
    assert asked.answers.weight.sum() == 1100
    assert len(api.table(tmp_path / "data.nc", "probes")) == len(TABLES["probes"])


def test_one_table_of_probes_is_known_by_its_columns_on_any_scale():
    rows = pd.DataFrame({"opinion": [1, 3], "heard_1": 4, "heard_2": 0, "heard_3": [1, 9]})
    (run,) = Experiment.load(api.import_data(rows.assign(chose_1=[7, 1], chose_2=2, chose_3=[0, 5]), scale="1..3")).runs
    told = zip(run.answers.before[:, 0], run.answers.after[:, 0], run.answers.weight, strict=True)
    assert list(told) == [(0, 0, 7), (0, 1, 2), (2, 0, 1), (2, 1, 2), (2, 2, 5)]
    with pytest.raises(InputError, match="give --choices a,b"):
        api.import_data(pd.DataFrame({"heard_a": [1], "heard_b": 2, "chose_a": 3, "chose_b": 4}))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (changed("probes", "chose_no", 4, -3), "probes, row 4: chose_no is '-3'"),
        (changed("probes", "heard_yes", 2, 1.5), "probes, row 2: heard_yes"),
        (changed("committed", "committed_no", 7, -1), "committed, row 7: committed_no is '-1'"),
        (changed("shares", "share_no", 5, 0.4321), "shares, row 5: the shares sum to"),
        (changed("shares", "sweep", 0, 1), "shares, row 0: sweep is '1', but must be 0"),
        (changed("shares", "sweep", 9, 7.5), "shares, row 9: share_no .* an earlier row, 1,"),
        (changed("shares", "run", 3, "other"), "shares, row 3: run is 'other'"),
        (changed("runs", "topic", 1, "toll"), "runs, row 1: the run tolls-1 has topic=toll, for which probes has no"),
        (TABLES | {"committed": TABLES["committed"].rename(columns={"committed_no": "comitted_no"})}, "comitted_no"),
        (TABLES | {"runs": TABLES["runs"].drop(columns="agents")}, "lacks the column agents"),
        (TABLES | {"probes": pd.concat([TABLES["probes"]] * 2)}, "rows repeat earlier ones"),
        ({"probes": TABLES["probes"].assign(call=range(33))}, "--ignore-column call"),
    ],
)
def test_a_bad_row_is_named(tables, message):
    with pytest.raises(InputError, match=message):
        api.import_data(tables, choices="no,yes")


def test_a_log_of_one_answer_in_each_step_is_a_forum_whose_agents_heard_the_last_answer():
    rows = [(0, "ada", "no"), (0, "ben", "no"), (0, "cy", "yes"), (1, "ada", "yes"), (2, "ada", "no"), (4, "cy", "no")]
    opinions = pd.DataFrame(rows, columns=["step", "agent", "opinion"])
    committed = pd.DataFrame({"sweep": [1], "committed_yes": [5]})
    (run,) = Experiment.load(api.import_data({"opinions": opinions, "committed": committed}, choices="no,yes")).runs
    assert (run.protocol.name, run.answers.before[:, 0].tolist()) == ("forum", [0, 1, 1])
    assert run.answers.heard.tolist() == [[1, 1], [1, 1], [2, 5]]
    np.testing.assert_allclose(run.tallies.shares[:, 1], [1 / 3, 1 / 3, 0])


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 9)), min_size=1, unique_by=lambda x: x[0]), st.integers(0, 40)
)
def test_a_schedule_that_is_taken_up_later_goes_on_as_it_would_have(changes, time):
    sweep, agents = np.array(sorted(changes)).T
    whole, later = Joiners(sweep / 4, agents[:, None]), np.arange(20) / 4
    assert whole.since(time / 4).at(later).tolist() == whole.at(time / 4 + later).tolist()
