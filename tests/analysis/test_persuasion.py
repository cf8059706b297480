import pytest

from doxasim import api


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


def test_a_known_drift_lies_in_its_interval_and_is_reported(debate_data, tmp_path):
    result = api.transitions(debate_data)
    assert result["drift_low"].item() < 0.45 - 0.25 < result["drift_high"].item() < result["drift_low"].item() + 0.12
    assert "Agreement drift" in api.report(result, output=tmp_path / "report.html").read_text()
