"""Random tables are saved as spreadsheets, R and pandas save them, and read back."""

import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from doxasim import api
from doxasim.records.experiments import Experiment

MODELS = st.sampled_from(["3.10", "007", "small model", "a;b", 'the "big" one', "Zoë, 2", "#1"])
RUNS = st.lists(st.tuples(MODELS, st.sampled_from([0.25, 0.5, 1]), st.integers(1, 3)), min_size=1, max_size=4)


def debates(runs, seed):
    rng, parts = np.random.default_rng(seed), []
    for number, (model, homophily, sweeps) in enumerate(runs):
        own, other = rng.integers(7, size=(2, 4 * sweeps))
        columns = {"run": f"r{number}", "sweep": np.arange(4 * sweeps) // 4}
        columns |= {"discussant_opinion": own, "opponent_opinion": other, "discussant_step": np.sign(other - own)}
        parts.append(pd.DataFrame(columns).assign(model=model, links=2, minority=0.5, homophily=float(homophily)))
    return pd.concat(parts, ignore_index=True)


def titled(table, path):
    path.write_text("Results of the pilot\n\n" + table.to_csv(index=False), encoding="utf-8")


SAVINGS = {
    "pandas.csv": pd.DataFrame.to_csv,
    "excel.csv": lambda table, path: table.to_csv(
        path, sep=";", decimal=",", index=False, encoding="utf-8-sig", lineterminator="\r\n"
    ),
    "r.csv": lambda table, path: table.to_csv(path, quoting=csv.QUOTE_NONNUMERIC),
    "titled.csv": titled,
    "tabs.tsv": lambda table, path: table.rename(columns=str.title).to_csv(path, sep="\t", index=False),
    "packed.csv.gz": pd.DataFrame.to_csv,
    "book.xlsx": lambda table, path: table.to_excel(path, startrow=2, startcol=1, index=False),
    "table.parquet": pd.DataFrame.to_parquet,
}


@pytest.mark.slow
@pytest.mark.parametrize("name", SAVINGS)
@settings(max_examples=8)
@given(runs=RUNS, seed=st.integers(0, 99))
def test_a_saved_table_gives_what_the_frame_gives(name, runs, seed, tmp_path_factory):
    table, path = debates(runs, seed), tmp_path_factory.mktemp("table") / name
    SAVINGS[name](table, path)
    data = api.import_data(path)
    assert data.equals(api.import_data(table))
    assert data["model"].values.tolist() == [model for model, *_ in runs]
    assert data["log_before"].values.tolist() == table[["discussant_opinion", "opponent_opinion"]].values.tolist()


def test_runs_that_are_alike_are_each_what_they_are_alone():
    one = debates([("a", 0.5, 2)], 0).assign(discussant=list("wxyzwxyz"), opponent=list("xyzwzwxy"))
    others = one.assign(run="b", model="b", sweep=one["sweep"] + 1), one.assign(run="c", prompt="other")
    tables = [one, *others, debates([("a", 0.5, 2)], 1).assign(run="d", discussant="u", opponent="v")]
    together = Experiment.load(api.import_data(pd.concat(tables).sort_values("sweep", kind="stable"))).runs
    by_name = {run.name: run for run in together}
    for table in tables:
        (alone,) = Experiment.load(api.import_data(table)).runs
        assert (by_name[alone.name].fingerprint, by_name[alone.name].conditions) == (
            alone.fingerprint,
            alone.conditions,
        )
    assert len({run.fingerprint for run in together}) == 3
