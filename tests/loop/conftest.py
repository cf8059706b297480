from functools import partial

import pytest

from doxasim.calibrate.recipe import Recipe


@pytest.fixture
def few_runs(monkeypatch):
    """Each round fits the smallest ensemble, and forecasts with the fewest draws and runs."""
    monkeypatch.setattr("doxasim.loop.rounds.Recipe", partial(Recipe, members=2))
    monkeypatch.setattr("doxasim.loop.question._WORK_PER_ROUND", 1)
    monkeypatch.setattr("doxasim.loop.run._AUDIT_DRAWS", 20)


@pytest.fixture
def brief(few_runs, monkeypatch):
    """Nor is the page drawn, which would take most of the time."""
    monkeypatch.setattr("doxasim.report.page.write", lambda *_, **__: None)
