from collections import Counter

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doxasim import InputError, api
from doxasim.netgen.groups import Groups
from doxasim.protocols import GAME, MUTUAL, VIEW
from doxasim.protocols.exposures import Partners
from doxasim.records import files
from doxasim.scales.scale import DEBATE_SCALE, Scale
from doxasim.society.options import Society

SHARES = {"left": 0.3, "centre": 0.5, "right": 0.2}
DRINKS = Scale.from_choices("tea,coffee,milk")
QUICK = {"sweeps": 3, "draws": 4}


def start_of(run):
    return run["group_shares"].isel(sweep=0).mean("draw").idxmax("opinion").to_series().to_dict()


@pytest.mark.slow
def test_les_miserables_runs_with_three_named_communities(tmp_path):
    graph = nx.les_miserables_graph()
    communities = nx.community.greedy_modularity_communities(graph, cutoff=3, best_n=3)
    named = dict(zip(["Valjean's", "The Barricade", "Fantine's"], communities, strict=True))
    nx.write_graphml(graph, tmp_path / "novel.graphml")
    rows = [(node, label) for label, nodes in named.items() for node in nodes]
    pd.DataFrame(rows, columns=["node", "group"]).to_csv(tmp_path / "groups.csv", index=False)
    society = {"network": tmp_path / "novel.graphml", "groups": tmp_path / "groups.csv"}

    starts = {"Valjean's": 1, "The Barricade": 6, "Fantine's": 3}
    run = api.simulate("llama3.1", **society, group_start=starts, history=True, **QUICK)
    assert run["group_agents"].to_series().to_dict() == {label: len(nodes) for label, nodes in named.items()}
    assert start_of(run) == starts
    for label, nodes in named.items():
        at_six = (run["opinions"].sel(agent=list(nodes)) == 6).mean("agent")
        np.testing.assert_allclose(run["group_shares"].sel(group=label, opinion=6), at_six, atol=1e-6)
    assert "The Barricade" in api.report(run, output=tmp_path / "report.html").read_text()

    with pytest.raises(InputError, match=r"labels do not say where .* --group-start Valjean's=OPINION .* 0\.\.6"):
        api.simulate("llama3.1", **society, **QUICK)
    by_size = api.simulate("llama3.1", **society, reverse=False, **QUICK)
    assert list(start_of(by_size).values()) == [6, 3, 0]
    assert "default-start" in [notice.code for notice in files.notices_of(by_size)]


@pytest.mark.slow
def test_groups_that_are_named_after_opinions_start_at_those():
    run = api.simulate("llama3.1", agents=50, group_shares={"disagree": 0.51, "Agree": 0.49}, **QUICK)
    assert start_of(run) == {"disagree": 1, "Agree": 5}
    scenario, _ = Society(agents=10, group_shares={"tea": 7, "milk": 3}).scenario(DRINKS, VIEW)
    assert scenario.start_shares().tolist() == pytest.approx([0.7, 0, 0.3])


@pytest.mark.parametrize(
    ("options", "scale"),
    [
        ({"agents": 20, "group_shares": {"left": 0.51, "right": 0.49}}, DEBATE_SCALE),
        ({"agents": 20, "group_shares": {"agree": 0.6, "others": 0.4}}, DEBATE_SCALE),
        ({"agents": 20, "group_shares": {"0": 0.6, "1": 0.4}}, DEBATE_SCALE),
        ({"network": nx.path_graph(3), "groups": {0: "staff", 1: "staff", 2: "guests"}}, DEBATE_SCALE),
        ({"agents": 20, "homophily": 0.5}, DRINKS),
    ],
)
def test_no_start_is_invented(options, scale):
    with pytest.raises(InputError, match=r"where the agents start\. Give --group-start .* --start .* --opinions"):
        Society(**options).scenario(scale, VIEW)
    assert Society(**options).scenario(scale, GAME)[0].blank


@pytest.mark.slow
def test_a_plain_majority_starts_at_the_top_also_in_a_saved_network():
    run = api.simulate("llama3.1", network=api.network(agents=50), **QUICK)
    assert start_of(run) == {"majority": 6, "minority": 0}


