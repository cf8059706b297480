"""Made-up slider data, under a rule that is not the fitted law's."""

import numpy as np
import pandas as pd
import pytest
from llm.faulty_server import completion, question

from doxasim import InputError, api
from doxasim.scales.scale import Scale


def moved(held, heard, rng):
    """Three in ten stay. The others go 40% of the way, and half of those round to a ten."""
    after = (held + 0.4 * (heard - held) + rng.normal(0, 5, held.shape)).clip(0, 100)
    after = np.where(rng.random(held.shape) < 0.5, after.round(-1), after.round())
    return np.where(rng.random(held.shape) < 0.3, held, after)


def play(agents, sweeps, rng):
    held = [rng.integers(101, size=agents).astype(float)]
    for _ in range(sweeps):
        held.append(moved(held[-1], (held[-1].sum() - held[-1]) / (agents - 1), rng))
    return np.array(held)


def opinions(runs=40):
    rng = np.random.default_rng(0)
    held = np.array([play(20, 3, rng) for _ in range(runs)])
    return pd.DataFrame(
        dict(zip(["run", "sweep", "agent"], np.indices(held.shape).reshape(3, -1), strict=True))
    ).assign(opinion=held.ravel())


@pytest.fixture(scope="module")
def data():
    """On 0.0..1.0, so that units count."""
    table = opinions()
    return api.import_data(table.assign(opinion=table["opinion"] / 100), scale="0.0..1.0")


@pytest.fixture(scope="module")
def fit(shared, data):
    return shared("slider_fit", lambda: api.calibrate(data, holdout=0.25))


@pytest.mark.parametrize(
    ("written", "size", "step"),
    [
        ("0..100", 101, 1),
        ("0.0..1.0", 101, 0.01),
        ("1.0..7", 121, 0.05),
        ("0..1000", 101, 10),
        ("-1.0..1.0", 101, 0.02),
    ],
)
def test_a_slider_has_round_points_from_end_to_end(written, size, step):
    scale = Scale.parse(written)
    assert (scale.size, scale.step) == (size, step)
    assert scale.values[[0, -1]].tolist() == list(map(float, written.split("..")))
    assert Scale.parse(str(scale)) == scale == Scale.from_json(scale.to_json())


def test_values_between_the_points_are_kept(tmp_path):
    table = opinions(2).assign(opinion=lambda rows: rows["opinion"] * 0.01 * 0.987654)
    api.import_data(table, scale="0.0..1.0", output=tmp_path / "data.nc")
    assert sorted(api.table(tmp_path / "data.nc", "opinions")["opinion"]) == pytest.approx(sorted(table["opinion"]))
    with pytest.raises(InputError, match=r"--scale 0\.0\.\.1\.0"):
        api.import_data(table, scale="0..1")


def test_the_law_finds_staying_heaping_and_drift(fit):
    run = api.simulate(fit, agents=500, start=[1], sweeps=3, draws=20, history=True)
    held, truth = run["opinions"].values * 100, play(10_000, 3, np.random.default_rng(1))
    for measure, margin in [
        (lambda x: (np.diff(x, axis=-2) == 0).mean(), 0.04),
        (lambda x: (x[..., -1, :].round() % 10 == 0).mean(), 0.05),
        (lambda x: x[..., -1, :].std(axis=-1).mean(), 1.5),
    ]:
        assert measure(held) == pytest.approx(measure(truth), abs=margin)
    assert run["mean_opinion"][:, -1].mean() == pytest.approx(0.5, abs=0.03)


def test_scores_are_in_the_users_units_and_the_report_shows_distributions(fit, data, tmp_path):
    scores = api.validate(fit, data, draws=40)
    real = scores["real_shares"].cumsum("opinion")
    assert scores.attrs["crps_no_change"] == pytest.approx(0.01 * abs(real - real[:, 0])[:, 1:].sum("opinion").mean())
    assert scores.attrs["crps"] < scores.attrs["crps_no_change"] / 3
    api.report(
        [api.simulate(fit, agents=50, start=[1, 0, 1], sweeps=3, draws=20), scores, fit], output=tmp_path / "r.html"
    )
    assert "Where the agents stand" in (tmp_path / "r.html").read_text()


def test_a_large_society_answers_from_a_table_of_means_in_both_engines(fit, monkeypatch):
    monkeypatch.setattr("doxasim.surrogate.paths.LEAST_AGENTS", 2000)
    society = {"agents": 2000, "homophily": 0.5, "start": [1], "sweeps": 2, "draws": 4}
    tabled = [api.simulate(fit, **society, engine=engine)["shares"] for engine in ("cpu", "jax")]
    monkeypatch.setattr("doxasim.surrogate.paths._may_have_a_table", lambda *_: False)
    assert tabled[0].equals(tabled[1])
    assert abs(api.simulate(fit, **society)["shares"] - tabled[0]).max() < 0.002


@pytest.mark.slow
@pytest.mark.parametrize("law", [None, "degroot"])
def test_debaters_on_a_slider_drift_together(law):
    rng = np.random.default_rng(0)
    own, other = rng.integers(101, size=(2, 600)).astype(float)
    rows = {"discussant_opinion": own, "opponent_opinion": other, "discussant_after": moved(own, other, rng)}
    data = api.import_data(pd.DataFrame(rows) * 10, scale="0..1000")
    fit = api.calibrate(data, law, chains=2, warmup=100, draws=100)
    run = api.simulate(fit, agents=200, start=[1, 0, 0, 1], sweeps=5, draws=4)
    apart = abs(run["opinion"] - 500) @ run["shares"].mean("draw")
    assert apart[-1] < 0.8 * apart[0]


def test_real_agents_write_any_number_in_the_range(server, tmp_path):
    server.respond = lambda request: completion("0.734")
    llm = api.LLM("m", backend="openai", base_url=server.url)
    data = api.collect_view(llm, tmp_path, scale="0.0..1.0", agents=4, start=[1], sweeps=1)
    assert data["shares"].sel(sweep=1, opinion=0.73).item() == 1
    assert "any number from 0 (strongly disagree) to 1 (strongly agree)" in question(server.requests[-1])
