"""One validator, under every protocol: societies that drift upward, played here in plain Python."""

import functools

import numpy as np
import pytest

from doxasim import api, protocols
from doxasim.protocols.exposures import Partners
from doxasim.records import ties
from doxasim.records.answers import UNKNOWN, Answers
from doxasim.records.experiments import Experiment, Roster, Run
from doxasim.scales.scale import Scale

pytestmark = pytest.mark.slow

ROLES = ("first", "second", "third")
COUNCIL = api.Protocol("council", ROLES, ROLES, exposure=Partners(hears="earlier"))
SOCIETIES = [one for one in protocols.BUILT_IN.values() if one != protocols.DYAD]
every_protocol = pytest.mark.parametrize("protocol", SOCIETIES, ids=lambda protocol: protocol.name)
in_turn = pytest.mark.parametrize(
    "protocol", [protocols.GAME, protocols.ROUNDTABLE], ids=lambda protocol: protocol.name
)
SCALE, AGENTS, SWEEPS, COMMITTED = Scale(3), 30, 6, 3


def played(protocol, seed, rewires=False):
    """A mover takes the highest opinion with a chance of 0.15. The first agents are committed to it."""
    rng, rows, listed = np.random.default_rng(seed), [], []
    committed = np.where(np.arange(AGENTS) < COMMITTED, 2, UNKNOWN)
    start = np.where(committed == UNKNOWN, rng.choice(3, AGENTS, p=[0.6, 0.3, 0.1]), 2)
    held, others = start.copy(), (np.arange(AGENTS)[:, None] + [1, 2, 3]) % AGENTS
    for sweep in range(SWEEPS + 1):
        if rewires and sweep:
            for listener, place in np.argwhere((held[others] != held[:, None]) & (rng.random(others.shape) < 0.3)):
                others[listener, place] = rng.choice(np.setdiff1d(range(AGENTS), [listener, *others[listener]]))
        listed.append(ties.as_table(ties.Ties.from_ends(others.ravel(), np.repeat(range(AGENTS), 3), False), sweep))
        for caller in protocol.timing.callers(AGENTS, rng) if sweep else ():
            neighbours = others[caller] if rewires else np.delete(np.arange(AGENTS), caller)
            who = np.array([caller, *protocol.exposure.guests(neighbours, protocol.seats, rng)])
            before, movers = held[who], who[list(protocol.mover_seats)]
            held[movers[rng.random(len(movers)) < 0.15]] = 2
            rows.append((sweep - 1, who, before, held[who]))
    answers = Answers.listed(*map(np.array, zip(*rows, strict=True)))
    roster, graph = Roster.numbered(start)._replace(committed=committed), ties.joined(listed) if rewires else None
    return Run(
        f"run{seed}", protocol, SCALE, {"agents": AGENTS, "repeat": seed}, answers=answers, roster=roster, ties=graph
    )


@functools.cache
def data_of(protocol, rewires=False):
    return Experiment.from_runs([played(protocol, seed, rewires) for seed in range(8)]).stored


def validated(protocol, rewires=False, **split):
    data = data_of(protocol, rewires)
    fit = api.calibrate(data, "response", **split)
    return fit, api.validate(fit, data, draws=60)


def assert_well_forecast(validation):
    attrs = validation.attrs
    assert attrs["crps"] < 0.6 * attrs["crps_no_change"]
    assert attrs["agent_crps"] < 0.8 * attrs["agent_crps_no_change"]
    assert attrs["coverage_90"] > 0.7
    assert 0 < attrs["crps_replay"] < attrs["crps_no_change"]


@every_protocol
def test_held_out_runs_get_every_score_and_a_report(protocol, tmp_path):
    fit, validation = validated(protocol, holdout=0.5)
    assert validation["run"].values.tolist() == ["run4", "run5", "run6", "run7"]
    assert_well_forecast(validation)
    assert abs(validation["flip_chance"].mean() - validation["real_flip"].mean()) < 0.4
    page = api.report([data_of(protocol), fit, validation], output=tmp_path / "page.html").read_text()
    for text in f"{8 * SWEEPS * AGENTS:,} {protocol.usual.meetings} in 8 runs", "own opinion", "forecast tipping":
        assert text in page


@in_turn
def test_later_sweeps_are_forecast_from_the_last_that_was_fitted(protocol):
    _, validation = validated(protocol, holdout_after=3)
    real = np.array([run.tallies.shares[3:] for run in Experiment.load(data_of(protocol)).runs])
    np.testing.assert_allclose(validation["real_shares"], real)
    assert validation.attrs["method"] == "the sweeps after 3 of the fitted runs"
    assert validation.attrs["crps"] < validation.attrs["crps_no_change"]
    assert validation["crps_replay"].notnull().all()


@in_turn
def test_held_out_agents_earn_no_pass(protocol):
    _, validation = validated(protocol, holdout_agents=0.5)
    assert_well_forecast(validation)
    assert validation.attrs["verdict"] != "passes"
    assert "no-clean-holdout" in validation.attrs["notice_codes"]


@pytest.mark.parametrize("protocol", [protocols.MUTUAL, protocols.VIEW], ids=lambda protocol: protocol.name)
def test_ties_are_scored_wherever_they_change(protocol):
    attrs = validated(protocol, rewires=True, holdout=0.5)[1].attrs
    assert attrs["same_side_crps"] < 0.6 * attrs["same_side_crps_no_change"]


def test_the_classical_laws_are_rivals_under_a_users_protocol():
    ranking = api.compare(data_of(COUNCIL), laws=["voter", "response"], holdout=0.5, chains=2, warmup=100, draws=50)
    assert ranking["law"].values.tolist() == ["response", "voter"]
    assert ranking["agent_crps"][0] < ranking["agent_crps"][1]


def test_each_agent_of_a_society_of_dyads_is_scored(server, tmp_path):
    model = api.LLM("stand-in", "openai", base_url=server.url, min_mass=0.01, check=False)
    options = {"agents": 8, "start": [1] * 5, "rounds": 1, "sweeps": 2, "repeats": 4}
    data = api.collect_network(model, tmp_path, protocol="dyad", **options)
    attrs = api.validate(api.calibrate(data, "response", holdout_where={"repeat": [2, 3]}), data, draws=20).attrs
    assert 0 < attrs["agent_crps"] < attrs["agent_crps_no_change"]
