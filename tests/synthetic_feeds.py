"""A made-up platform, whose agents and feeds follow rules that are not the fitted law's. Opinions run from 1 to 5."""

import numpy as np
import pandas as pd

from doxasim.netgen import RandomNetwork

READS, START = 3, [0.2, 0.2, 0.2, 0.2, 0.2]


def _shown(network, held, alike, rng):
    """Return the sources by (agent, post). Each followed post gets a random key, and the best three are shown."""
    reader, source = np.repeat(np.arange(len(held)), network.degree), network.neighbours
    key = rng.gumbel(size=len(source)) - alike * np.abs(held[reader] - held[source]) / 4
    return source[np.lexsort((-key, reader))][network.offsets[:-1, None] + np.arange(READS)]


def _answers(held, posts, rng):
    """An agent steps toward a post that it picks, hardens if all are on its side, and now and then leans upward."""
    picked, luck = posts[np.arange(len(held)), rng.integers(READS, size=len(held))], rng.random(len(held))
    side = np.sign(held - 2)
    is_echo = (np.sign(posts - 2) == side[:, None]).all(axis=1)
    step = np.select([luck < 0.3, (luck < 0.55) & is_echo, luck > 0.97], [np.sign(picked - held), side, 1], 0)
    return (held + step).clip(0, 4)


def play(agents, sweeps, alike, seed):
    """Return the network, the opinions by (sweep, agent), and the sources by (sweep, agent, post)."""
    rng = np.random.default_rng(seed)
    network, held, sources = RandomNetwork(agents, 5, 0.5, 0.5).generate(rng), [rng.choice(5, agents, p=START)], []
    for _ in range(sweeps):
        sources.append(_shown(network, held[-1], alike, rng))
        held.append(_answers(held[-1], held[-1][sources[-1]], rng))
    return network, np.array(held), np.array(sources)


def shares(agents, sweeps, alike):
    return np.eye(5)[play(agents, sweeps, alike, 99)[1]].mean(axis=1)


def tables(runs=8, agents=150, sweeps=12, every=3, alike=3.0, posts="source", seed=0):
    """Return a platform's log, with a survey in some sweeps. `posts` says which column tells what was shown."""
    made = {"opinions": [], "edges": [], "exposures": []}
    for run in range(runs):
        network, held, sources = play(agents, sweeps, alike, [seed, run])
        sweep, agent = np.indices(held.shape)[:, ::every].reshape(2, -1)
        made["opinions"].append({"run": run, "sweep": sweep, "agent": agent, "opinion": held[sweep, agent] + 1})
        made["edges"].append({"run": run, "source": network.ties().speaker, "target": network.ties().listener})
        sweep, agent, _ = np.indices(sources.shape).reshape(3, -1)
        told = sources.ravel() if posts == "source" else held[sweep, sources.ravel()] + 1
        made["exposures"].append({"run": run, "sweep": sweep + 1, "agent": agent, posts: told})
    return {name: pd.concat(map(pd.DataFrame, parts), ignore_index=True) for name, parts in made.items()}
