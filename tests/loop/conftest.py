import pytest


@pytest.fixture
def few_runs(monkeypatch):
    """Each round forecasts with the fewest draws and runs."""
    monkeypatch.setattr("doxasim.loop.question._WORK_PER_ROUND", 1)
    monkeypatch.setattr("doxasim.loop.run._AUDIT_DRAWS", 20)


@pytest.fixture
def brief(few_runs, monkeypatch):
    """Nor is the page drawn, which would take most of the time."""
    monkeypatch.setattr("doxasim.report.page.write", lambda *_: None)
