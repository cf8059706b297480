import numpy as np
import plain_runs
import pytest

from doxasim import InputError, api
from doxasim.calibrate.law import Draws
from doxasim.laws import table
from doxasim.laws.transition import jumps
from doxasim.records import files
from doxasim.records.experiments import Experiment

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("jumps")]
QUICK = {"chains": 2, "warmup": 100, "draws": 100}


def imported(folder, rows, **options):
    rows.to_csv(folder / "runs.csv", index=False)
    return api.import_data(folder / "runs.csv", **options)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    rows = plain_runs.table(plain_runs.meet_halfway, [0, 6, 6, 3] * 20, 5, 16)
    return imported(tmp_path_factory.mktemp("jumps"), rows)


@pytest.fixture(scope="module")
def fit(data):
    return api.calibrate(data, holdout=0.4, **QUICK)


def test_jumps_and_an_opponent_who_follows_are_learnt(fit):
    assert "jump-form" in [notice.code for notice in files.notices_of(fit)]
    discussant, opponent = (np.exp(one).mean(axis=0) for one in jumps.landings(table.open_fit(fit), Draws(200, 0)))
    np.testing.assert_allclose(discussant[0, 0, 6], [0.6, 0, 0, 0.4, 0, 0, 0], atol=0.06)
    after_a_move, after_none = opponent[[0, 2], 6, 0]
    np.testing.assert_allclose(after_a_move[[3, 6]], [0.5, 0.5], atol=0.1)
    assert after_none[6] > 0.97


def test_the_jump_form_forecasts_runs_that_it_never_saw(fit, data):
    checked = api.validate(fit, data)
    assert checked.attrs["crps"] < min(1.2 * checked.attrs["crps_plain_replay"], checked.attrs["crps_no_change"] / 3)
    assert checked.attrs["coverage_90"] > 0.75


def test_a_jumping_fit_takes_every_what_if(fit):
    society = {"agents": 200, "minority": 0.5, "homophily": 0.5, "sweeps": 8, "draws": 40}
    # Rounding the middle down makes this law drift down.
    symmetric = api.simulate(fit, symmetric=True, **society).isel(sweep=-1)
    assert symmetric["mean_opinion"].mean() == pytest.approx(3, abs=0.15)
    assert symmetric["difference"].mean() > 0.2
    assert api.simulate(fit, mix={"llama3.1": 0.5}, **society)["difference"][:, -1].mean() > 0.2
    assert api.simulate(fit, committed=0.2, committed_opinion=6, **society)["shares"].sel(opinion=6).min() >= 0.2


def test_on_a_long_scale_cells_that_never_met_follow_those_like_them(tmp_path):
    def halfway_alone(own, other, rng):
        return plain_runs.meet_halfway(own, other, rng)[0], other

    rows = plain_runs.table(halfway_alone, range(0, 21), 3, 30).query(
        "not (discussant_opinion == 2 and opponent_opinion == 18)"
    )
    fit = table.open_fit(api.calibrate(imported(tmp_path, rows, scale="0..20"), **QUICK))
    drawn = np.exp(jumps.landings(fit, Draws(100, 0))[0][:, 0])
    # No agent ever moved on meeting an equal, and no draw may think that it leaps away.
    assert drawn[:, 20, 20, 20].min() > 0.5
    chances = drawn.mean(axis=0)[2, 18]
    assert chances[2] == pytest.approx(0.6, abs=0.2)
    assert chances[9:12].sum() > 0.8 * (1 - chances[2])


@pytest.mark.parametrize(
    ("rule", "options", "why"),
    [
        (plain_runs.step_toward, {}, ""),
        (plain_runs.adopt, {"choices": "0,1,2,3"}, ""),
        (plain_runs.adopt, {}, "more than one step"),
        (lambda own, other, rng: (rng.integers(4), other), {"choices": "0,1,2,3"}, "neither held"),
        (lambda own, other, rng: (own + np.sign(other - own), other + np.sign(own - other)), {}, "without a reject"),
    ],
)
def test_the_data_decide_on_the_form(tmp_path, rule, options, why):
    reason = jumps.reason(
        Experiment.load(imported(tmp_path, plain_runs.table(rule, [0, 1, 2, 3] * 3, 2, 1), **options))
    )
    assert why in reason
    assert bool(reason) == bool(why)


def test_rare_moves_between_equals_are_forecast_and_a_single_slip_is_not(tmp_path):
    def restless(own, other, rng):
        if own == other:
            return min(own + (rng.random() < 0.04), 3), other
        return own + np.sign(other - own) * (rng.random() < 0.9), other

    # These moves are under 2% of all moves, and yet they are all that ever ends a consensus.
    data = imported(tmp_path, plain_runs.table(restless, [0, 1, 2, 3] * 25, 1, 100), scale="0..3")
    run = api.simulate(api.calibrate(data, **QUICK), agents=500, start=[1, 0, 0, 0], sweeps=1, draws=50)
    assert run["mean_opinion"][:, -1].mean() == pytest.approx(0.04, abs=0.025)

    rows = plain_runs.table(plain_runs.step_toward, [0, 1] * 50, 1, 40)
    rows.loc[rows.query("discussant_opinion == 0 and opponent_opinion == 0").index[0], "discussant_after"] = 1
    assert not jumps.reason(Experiment.load(imported(tmp_path, rows)))


def test_a_law_of_single_steps_refuses_jumps(data):
    law = api.Law("steps", {"openness": "Beta(2, 2)"}, lambda params, *_: {"accept": params["openness"]})
    with pytest.raises(InputError, match="law steps moves an agent by one step, but agents in these data jump"):
        api.calibrate(data, law)
