import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from doxasim import InputError, api
from doxasim.calibrate import fits, scores
from doxasim.records import files
from doxasim.surrogate import kernel
from doxasim.surrogate.discussion import GRID, Opening, bin_of

pytestmark = pytest.mark.xdist_group("dyads")


@pytest.fixture(scope="module")
def jumpy_data(tmp_path_factory):
    """Synthetic agents that sit on whole numbers, jump rarely to their partner, and go back to their start."""
    rng = np.random.default_rng(0)
    opinion = [rng.integers(-2, 3, (3000, 2))]
    for _ in range(3):
        now, chance = opinion[-1], rng.random((3000, 2))
        opinion.append(
            np.where(
                now == opinion[0], np.where(chance < 0.15, now[:, ::-1], now), np.where(chance < 0.7, opinion[0], now)
            )
        )
    round_, index, role = np.indices(np.shape(opinion)).reshape(3, -1)
    table = {
        "discussion": index,
        "round": round_,
        "role": np.take(["initiator", "responder"], role),
        "opinion": np.ravel(opinion),
    }
    pd.DataFrame(table).to_csv(path := tmp_path_factory.mktemp("jumpy") / "dyads.csv", index=False)
    return api.import_data(path, topic="tea")


@pytest.fixture(scope="module")
def kernel_fit(jumpy_data):
    return api.calibrate(jumpy_data, "kernel", holdout=0.25, members=4)


def test_the_kernel_law_learns_to_sit_jump_and_return(kernel_fit, jumpy_data, tmp_path):
    result = api.validate(kernel_fit, jumpy_data, draws=100)
    # Replay draws from the very law that made the data, so no forecast can expect to beat it.
    assert result.attrs["score"] < 1.03 * result.attrs["replay"] < 0.9 * result.attrs["no_change"]
    assert 0.85 < result.attrs["coverage_90"] < 0.95
    assert fits.parameters(kernel_fit)["mean"]["stays[tea,plain]"] == pytest.approx(
        (jumpy_data["opinion"].diff("round") == 0).mean().item(), abs=0.03
    )
    html = api.report([kernel_fit, result], output=tmp_path / "report.html").read_text()
    assert "Randomised PIT" in html


def test_the_kernel_laws_sample_agrees_with_its_log_prob(kernel_fit):
    params = kernel.Params(*(kernel_fit["posterior"][name].values[0, 0] / 3 for name in kernel.Params._fields))

    def situation(rows):
        opening = Opening(
            np.tile([1.0, -1], (rows, 1)), np.tile([1, -1], (rows, 1)), np.zeros(rows, int), np.ones(rows)
        )
        return kernel.situation(opening, jnp.asarray(opening.opinion[:, None]), 1, 0)

    expected = np.exp(jax.jit(lambda: kernel.log_prob(params, situation(len(GRID)), GRID))(), dtype=float)
    drawn = jax.jit(lambda: bin_of(kernel.sample(params, jax.random.key(0), situation(20_000))))()
    assert stats.chisquare(np.bincount(drawn, minlength=len(GRID)), 20_000 * expected / expected.sum()).pvalue > 0.001


def test_the_influence_law_forecasts_its_own_data_with_honest_bands(influence_fit, dyad_data):
    result = api.validate(influence_fit, dyad_data, draws=100)
    assert result.attrs["score"] < result.attrs["no_change"] / 3
    assert 0.85 < result.attrs["coverage_90"] < 0.95
    assert (result["check_p"] > 0.01).all()


def test_the_verdict_names_what_a_wrong_law_gets_wrong(influence_fit, jumpy_data):
    result = api.validate(influence_fit, jumpy_data, draws=400)
    assert result.attrs["verdict"] == "fails"
    assert "spread too low" in result.attrs["reason"]


def test_few_discussions_or_an_unseen_topic_never_pass(kernel_fit, dyad_data):
    few = dyad_data.isel(discussion=slice(0, 40, 4))
    assert api.validate(kernel_fit, few, draws=20).attrs["verdict"] == "too little data"
    with pytest.raises(InputError, match=r"never saw the topic tax .* tea \(plain\)"):
        api.validate(kernel_fit, dyad_data)


def test_on_a_network_a_dyad_law_is_an_extrapolation_and_its_biases_can_be_switched_off(influence_fit):
    run = api.simulate(
        influence_fit, agents=300, homophily=0.5, sweeps=6, draws=8, topic="tea", without=["topic", "agreement"]
    )
    # The biases pull toward 0.88, and the camps start at 0.8 on average.
    assert (run["mean_opinion"] - run["difference"])[:, -1].mean() == pytest.approx(0.88, abs=0.15)
    assert run["shares"][:, -1].mean("draw").max() < run["baseline_shares"][:, -1].mean("draw").max()
    assert "extrapolation" in files.get(run, "notices")[0]


def test_crps_is_unbiased_for_a_small_ensemble():
    rng = np.random.default_rng(0)
    assert scores.crps(rng.normal(size=(3, 50_000)), rng.normal(size=50_000)).mean() == pytest.approx(
        np.pi**-0.5, abs=0.01
    )


def test_the_pit_of_a_right_forecast_is_uniform_despite_ties():
    rng = np.random.default_rng(0)
    real, *ensemble = rng.random((30, 5000)) < 0.1
    assert stats.kstest(scores.randomised_pit(np.array(ensemble), real, rng), "uniform").pvalue > 0.001


def test_the_no_change_baseline_matches_the_published_reference(published):
    data = api.import_data(published / "brockers2025/raw/dolphin_mixtral", where={"repeat": list(range(20, 25))})
    fit = api.load("dolphin-mixtral")
    fit["training"] = fit["training"].to_dataset().isel(discussion=slice(0))
    assert api.validate(fit, data, draws=20).attrs["no_change"] == pytest.approx(0.694, abs=0.001)
