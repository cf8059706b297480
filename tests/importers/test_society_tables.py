import numpy as np
import pandas as pd
import pytest
import synthetic_games
from hypothesis import given, settings
from hypothesis import strategies as st

from doxasim import InputError, api
from doxasim.records import files
from doxasim.records.experiments import Experiment


def game():
    return synthetic_games.tables(range(3), agents=6, sweeps=3, start=0, committed=[5])


def views():
    held = [(0, "ann", 1), (0, "bob", 3), (0, "cy", 3), (1, "ann", 2), (1, "cy", 3), (2, "ann", 3), (2, "bob", 3)]
    return {
        "opinions": pd.DataFrame(held, columns=["sweep", "agent", "opinion"]),
        "edges": pd.DataFrame({"speaker": ["bob", "cy"], "listener": "ann", "sweep": [0, 1]}),
        "agents": pd.DataFrame({"agent": ["cy", "bob", "ann"], "role": ["nurse", "007", "judge"]}),
    }


def saved(tables, folder, **options):
    for name, rows in tables.items():
        rows.to_csv(folder / f"{name}.csv", index=False, **options)
    return folder


def fingerprints(source):
    return sorted(api.import_data(source, choices="a,b")["fingerprint"].values)


@pytest.mark.parametrize("options", [{}, {"sep": ";", "encoding": "utf-8-sig", "lineterminator": "\r\n"}])
def test_a_folder_and_dataframes_give_the_same_runs(options, tmp_path):
    assert fingerprints(saved(game(), tmp_path, **options)) == fingerprints(game())


def test_one_file_is_enough_and_keeps_who_met_whom(tmp_path):
    meetings = game()["meetings"].query("run == 'run1'").drop(columns="run")
    meetings.to_csv(tmp_path / "mine.csv", index=False)
    api.import_data(tmp_path / "mine.csv", choices="a,b", output=tmp_path / "data.nc")
    (run,) = Experiment.load(tmp_path / "data.nc").runs
    assert run.roster.name[run.answers.agent].tolist() == meetings[["agent", "partner"]].values.tolist()
    said = meetings[["opinion", "partner_opinion"]].to_numpy().reshape(3, 12)
    np.testing.assert_allclose(run.tallies.shares[1:, 0], (said == "a").mean(axis=1))


@pytest.mark.slow
@settings(max_examples=8)
@given(st.integers(0, 99))
def test_the_order_of_rows_makes_no_difference(seed):
    for tables, scale in (game(), {"choices": "a,b"}), (views(), {"scale": "1..3"}):
        shuffled = {name: rows.sample(frac=1, random_state=seed) for name, rows in tables.items()}
        assert {*api.import_data(shuffled, **scale)["fingerprint"].values} == {
            *api.import_data(tables, **scale)["fingerprint"].values
        }


@pytest.mark.slow
@settings(max_examples=8)
@given(st.lists(st.integers(0, 2), min_size=1, unique=True))
def test_chosen_runs_keep_their_own_agents_and_meetings(chosen):
    data = api.import_data(game(), choices="a,b")
    every = Experiment.load(data).runs
    for index, run in zip(chosen, Experiment.load(data.isel(run=chosen)).runs, strict=True):
        np.testing.assert_array_equal(run.answers.after, every[index].answers.after)
        np.testing.assert_array_equal(run.roster.committed, every[index].roster.committed)


@pytest.mark.slow
def test_opinions_may_miss_sweeps_and_keep_traits_and_changing_directed_edges(tmp_path):
    api.import_data(views(), scale="1..3", output=tmp_path / "data.nc")
    (run,) = Experiment.load(tmp_path / "data.nc").runs
    np.testing.assert_allclose(run.tallies.shares, [[1 / 3, 0, 2 / 3], [0, 0.5, 0.5], [0, 0, 1]])
    roster, tie = run.roster, run.ties
    assert dict(zip(roster.name, roster.traits["role"], strict=True)) == {"ann": "judge", "bob": "007", "cy": "nurse"}
    assert (roster.name[tie["source"]].tolist(), tie["sweep"].tolist()) == (["bob", "cy"], [0, 1])
    assert "4 answers in 1 run." in api.report([tmp_path / "data.nc"], output=tmp_path / "page.html").read_text()


