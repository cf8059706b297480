import numpy as np

from doxasim.calibrate import ensemble_kalman


def test_it_finds_the_exact_posterior_of_a_noisy_linear_simulation():
    rng = np.random.default_rng(0)
    slopes, noise = rng.normal(0, 0.1, (3, 8)), 0.1
    real = np.array([1, -1, 0.5]) @ slopes + rng.normal(0, noise, 8)

    def simulate(members):
        return (members @ slopes + rng.normal(0, noise, (len(members), 8))).reshape(-1, 4, 2)

    members = ensemble_kalman.condition(rng.normal(size=(4000, 3)), simulate, real.reshape(4, 2))
    variance = noise**2 + ensemble_kalman.MISMATCH**2
    covariance = np.linalg.inv(np.eye(3) + slopes @ slopes.T / variance)
    np.testing.assert_allclose(members.mean(axis=0), covariance @ slopes @ real / variance, atol=0.08)
    np.testing.assert_allclose(members.std(axis=0), np.sqrt(np.diag(covariance)), rtol=0.12)
