"""The test of conditions, the hold-outs, changes of ties and whole-run inference, each against a known truth."""

from dataclasses import replace
from types import SimpleNamespace

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

from doxasim import api, protocols
from doxasim.calibrate import condition_effects, fit_files, splits, tie_changes, whole_runs, workflow
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.splits import Split
from doxasim.laws import table
from doxasim.laws.transition import evidence
from doxasim.records import ties
from doxasim.records.answers import Answers, Probes, Tallies
from doxasim.records.experiments import Experiment, Roster, Run
from doxasim.scales.scale import Scale

SCALE, AGENTS, SWEEPS = Scale(2), 40, 6
SOCIETIES = [one for one in protocols.BUILT_IN.values() if one != protocols.DYAD]
DROPS = 0.1, 0.5


def under(chosen):
    return pytest.mark.parametrize("protocol", chosen, ids=lambda protocol: protocol.name)


def played(protocol, seed, rate=0.3, rewires=False, **stated):
    """A run in which every mover answers 1 with the chance `rate`. Listeners drop speakers with the chances `DROPS`."""
    rng, stated = np.random.default_rng(seed), {"repeat": seed, **stated}
    if protocol.memory.lasts_rounds:
        probes = Probes((rng.random((SWEEPS + 1, 2)) < rate) * 0.9 + 0.1 * rng.random((SWEEPS + 1, 2)))
        return Run("", protocol, SCALE, {"topic": "tea", "framing": "plain", **stated}, probes=probes)
    start = np.arange(AGENTS) % 2
    held, rows, seats = start.copy(), [], list(protocol.mover_seats)
    speaker, listener = (np.arange(AGENTS) + 1) % AGENTS, np.arange(AGENTS)
    listed = [ties.as_table(ties.Ties.from_ends(speaker, listener, False), 0)]
    for sweep in range(SWEEPS):
        dropped = rng.random(AGENTS) < np.take(DROPS, held[speaker] != held)
        speaker = np.where(dropped, (listener + rng.integers(1, AGENTS, AGENTS)) % AGENTS, speaker)
        listed.append(ties.as_table(ties.Ties.from_ends(speaker, listener, False), sweep + 1))
        seen = held if protocol.moves_others else held.copy()
        for caller in rng.permutation(AGENTS):
            who = (caller + np.append(0, 1 + rng.permutation(AGENTS - 1)[: protocol.seats - 1])) % AGENTS
            before, after = seen[who], seen[who]
            held[who[seats]] = after[seats] = rng.random(len(seats)) < rate
            rows.append((sweep, who, before if protocol.memory.holds_opinion else start[who], after))
    answers = Answers.listed(*map(np.array, zip(*rows, strict=True)))
    stated |= {"agents": AGENTS} | ({"protocol": protocol.name} if protocol.name in protocols.DEBATES else {})
    graph = ties.joined(listed) if rewires else None
    return Run(f"run{seed}", protocol, SCALE, stated, answers=answers, roster=Roster.numbered(start), ties=graph)


def experiment(protocol, runs=6, first=0, **options):
    runs *= 10 if protocol.memory.lasts_rounds else 1
    return Experiment.from_runs([played(protocol, first + seed, **options) for seed in range(runs)])


def fitted_answers(data):
    return sum(run.answers.evidence.sum() for run in data.runs)


