"""`Society`, `network`, `to_networkx` and `simulate`, which `doxasim.api` exports."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np
import xarray as xr

from doxasim.api import inputs
from doxasim.api.arguments import named_when_wrong
from doxasim.api.results import deliver, require_output
from doxasim.errors import require_seed
from doxasim.forecast.options import Options, Request, WhatIf, listed
from doxasim.netgen import network_files, recipes
from doxasim.netgen.graph_tables import Hints
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.records.kept_graph import KeptGraph
from doxasim.society.options import SocietyOptions

if TYPE_CHECKING:
    import networkx as nx


class Society(TypedDict, total=False):
    """Who meets whom, and what they believe at the start: keyword arguments of `simulate` and of `collect_`.

    Give a `network` of your own, or `agents` with `homophily` or `family` for a generated network, or `agents` alone
    for a fully mixed population, in which anyone may meet anyone. A generated network is made anew for each run.

    On an ordered scale, a plain majority starts at the top by default, and the minority at the bottom. Groups that
    are named after opinions start at those. Other groups, and unordered choices, need a start: one of `start`,
    `group_start` and `opinions`, or `reverse`. The players of a game start without a past by default, and any start
    fills their memories with agreement on it.

    Args:
        network: Your own network. It may be a file (an edge list, an adjacency matrix, GraphML, GML, GEXF, Pajek,
            Matrix Market or .nc), a result of `network`, a DataFrame, a matrix, a list of edges, or a networkx graph,
            whose nodes may have the attribute `group`. It excludes the keys from `agents` to `group_shares`.
        header: Whether the first line of an edge list is a header. It is needed only where that is unclear.
        groups: A table with the columns `node` and `group`, or a mapping, which replaces the groups of `network`.
        agents: The number of agents. It may be left out if `opinions` lists them.
        links: The edges for each agent of a generated network, by default 3. An agent has about twice as many
            neighbours.
        minority: The smaller group's share of the agents, by default 0.3. A fully mixed population that is given
            `start` or `opinions` has no minority by default.
        homophily: How much agents prefer to link within their group: 0 links across groups, 0.5 has no preference, and
            1 links within them. It is for the families "ba-homophily" and "block", where it is 0.5 by default.
        family: The kind of network to generate: "ba-homophily" (the default), "erdos-renyi", "small-world" or "block".
            The function `network` describes them.
        rewiring: The share of a small world's edges that go to a random agent, by default 0.1.
        group_shares: In place of `minority`, two or more groups under your own labels, each with its share or count of
            the agents, such as {"left": 0.4, "centre": 0.25, "right": 0.35}. "ba-homophily" takes only two.
        reverse: If True, the largest group starts at the bottom of the scale, the smallest at the top, and any others
            evenly between. If False, the largest starts at the top and the smallest at the bottom.
        start: The share of agents at each opinion, in the scale's order, whatever their group.
        group_start: The start of every group, by its label: one opinion, or a list with the share at each opinion.
            Groups without labels of your own are called "majority" and "minority".
        opinions: Each agent's first opinion: a mapping from its name, a table with the columns `node` and `opinion`,
            a published `agents_*.json` file, or a list for the agents that are named 0, 1, 2 and so on.
        scale: The scale that `opinions` is written on. Opinions are never renumbered, so a fit on another scale is
            refused. For a `collect_` function, this chooses the society's own scale.
        directed: Whether an agent hears only the sources of the edges that lead to it in `network`. By default that
            holds under the view protocol if the graph says that it is directed, and never under the others.
        weighted: Whether an agent heeds its neighbours by the `weight` of their edges in `network`. By default that
            holds under the view protocol alone.
        traits: Under the view protocol, a table of the agents' traits. Its rows go to the agents by the
            column `agent`, or in order if there are as many, or else agents are drawn from its rows. By default they
            are drawn from the fitted agents.
        reads: Under the view protocol, the most neighbours that an agent reads. They are drawn anew in each sweep.

    Example:
        >>> society = api.Society(
        ...     agents=1000,
        ...     family="block",
        ...     homophily=0.8,
        ...     group_shares={"left": 0.4, "centre": 0.25, "right": 0.35},
        ...     group_start={"left": 0, "centre": 3, "right": 6},
        ... )
        >>> run = api.simulate("llama3.1", **society)
    """

    network: Any
    header: bool | None
    groups: Any
    agents: int | None
    links: int | None
    minority: float | None
    homophily: float | None
    family: str | None
    rewiring: float | None
    group_shares: Mapping[str, float] | None
    reverse: bool | None
    start: Sequence[float] | None
    group_start: Mapping[str, float | str | Sequence[float]] | None
    opinions: Any
    scale: str | None
    directed: bool | None
    weighted: bool | None
    traits: Any
    reads: int | None


@named_when_wrong
def network(
    *,
    agents: int,
    links: int = recipes.DEFAULT_LINKS,
    minority: float = recipes.DEFAULT_MINORITY,
    homophily: float | None = None,
    family: str = recipes.BA,
    rewiring: float | None = None,
    group_shares: Mapping[str, float] | None = None,
    seed: int = 0,
    output: PathLike | None = None,
) -> xr.Dataset:
    """Generate one random network of agents in groups, to inspect, to save, or to use in every draw of a forecast.

    Args:
        agents: The number of agents.
        links: The edges for each agent. An agent has about twice as many neighbours, on average.
        minority: The smaller group's share of the agents.
        homophily: How much agents prefer to link within their group: 0 links across groups, 0.5 has no preference, and
            1 links within them. It is for the families "ba-homophily" and "block", where it is 0.5 by default.
        family: "ba-homophily" grows a network with hubs, as each new agent links to those that have many links already.
            "erdos-renyi" links random pairs. "small-world" rewires a ring. "block" links pairs with one chance within
            groups and another across them.
        rewiring: The share of a small world's edges that go to a random agent, by default 0.1.
        group_shares: In place of `minority`, two or more groups under your own labels, each with its share or count of
            the agents. "ba-homophily" takes only two.
        seed: The same seed gives the same network.
        output: A file to write the network to: .nc, .graphml, or .csv for an edge list.

    Returns:
        The network as adjacency lists: agent i has the neighbours `neighbours[offsets[i]:offsets[i + 1]]`. `group`
        numbers each agent's group, from 0 for the largest. The attributes include `agents`, `edges`, `cross_edges` (the
        edges between groups), `minority_degree_share` and, as JSON, the labels of the `groups`.

    Example:
        >>> graph = api.network(agents=1000, minority=0.2, homophily=0.8)
        >>> run = api.simulate("llama3.1", network=graph)
    """
    files.require_writable(output)
    network_files.require_format(output)
    # `minority` has a default here, which named groups replace.
    share = None if group_shares and minority == recipes.DEFAULT_MINORITY else minority
    recipe = recipes.recipe(agents, links, share, homophily, family, rewiring, group_shares)
    generated = recipe.generate(np.random.default_rng(require_seed(seed)))
    stored = files.stamp(generated.to_dataset(), "network", seed=seed, settings=asdict(recipe))
    if output is not None:
        network_files.save(generated, stored, output)
    return stored


@named_when_wrong
def to_networkx(network: Any, *, sweep: int = -1, header: bool | None = None) -> "nx.Graph":
    """Convert a network, or the one that a forecast kept, to a networkx graph. `simulate` takes such graphs too.

    Args:
        network: A network in any form that `Society` lists, or a forecast that was made with `keep_graph`.
        sweep: For a forecast, the sweep whose ties and opinions to give. By default, the last.
        header: As in `Society`.

    Returns:
        An undirected graph whose nodes have their group's label in the attribute `group`.

        A forecast's graph is that of its first draw, and is directed if its ties were. Its nodes have `opinion`,
        `first_opinion` and `group`.

    Example:
        >>> graph = api.to_networkx(api.network(agents=100))
        >>> graph.nodes[0]["group"]
    """
    if isinstance(network, xr.Dataset) or (
        isinstance(network, str | os.PathLike) and Path(network).suffix.lower() == ".nc"
    ):
        network = files.load(network, "network", "run")
        if network.attrs["kind"] == "run":
            return KeptGraph.of(network).to_networkx(sweep)
    loaded, _ = network_files.load(network, hints=Hints(header))
    return loaded.to_networkx()


@named_when_wrong
def simulate(
    fit: PathLike | xr.DataTree,
    *,
    sweeps: int = 100,
    draws: int = 100,
    protocol: str | None = None,
    order: str | None = None,
    given: Mapping[str, Any] | None = None,
    topic: str | None = None,
    framing: str | None = None,
    symmetric: bool = False,
    without: Sequence[str] = (),
    committed: float | None = None,
    committed_opinion: int | str | None = None,
    committed_on: str = "random",
    mix: Mapping[str, float] | None = None,
    chance: str | None = None,
    events: Sequence[str | Mapping[str, Any]] = (),
    fixed_ties: bool = False,
    recommender: float | None = None,
    validation: PathLike | xr.Dataset | Sequence[PathLike | xr.Dataset] | None = None,
    blocks: int = 4096,
    history: bool = False,
    tally: bool | None = None,
    shard: bool = False,
    checkpoint: PathLike | None = None,
    independent: bool = False,
    keep_graph: bool | None = None,
    seed: int = 0,
    output: PathLike | None = None,
    **society: Unpack[Society],
) -> xr.Dataset:
    """Forecast how opinions spread in a society whose agents follow a fitted law. No LLM is called.

    Each draw is one run with its own parameters from the posterior, so the spread between draws holds both chance and
    the fit's uncertainty. The arguments from `symmetric` to `recommender` ask *what-ifs*: the
    forecast is then run with and without the change, on the same random numbers.

    Args:
        fit: A result of `calibrate`, or the name of a ready fit that `models` lists.
        sweeps: The length of each run. In a sweep, every agent calls one meeting.
        draws: The number of runs.
        protocol: By default, the fit's own. "stubborn" on a fit of mutual debates drops the opponents' moves.
        order: How a sweep's meetings are timed. "sequential" holds them one at a time, in a random order. "synchronous"
            holds all at once, and suits only protocols in which a meeting moves nobody but its caller. "blocked"
            approximates the sequential order in parallel blocks. By default, the protocol's exact order is used.
        given: The conditions to forecast under, such as {"temperature": 0.7}. By default the draws take in turn each
            value of the conditions that matter in the fit's data, and the forecast has those as coordinates.
        topic: Short for `given={"topic": ...}`. The response law also takes a topic that it never saw.
        framing: For a fit of dyads, whether the statement is "plain", the default, or "negated".
        symmetric: What if the law favoured neither end of the scale?
        without: What if the influence law lacked these terms: "interaction", "topic", "agreement" or "anchoring"?
        committed: What if this share of the agents never moved?
        committed_opinion: The opinion that the committed agents hold, as a value or a word of the scale.
        committed_on: Which agents are committed: "random" ones, or "hubs", those with the most neighbours.
        mix: What if some agents followed other fits? It maps each fit's file or name to its share of the agents.
        chance: What if chance were "fresh", so that every meeting has new luck, or "frozen", so that the same agents at
            the same opinions always end alike? By default it is as in the fit's data.
        events: What if these things were done on the way? Each has a `sweep`, after which it happens, and one of the
            actions `commit`, `release`, `switch`, `broadcast`, `cut` and `add` with its share, as in
            {"sweep": 10, "commit": 0.05, "opinion": 0, "on": "hubs"}. `docs/forecasts.md` lists the keys.
        fixed_ties: What if nobody dropped a tie? It needs a fit of runs in which ties changed, as does the next.
        recommender: What if this share of the new ties went to an agent of one's own opinion?
        validation: A result of `validate` or `crossval` for this fit, or a list of them, whose worst verdict stands. A
            forecast outside the conditions that were validated gets the notice "extrapolation". A ready fit brings
            its own validation.
        blocks: The number of blocks in a sweep of the blocked order. More blocks are slower and more exact.
        history: Keep every agent's opinion at every sweep.
        tally: Count the debates by opinions and step, for `transitions`. By default they are counted in societies of up
            to 10,000 agents.
        shard: Split the network over all of JAX's devices.
        checkpoint: A folder to keep progress in, so that the same call resumes.
        independent: Give every draw a network and an order of meetings of its own. By default, from 100,000 agents
            on, each 16 draws share those, which is several times faster.
        keep_graph: Keep the first draw's network and its agents' opinions at each sweep, for the report, `plot`,
            `table` and `to_networkx`. By default they are kept for up to 3,000 agents, with `network` or `history`.
        seed: The same seed gives the same forecast.
        output: A .nc file to write the forecast to, or a .csv file for a tidy table.
        **society: The agents, their network and their first opinions. `Society` lists the keys.

    Returns:
        The forecast, in which sweep 0 is the start.

        - `shares` (draw, sweep, opinion) is the share of agents at each opinion, and `group_shares` that in each
          `group`. The groups go by their labels, from the largest to the smallest.
        - In a game, the shares of each sweep after the start are those of all that was said in it.
        - `mean_opinion` (draw, sweep) counts words from 0. Unordered choices have no mean, so their forecasts lack it.
        - `outcome` (draw) is 0 for consensus, 1 for polarisation, 2 for fragmentation and 3 for dominance, as
          `docs/forecasts.md` defines.
        - `consensus_time` (draw) is the first sweep with a consensus, or NaN.
        - `minority_survival` (draw) is the share of the smallest group that ends on the side where that group began.
        - With a what-if, `baseline_shares` is the forecast without it, and `difference` is the change in `mean_opinion`
          or, among unordered choices, in `shares`.
        - With committed agents, the outcomes are those of the others, whose shares are `free_shares`. On an ordered
          scale, `free_difference` is how far their mean lies from the plain forecast's. `flipped` (draw) says whether
          most of them end on the committed agents' side.
        - Under the view protocol, `same_side` (draw, sweep) is the share of ties within one side of the scale.
          `mean_neighbours`, `sd_neighbours` and `most_neighbours` describe how many an agent listens to, `share_alone`
          is the share with none, and `share_beyond_fit` the share who read more than any fitted agent.
        - The attribute `trust` has, as JSON, the fit's model, statement, prompt and verdict, and the held-out bands.
        - The attribute `call` has, as JSON, every option, from which `rerun` makes the forecast again.
        - `opinions` (draw, sweep, agent) comes with `history`, and `tally` with `tally`.

    Example:
        >>> run = api.simulate("llama3.1", agents=1000, homophily=0.75, committed=0.05, committed_opinion=0)
        >>> run["difference"].isel(sweep=-1).quantile([0.05, 0.5, 0.95])
    """
    asked = {name: value for name, value in locals().items() if name != "society"} | dict(society)

    from doxasim.forecast import record, run_files
    from doxasim.forecast.simulation import Forecast
    from doxasim.laws import table

    validations = listed(validation)
    what_if = WhatIf(
        symmetric,
        without,
        committed,
        committed_opinion,
        committed_on,
        mix or {},
        chance,
        events,
        fixed_ties,
        recommender,
    )
    require_output(output, *validations, *inputs.of_fits([fit, *what_if.other_fits]), *inputs.of_society(society))
    if checkpoint is not None:
        files.require_writable(Path(checkpoint) / "batch.npz")
    opened = table.open_fit(fit)
    request = Request(sweeps, draws, seed, protocol, order, topic, framing, blocks, history, tally, shard)
    request = replace(request, checkpoint=checkpoint, independent=independent, keep_graph=keep_graph, given=given or {})
    forecast = Forecast.of_options(opened, Options(SocietyOptions.of(society), request, what_if, validations))
    if history:
        opinions_kept = forecast.scenario.agents * (sweeps + 1) * draws
        size = opinions_kept * run_files.history_type(opened.grid).itemsize
        logging.getLogger("doxasim").warning(f"Each agent's history will take {size / 1e6:,.1f} MB.")
    checked = {"validation": validations, "mix": what_if.mix, "events": what_if.events}
    call, run = record.of_call("simulate", asked | checked, output), forecast.run()
    files.put(run, "call", call)
    return deliver(run, output)
