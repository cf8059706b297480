"""The tables `agents`, `edges` and `runs` mean the same beside the main table of every protocol."""

import numpy as np
import pandas as pd
import pytest

from doxasim import InputError, api, protocols
from doxasim.protocols.exposures import Partners
from doxasim.records.experiments import Experiment

PANEL = api.Protocol("trio", ["first", "second", "third"], ["first", "second", "third"], exposure=Partners("earlier"))
EVERY = [*protocols.BUILT_IN.values(), PANEL]
NAMES, START, SWEEPS = list("abcdef"), [1, 2, 3, 4, 2, 5], 2
each_protocol = pytest.mark.parametrize("protocol", EVERY, ids=lambda protocol: protocol.name)


def rows_of(protocol, sweep, who, before, after):
    """One meeting as its protocol's table lists it."""
    names = [NAMES[agent] for agent in who]
    if protocol == protocols.VIEW:
        return [{"sweep": sweep, "agent": names[0], "opinion": after[0]}]
    if protocol == protocols.FORUM:
        return [{"step": (sweep - 1) * len(NAMES) + who[0] + 1, "agent": names[0], "opinion": after[0]}]
    if protocol == protocols.GAME:
        return [{"agent": names[0], "partner": names[1], "opinion": after[0], "partner_opinion": after[1]}]
    if protocol == protocols.DYAD:
        return [
            {
                "discussion": f"{sweep}{names[0]}",
                "sweep": sweep,
                "round": round_,
                "role": role,
                "agent": name,
                "opinion": x,
            }
            for round_, opinions in enumerate([before, after])
            for role, name, x in zip(protocol.roles, names, opinions, strict=True)
        ]
    row = {"sweep": sweep} | dict(zip(protocol.roles, names, strict=True))
    row |= {f"{role}_opinion": opinion for role, opinion in zip(protocol.roles, before, strict=True)}
    return [
        row
        | {
            f"{role}_after": after[seat]
            for seat, role in enumerate(protocol.roles)
            if role in protocol.movers or role == "opponent"
        }
    ]


def played(protocol):
    """Tables of a ring whose ties reach further in sweep 2, and everyone's opinion by sweep. `f` is committed to 5."""
    rng, held, states, rows, edges = np.random.default_rng(0), np.array(START), [START], [], []
    for sweep in range(1, SWEEPS + 1):
        for caller in range(len(NAMES)):
            who = (caller + np.array([0, sweep, -sweep])[: protocol.seats]) % len(NAMES)
            before = np.array(held if protocol.moves_others else states[-1])[who]
            moves = np.isin(range(protocol.seats), protocol.mover_seats) & (who != 5)
            after = np.where(moves, rng.integers(1, 6, len(who)), before)
            kept = slice(None if protocol.moves_others else 1)
            held[who[kept]] = after[kept]
            rows += rows_of(protocol, sweep, who, before, after)
            edges.append((sweep, NAMES[caller], NAMES[(caller + sweep) % len(NAMES)]))
        states.append(held.tolist())
    return {
        "opinions" if protocol.seats == 1 or protocol == protocols.DYAD else "meetings": pd.DataFrame(rows).assign(
            run="r"
        ),
        "agents": pd.DataFrame({"agent": NAMES, "start": START, "committed": [None] * 5 + [5], "job": list("xyxyxy")}),
        "edges": pd.DataFrame(edges, columns=["sweep", "source", "target"]),
        "runs": pd.DataFrame({"run": ["r"], "model": "m", "topic": "tea"}),
    }, states


def imported(tables, protocol):
    return Experiment.load(api.import_data(tables, scale="1..5", protocol=PANEL if protocol == PANEL else None))


@each_protocol
def test_a_society_has_its_traits_commitments_changing_ties_and_conditions(protocol):
    tables, states = played(protocol)
    data = imported(tables, protocol)
    (run,) = data.societies or data.runs
    order = np.argsort(run.roster.name)
    assert (data.protocol, run.name, run.conditions["model"]) == (protocol, "r", "m")
    assert run.roster.traits["job"][order].tolist() == list("xyxyxy")
    assert run.roster.committed[order].tolist() == [-1] * 5 + [4]
    assert run.grid.values[run.opinions()][:, order].tolist() == states
    for sweep, ties in enumerate(run.ties_by_sweep()[1:], start=1):
        pairs = {
            frozenset(run.roster.name[[one, other]]) for one, other in zip(ties.speaker, ties.listener, strict=True)
        }
        assert pairs == set(map(frozenset, tables["edges"].query(f"sweep == {sweep}")[["source", "target"]].to_numpy()))
    for one in data.runs:
        is_mover = np.isin(range(protocol.seats), protocol.mover_seats)
        assert (one.answers.evidence == is_mover & (one.roster.name[one.answers.agent] != "f")).all()


@pytest.mark.slow
@each_protocol
def test_a_stored_society_is_imported_again_whole(protocol, tmp_path):
    api.import_data(played(protocol)[0], scale="1..5", protocol=protocol, output=tmp_path / "data.nc")
    assert api.import_data(tmp_path / "data.nc").equals(api.load(tmp_path / "data.nc"))


@each_protocol
def test_an_agent_who_is_not_listed_is_refused(protocol):
    tables, _ = played(protocol)
    with pytest.raises(InputError, match="is 'b', but must be listed in agents"):
        imported(tables | {"agents": tables["agents"].query("agent != 'b'")}, protocol)


@pytest.mark.parametrize("protocol", [one for one in EVERY if one.seats > 1], ids=lambda protocol: protocol.name)
def test_a_meeting_without_an_edge_is_refused(protocol):
    tables, _ = played(protocol)
    with pytest.raises(InputError, match="must be the agent's neighbour"):
        imported(tables | {"edges": tables["edges"][1:]}, protocol)


@pytest.mark.parametrize(
    ("change", "cause"), [({"start": 5}, "the agent's `start`"), ({"committed": START}, "this agent is committed to")]
)
def test_meetings_that_contradict_the_agents_are_refused(change, cause):
    tables, _ = played(PANEL)
    with pytest.raises(InputError, match=cause):
        imported(tables | {"agents": tables["agents"].assign(**change)}, PANEL)


def test_single_discussions_take_their_agents_traits():
    tables, _ = played(protocols.DYAD)
    alone = {"opinions": tables["opinions"].drop(columns="sweep"), "agents": tables["agents"][["agent", "job"]]}
    data = imported(alone | {"runs": tables["runs"]}, protocols.DYAD)
    assert not data.societies
    assert [run.roster.traits["job"].tolist() for run in data.runs[:2]] == [["x", "y"], ["y", "x"]]


def test_the_probabilities_of_each_mover_are_read():
    tables, _ = played(PANEL)
    tables["meetings"] = tables["meetings"].assign(**{f"third_p_{value}": value / 15 for value in range(1, 6)})
    chances = imported(tables, PANEL).runs[0].answers.chances
    assert np.isnan(chances[:, :2]).all()
    np.testing.assert_allclose(chances[0, 2], np.arange(1, 6) / 15, rtol=1e-6)
