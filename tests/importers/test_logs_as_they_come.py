import json
import re
import shlex
import sqlite3
from pathlib import Path

import pandas as pd
import pyreadstat
import pytest
from click.testing import CliRunner

from doxasim import InputError, api
from doxasim.cli import main
from doxasim.records.experiments import Experiment

HELD = {"a": [1, 2, 2], "b": [5, 5, 4], "c": [3, 3, 3], "d": [2, 2, 3]}
CLEAN = pd.DataFrame(
    [("r", sweep, agent, own[sweep]) for sweep in range(3) for agent, own in HELD.items()],
    columns=["run", "sweep", "agent", "opinion"],
)
WIDE = pd.DataFrame(HELD).T.add_prefix("Wave ").rename_axis("person").reset_index()
LABELS = {1: "1 - Strongly disagree", 2: "2. Disagree", 3: "Neither (3)", 4: "4 Agree", 5: "5 = Strongly agree"}


def read(source, **options):
    rows = api.table(api.import_data(source, scale="1..5", **options), "opinions")
    return rows.sort_values("sweep").groupby("agent")["opinion"].agg(list).to_dict()


def nested(path):
    steps = [{"sweep": x, "agents": [{"agent": a, "opinion": own[x]} for a, own in HELD.items()]} for x in range(3)]
    path.write_text("\n".join(map(json.dumps, steps)))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("log.jsonl", lambda path: CLEAN.to_json(path, orient="records", lines=True)),
        ("cut.jsonl", lambda path: path.write_text(CLEAN.to_json(orient="records", lines=True) + '{"run": "r", "sw')),
        ("nested.jsonl", nested),
        ("log.dta", lambda path: CLEAN.to_stata(path, write_index=False, value_labels={"opinion": LABELS})),
        ("log.sav", lambda path: pyreadstat.write_sav(CLEAN, path, variable_value_labels={"opinion": LABELS})),
        ("log.txt", lambda path: CLEAN.to_csv(path, sep="\t", encoding="utf-16", index=False)),
        ("parts", lambda path: CLEAN.to_parquet(path, partition_cols=["sweep"])),
        ("labels.csv", lambda path: CLEAN.replace({"opinion": LABELS}).to_csv(path)),
        (
            "dates.csv",
            lambda path: CLEAN.assign(sweep=pd.Timestamp("2026-02-21") + CLEAN.sweep * pd.Timedelta("7D")).to_csv(path),
        ),
    ],
)
def test_each_form_gives_the_clean_opinions(tmp_path, name, write):
    write(tmp_path / name)
    assert read(tmp_path / name) == HELD


@pytest.mark.parametrize("cell", ["3-4", "3 or 4", "4 out of 10", "2.5 maybe"])
def test_a_label_with_a_second_number_is_refused(cell):
    with pytest.raises(InputError, match="row 0: opinion"):
        read(CLEAN.assign(opinion=[cell, *CLEAN["opinion"][1:]]))


@pytest.mark.parametrize("code", [-99, "Refused"])
def test_a_code_for_no_answer_is_named_and_then_passed_over(code):
    table = CLEAN.assign(opinion=CLEAN["opinion"].astype(object).mask(CLEAN.index == 6, code))
    with pytest.raises(InputError, match=f"--missing={code}"):
        read(table)
    assert read(table, missing=[str(code).lower()]) == HELD | {"c": [3, 3]}


def test_steps_with_gaps_are_sweeps_unless_a_length_is_given():
    table = CLEAN.assign(sweep=5 * CLEAN["sweep"])
    sizes = [api.import_data(table, scale="1..5", sweep_length=x).sizes["sweep"] for x in (None, 5)]
    assert sizes == [11, 3]
    with pytest.raises(InputError, match="--sweep-length 500"):
        read(CLEAN.assign(sweep=500 * CLEAN["sweep"]))


def test_times_of_day_need_a_length():
    table = CLEAN.assign(sweep=[f"2026-03-0{1 + sweep} 1{row % 7}:05" for row, sweep in CLEAN["sweep"].items()])
    with pytest.raises(InputError, match="--sweep-length"):
        read(table)
    assert read(table, sweep_length="1 day") == HELD


@pytest.mark.parametrize(
    "table",
    [
        CLEAN.set_axis(["RunId", "Step", "AgentID", "Opinion"], axis=1).assign(iteration=0),
        CLEAN.drop(columns="run").set_axis(["Zeit", "Wer", "Meinung"], axis=1),
        WIDE,
    ],
)
def test_the_advised_command_reads_a_table_that_fits_no_form(tmp_path, monkeypatch, table):
    monkeypatch.chdir(tmp_path)
    table.to_csv("my log.csv", index=False)
    with pytest.raises(InputError, match="nearest to a table of opinions") as refusal:
        read("my log.csv")
    assert CliRunner().invoke(main, shlex.split(str(refusal.value).partition(": doxasim ")[2])).exit_code == 0
    assert read("data.nc") == HELD


def posts(*rows):
    return {"opinions": CLEAN, "exposures": pd.DataFrame(rows, columns=["sweep", "agent", "source", "source_opinion"])}


def test_a_post_counts_with_its_own_opinion_or_else_with_its_sources_last():
    tables = posts((1, "a", "b", ""), (2, "a", "a", ""), (2, "a", "b", 1), (2, "c", "", 4))
    heard = Experiment.load(api.import_data(tables, scale="1..5")).runs[0].answers.heard.reshape(2, 4, 5)
    assert heard[:, 0].tolist() == [[0, 0, 0, 0, 1], [1, 1, 0, 0, 0]]
    assert heard.sum(axis=2).tolist() == [[1, 0, 0, 0], [2, 0, 1, 0]]


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        (posts((1, "e", "b", "")), "row 0: agent is 'e'"),
        (posts((1, "a", "e", "")), "row 0: source is 'e'"),
        (posts((0, "a", "b", ""), (1, "a", "b", "")), "add 1 to their sweeps"),
        (posts(*[(1, one, other, "") for one in HELD for other in HELD] * 2), "every row of sweep 1 is there twice"),
    ],
)
def test_posts_that_cannot_be_placed_are_refused(tables, message):
    with pytest.raises(InputError, match=message):
        read(tables)


def test_the_documented_query_turns_a_trace_into_exposures():
    """The tables have the columns of OASIS's schema that the query reads."""
    page = (Path(__file__).parents[2] / "docs" / "data.md").read_text()
    shown = json.dumps({"posts": [{"post_id": 7, "user_id": 1, "content": "Hi"}, {"post_id": 8, "user_id": 2}]})
    with sqlite3.connect(":memory:") as database:
        database.execute("CREATE TABLE trace (user_id INTEGER, created_at DATETIME, action TEXT, info TEXT)")
        database.executemany(
            "INSERT INTO trace VALUES (?, ?, ?, ?)", [(0, 0, "refresh", shown), (1, 0, "sign_up", "{}")]
        )
        rows = pd.read_sql(re.search(r"SELECT[^;]*;", page)[0], database)
    assert rows.to_dict("list") == {"sweep": [1, 1], "agent": [0, 0], "source": [1, 2], "post": [7, 8]}