@pytest.mark.parametrize(
    ("make", "table", "row", "change", "message"),
    [
        (game, "meetings", 4, {"partner": "nobody"}, "listed in agents.csv"),
        (game, "meetings", 4, {"agent": "p1", "partner": "p1"}, "another agent"),
        (game, "meetings", 4, {"agent": "p5", "partner": "p1", "opinion": "a"}, "committed to"),
        (game, "meetings", 4, {"opinion": "c"}, "a,b"),
        (game, "agents", 2, {"start": "a\0"}, "or empty"),
        (game, "agents", 2, {"agent": "p0", "start": "b"}, "listed once"),
        (game, "agents", 2, {"run": "other"}, "a run of meetings.csv"),
        (game, "runs", 2, {"run": "run0", "memory": 3}, "listed once"),
        (views, "opinions", 4, {"agent": "ann"}, "an earlier row"),
        (views, "edges", 1, {"speaker": "dee"}, "an agent of its run"),
    ],
)
def test_a_contradiction_is_refused_with_its_row(make, table, row, change, message, tmp_path):
    tables = make()
    tables[table].loc[row, list(change)] = list(change.values())
    scale = {"choices": "a,b"} if make is game else {"scale": "1..3"}
    with pytest.raises(InputError, match=rf"{table}\.csv.* {row + 2}\b.*{message}"):
        api.import_data(saved(tables, tmp_path), **scale)


def test_a_meeting_without_an_edge_is_refused():
    tables = game() | {"edges": pd.DataFrame({"source": ["p0"], "target": ["p1"]})}
    with pytest.raises(InputError, match="neighbour"):
        api.import_data(tables, choices="a,b")


def test_tables_that_r_wrote_or_that_are_listed_one_by_one_give_the_same_runs(tmp_path):
    assert fingerprints(sorted(saved(game(), tmp_path, na_rep="NA").iterdir())) == fingerprints(game())


@pytest.mark.parametrize(
    ("table", "ours", "theirs"),
    [
        ("agents", "committed", "commited"),
        ("agents", "committed", "zealot"),
        ("agents", "start", "initial_opinion"),
        ("meetings", "step", "round"),
    ],
)
def test_a_misnamed_column_is_refused_until_it_is_mapped(table, ours, theirs):
    tables = game()
    tables[table] = tables[table].rename(columns={ours: theirs})
    with pytest.raises(InputError, match=f"--column {ours}={theirs}"):
        api.import_data(tables, choices="a,b")
    mapped = api.import_data(tables, choices="a,b", columns={ours: theirs})
    assert sorted(mapped["fingerprint"].values) == fingerprints(game())


def test_a_misnamed_file_is_refused_and_any_other_is_named(tmp_path):
    saved(game() | {"notes": game()["runs"]}, tmp_path)
    assert "notes.csv" in dict(files.notices_of(api.import_data(tmp_path, choices="a,b")))["unused-files"]
    (tmp_path / "agents.csv").rename(tmp_path / "agent.csv")
    with pytest.raises(InputError, match=r"has agent\.csv and no agents\.csv"):
        api.import_data(tmp_path, choices="a,b")


def test_meetings_that_are_listed_from_both_sides_are_refused():
    meetings = game()["meetings"].drop(columns="step")
    mirrored = meetings.set_axis(["run", "partner", "agent", "partner_opinion", "opinion"], axis=1)
    with pytest.raises(InputError, match="from both sides"):
        api.import_data(pd.concat([meetings, mirrored]).sort_index(), choices="a,b")


@pytest.mark.parametrize("column", ["agent", "run"])
@pytest.mark.parametrize("misspelt", [str.upper, "{}.".format, lambda name: chr(ord(name[0]) + 0xFEE0) + name[1:]])
def test_names_that_differ_only_in_case_width_or_a_stop_are_pointed_out(column, misspelt):
    meetings = game()["meetings"]
    meetings.loc[0, column] = misspelt(meetings.loc[0, column])
    assert f"two {column}s" in dict(files.notices_of(api.import_data(meetings, choices="a,b")))["similar-names"]
