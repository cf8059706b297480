import contextlib
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doxasim import InputError, api, progress
from doxasim.netgen import RandomNetwork
from doxasim.records import files
from doxasim.society.events import Event, Standing
from doxasim.surrogate import checkpoints
from doxasim.surrogate.lanes import running

STORED = Path(__file__).parents[1] / "stored" / "v2"
SMALL = {"agents": 60, "homophily": 0.5, "sweeps": 8, "draws": 8}
# A fit and its options for each path of the engine.
PATHS = {
    "loop": ("llama3.1", {}),
    "jax": ("llama3.1", {"engine": "jax"}),
    "synchronous": ("llama3.1-aware", {"protocol": "stubborn"}),
    "jumps": (STORED / "fit-jumps.nc", {}),
    "dyads": ("dolphin-mixtral", {}),
    "game": ("llama3.1-70b", {}),
    "jax game": ("llama3.1-70b", {"engine": "jax"}),
}


def at_the_bottom(path, *events):
    """All start at the first opinion, and {top} is the last."""
    fit, options = PATHS[path]
    labels = files.scale_of(api.load(fit)).labels
    start = [1] + [0] * (len(labels) - 1)
    return api.simulate(fit, start=start, events=[one.format(top=labels[-1]) for one in events], **SMALL, **options)


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.slow
def test_a_forecast_is_its_baseline_until_agents_are_committed_and_they_move_once_released(path):
    run = at_the_bottom(path, "sweep=3 commit=1 opinion={top}", "sweep=6 release=0.5")
    np.testing.assert_array_equal(run["shares"][:, :4], run["baseline_shares"][:, :4])
    np.testing.assert_allclose(run["shares"][:, 4:7, -1], 1)
    assert (run["committed_agents"].sum("group") == 30).all()


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.slow
def test_a_broadcaster_draws_agents_and_one_whom_nobody_meets_changes_nothing(path):
    run = at_the_bottom(path, "sweep=0 broadcast=1e-12 opinion={top}", "sweep=2 broadcast=0.9 opinion={top}")
    np.testing.assert_array_equal(run["shares"][:, :3], run["baseline_shares"][:, :3])
    raised = (run["shares"] - run["baseline_shares"]).values[:, -1] @ np.arange(run.sizes["opinion"])
    assert raised.mean() > 0.03


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.slow
def test_nobody_moves_while_all_ties_are_cut(path):
    fit, options = PATHS[path]
    moved = api.simulate(fit, events="sweep=2 cut=1", **SMALL, **options)["shares"].diff("sweep").values
    assert moved[:, :2].any()
    assert not moved[:, 2:].any()


@pytest.mark.parametrize("event", ["sweep=2 release=1", "sweep=2 commit=0.001 opinion=0"])
def test_an_event_that_reaches_nobody_is_pointed_out(event):
    assert "idle-events" in dict(files.notices_of(api.simulate("llama3.1", events=event, **SMALL)))


@pytest.mark.slow
def test_a_switch_of_all_agents_gives_the_other_fit():
    options = {"agents": 500, "sweeps": 10, "draws": 20, "start": [1, 0]}
    challenge = "sweep=0 commit=0.25 opinion=Q"
    switched = api.simulate("llama2-70b", events=[challenge, "sweep=0 switch=1 fit=llama3.1-70b"], **options)
    ends = [
        api.simulate(fit, events=challenge, **options)["shares"][:, -1, 0].mean()
        for fit in ("llama2-70b", "llama3.1-70b")
    ]
    assert abs(switched["shares"][:, -1, 0].mean() - ends[1]) < 0.1 * abs(ends[0] - ends[1])


@pytest.mark.parametrize(
    ("who", "expected"),
    [
        ({"commit": 2 / 34, "on": "hubs"}, {"0", "33"}),
        ({"commit": 1, "names": ["7", "21"]}, {"7", "21"}),
        ({"commit": 1 / 17, "on": "hubs", "group": "Mr. Hi"}, {"0"}),
    ],
)
def test_agents_are_chosen_as_hubs_by_name_or_by_group(who, expected):
    graph = nx.relabel_nodes(nx.karate_club_graph(), str)
    nx.set_node_attributes(graph, dict(graph.nodes(data="club")), "group")
    options = {"start": [1, 0, 0, 0, 0, 0, 0], "sweeps": 1, "draws": 1, "history": True}
    run = api.simulate("llama3.1", network=graph, events=[{"sweep": 0, "opinion": 6, **who}], **options)
    assert set(run["agent"].values[run["opinions"][0, 1] == 6]) == expected


@given(st.sampled_from(["cut", "add"]), st.sampled_from(["random", "hubs", "across"]), st.floats(0, 1))
def test_ties_are_cut_or_added_in_the_number_and_place_that_was_asked(action, on, share):
    rng = np.random.default_rng(0)
    network = RandomNetwork(60, 2, 0.4, 0.7).generate(rng)
    now = Standing(network, network.group, network.group, network.group, 0.0)
    after = Event.parse({"sweep": 0, action: share, "on": on}).applied_to(now, rng).network
    old, new = ({*zip(*one.edges(), strict=True)} for one in (network, after))
    across = {ends for ends in old | new if network.group[ends[0]] != network.group[ends[1]]}
    assert (new <= old) if action == "cut" else (old <= new)
    assert len(old ^ new) == round(share * len(old & across if (action, on) == ("cut", "across") else old))
    assert on != "across" or old ^ new <= across


@pytest.mark.parametrize("stop", [3, 4, 6])
@pytest.mark.parametrize(("fit", "opinion"), [("llama3.1", 0), ("llama3.1-70b", "Q")])
@pytest.mark.slow
def test_a_run_with_events_resumes_from_its_checkpoint(fit, opinion, stop, tmp_path, monkeypatch):
    events = [f"sweep=2 commit=0.2 opinion={opinion}", "sweep=3 add=0.5", "sweep=4 release=1"]
    options = SMALL | {"events": events, "draws": 1}
    whole, done = api.simulate(fit, **options), []
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr(running, "_MEETINGS_PER_CALL", 1)

    def advance(sweeps):
        done.append(sweeps)
        if len(done) == stop:
            raise KeyboardInterrupt

    monkeypatch.setattr(progress, "task", lambda *_: contextlib.nullcontext(advance))
    with pytest.raises(KeyboardInterrupt):
        api.simulate(fit, checkpoint=tmp_path, **options)
    assert api.simulate(fit, checkpoint=tmp_path, **options).equals(whole)
    assert done[stop] == stop - 1


@pytest.mark.parametrize(
    ("event", "message"),
    [
        ("commit=0.1 opinion=2", "needs a sweep"),
        ("sweep=1 comit=0.1", "Did you mean 'commit'"),
        ("sweep=1 commit=0.1", "needs opinion="),
        ("sweep=1 commit=10 opinion=2", "share"),
        ("sweep=1 commit=0.1 opinion=9", "0..6"),
        ("sweep=1 commit=0.1 opinion=2 on=hubs", "no ties or hubs"),
        ("sweep=1 commit=1 opinion=2 names=ann", "ann"),
        ("sweep=1 cut=0.1 opinion=2", "key of a cut event"),
        ("sweep=5 release=1", "changes nothing"),
        ("sweep=1 switch=1 fit=llama3-70b", "scale"),
        ("sweep 1", "KEY=VALUE"),
    ],
)
def test_a_wrong_event_is_refused(event, message):
    with pytest.raises(InputError, match=message):
        api.simulate("llama3.1", agents=10, sweeps=5, events=[event])
