import jax
import numpy as np
import pytest

from doxasim.calibrate.law import Opening
from doxasim.laws.discussions.rounds import play
from doxasim.laws.discussions.starts import Discussions
from doxasim.laws.kernel import dynamics, training
from doxasim.scales.grid import Grid
from doxasim.scales.scale import DYAD_SCALE, Scale

GRID = Grid.fine(DYAD_SCALE)
ROUNDS = 2


def opening_of(opinion, stance):
    return Opening(np.float32(opinion), stance, topic=np.zeros(len(stance), int), framing=np.ones(len(stance), int))


def error_after_stray_openings():
    """Of a law fitted on 50 discussions of agents who never leave their stance, when round 0 is read 0.4 too low."""
    stance = np.tile(np.indices((5, 5)).reshape(2, -1).T, (2, 1))
    held = GRID.to_axis(DYAD_SCALE.values[stance])
    history = np.repeat(held[:, None], ROUNDS + 1, axis=1)
    usable = Discussions(GRID, ["tea"], opening_of(held, stance), history, 0 * history, np.isfinite(history[:, 1:]))
    members = training.ensemble(usable, members=2, seed=0)
    stray = opening_of(np.maximum(held - 0.4, -2), stance)
    runs = jax.vmap(lambda member: play(dynamics.Speaker(GRID), ROUNDS, member, jax.random.key(0), stray))(members)
    return np.abs(runs - history)[:, :, 1:].mean()


@pytest.mark.slow
def test_the_law_falls_back_on_the_stance_where_round_0_strays():
    assert error_after_stray_openings() < 0.1


@pytest.mark.slow
def test_a_law_trained_on_tidy_openings_follows_the_stray_opinion(monkeypatch):
    monkeypatch.setattr(training, "_JITTERED", 0)
    assert error_after_stray_openings() > 0.2


@pytest.mark.parametrize("scale", [DYAD_SCALE, Scale(10, low=1)])
def test_disturbed_openings_stay_on_the_scale_and_most_are_untouched(scale):
    grid, rng = Grid.fine(scale), np.random.default_rng(0)
    stance = rng.integers(scale.size, size=(200, 2))
    opening = opening_of(grid.to_axis(scale.values[stance]), stance)
    chosen = rng.integers(200, size=(10, 500))
    shown = training.disturbed(opening, chosen, grid, rng)
    assert np.abs(shown.opinion).max() <= 2
    assert set(shown.stance.ravel()) == set(range(scale.size))
    # Agents of one stance hold one opinion here, so only the jitter can move it.
    assert 0.8 < (shown.opinion == opening.opinion[chosen]).mean() < 0.9
