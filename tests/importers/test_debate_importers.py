import json

import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st

from doxasim import InputError, api
from doxasim.importers import cau
from doxasim.records import files
from doxasim.records.experiments import Experiment
from doxasim.society.scenario import Mixed, Scenario

CSV = """run,sweep,discussant_opinion,opponent_opinion,discussant_step,opponent_step,temperature
a,1,0,6,1,0,0.5
a,1,6,1,0,1,0.5
a,2,1,6,-1,-1,0.5
a,2,5,0,0,0,0.5
"""


def imported(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return api.import_data(tmp_path / name, **options)


def test_a_tidy_csv_becomes_runs_with_steps_and_conditions(tmp_path):
    data = imported(tmp_path, "debates.csv", CSV)
    (run,) = Experiment.load(data).runs
    assert run.conditions == {"agents": 2, "temperature": 0.5}
    assert (run.tallies.discussant_steps, run.tallies.opponent_steps) == ("observed", "observed")
    assert run.tallies.moves.drop(columns=["neighbourhood", "repeated"]).to_numpy().tolist() == [
        [0, 0, 6, 0, 2, 1],
        [0, 6, 1, 2, 0, 1],
        [1, 1, 6, 1, 0, 1],
        [1, 5, 0, 2, 2, 1],
    ]


@pytest.mark.parametrize(
    "saved",
    [
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace(",", "\t"),
        "\ufeff" + CSV.replace("\n", "\r\n"),
        CSV.replace("discussant_opinion", "Discussant Opinion").replace("a,2,1", "\n,,,,,,\na,2,1") + "\n\n",
        CSV.replace(",", ", ").replace(" 6,", " 6.0,"),
    ],
)
def test_a_csv_as_people_save_it_gives_the_clean_result(tmp_path, saved):
    assert imported(tmp_path, "debates.csv", saved).equals(imported(tmp_path, "debates.csv", CSV))


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", CSV.replace("a,1,6", "a,1,7"), "row 3: discussant_opinion is '7'"),
        ("a.csv", CSV.replace("a,2,5", "a,2,2.5"), "row 5: discussant_opinion is '2.5'"),
        ("a.csv", CSV.replace("0,6,1", "0,6,-1"), "row 2: a step leaves the scale"),
        ("a.csv", CSV.replace("a,2,", "a,4,"), "without gaps"),
        ("a.csv", CSV.replace("a,", "\u00e4,").encode("latin-1"), "not UTF-8"),
        ("a.csv", "x,y\n1,2\n", "lacks the columns"),
        ("a.json", '[[0, 7, "accept"]]', "entry 1 / entry 2"),
        ("a.json", '{"name": "doxasim"}', "cannot be read as toward counts"),
        ("a.json", '[[0, 1, "acc', "not whole JSON"),
        ("a.jsonl", '{"text": "hello"}\n', "lacks the columns"),
        ("a.pdf", "%PDF", "not a format"),
    ],
)
def test_bad_files_are_refused_and_leave_nothing(tmp_path, name, content, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, name, content, output=tmp_path / "data.nc")
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_the_scale_from_one_is_an_option(tmp_path):
    text = "discussant_opinion,opponent_opinion,discussant_step\n7,1,-1\n"
    data = imported(tmp_path, "debates.csv", text, scale="1..7")
    assert (data["tally_discussant"].item(), data["opponent_steps"].item()) == (6, "unlisted")


def log_text(debates):
    state, lines = {"a": 0, "b": 6}, [json.dumps({"status": {"a": 0, "b": 6}, "iteration": 0})]
    for index in range(debates):
        me, you = ("a", "b") if index % 2 == 0 else ("b", "a")
        pair = {"discussant_opinion": state[me], "opponent_opinion": state[you]}
        step = int(np.sign(state[you] - state[me]))
        state[me] += step
        steps = {"opinion_variation_discussant": step, "opinion_variation_opponent": 0}
        lines.append(json.dumps({"interacting_agents": pair, **steps, "status": state, "iteration": index // 2 + 1}))
    return "\n".join(lines) + "\n"


def test_a_log_gives_the_state_at_each_sweep(tmp_path):
    data = imported(tmp_path, "run.jsonl", log_text(4))
    assert [np.flatnonzero(shares).tolist() for shares in data["shares"].values[0]] == [[0, 6], [1, 5], [2, 4]]


def test_a_log_cut_off_is_read_up_to_the_cut_with_a_notice(tmp_path):
    data = imported(tmp_path, "run.jsonl", log_text(5)[:-30])
    assert data.attrs["observations"] == 4
    assert files.notices_of(data)[0].code == "cut-off"


@pytest.mark.slow
@given(st.lists(st.integers(5 * 140, 9 * 140), min_size=1, max_size=3), st.sampled_from([0, 0.02]), st.integers(0, 9))
def test_runs_are_found_when_short_or_lacking_rows(lengths, lost, seed):
    rng, scenario = np.random.default_rng(seed), Scenario(Mixed(140), shares=(1, 0, 0, 0, 0, 0, 1))
    listed = []
    for index, length in enumerate(lengths):
        rows = synthetic.debates(synthetic.law(0.9, 0.6, 0.05), scenario, 9, [seed, index])[:length]
        listed.append(rows[["discussant_opinion", "opponent_opinion"]].to_numpy()[rng.random(length) >= lost])
    expected = np.cumsum([0, *map(len, listed[:-1])])
    np.testing.assert_allclose(cau.run_starts(np.concatenate(listed), 140), expected, atol=3)


def test_published_shifts_split_into_three_runs_each(published):
    data = api.import_data(sorted((published / "cau2025").glob("*_shifts.json")))
    assert sorted(data["meetings"].values) == [4200] * 9 + [14000] * 9
    assert set(data["discussant_steps"].values) == {"labels"}


@pytest.mark.parametrize(("model", "aware", "repeats"), [("llama3.1", "false", 29), ("gemma3:4b", True, 25)])
def test_published_toward_counts_filter_by_condition(published, model, aware, repeats):
    data = api.import_data(published / "cau2026", where={"model": model, "aware": aware})
    assert data.attrs["observations"] == repeats * 10_000
    assert set(data["discussant_steps"].values) == {"toward only"}


def test_an_unknown_filter_names_what_there_is(tmp_path):
    with pytest.raises(InputError, match=r"Nothing has temperature=1\. The data have: 0\.5"):
        imported(tmp_path, "debates.csv", CSV, where={"temperature": 1})
    with pytest.raises(InputError, match="Did you mean 'temperature'"):
        imported(tmp_path, "debates.csv", CSV, where={"temprature": 1})
