from functools import partial

import jax.numpy as jnp
import numpy as np
import pytest
import synthetic_games
from hypothesis import given
from hypothesis import strategies as st

from doxasim import InputError, api
from doxasim.calibrate.law import Draws
from doxasim.laws.memory import dynamics, features
from doxasim.laws.table import open_fit
from doxasim.records.answers import UNKNOWN
from doxasim.scales.scale import Scale


def truth(remembered):
    return np.array([synthetic_games.chances([pair for pair in one[::-1] if pair[0] >= 0]) for one in remembered])


@pytest.mark.slow
def test_the_posterior_holds_each_memorys_chances(game_fit):
    fit = open_fit(game_fit)
    remembered = dynamics.listed(fit)
    drawn = np.exp(dynamics.draw(fit, Draws(400, 0)).logits[..., 0])
    errors = (drawn.mean(axis=0) - truth(remembered)[:, 0]) / drawn.std(axis=0)
    assert drawn.std(axis=0).max() < 0.1
    assert 0.4 < np.sqrt(np.mean(errors**2)) < 1.5


@pytest.mark.slow
def test_memories_that_were_never_seen_borrow_from_the_others():
    fit = open_fit(api.calibrate(api.import_data(synthetic_games.tables(range(12), length=5), choices="a,b")))
    remembered = dynamics.listed(fit)
    new = ~np.isin(dynamics.number(remembered, 2), dynamics.number(fit.constants["memories"].values, 2))
    unseen, mean = remembered[new], np.exp(dynamics.draw(fit, Draws(100, 0)).logits[:, new, 0]).mean(axis=0)
    assert len(unseen) > 500
    assert np.abs(mean - truth(unseen)[:, 0]).mean() < 0.5 * np.abs(0.5 - truth(unseen)[:, 0]).mean()


@pytest.mark.slow
def test_many_ordered_opinions_and_a_long_memory_go_from_fit_to_report(tmp_path):
    law = partial(synthetic_games.chances, size=5, pull=2)
    data = api.import_data(synthetic_games.tables(range(5), 12, 12, 10, "12345", law=law), scale="1..5")
    fit = api.calibrate(data, holdout=0.4)
    validation = api.validate(fit, data, draws=50)
    assert validation.attrs["crps"] < validation.attrs["crps_no_change"]
    assert "After a success it keeps" in api.report([fit, validation], output=tmp_path / "page.html").read_text()


@pytest.mark.parametrize(("memory", "message"), [(None, "--set memory=5"), (11, "1 to 10"), ([2, 3], "--where")])
def test_a_memory_that_is_unknown_too_long_or_mixed_is_refused(memory, message):
    tables = synthetic_games.tables(range(2), agents=4, sweeps=1)
    tables["runs"] = tables["runs"].assign(memory=memory).dropna(axis=1)
    with pytest.raises(InputError, match=message):
        api.calibrate(api.import_data(tables, choices="a,b"))


@pytest.mark.slow
@given(st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), max_size=4))
def test_fitting_and_simulating_read_a_memory_alike(meetings):
    memory = np.array(meetings + [(UNKNOWN,) * 2] * (4 - len(meetings)), np.int8)
    scale = Scale.parse("1..4")
    np.testing.assert_array_equal(features.numbers(memory, scale), features.numbers(jnp.asarray(memory), scale))
    assert features.numbers(memory, scale).max() < len(features.are_main(scale, 4))
    assert dynamics.number(memory, 4) == dynamics.number(jnp.asarray(memory), 4)


def logits(params, view):
    return params["pull"] * (view.options == view.state)


@pytest.mark.slow
def test_a_users_own_law_is_fitted_to_games():
    def last_heard(memory):
        weights = np.exp(1.5 * (np.arange(2) == (memory[-1][1] if memory else -1)))
        return weights / weights.sum()

    data = api.import_data(synthetic_games.tables(range(6), law=last_heard), choices="a,b")
    law = api.AgentLaw(
        "echo", {"pull": "Normal(0, 2)"}, logits, lambda opinion: opinion, lambda view, _: view.others[0]
    )
    fit = api.calibrate(data, law, holdout=0.5, chains=2, warmup=100, draws=100)
    assert float(fit["posterior"]["pull"].mean()) == pytest.approx(1.5, abs=0.2)
    assert api.validate(fit, data, draws=100).attrs["coverage_90"] > 0.7
