import contextlib
import functools

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from doxasim import InputError, api, progress
from doxasim.laws.own import definition
from doxasim.surrogate import checkpoints

pytestmark = [pytest.mark.xdist_group("own laws"), pytest.mark.slow]
QUICK = {"chains": 2, "warmup": 100, "draws": 100}
TRUTH = {"heard": 1.2, "previous": 0.8}
PANEL = api.Protocol("panel", ["chair", "first", "second"], movers=["first", "second"])
START = np.repeat([-1, 0, 1, 2], [7, 1, 1, 3])
SWEEPS = 3


def logits(params, view):
    """An agent is drawn to a running mean of what chairs have said, and to where the other listener now stands."""
    heard, previous = abs(view.options - view.state["heard"]), abs(view.options - view.others_now[1])
    return -params["heard"] * heard - params["previous"] * previous


def listening(logits=logits):
    return api.AgentLaw(
        "listening",
        dict.fromkeys(TRUTH, "Normal(0, 2)"),
        logits,
        start=lambda opinion: {"heard": opinion},
        remember=lambda view, after: {"heard": 0.6 * view.state["heard"] + 0.4 * view.others[0]},
    )


def plain_run(rng, memory=0.6):
    """The same law in plain Python: its rows, and the opinions at the end."""
    opinions, heard, options, rows = START.copy(), START.astype(float), np.arange(-1, 3), []
    for sweep in range(SWEEPS):
        for chair in rng.permutation(len(START)):
            listeners = rng.choice(np.delete(np.arange(len(START)), chair), 2, replace=False)
            row = {"sweep": sweep, "chair": chair, "chair_opinion": opinions[chair]}
            for role, agent, other in zip(PANEL.movers, listeners, listeners[::-1], strict=True):
                row |= {role: agent, f"{role}_opinion": opinions[agent]}
                weights = np.exp(-1.2 * abs(options - heard[agent]) - 0.8 * abs(options - opinions[other]))
                row[f"{role}_after"] = opinions[agent] = rng.choice(options, p=weights / weights.sum())
                heard[agent] = memory * heard[agent] + (1 - memory) * opinions[chair]
            rows.append(row)
    return pd.DataFrame(rows), opinions


@functools.cache
def plain_ends(memory):
    rng = np.random.default_rng(1)
    return np.array([np.bincount(plain_run(rng, memory)[1] + 1, minlength=4) / len(START) for _ in range(500)])


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    return pd.concat(plain_run(rng)[0].assign(run=run) for run in range(60))


def imported(folder, rows):
    rows.to_csv(folder / "runs.csv", index=False)
    return api.import_data(folder / "runs.csv", scale="-1..2", protocol=PANEL)


@pytest.fixture(scope="module")
def data(rows, tmp_path_factory):
    return imported(tmp_path_factory.mktemp("panel"), rows)


@pytest.fixture(scope="module")
def fit(data):
    return api.calibrate(data, listening(), **QUICK)


def test_a_changing_state_and_the_order_of_decisions_are_followed_in_the_fit(fit):
    for name, value in TRUTH.items():
        draws = fit["posterior"][name]
        assert float(draws.mean()) == pytest.approx(value, abs=3 * float(draws.std()))
        assert draws.std() < 0.06


@pytest.mark.parametrize("engine", ["cpu", "jax"])
def test_the_engine_matches_plain_python_and_notices_another_memory(fit, engine):
    run = api.simulate(fit, agents=len(START), start=np.bincount(START + 1), sweeps=SWEEPS, draws=1000, engine=engine)
    ends = run["shares"].values[:, -1]
    assert stats.ttest_ind(ends, plain_ends(0.6), equal_var=False).pvalue.min() > 1e-3
    assert stats.ttest_ind(ends, plain_ends(1.0), equal_var=False).pvalue.min() < 1e-6


def test_a_stopped_run_resumes_with_its_agents_states(fit, tmp_path, monkeypatch):
    options = {"agents": 60, "homophily": 0.5, "sweeps": 6, "draws": 1, "history": False}
    whole, done = api.simulate(fit, **options), []
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr("doxasim.surrogate.general.running._MEETINGS_PER_STEP", 1)

    def advance(sweeps):
        done.append(sweeps)
        if len(done) == 4:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress, "task", lambda *_: contextlib.nullcontext(advance))
    with pytest.raises(KeyboardInterrupt):
        api.simulate(fit, checkpoint=tmp_path, **options)
    assert api.simulate(fit, checkpoint=tmp_path, **options).equals(whole)
    assert done[4] == 3


