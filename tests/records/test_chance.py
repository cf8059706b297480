import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import synthetic

from doxasim import InputError, api
from doxasim.laws.table import open_fit
from doxasim.netgen import RandomNetwork
from doxasim.records import chance, files
from doxasim.records.answers import Answers
from doxasim.records.experiments import Experiment
from doxasim.society.scenario import Scenario

SCENARIO = Scenario(RandomNetwork(30, 2, 0.4, 0.5), shares=(1,) * 7)


def played(seed, frozen):
    return synthetic.debates(synthetic.law(0.2, 0.1), SCENARIO, 10, seed, frozen=frozen, named=True)


def imported(table, folder, **options):
    table.to_csv(folder / "debates.csv", index=False)
    return api.import_data(folder / "debates.csv", **options)


def kind(data):
    return Experiment.load(data).chance


def codes(data):
    return [notice.code for notice in files.notices_of(data)]


def p_value(seed, frozen):
    """Of ten sweeps on a ring, in which a discussant steps toward one of its four neighbours one time in five."""
    rng, rows, luck = np.random.default_rng(seed), [], {}
    held = rng.integers(7, size=30).tolist()
    for turn, (reach, drawn) in enumerate(zip(rng.choice([-2, -1, 1, 2], 300), rng.random(300), strict=True)):
        pair = turn % 30, (turn + reach) % 30
        before = held[pair[0]], held[pair[1]]
        if (luck.setdefault((pair, before), drawn) if frozen else drawn) < 0.2:
            held[pair[0]] += np.sign(before[1] - before[0])
        rows.append((turn // 30, pair, before, (held[pair[0]], before[1])))
    return chance.repeats(Answers.listed(*map(np.array, zip(*rows, strict=True)))).p_value


def test_fresh_logs_seldom_raise_an_alarm_and_frozen_ones_do():
    fresh = np.array([p_value(seed, frozen=False) for seed in range(200)])
    frozen = np.array([p_value(seed, frozen=True) for seed in range(20)])
    assert (fresh < 0.01).mean() <= 0.02
    assert (frozen < 0.01).mean() >= 0.9


@pytest.mark.slow
def test_chance_that_was_frozen_beyond_doubt_is_recorded_unless_the_user_states_it(tmp_path):
    data = imported(played(0, frozen=True), tmp_path)
    assert kind(data) == "frozen"
    assert "frozen-as-stated" in codes(data)
    assert kind(imported(played(0, frozen=False), tmp_path)) == "fresh"
    overruled = imported(played(0, frozen=True), tmp_path, stated={"chance": "fresh"})
    assert kind(overruled) == "fresh"
    assert "--set chance=frozen" in dict(files.notices_of(overruled))["frozen-chance"]
    assert kind(imported(played(0, frozen=True).assign(chance="Frozen"), tmp_path)) == "frozen"


def test_a_claim_of_frozen_chance_that_the_repeats_contradict_is_named(tmp_path):
    assert "chance-not-frozen" in codes(imported(played(0, frozen=False), tmp_path, stated={"chance": "frozen"}))


def test_a_chance_that_is_mistyped_or_changes_within_a_run_is_not_passed_over(tmp_path):
    table = played(0, frozen=False)
    assert "unknown-chance" in codes(imported(table.assign(chance="low"), tmp_path))
    with pytest.raises(InputError, match="Did you mean frozen"):
        imported(table.assign(chance="frosen"), tmp_path)
    with pytest.raises(InputError, match="chance"):
        imported(table.assign(chance=np.where(table["sweep"] < 5, "fresh", "frozen")), tmp_path)


def test_repeated_text_shows_frozen_chance_where_nobody_moves(tmp_path):
    table = played(0, frozen=False).assign(discussant_opinion=1, opponent_opinion=5, discussant_step=0, opponent_step=0)
    cached = table["discussant"].astype(str) + " to " + table["opponent"].astype(str)
    assert kind(imported(table.assign(text=cached), tmp_path)) == "frozen"
    for text in table.index, "END":
        assert not [code for code in codes(imported(table.assign(text=text), tmp_path)) if "frozen" in code]


def test_a_time_in_the_text_does_not_hide_repeated_outcomes(tmp_path):
    table = played(0, frozen=True)
    assert kind(imported(table.assign(text=table.index), tmp_path)) == "frozen"


def test_a_table_with_both_kinds_of_run_is_told_to_say_which_is_which(tmp_path):
    table = pd.concat([played(0, frozen=name == "frozen").assign(run=name) for name in chance.CHANCES])
    assert "partly-frozen" in codes(imported(table, tmp_path))
    stated = codes(imported(table.assign(chance=table["run"]), tmp_path))
    assert [code for code in stated if "frozen" in code] == ["frozen-as-stated"]


def test_the_published_log_was_frozen_under_any_name(published, tmp_path):
    (log,) = published.glob("cau2025/*.jsonl")
    (tmp_path / "renamed.jsonl").write_bytes(log.read_bytes())
    assert "6 of 6 repeated" in dict(files.notices_of(api.import_data(tmp_path / "renamed.jsonl")))["frozen-as-stated"]
    for source in "cau2025", "cau2026":
        assert kind(api.import_data(published / source)) == "frozen"


@pytest.mark.slow
def test_stored_fits_stay_fresh_and_the_ready_debate_fits_are_frozen():
    assert open_fit(Path(__file__).parents[1] / "stored" / "v1" / "fit-transition.nc").chance == "fresh"
    assert {open_fit(name).chance for name in ("llama3.1", "llama3.1-aware", "gemma3-aware")} == {"frozen"}
    assert json.loads(api.simulate("llama3.1", agents=9, sweeps=1, draws=1).attrs["settings"])["chance"] == "frozen"
