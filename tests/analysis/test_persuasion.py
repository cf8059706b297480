import numpy as np
import pytest

from doxasim import api
from doxasim.analysis import persuasion


@pytest.mark.parametrize(
    ("model", "aware", "counts"),
    [
        ("llama3.1", False, [5100, 9807, 3602, 11049]),
        ("llama3.1", True, [4634, 8839, 4305, 8042]),
        ("gemma3:4b", True, [4604, 9877, 2140, 15133]),
    ],
)
def test_the_published_runs_give_the_known_counts(published, model, aware, counts):
    result = api.transitions(api.import_data(published / "cau2026", where={"model": model, "aware": aware}))
    assert [
        result[name].values[0, 0][cell] for cell in ((0, 1), (1, 0)) for name in ("side_toward", "side_debates")
    ] == counts


@pytest.mark.slow
def test_a_known_drift_lies_in_its_interval_and_is_reported(debate_data, tmp_path):
    result = api.transitions(debate_data)
    assert result["drift_low"].item() < 0.45 - 0.25 < result["drift_high"].item() < result["drift_low"].item() + 0.12
    assert "Agreement drift" in api.report(result, output=tmp_path / "report.html").read_text()


def test_the_drifts_interval_from_two_runs_holds_the_truth_as_often_as_it_says():
    rng, is_high, held = np.random.default_rng(0), np.array([False, True]), []
    for _ in range(300):
        by_run = np.zeros((2, 2, 2, 3), dtype=int)
        for cell, chance in ((0, 1), 0.5), ((1, 0), 0.3):
            toward = rng.binomial(200, rng.normal(chance, 0.05, 2))
            by_run[:, *cell, 0], by_run[:, *cell, 2] = toward, 200 - toward
        drift = persuasion._drift(by_run, is_high)
        held.append(drift["drift_low"] <= 0.2 <= drift["drift_high"])
    assert np.mean(held) > 0.93
