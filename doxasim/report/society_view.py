"""A society agent by agent: its network, laid out and coloured by opinion, and who changed."""

import base64
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection
from numpy.typing import NDArray

from doxasim.libraries import sparse
from doxasim.records.kept_graph import KeptGraph
from doxasim.report import scale_styles
from doxasim.report.figures import GREY, INK, canvas
from doxasim.report.marks import spread_evenly
from doxasim.report.parts import Plot, Section, Table
from doxasim.scales.scale import Scale

_MOST_AGENTS = 3000
_SAMPLED = 1500
_MOST_EDGES = 12_000
_MOST_FRAMES = 61
# The side of the square in which places are whole numbers.
_EXTENT = 1000
_STEPS = 150
# Each agent is pushed by so many others in a step. networkx uses all pairs, which takes too long for thousands.
_PUSHERS = 200
_WALKERS = 20
_LONGEST_WALK = 5000


def add_to(section: Section, whole: KeptGraph, which: str) -> None:
    """Give a section a picture of the society, and a table of who changed. `which` names the run in the caption."""
    agents, shown = len(whole.names), np.arange(len(whole.names))
    caption = f"{which}. Larger dots have more neighbours."
    if agents > _MOST_AGENTS:
        shown = _sample(agents, whole.edges_at(0), _SAMPLED)
        caption += f" {len(shown):,} of the {agents:,} agents are drawn. Random walks chose them, which favours hubs."
    graph = whole.among(shown)
    edges = graph.edges
    if len(edges) > _MOST_EDGES:
        edges = edges.sample(_MOST_EDGES, random_state=0)
        caption += f" {_MOST_EDGES:,} of {len(graph.edges):,} ties are drawn."
    # A network keeps its places whatever its start, so that two forecasts on it can be compared by eye.
    order = np.lexsort((graph.groups,) if len(edges) else (graph.values[0], graph.groups))
    places = _EXTENT * _places(len(shown), edges[["source", "target"]].to_numpy(), order)
    degree = np.bincount(graph.edges_at(0).ravel(), minlength=len(shown)) + 1
    radii = min(22, 230 / np.sqrt(len(shown))) * np.clip(degree / degree.mean(), 0.5, 12) ** 0.35

    figure, axes = canvas(6.4, 5)
    scale, last = graph.scale, graph.indices(-1)
    present = edges.loc[edges["last"] >= graph.sweeps, ["source", "target"]].to_numpy()
    opacity = float(np.clip(12 / np.sqrt(len(present) + 1), 0.12, 0.6))
    axes.add_collection(LineCollection(list(places[present]), color=GREY, linewidth=0.5, alpha=opacity))
    colours = np.array(scale.colours)[last]
    axes.scatter(*places.T, s=0.4 * radii**2, c=colours, edgecolors=INK, linewidths=0.2, zorder=2)
    axes.set(title=f"Sweep {graph.sweeps:,}", aspect="equal", xlim=(0, _EXTENT), ylim=(_EXTENT, 0))
    axes.set_axis_off()
    commonness = np.bincount(np.append(graph.indices(0), last), minlength=scale.size)
    scale_styles.add_legend(figure, scale, commonness, filled=True)

    live = _frames(graph, commonness) | {"extent": _EXTENT, "opacity": opacity, "edges": edges.to_numpy().tolist()}
    live |= {"places": places.round().astype(int).tolist(), "radii": radii.round(1).tolist()}
    changes = whole.changes().iloc[shown].sort_values(["changed", "moves"], ascending=False, kind="stable")
    title = "Who changed" if len(shown) == agents else "Who changed, of the agents drawn"
    section.plots.append(Plot("The society", caption, figure, live))
    section.tables.append(Table(title, changes if any(whole.groups != "") else changes.drop(columns="group")))


def _frames(graph: KeptGraph, commonness: NDArray) -> dict[str, Any]:
    """Pack the agents' names and their opinions in some of the sweeps, for the page's slider."""
    scale, sweeps = graph.scale, spread_evenly(graph.sweeps + 1, _MOST_FRAMES)
    keyed = scale_styles.ticked(scale) if scale.ordered else scale_styles.named(scale, commonness)
    return {
        "names": list(map(str, graph.names.tolist())),
        "opinions": [_in_words(scale, index) for index in range(scale.size)],
        "colours": list(scale.colours),
        "keyed": keyed.tolist(),
        "sweeps": sweeps.tolist(),
        "frames": [base64.b64encode(frame.tobytes()).decode() for frame in graph.indices(sweeps)],
    }


def _in_words(scale: Scale, index: int) -> str:
    """Write an opinion with its meaning or, if it is only a number, with its place on the scale."""
    text = scale_styles.described(scale, index)
    if scale.words or text != scale.labels[index]:
        return text
    side = ("at the middle", "above the middle", "below the middle")[int(scale.sides[index])]
    return f"{text} ({'the lowest' if not index else 'the highest' if index == scale.top else side})"


def _places(agents: int, edges: NDArray, order: NDArray) -> NDArray:
    """Return (agent, x or y) in the unit square: a spiral in `order`, relaxed by Fruchterman-Reingold."""
    turns = np.argsort(order)
    at = np.sqrt((turns + 0.5) / agents) * np.exp(1j * turns * np.pi * (3 - np.sqrt(5)))
    if len(edges):
        at = _relaxed(at.astype(np.complex64), *edges.T)
    at -= complex(at.real.max() + at.real.min(), at.imag.max() + at.imag.min()) / 2
    square = np.column_stack([at.real, at.imag])
    return 0.5 + 0.46 * square / max(np.abs(square).max(), 1e-9)


def _relaxed(at: NDArray, sources: NDArray, targets: NDArray) -> NDArray:
    """Move places in the complex plane, so that all agents push each other away and neighbours pull together."""
    agents, random = len(at), np.random.default_rng(0)
    spacing = agents**-0.5
    ends = np.concatenate([sources, targets])
    for stride in np.geomspace(0.3, 0.003, _STEPS):
        apart = at[:, None] - at[random.permutation(agents)[:_PUSHERS]]
        force = (apart / (apart.real**2 + apart.imag**2 + spacing**2 / 50)).mean(axis=1)
        along = at[targets] - at[sources]
        pull = along * np.abs(along) / spacing * min(1, agents / len(sources))
        pulls = np.concatenate([pull, -pull])
        force += np.bincount(ends, pulls.real, agents) + 1j * np.bincount(ends, pulls.imag, agents)
        # A pull to the middle keeps lone agents and islands near.
        force -= 0.8 * at
        at = (at + stride * force / np.maximum(np.abs(force), 1)).astype(np.complex64)
    return at


def _sample(agents: int, edges: NDArray, most: int) -> NDArray:
    """Choose the first agents that a few random walks reach, so that the sample hangs together as the network does."""
    if agents <= most:
        return np.arange(agents)
    random = np.random.default_rng(0)
    ends = np.concatenate([edges, edges[:, ::-1]])
    graph = sparse.csr_array((np.ones(len(ends), bool), tuple(ends.T)), (agents, agents))
    degree, walkers = np.diff(graph.indptr), random.integers(agents, size=_WALKERS)
    reached = dict.fromkeys(walkers.tolist())
    for _ in range(_LONGEST_WALK):
        walkers = walkers[degree[walkers] > 0]
        walkers = graph.indices[graph.indptr[walkers] + random.integers(degree[walkers])]
        reached |= dict.fromkeys(walkers.tolist())
        if len(reached) >= most:
            break
    reached |= dict.fromkeys(random.choice(agents, most, replace=False).tolist())
    return np.sort(list(reached)[:most])
