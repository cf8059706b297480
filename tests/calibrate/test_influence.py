import jax
import jax.numpy as jnp
import numpy as np
import pytest
import synthetic
from arviz_stats.base import array_stats
from jax.flatten_util import ravel_pytree
from scipy import special, stats

from doxasim import InputError, api
from doxasim.calibrate import fits, influence_model, priors, psis
from doxasim.calibrate.influence_chart import Chart
from doxasim.records import files
from doxasim.surrogate import influence

pytestmark = pytest.mark.xdist_group("dyads")
TRUTH = synthetic.INFLUENCE
QUICK = {"chains": 2, "warmup": 100, "draws": 200}


def test_known_parameters_are_recovered(influence_fit):
    pull = TRUTH["beta_topic"] + TRUTH["beta_agree"]
    expected = {name: TRUTH[name] for name in ("alpha", "tau", "beta_anchor", "sigma_0", "gamma", "epsilon")}
    expected |= {"total_pull": pull, "attractor[tax,negated]": (0.15 * 0.8 + 0.1 * 0.7) / pull}
    draws = fits.scalars(influence_fit["posterior"].to_dataset())
    for name, value in expected.items():
        assert draws[name].mean() == pytest.approx(value, abs=3.5 * draws[name].std()), name
        assert draws[name].std() < 0.25 * value, name
    assert fits.parameters(influence_fit)["r_hat"].max() < 1.02


def test_the_split_that_data_cannot_fix_is_wide_and_said_to_be(influence_fit):
    posterior = influence_fit["posterior"]
    assert posterior["beta_topic"].std() > 5 * posterior["total_pull"].std()
    assert "rests on the bounds of b" in files.get(influence_fit, "notices")[0]


def test_effect_sizes_follow_their_definitions(influence_fit):
    dyad_data = influence_fit["training"]
    opinion, posterior = dyad_data["opinion"].values, influence_fit["posterior"]
    anchoring = (opinion[:, :1, :1] - opinion[:, :-1]) * [0, 1]
    expected = posterior["beta_anchor"] * anchoring.std() / np.diff(opinion, axis=1).std()
    np.testing.assert_allclose(posterior["effect"].sel(term="anchoring"), expected, rtol=1e-3)
    entropy = dyad_data["entropy"].values[:, :-1] * (np.arange(4) > 0)[:, None]
    for name, scale in ("noise_effect", entropy.std()), ("mean_scaled_noise_effect", entropy.mean()):
        np.testing.assert_allclose(posterior[name].sel(noise="epsilon"), posterior["epsilon"] * scale, rtol=1e-3)


def test_one_topic_in_one_framing_fits_by_level_and_says_what_it_cannot_tell(dyad_data):
    fit = api.calibrate(dyad_data, where={"topic": "tea", "framing": "plain"}, by_level=True, **QUICK)
    assert "cannot tell the topic bias from the agreement bias" in files.get(fit, "notices")[0]
    assert fits.parameters(fit)["mean"]["attractor[tea,-2,plain]"] == pytest.approx(0.88, abs=0.15)


def test_the_straight_chart_inverts_and_has_the_right_jacobian():
    parsed = {name: priors.parse(text) for name, text in influence_model.DEFAULT_PRIORS.items()}
    layout = influence_model.Layout(["tea", "tax"], by_level=False)
    with jax.enable_x64():
        chart = Chart(influence_model.shaped_priors(parsed, influence_model.VARIANTS["full"], layout), True, True)
        flat, unravel = ravel_pytree(chart.point(jax.tree.map(jnp.asarray, TRUTH)))
        values, log_jacobian = chart.values(unravel(flat))
        jacobian = jax.jit(jax.jacfwd(lambda x: ravel_pytree(chart.values(unravel(x))[0])[0]))(flat)
        np.testing.assert_allclose(ravel_pytree(values)[0], ravel_pytree(TRUTH)[0])
        assert float(log_jacobian) == pytest.approx(np.linalg.slogdet(jacobian)[1])


def test_sample_agrees_with_log_prob():
    row = influence.Situation(0.5, -1.0, 0.8, 2.0, -1.0, 1.0, np.array([1.0, 0]), np.array([-1.0, 0]))
    now, params = jax.tree.map(lambda x: np.repeat(np.asarray(x)[..., None], 4000, -1), row), influence.Params(**TRUTH)
    grid = np.linspace(-2, 2, 4000)
    cdf = np.cumsum(np.exp(influence.log_prob(params, now, grid))) * (grid[1] - grid[0])
    drawn = influence.sample(params, jax.random.key(0), now)
    assert stats.kstest(drawn, lambda x: np.interp(x, grid, cdf)).pvalue > 0.001


def test_psis_loo_matches_exact_leave_one_out_for_a_normal_mean():
    rng = np.random.default_rng(0)
    data = rng.normal(size=20)
    log_likelihood = stats.norm.logpdf(data[:, None], rng.normal(data.mean(), 20**-0.5, 4000))
    exact = stats.norm.logpdf(data, (data.sum() - data) / 19, np.sqrt(1 + 1 / 19))
    np.testing.assert_allclose(psis.leave_one_out(log_likelihood)[0], exact, atol=0.03)


def test_psis_matches_arviz_on_light_and_heavy_tails():
    log_likelihood = np.random.default_rng(0).normal(size=(4, 1000)) ** 2 * -np.array([[0.001], [0.1], [0.4], [1]])
    log_weights, k = array_stats.psislw(log_likelihood, axis=-1)
    expected = special.logsumexp(special.log_softmax(log_weights, axis=1) + log_likelihood, axis=1)
    np.testing.assert_allclose(psis.leave_one_out(log_likelihood), [expected, k], atol=0.02)


def test_compare_misses_a_real_term_and_not_an_idle_one(dyad_data, tmp_path):
    result = api.compare(dyad_data, variants=["no-anchoring", "bounded-confidence"], **QUICK)
    z = (result["difference"] / result["difference_se"]).sel(variant="no-anchoring")
    assert (z < -4).all()
    assert abs(result["difference"].sel(variant="bounded-confidence")).max() < 5
    assert result["variant"].values[-1] == "no-anchoring"
    assert "no-anchoring worst" in api.report([result], output=tmp_path / "report.html").read_text()


def test_fits_are_reported_side_by_side_with_their_data(influence_fit, tmp_path):
    html = api.report({"one": influence_fit, "<two>": influence_fit}, output=tmp_path / "report.html").read_text()
    for title in "Fit: one, &lt;two&gt;", "Posteriors over priors", "Traces: one", "Entropy and the next shift":
        assert title in html
    assert html.count("<h3>Where discussions flow") == 1


def test_the_wrong_kind_of_data_or_fit_is_refused_with_what_would_work(debate_data, dyad_data, influence_fit):
    with pytest.raises(InputError, match=r"these data are debates\. They need the transition law"):
        api.calibrate(debate_data, "influence")
    with pytest.raises(InputError, match="They need the influence"):
        api.calibrate(dyad_data, "transition")
    with pytest.raises(InputError, match="are debates"):
        api.validate(influence_fit, debate_data)
    with pytest.raises(InputError, match="Did you mean 'no-decay'"):
        api.compare(dyad_data, variants=["nodecay"])
