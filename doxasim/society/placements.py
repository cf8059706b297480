"""Whom to choose first: agents at random, hubs, bridges, or those with the highest of the user's own scores."""

from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.importers import tables
from doxasim.netgen import Network
from doxasim.netgen.network_files import NODE_COLUMNS, named_once

NAMED = ("random", "hubs", "bridges")
BY_SCORE = "scores"
IN_WORDS = {"random": "at random", "hubs": "on hubs", "bridges": "on bridges", BY_SCORE: "by their scores"}
AGENTS = {"random": "random agents", "hubs": "hubs", "bridges": "bridges", BY_SCORE: "agents with the highest scores"}
_MOST_ENDS_IN_COMMUNITIES = 400_000


def is_named(placement: Any) -> bool:
    return isinstance(placement, str) and placement in NAMED


def ranked(
    agents: int, placement: str, network: Network | None, rng: np.random.Generator, scores: Any = None
) -> NDArray:
    """Return all agents in the order in which they are chosen. Ties are broken at random."""
    order = rng.permutation(agents)
    if network is not None and placement in ("hubs", "bridges"):
        scores = network.degree if placement == "hubs" else _ties_across(network)
    return order if scores is None else order[np.argsort(-scores[order], kind="stable")]


def _ties_across(network: Network) -> NDArray:
    """Count each agent's neighbours in other groups or, if all are of one group, in other communities."""
    group = network.group
    if (network.group_sizes > 0).sum() < 2:
        if len(network.neighbours) > _MOST_ENDS_IN_COMMUNITIES:
            raise InputError(f"Bridges need --groups in a network of over {_MOST_ENDS_IN_COMMUNITIES // 2:,} ties.")
        group = _communities(network.agents, np.column_stack(network.edges()).astype(np.int32).tobytes())
    listener = np.repeat(np.arange(network.agents), network.degree)
    return np.bincount(listener, group[listener] != group[network.neighbours], network.agents)


@lru_cache(maxsize=1)
def _communities(agents: int, edges: bytes) -> NDArray:
    """Number each agent's community, by the Louvain method. The edges are bytes, so that draws can share the result."""
    import networkx as nx

    graph, community = nx.Graph(np.frombuffer(edges, np.int32).reshape(-1, 2).tolist()), np.full(agents, -1)
    for number, members in enumerate(nx.community.louvain_communities(graph, seed=0)):
        community[list(members)] = number
    return community


def read_scores(source: Any, agents: int, names: NDArray | None) -> NDArray:
    """Read a score for each agent, from a mapping or a table. Agents without names go by their numbers."""
    if isinstance(source, dict | pd.Series):
        source = pd.Series(source).rename_axis("node").reset_index(name="score")
    if not isinstance(source, pd.DataFrame) and "." not in str(source):
        raise InputError(f"--committed-on takes {', '.join(NAMED)} or a file of scores, and {source} is none of those.")
    path, table = tables.from_file_or_frame(source, "the scores", (*NODE_COLUMNS, "score"))
    key = next((name for name in NODE_COLUMNS if name in table), None)
    others = ["score"] if "score" in table else [name for name in table if name != key]
    if key is None or len(others) != 1:
        raise InputError(f"{path} needs the columns node and score. Its header reads: {', '.join(table)[:120]}.")
    table = named_once(path, table, key, others)
    scores = tables.numbers(path, table[others[0]], -np.inf, np.inf, "a number").set_axis(table[key])
    wanted = pd.Index((np.arange(agents) if names is None else names).astype(str))
    if len(missing := wanted.difference(scores.index, sort=False)):
        raise InputError(f"{path} has no score for the agent {missing[0]}, and lacks {len(missing):,} in all.")
    return scores[wanted].to_numpy(float)