@under([*SOCIETIES, protocols.DYAD])
def test_a_condition_that_matters_is_told_from_one_that_does_not(protocol):
    seeds = range(120 if protocol.memory.lasts_rounds else 12)
    runs = [
        played(protocol, n, 0.3 + 0.2 * (n % 2), rewires=True, mood="ab"[n % 2], host="xy"[n // 2 % 2]) for n in seeds
    ]
    effects = condition_effects.find(Experiment.from_runs(runs), ())
    assert effects.keys == ["mood"]
    assert effects.p_values["host"] > 0.01


@pytest.mark.slow
@under([*SOCIETIES, protocols.DYAD])
@pytest.mark.parametrize("split", [Split(holdout_after=3), Split(holdout_agents=0.5)], ids=["sweeps", "agents"])
def test_half_of_each_run_is_held_out_and_known_again(protocol, split):
    data = experiment(protocol)
    assert fitted_answers(split.training(data, 0)) == pytest.approx(fitted_answers(data) / 2, rel=0.05)
    fit = workflow.calibrate(data, Recipe(table.named("response")), split)
    assert splits.partly_fitted(fit, data).all()
    assert not splits.partly_fitted(fit, experiment(protocol, first=100)).any()


@pytest.mark.parametrize("split", [Split(holdout_after=3), Split(holdout_agents=0.5)], ids=["sweeps", "agents"])
def test_the_transition_law_counts_only_the_debates_that_are_not_held_out(split):
    runs = split.training(experiment(protocols.MUTUAL), 0).runs
    unequal = sum((run.answers.evidence[:, 0] & (np.ptp(run.answers.before, axis=1) > 0)).sum() for run in runs)
    listings = evidence.gather(runs, mutual=True).listings
    assert listings.debates.sum() == unequal
    # Where the opponent alone is held out, a reject allows each of its answers.
    assert listings.possible[:, 2:].all(axis=1).any() == (split.holdout_agents is not None)


def rewiring(protocol):
    """Runs whose ties change. Discussions get societies of readers around them, since only those have ties."""
    if not protocol.memory.lasts_rounds:
        return experiment(protocol, rewires=True)
    societies = [
        replace(run, protocol=protocol, answers=None, probes=Probes(run.opinions().astype(float)))
        for run in experiment(protocols.VIEW, rewires=True).runs
    ]
    return SimpleNamespace(runs=experiment(protocol, runs=1).runs, societies=societies, scale=SCALE)


@under([*SOCIETIES, protocols.DYAD])
def test_the_chances_of_dropping_a_tie_are_recovered(protocol):
    fit = fit_files.from_draws(xr.Dataset({"x": ("draw", np.arange(200.0))}), ["x"], "")
    tie_changes.add_to(fit, rewiring(protocol), seed=0)
    assert fit.attrs["keeper"] == "listener"
    found = [float(fit["posterior"][name].mean()) for name in ("drops_same_side", "drops_other_side")]
    assert found == pytest.approx(DROPS, abs=0.05)


def shares_alone(protocol):
    runs = experiment(protocol, runs=3).runs
    bare = (Tallies(run.tallies.shares, run.tallies.states) for run in runs)
    return Experiment.from_runs([replace(run, answers=None, roster=None, tallies=next(bare)) for run in runs])


def says_one(params, view):
    return jnp.log(jnp.array([1 - params["rate"], params["rate"]]))


@pytest.mark.slow
@under(SOCIETIES)
def test_a_law_is_inferred_from_shares_alone(protocol, monkeypatch):
    monkeypatch.setattr(whole_runs, "MEMBERS", 200)
    law = table.named(api.AgentLaw("coin", {"rate": "Beta(1, 1)"}, says_one))
    fit = workflow.calibrate(shares_alone(protocol), Recipe(law, chains=2, warmup=100, draws=100))
    assert fit.tree.attrs["inference"] == whole_runs.METHOD
    assert float(fit.posterior["rate"].mean()) == pytest.approx(0.3, abs=0.06)
    assert fit.posterior["rate"].std() < 0.05
    run = api.simulate(fit.tree, agents=AGENTS, start=[1, 1], sweeps=SWEEPS, draws=20)
    assert float(run["shares"][:, -1, 1].mean()) == pytest.approx(0.3, abs=0.1)


@pytest.mark.slow
def test_the_transition_law_is_inferred_from_shares_alone(monkeypatch):
    monkeypatch.setattr(whole_runs, "MEMBERS", 200)
    rng, ones, up, down = np.random.default_rng(0), [np.full(6, 150)], 0.2, 0.6
    for _ in range(SWEEPS):
        now = ones[-1]
        ones.append(now + rng.binomial(200 - now, up * now / 199) - rng.binomial(now, down * (200 - now) / 199))
    stated = {"agents": 200, "protocol": "stubborn"}
    tallies = (Tallies(np.column_stack([1 - share, share]), "exact") for share in np.transpose(ones) / 200)
    runs = [Run(f"run{n}", protocols.STUBBORN, SCALE, stated | {"repeat": n}, one) for n, one in enumerate(tallies)]
    recipe = Recipe(table.named("transition"), chains=2, warmup=100, draws=100)
    accept = workflow.calibrate(Experiment.from_runs(runs), recipe).posterior["accept"]
    # Shares show only how much more readily agents step down than up.
    drift = accept.sel(pair="1,0", drop=True) - accept.sel(pair="0,1", drop=True)
    assert float(drift.mean()) == pytest.approx(down - up, abs=0.1)
    assert drift.quantile(0.025) < down - up < drift.quantile(0.975)