@pytest.mark.parametrize("suffix", [".nc", ".csv", ".graphml"])
def test_a_block_network_has_its_groups_and_keeps_them_in_every_format(tmp_path, suffix):
    path = tmp_path / f"network{suffix}"
    made = api.network(agents=300, links=8, family="block", homophily=0.9, group_shares=SHARES, output=path)
    graph = api.to_networkx(path)
    group = dict(graph.nodes(data="group"))
    assert pd.Series(group).value_counts(normalize=True).to_dict() == SHARES
    crossing = sum(group[one] != group[other] for one, other in graph.edges)
    assert crossing == made.attrs["cross_edges"]
    # 38% of all pairs lie within a group.
    assert crossing / len(graph.edges) == pytest.approx(0.062 / (0.062 + 0.342), abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"engine": "jax"}, {"protocol": "stubborn"}], ids=str)
def test_hundreds_of_groups_are_counted_apart_in_every_order(options):
    shares = {f"class {number}": 1 for number in range(300)}
    starts = {label: number % 7 for number, label in enumerate(shares)}
    run = api.simulate("llama3.1", agents=600, group_shares=shares, group_start=starts, **QUICK, **options)
    assert start_of(run) == starts
    np.testing.assert_allclose(run["group_shares"].mean("group"), run["shares"], atol=1e-5)


@pytest.mark.slow
def test_two_groups_keep_their_labels_with_the_larger_first():
    starts = {"cats": [1, 0, 0, 0, 0, 0, 3], "majority": 2}
    run = api.simulate(
        "llama3.1", agents=50, homophily=0.5, group_shares={"cats": 1, "dogs": 4}, group_start=starts, **QUICK
    )
    assert list(start_of(run).items()) == [("dogs", 2), ("cats", 6)]
    assert "group_label" not in run.coords
    graph = api.to_networkx(api.network(agents=50, group_shares={"cats": 1, "dogs": 4}))
    assert Counter(group for _, group in graph.nodes(data="group")) == {"dogs": 40, "cats": 10}


@given(st.lists(st.floats(0.01, 100), min_size=2, max_size=9), st.integers(2, 500))
def test_group_sizes_add_up_and_follow_their_shares(sizes, agents):
    groups = Groups.from_sizes(dict(enumerate(sizes)))
    assert groups.sizes(agents).sum() == agents
    assert np.abs(groups.sizes(agents) - np.multiply(groups.shares, agents)).max() <= 1 + 1e-9


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"homophily": 0.5}, "BA-homophily has two groups. For 3, use --family block"),
        ({"minority": 0.2}, "not both"),
        ({"group_start": {"left": 0, "center": 3, "right": 6}}, "Did you mean 'centre'"),
        ({"group_start": {"left": 0}}, "lacks centre, right"),
        ({"group_start": dict.fromkeys(SHARES, 9)}, r"left is 9, which is not on the scale 0\.\.6"),
    ],
)
def test_groups_that_cannot_be_are_named(options, cause):
    with pytest.raises(InputError, match=cause):
        Society(agents=50, group_shares=SHARES, **options).scenario(DEBATE_SCALE)


PANEL = api.Protocol("panel", ("first", "second", "third"), ("first", "second"), exposure=Partners(hears="earlier"))


@pytest.mark.parametrize("protocol", [MUTUAL, GAME, VIEW, PANEL], ids=lambda protocol: protocol.name)
def test_traits_go_with_every_protocol_and_reads_only_with_agents_who_read(protocol):
    traits = pd.DataFrame({"agent": [2, 0, 1], "temper": ["mule", "sheep", "sheep"]})
    scenario, _ = Society(agents=3, start=[1, 1, 1], traits=traits).scenario(DRINKS, protocol)
    assert scenario.traits.personas["temper"][scenario.traits.rows].tolist() == ["sheep", "sheep", "mule"]
    capped = Society(agents=3, start=[1, 1, 1], reads=2)
    if protocol is VIEW:
        assert capped.scenario(DRINKS, protocol)[0].reads == 2
    else:
        with pytest.raises(InputError, match="--reads is for agents who read"):
            capped.scenario(DRINKS, protocol)
