import json

import pandas as pd
import pytest
import synthetic_questions as made

from doxasim import InputError, api
from doxasim.importers.questions import plain


def log(answers, truth="B", **columns):
    """One question, with each round's answers as a list."""
    rows = [
        {"question": "q", "round": number, "agent": f"a{agent}", "answer": answer, "truth": truth} | columns
        for number, given in enumerate(answers)
        for agent, answer in enumerate(given)
    ]
    return pd.DataFrame(rows)


def right(data):
    return data["shares"].values[..., 0]


@pytest.mark.parametrize(
    "spellings",
    [
        ["1,000", "1000.0", "+1000", "\uff11\uff10\uff10\uff10"],
        ["Paris.", " paris", "PARIS"],
        ["0,5", ".50"],
        ["-0", "0"],
    ],
)
def test_equal_answers_are_spelt_alike(spellings):
    assert len(set(map(plain, spellings))) == 1


def test_free_answers_are_told_apart_by_being_equal():
    data = api.import_data(log([["12", "13", "13.0", "7"], ["12.0", "12", "13", "12"]], truth="12"))
    assert data["shares"].values[0, :, :3].tolist() == [[0.25, 0.5, 0.25], [0.75, 0.25, 0]]
    assert json.loads(data["answers"].item()) == ["12", "13", "7"]


def test_the_letters_of_the_options_do_not_matter():
    table = made.log(made.questions(20), made.conformist)
    swapped = table.replace({key: dict(zip("ABCD", "CADB", strict=True)) for key in ("answer", "truth")})
    assert (api.import_data(table)["shares"].values == api.import_data(swapped)["shares"].values).all()


def test_a_model_that_differs_between_agents_is_a_trait():
    table = log(["ABB", "BBB"])
    data = api.import_data(table.assign(model=table["agent"].map({"a0": "small", "a1": "large", "a2": "large"})))
    assert data["person_trait_model"].values.tolist() == ["small", "large", "large"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (log(["AB", "BB"], truth="E", options="A|B|C"), "row 0: the truth 'e' of the question q is not among"),
        (log(["AD", "BB"], options="A|B|C"), "row 1: the answer 'd'"),
        (log(["AB", "BB"], truth=""), "the right answer"),
        (log(["AB", "BB"]).assign(truth=list("AABB")), "row 2.*the same throughout its run"),
    ],
)
def test_a_contradiction_names_its_row(table, message):
    with pytest.raises(InputError, match=message):
        api.import_data(table)


def test_a_truth_that_nobody_gave_counts_as_an_option():
    assert not right(api.import_data(log(["AC", "AA"]))).any()


def test_on_a_range_of_numbers_the_truth_is_a_plain_condition():
    table = log([[1, 2], [2, 2]], truth=5).rename(columns={"question": "run", "round": "sweep", "answer": "opinion"})
    assert api.import_data(table, scale="1..5")["opinion"].values.tolist() == [1, 2, 3, 4, 5]


def test_a_truth_under_another_name_is_advised_and_read(tmp_path):
    table = log([["B", "C"], ["B", "B"]])
    table.rename(columns={"truth": "gold"}).to_csv(file := tmp_path / "log.csv", index=False)
    with pytest.raises(InputError, match="--column truth=gold"):
        api.import_data(file)
    assert right(api.import_data(file, columns={"truth": "gold"})).tolist() == [[0.5, 1]]
