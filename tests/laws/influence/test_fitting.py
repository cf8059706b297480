import jax
import jax.numpy as jnp
import numpy as np
import pytest
import synthetic
from jax.flatten_util import ravel_pytree
from scipy import stats

from doxasim import InputError, api
from doxasim.calibrate import fit_files
from doxasim.calibrate.law import Opening
from doxasim.laws.discussions.rounds import Turns
from doxasim.laws.influence import dynamics, model
from doxasim.laws.influence.chart import Chart
from doxasim.laws.table import open_fit
from doxasim.records import files
from doxasim.scales.grid import Grid
from doxasim.scales.scale import DYAD_SCALE

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("dyads")]
TRUTH = synthetic.INFLUENCE
SPEAKER = dynamics.Speaker(Grid.fine(DYAD_SCALE), ("tea", "tax"), by_level=False)
QUICK = {"chains": 2, "warmup": 100, "draws": 200}


def test_known_parameters_are_recovered(influence_fit):
    pull = TRUTH["beta_topic"] + TRUTH["beta_agree"]
    expected = {name: TRUTH[name] for name in ("alpha", "tau", "beta_anchor", "sigma_0", "gamma", "epsilon")}
    expected |= {"total_pull": pull, "attractor[tax,negated]": (0.15 * 0.8 + 0.1 * 0.7) / pull}
    draws = fit_files.scalars(influence_fit["posterior"].to_dataset())
    for name, value in expected.items():
        assert draws[name].mean() == pytest.approx(value, abs=3.5 * draws[name].std()), name
        assert draws[name].std() < 0.25 * value, name
    assert open_fit(influence_fit).parameters["r_hat"].max() < 1.02


def test_the_split_that_data_cannot_fix_is_wide_and_said_to_be(influence_fit):
    posterior = influence_fit["posterior"]
    assert posterior["beta_topic"].std() > 5 * posterior["total_pull"].std()
    notice = files.notices_of(influence_fit)[0]
    assert notice.code == "not-identified"
    assert "rests on the bounds of b" in notice.text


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
    notice = files.notices_of(fit)[0]
    assert notice.code == "not-identified"
    assert "cannot tell the topic bias from the agreement bias" in notice.text
    assert open_fit(fit).parameters["mean"]["attractor[tea,-2,plain]"] == pytest.approx(0.88, abs=0.15)


def test_the_straight_chart_inverts_and_has_the_right_jacobian():
    with jax.enable_x64():
        chart = Chart(model.shaped_priors(model.DEFAULT_PRIORS, model.VARIANTS["full"], SPEAKER), True, True)
        flat, unravel = ravel_pytree(chart.point(jax.tree.map(jnp.asarray, TRUTH)))
        values, log_jacobian = chart.values(unravel(flat))
        jacobian = jax.jit(jax.jacfwd(lambda x: ravel_pytree(chart.values(unravel(x))[0])[0]))(flat)
        np.testing.assert_allclose(ravel_pytree(values)[0], ravel_pytree(TRUTH)[0])
        assert float(log_jacobian) == pytest.approx(np.linalg.slogdet(jacobian)[1])


def test_sample_agrees_with_log_prob():
    row = dynamics.Situation(0.5, -1.0, 0.8, 2.0, -1.0, 1.0, np.array([1.0, 0]), np.array([-1.0, 0]))
    now, params = jax.tree.map(lambda x: np.repeat(np.asarray(x)[..., None], 4000, -1), row), dynamics.Params(**TRUTH)
    grid = np.linspace(-2, 2, 4000)
    cdf = np.cumsum(np.exp(dynamics.log_prob(params, now, grid))) * (grid[1] - grid[0])
    history, first = np.tile([[-1.0, 0], [-1, 0.5]], (4000, 1, 1)), np.zeros(4000, int)
    turns = Turns(Opening(history[:, 0], None, topic=first, framing=first - 1), history, round=2, role=1)
    drawn = SPEAKER((params, jnp.full((SPEAKER.grid.size, 1), 0.8)), jax.random.key(0), turns)
    assert stats.kstest(drawn, lambda x: np.interp(x, grid, cdf)).pvalue > 0.001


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
    with pytest.raises(InputError, match=r"does not suit the mutual protocol\. Take one of transition, .*voter"):
        api.calibrate(debate_data, "influence")
    with pytest.raises(InputError, match="Take one of kernel, influence"):
        api.calibrate(dyad_data, "transition")
    with pytest.raises(InputError, match="is of the dyad protocol, but these data are"):
        api.validate(influence_fit, debate_data)
    with pytest.raises(InputError, match="Did you mean 'no-decay'"):
        api.compare(dyad_data, variants=["nodecay"])
