"""A what-if and its plain forecast share their random numbers, on every path of the engine."""

from pathlib import Path

import numpy as np
import pytest

from doxasim import api
from doxasim.records import files
from doxasim.surrogate import paths

pytestmark = pytest.mark.slow
STORED = Path(__file__).parents[1] / "stored" / "v2"
SMALL = {"agents": 60, "homophily": 0.5, "sweeps": 6, "draws": 4, "tally": False}
# A fit, its options, and another fit that takes another path or sees more.
PATHS = {
    "debates": ("llama3.1", {}, "llama3.1-aware"),
    "jax": ("llama3.1", {"engine": "jax"}, "llama3.1-aware"),
    "synchronous": ("llama3.1-aware", {"protocol": "stubborn"}, "llama3.1"),
    "jumps": (STORED / "fit-jumps.nc", {}, STORED / "fit-jumps.nc"),
    "dyads": ("dolphin-mixtral", {}, "dolphin-mixtral"),
    "game": ("llama3.1-70b", {}, "llama2-70b"),
    "changing ties": ("gun-control", {}, "gun-control"),
}


def forecast(path, **what_if):
    fit, options, _ = PATHS[path]
    return api.simulate(fit, **SMALL | options | what_if)


def nothing(path, ties=True):
    """Return what-ifs that reach no agent and no tie, and a switch to the fit that all follow already."""
    fit, _, other = PATHS[path]
    opinion = files.scale_of(api.load(fit)).labels[0]
    events = [f"commit=0 opinion={opinion}", "release=1", "broadcast=0", f"switch=0 fit={other}", f"switch=1 fit={fit}"]
    events += ["cut=0", "add=0", "cut=0 on=hubs", "add=0 on=across"] * ties
    events = [f"sweep={number % 4} {event}" for number, event in enumerate(events)]
    return {"events": events, "committed": 0, "committed_opinion": opinion, "mix": {str(other): 0}}


@pytest.mark.parametrize("path", PATHS)
def test_what_ifs_that_change_nothing_make_no_difference(path):
    run = forecast(path, **nothing(path))
    assert run["shares"].diff("sweep").any()
    assert not run["difference"].any()
    np.testing.assert_array_equal(run["shares"], run["baseline_shares"])


@pytest.mark.parametrize(("path", "ties"), [("debates", False), ("debates", True), ("game", False), ("dyads", False)])
def test_nor_do_they_in_lanes(path, ties, monkeypatch):
    monkeypatch.setattr(paths, "LEAST_AGENTS", 10)
    monkeypatch.setattr("doxasim.surrogate.paths._AGENTS_PER_BATCH", 1)
    run = forecast(path, **nothing(path, ties))
    assert not files.get(run, "settings")["independent"]
    assert not run["difference"].any()


def test_a_checkpoint_knows_which_hubs_were_committed_before_the_ties_changed(tmp_path):
    events = ["sweep=0 add=0.5", "sweep=1 commit=0.3 opinion={} on=hubs", "sweep=2 cut=0.9 on=hubs"]
    opinion = files.scale_of(api.load("gun-control")).labels[0]
    options = {"events": [event.format(opinion) for event in events], "checkpoint": tmp_path}
    assert forecast("changing ties", **options).equals(forecast("changing ties", **options))


@pytest.mark.parametrize("event", ["cut=0.005", "add=0.005"])
@pytest.mark.parametrize("path", ["debates", "game", "changing ties"])
def test_one_tie_more_or_less_changes_few_agents_in_the_next_sweep(path, event):
    start = {"start": [1] * files.scale_of(api.load(PATHS[path][0])).size, "history": True, "keep_graph": False}
    plain, changed = (forecast(path, **start, events=events)["opinions"] for events in ([], f"sweep=1 {event}"))
    assert (plain == changed)[:, :2].all()
    assert (plain != changed)[:, 2].mean() < 0.04


@pytest.mark.parametrize("change", [{"symmetric": True}, {"protocol": "stubborn", "order": "sequential"}])
def test_a_what_if_and_a_plain_forecast_keep_their_checkpoints_apart(tmp_path, change):
    api.simulate("llama3.1", **SMALL, checkpoint=tmp_path)
    kept = api.simulate("llama3.1", **SMALL, **change, checkpoint=tmp_path)
    assert kept.equals(api.simulate("llama3.1", **SMALL, **change))