def test_a_stored_fit_runs_only_with_the_law_that_was_fitted(fit, tmp_path, monkeypatch):
    fit.to_netcdf(path := tmp_path / "fit.nc")
    options = {"agents": 12, "sweeps": 2, "draws": 2}
    expected = api.simulate(fit, **options)
    assert "def logits(params, view):" in fit.attrs["law_source"]
    monkeypatch.delitem(definition.DEFINED, "listening")
    assert "listening" in api.report(path, output=tmp_path / "report.html").read_text()
    with pytest.raises(InputError, match=r"own law listening\. Stored code is never run"):
        api.simulate(path, **options)
    listening(lambda params, view: 2 * logits(params, view))
    with pytest.raises(InputError, match="behaves differently"):
        api.simulate(path, **options)
    listening()
    assert api.simulate(path, **options).equals(expected)
    listening(lambda params, view: 2 * logits(params, view))
    with pytest.raises(InputError, match="behaves differently"):
        api.simulate(path, **options)
    listening()


def test_a_law_of_your_own_runs_in_discussions(dyad_data):
    def drawn_to_partner(params, view):
        aim = view.own + params["pull"] * (view.others[0] - view.own) + params["bias"] * (params["end"] - view.own)
        return -abs(view.options - aim) / params["noise"]

    priors = {"pull": "Normal(0, 1)", "bias": "Beta(2, 2)", "end": "Normal(0, 1)", "noise": "LogNormal(-1, 1)"}
    data = dyad_data.isel(discussion=slice(0, None, 4))
    fit = api.calibrate(data, api.AgentLaw("pulled", priors, drawn_to_partner), holdout=0.3, **QUICK)
    checked = api.validate(fit, data, draws=40)
    assert checked.attrs["crps"] < checked.attrs["crps_no_change"] / 2
    run = api.simulate(fit, agents=100, sweeps=5, draws=4)
    assert run["mean_opinion"][:, -1].mean() == pytest.approx(0.88, abs=0.25)


def test_a_law_under_a_protocol_that_it_does_not_suit_is_refused_with_both(data, fit, debate_data):
    with pytest.raises(InputError, match=r"transition law needs .* does not suit the panel protocol"):
        api.calibrate(data, "transition")
    with pytest.raises(InputError, match="for the panel protocol, not the mutual protocol"):
        api.calibrate(debate_data, api.AgentLaw("other", {"a": "Normal(0, 1)"}, logits, protocol=PANEL))
    with pytest.raises(InputError, match="of the panel protocol, and not those of the stubborn"):
        api.simulate(fit, agents=10, protocol="stubborn")
    with pytest.raises(InputError, match="synchronous order does not suit the panel protocol"):
        api.simulate(fit, agents=10, order="synchronous")


@pytest.mark.parametrize(
    ("logits", "cause"),
    [
        (lambda params, view: view.heard[0][0], "`view.others` has 2 entries"),
        (lambda params, view: params["a"], "one number for each of the 4"),
        (lambda params, view: jnp.where(view.options == view.own, params["a"], -jnp.inf), "rules out a move"),
    ],
)
def test_a_law_that_cannot_be_fitted_is_told_why(data, logits, cause):
    with pytest.raises(InputError, match=cause):
        api.calibrate(data, api.AgentLaw("wrong", {"a": "Normal(0, 1)"}, logits))


def test_a_table_must_have_the_columns_that_its_protocol_and_law_need(rows, tmp_path):
    with pytest.raises(InputError, match="lacks the column second_after"):
        imported(tmp_path, rows.drop(columns="second_after"))
    with pytest.raises(InputError, match="name the agents of every meeting, in the columns chair, first, second"):
        api.calibrate(imported(tmp_path, rows.drop(columns="chair")), listening())
    with pytest.raises(InputError, match="order in which they happened"):
        api.calibrate(imported(tmp_path, rows.sort_values(["run", "sweep", "chair"])), listening())
