from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr

from doxasim import InputError, api
from doxasim.calibrate import failures, fit_files, nuts
from doxasim.laws import table
from doxasim.records import files, ready

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dyads")]
STORED = Path(__file__).parents[1] / "stored"
QUICK = {"chains": 2, "warmup": 100, "draws": 25}


def failure_of(draws, diverged=0.0):
    """`draws` are by (chain, draw, parameter)."""
    posterior = xr.Dataset({"x": (("chain", "draw", "entry"), draws)})
    diverging = np.random.default_rng(0).random(draws.shape[:2]) < diverged
    return failures.in_fit(fit_files.from_chains(posterior, {"diverging": diverging}))


def diverged(name, group="sample_stats"):
    """A stored fit, as it would be if all of its draws had diverged."""
    fit = api.load(STORED / name).copy(deep=True)
    fit[group]["diverging"].values[:] = True
    return fit


@pytest.fixture(scope="module")
def whole_numbers():
    """In each of three rounds, an agent takes one step toward its partner with a chance of 0.5."""
    rng = np.random.default_rng(0)
    opinion = [rng.integers(-2, 3, (300, 2))]
    for _ in range(3):
        now = opinion[-1]
        opinion.append(now + np.sign(now[:, ::-1] - now) * (rng.random(now.shape) < 0.5))
    round_, index, role = np.indices(np.shape(opinion)).reshape(3, -1)
    roles = np.take(["initiator", "responder"], role)
    rows = pd.DataFrame({"discussion": index, "round": round_, "role": roles, "opinion": np.ravel(opinion)})
    return api.import_data(rows, topic="tea")


@pytest.mark.parametrize(("chains", "length"), [(2, 25), (2, 50), (2, 100), (4, 500)])
def test_honest_chains_of_any_length_have_not_failed(chains, length):
    draws = np.random.default_rng(0).normal(size=(chains, length, 200))
    for step in range(1, length):
        draws[:, step] = 0.9 * draws[:, step - 1] + 0.19**0.5 * draws[:, step]
    assert failure_of(draws, diverged=0.02) is None


def test_many_divergences_or_one_stray_chain_are_a_failure():
    draws = np.random.default_rng(0).normal(size=(4, 500, 3))
    assert "of 2,000 draws diverged" in failure_of(draws, diverged=0.15)
    draws[0, :, 1] += 4
    assert "the chains disagree on x[1]" in failure_of(draws)


@pytest.mark.parametrize("name", ready.SOURCES)
def test_no_ready_fit_has_failed(name):
    assert failures.in_fit(api.load(name)) is None


def test_the_influence_law_refuses_whole_numbers_and_names_the_law_that_takes_them(whole_numbers, tmp_path):
    with pytest.raises(InputError, match=r"sampler failed for the influence law: .* --law kernel"):
        api.calibrate(whole_numbers, "influence", output=tmp_path / "fit.nc", **QUICK)
    assert not list(tmp_path.iterdir())
    with pytest.raises(InputError, match="sampler failed"):
        api.compare(whole_numbers, variants=["no-decay"], **QUICK)


def test_by_default_whole_numbers_are_forecast_well(whole_numbers):
    fit = api.calibrate(whole_numbers, holdout=0.3, members=2)
    assert fit.attrs["law"] == "kernel"
    # Half of the agents meet their like, and stay. The others stay through three rounds with a chance of 0.5³.
    run = api.simulate(fit, agents=1000, start=[1, 0, 0, 0, 1], sweeps=1, draws=2)
    assert run["shares"][:, -1, [0, -1]].sum("opinion").mean() == pytest.approx(0.5 + 0.5 * 0.5**3, abs=0.1)


def test_a_law_whose_sampler_fails_is_neither_ranked_nor_cross_validated(view_data, monkeypatch):
    def diverging(*given, sample=nuts.sample):
        positions, stats = sample(*given)
        return positions, stats | {"diverging": np.ones_like(stats["diverging"])}

    monkeypatch.setattr(nuts, "sample", diverging)
    data = view_data.isel(run=slice(4))
    ranking = api.compare(data, laws="voter,response", holdout=0.5, sweeps=2, **QUICK)
    assert ranking["law"].values.tolist() == ["response"]
    assert "voter is left out. The sampler failed" in ranking.attrs["notices"]
    with pytest.raises(InputError, match=r"sampler failed for the voter law: .* larger --warmup"):
        api.crossval(data, "voter", **QUICK)


@pytest.mark.parametrize(
    ("name", "group"),
    [
        ("v1/fit-influence.nc", "sample_stats"),
        ("v2/fit-transition.nc", "sample_stats"),
        ("v2/fit-wordings.nc", "wordings/1/sample_stats"),
    ],
)
def test_a_stored_fit_that_failed_opens_but_forecasts_nothing(name, group, tmp_path):
    path = tmp_path / "fit.nc"
    files.save(diverged(name, group), path)
    assert table.read_fit(path).notices[0].code == "sampler-failed"
    assert len(api.table(path))
    uses = [
        lambda: api.simulate(path, agents=20),
        lambda: api.simulate("llama3.1", agents=20, mix={str(path): 0.5}),
        lambda: api.tipping(path, committed_opinion=0, agents=20),
        lambda: api.validate(path, STORED / "v2" / "dyads.nc"),
    ]
    for use in uses:
        with pytest.raises(InputError, match="sampler failed"):
            use()
