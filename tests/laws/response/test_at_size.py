"""Among very many agents chance vanishes, so a band must hold by the law's own uncertainty."""

import numpy as np
import pandas as pd
import pytest
import synthetic_views
from llm.faulty_server import conformist

from doxasim import api
from doxasim.laws.response import hidden_types
from doxasim.records import files
from doxasim.records.experiments import Experiment

pytestmark = pytest.mark.slow


def fit_of(law, runs=12):
    tables = synthetic_views.tables(range(runs), topics=["tea"], law=law)
    tables.pop("agents")
    return api.calibrate(api.import_data(tables, scale=synthetic_views.WORDS))


def after_one_sweep(fit, start, **options):
    """Each draw's shares, where everybody hears the whole society."""
    return api.simulate(fit, agents=1001, start=start, sweeps=1, draws=100, **options)["shares"].values[:, 1]


def test_a_threshold_is_learnt_though_no_smooth_term_has_one():
    def threshold(own, shares, *_):
        return np.array([0.2, 0.1, 0.7] if shares[2] >= 0.5 else [0.5, 0.4, 0.1])

    fit = fit_of(threshold)
    assert "step" in fit["posterior"]
    # With an even start, 33 of 81 readers of four hear at least two of the last opinion.
    assert after_one_sweep(fit, [1, 1, 1], reads=4)[:, 2].mean() == pytest.approx(0.1 + 0.6 * 33 / 81, abs=0.04)


def test_the_spread_between_runs_vanishes_only_where_runs_are_alike():
    def plain(own, shares, *_):
        return synthetic_views.chances(own, shares, "plain", "tea")

    calls = iter(range(10**6))

    def by_run(own, shares, *_):
        return synthetic_views.chances(own, shares, "plain", ["tea", "coffee"][next(calls) // (40 * 8) % 2])

    alike, unlike = (fit_of(law)["posterior"]["run_spread"] for law in (plain, by_run))
    assert (alike == 0).mean() > 0.5
    assert unlike.min() > 0.3


def test_a_band_widens_where_agents_read_more_than_any_fitted_one(view_fit):
    few, many = (after_one_sweep(view_fit, [1, 1, 1], topic="tea", reads=reads).std(axis=0) for reads in (4, 1000))
    assert many.mean() > 3 * few.mean()


def test_a_prompt_that_was_read_is_known_and_one_that_was_not_is_uncertain(server, tmp_path):
    server.respond = conformist
    llm = api.LLM("stand-in", "openai", base_url=server.url, check=False)
    data = api.collect_view(llm, tmp_path, situations="1:4,0,0,0,0", spread=20)
    fit, chance = api.calibrate(data), data["held_chances"].dropna("held").values[0, 0]
    options = {"agents": 2000, "sweeps": 1, "draws": 40}
    read = api.simulate(fit, start=[1, 0, 0, 0, 0], reads=4, **options)
    unread = api.simulate(fit, start=[1, 0, 0, 0, 0], reads=7, **options)
    assert read["shares"][:, 1, 0].values == pytest.approx(chance, abs=0.025)
    assert unread["shares"][:, 1, 0].std() > 2 * read["shares"][:, 1, 0].std()
    assert [files.get(run, "situations")["covered"] for run in (read, unread)] == [1, 0]


def debates(stubborn_share, runs=12, agents=40):
    rng, sweeps = np.random.default_rng(0), []
    for run in range(runs):
        held, moves = rng.integers(5, size=agents), np.arange(agents) >= stubborn_share * agents
        for sweep in range(10):
            other = (np.arange(agents) + rng.integers(1, agents, agents)) % agents
            after = held + np.sign(held[other] - held) * moves * (rng.random(agents) < 0.5)
            rows = {"run": run, "sweep": sweep, "discussant": range(agents), "opponent": other}
            sweeps.append(
                rows | {"discussant_opinion": held, "opponent_opinion": held[other], "discussant_after": after}
            )
            held = after
    return api.import_data(pd.concat(map(pd.DataFrame, sweeps)), scale="0..4", protocol="stubborn")


def test_agents_who_never_move_are_found_and_keep_their_opinion_in_a_forecast():
    assert hidden_types.chances(Experiment.load(debates(0))) is None
    fit = api.calibrate(debates(0.2))
    assert "hidden-type" in [notice.code for notice in files.notices_of(fit)]
    at_bottom = api.simulate(fit, agents=5000, start=[1] * 5, sweeps=15, draws=40)["shares"][:, -1, 0]
    assert at_bottom.quantile(0.05) < 0.043 < at_bottom.quantile(0.95) < 0.07
