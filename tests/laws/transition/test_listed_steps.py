"""The tuned density and its sampler, beside NumPyro's model and known distributions."""

import jax
import numba
import numpy as np
import pytest
import synthetic
from scipy import stats

from doxasim import api
from doxasim.calibrate import compiled_nuts, density, nuts, priors
from doxasim.laws.transition import evidence, listed_steps, model
from doxasim.records import run_datasets
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Mixed, Scenario

TEXTS = model.DEFAULT_PRIORS | {"reject_mean": "Normal(-1, 0.5)"}


def by_name(position, pairs):
    top, raws = np.split(position, [len(listed_steps.POOLING)])
    raw_names = [f"{name}_raw" for name in (*listed_steps.RATES, "spread")]
    return dict(zip([*listed_steps.POOLING, *raw_names], [*top, *raws.reshape(-1, pairs)], strict=True))


@pytest.mark.parametrize(("runs", "mutual", "share"), [(10, True, 0.7), (1, False, 1)])
def test_the_density_its_gradient_and_the_rates_are_the_models(debate_data, runs, mutual, share):
    seen = evidence.gather(run_datasets.debates_in(debate_data)[:runs], mutual)
    # Under frozen chance, counts need not be whole.
    seen = seen._replace(accepts=seen.accepts._replace(accepted=share * seen.accepts.accepted))
    if not mutual:
        stays = seen.listings.possible[:, :3].any(axis=1)
        seen = seen._replace(listings=evidence.Listings(*(field[stays] for field in seen.listings)))
    assert listed_steps.suits(seen, TEXTS)
    tuned, constants = numba.njit(lambda f, *arguments: f(*arguments)), listed_steps.constants(seen, TEXTS)
    first, second = np.random.default_rng(0).normal(0, 0.7, (2, len(listed_steps.POOLING) + 5 * seen.pairs.size))
    with jax.enable_x64():
        plain = density.Density(model.model, seen, {name: priors.parse(text) for name, text in TEXTS.items()})
        names, differences = sorted(plain._unravel(plain.centre)), []

        def used(vector):
            return np.hstack([by_name(vector, seen.pairs.size)[name] for name in names])

        # What the data lack moves only its own prior, so it is kept the same.
        second = np.where(np.isin(second, used(second)), second, first)
        value_and_grad = jax.jit(jax.value_and_grad(plain))
        for position in first, second:
            gradient, (expected, slope) = np.empty_like(position), value_and_grad(used(position))
            differences.append(tuned(listed_steps.compiled(), position, gradient, constants) - float(expected))
            np.testing.assert_allclose(used(gradient), slope, rtol=1e-5, atol=1e-5)
        assert differences[0] == pytest.approx(differences[1], abs=1e-4)
        expected = plain.values(used(first)[None, None])
    for name, values in listed_steps.values(seen, first[None, None]).items():
        np.testing.assert_allclose(values, expected[name])


def test_another_family_of_prior_takes_the_general_path(debate_data):
    seen = evidence.gather(run_datasets.debates_in(debate_data), mutual=True)
    assert not listed_steps.suits(seen, TEXTS | {"accept_scale": "Exponential(1)"})


def test_the_sampler_draws_from_its_density_and_another_is_noticed():
    @numba.cfunc(compiled_nuts.SIGNATURE)
    def log_gammas(position, gradient, shapes):
        gradient[:] = shapes[0] - np.exp(position)
        return (shapes[0] * position - np.exp(position)).sum()

    shapes = np.array([[1.0, 3.0, 200.0]])
    sampler = compiled_nuts.Sampler(log_gammas, shapes, 0.85)
    chains = nuts.run(sampler, np.zeros((4, 3)), np.ones(3), nuts.Effort(draws=8000), seed=0)
    for shape, draws in zip(shapes[0], np.exp(chains.positions[:, ::4]).reshape(-1, 3).T, strict=True):
        assert stats.kstest(draws, stats.gamma(shape).cdf).pvalue > 0.01
        assert stats.kstest(draws, stats.gamma(1.1 * shape).cdf).pvalue < 1e-4
    assert chains.stats["diverging"].mean() < 1e-3


def test_logits_are_centred_only_where_the_pairs_differ():
    """With one rate for all pairs, centred logits make a funnel in which the sampler diverges."""
    society = Scenario(Mixed(100), scale=Scale(7), shares=(1,) * 7)
    uneven = np.random.default_rng(0).uniform(0.05, 0.9, (7, 7))
    centred = []
    for law in synthetic.law(reject=0), synthetic.law(uneven, uneven, reject=0):
        data = api.import_data(synthetic.runs(law, society, 5, range(8)))
        centred.append(model.centred_rates(evidence.gather(run_datasets.debates_in(data), mutual=True)))
    assert centred[0][:2].mean() < 0.15
    assert centred[1][0].mean() > 0.6
