import json

import jax.numpy as jnp
import numpy as np
import pytest
import synthetic

from doxasim import api
from doxasim.calibrate import whole_runs
from doxasim.netgen import RandomNetwork
from doxasim.records import files
from doxasim.society.scenario import Scenario

pytestmark = pytest.mark.slow
QUICK = {"chains": 2, "warmup": 100, "draws": 100}


@pytest.fixture(autouse=True)
def few_members(monkeypatch):
    monkeypatch.setattr(whole_runs, "MEMBERS", 400)


def toward_counts(law, homophilies, sweeps, folder):
    """Frozen synthetic runs in the published form."""
    entries = {}
    for seed, homophily in enumerate(homophilies):
        minority, reverse = (0.1, 0.3)[seed % 2], seed % 4 < 2
        scenario = Scenario(RandomNetwork(100, 3, minority, homophily), reverse)
        played = synthetic.debates(law, scenario, sweeps, seed, frozen=True)
        toward = played["discussant_step"] * (played["opponent_opinion"] - played["discussant_opinion"]) > 0
        cells = toward.groupby([played["discussant_opinion"], played["opponent_opinion"]]).agg(["sum", "size"])
        prefix = "reverse_" * reverse + "opinion_distr_" * (np.ndim(law.accept) > 2)
        entries[f"run{seed}"] = {
            "params": {
                "prefix": prefix,
                "scenario": "s",
                "model": "m",
                "run_id": seed,
                "min": minority,
                "h": homophily,
            },
            "probabilities": {f"({i}, {j})": {"toward": k, "total": n} for (i, j), k, n in cells.itertuples()},
        }
    (folder / "counts.json").write_text(json.dumps(entries))
    return api.import_data(folder / "counts.json")


def test_unlisted_steps_and_neighbourhoods_are_inferred_from_toward_counts(tmp_path):
    law = synthetic.law(0.25, 0.25, reject=0.45, opponent_accept=0.8, opponent_reject=0.05)
    law = law._replace(accept=law.accept + np.array([0.25, -0.15, 0])[:, None, None])
    fit = api.calibrate(toward_counts(law, [0, 0.9] * 2 + [0.9, 0] * 2, 30, tmp_path), **QUICK)
    mean = fit["posterior"].to_dataset().mean(("chain", "draw", "pair"))
    np.testing.assert_allclose(mean["accept"], [0.5, 0.1, 0.25], atol=0.12)
    assert mean["opponent_accept"] > 0.5, "the prior's mean is 0.25, and the truth 0.8"
    assert fit.attrs["chance"] == "frozen"
    assert "accept_aligned" in files.get(fit, "inferred")


def rates(params, discussant, opponent):
    return {"accept": jnp.where(opponent > discussant, params["up"], params["down"])}


def logits(params, view):
    step = jnp.sign(view.others[0] - view.own) * (view.role == "discussant")
    accept = jnp.where(step > 0, params["up"], params["down"])
    return jnp.log(accept * (view.options == view.own + step) + (1 - accept) * (view.options == view.own) + 1e-9)


@pytest.mark.parametrize(("kind", "function"), [(api.Law, rates), (api.AgentLaw, logits)], ids=["Law", "AgentLaw"])
def test_a_users_law_is_fitted_to_toward_counts(kind, function, tmp_path):
    data = toward_counts(synthetic.law(0.5, 0.2, reject=0.0), [0.2, 0.5, 0.5], 8, tmp_path)
    fit = api.calibrate(data, kind("drift", {"up": "Beta(1, 1)", "down": "Beta(1, 1)"}, function), **QUICK)
    assert [float(fit["posterior"][name].mean()) for name in ("up", "down")] == pytest.approx([0.5, 0.2], abs=0.07)
    assert api.simulate(fit, agents=20, sweeps=1, draws=2).attrs["chance"] == "frozen"


@pytest.mark.parametrize(("named", "law"), [(True, api.Law), (True, api.AgentLaw), (False, api.Law)])
def test_a_repeated_debate_is_no_new_evidence(named, law, tmp_path):
    scenario = Scenario(RandomNetwork(100, 1, 0.4, 0.3))
    table = synthetic.runs(synthetic.law(0.5, 0.4, reject=0.0), scenario, 15, range(4), frozen=True, named=named)
    upward = table.query("opponent_opinion > discussant_opinion")
    assert upward["discussant_step"].mean() < 0.35, "stuck agents pull the pooled rate down"
    table.assign(chance="frozen", homophily=0.3, minority=0.4, links=1).to_csv(tmp_path / "runs.csv", index=False)
    own = law("drift", {"up": "Beta(1, 1)", "down": "Beta(1, 1)"}, rates if law is api.Law else logits)
    fit = api.calibrate(api.import_data(tmp_path / "runs.csv"), own, **QUICK)
    assert float(fit["posterior"]["up"].mean()) == pytest.approx(0.5, abs=0.06)
    assert ("unnamed-repeats" in dict(files.notices_of(fit))) != named
