"""Synthetic societies whose agents read their neighbours, played in plain Python. Opinions count from 0."""

import networkx as nx
import numpy as np
import pandas as pd

WORDS = ["no", "unsure", "yes"]
CONFORMITY = {"sheep": 4.0, "plain": 2.0, "mule": 0.0}
PULLS = {"tea": [0.0, 0.0, 0.8], "coffee": [0.8, 0.0, 0.0], "milk": [0.0, 0.3, 0.0]}
STAY = 1.5
DROP_SAME, DROP_OTHER = 0.02, 0.2


def chances(own, shares, temper, topic):
    logits = np.array(PULLS[topic]) + STAY * (np.arange(3) == own) + CONFORMITY[temper] * shares
    return np.exp(logits) / np.exp(logits).sum()


def firm(own, shares, temper, topic):
    """Agents who seldom move, so that their ties matter."""
    return 0.9 * np.eye(3)[own] + 0.1 * chances(own, shares, temper, topic)


def one_long_run(sweeps=16):
    return tables([0], agents=400, sweeps=sweeps, rewires=True, law=firm)


def play(rng, tempers, topic, sweeps, rewires=False, law=chances):
    """Each sweep's opinions, their chances and its (speaker, listener) pairs. Listeners drop speakers."""
    agents = len(tempers)
    edges = list(nx.watts_strogatz_graph(agents, 4, 0.3, seed=int(rng.integers(2**31))).to_directed().edges)
    opinions = rng.integers(3, size=agents)
    yield opinions, np.full((agents, 3), np.nan), edges
    for _ in range(sweeps):
        if rewires:
            edges = _rewired(rng, edges, opinions)
        heard = np.zeros((agents, 3))
        for speaker, listener in edges:
            heard[listener, opinions[speaker]] += 1
        each = np.array(
            [law(*seen, topic) for seen in zip(opinions, heard / heard.sum(1)[:, None], tempers, strict=True)]
        )
        opinions = (rng.random(agents)[:, None] > each.cumsum(axis=1)[:, :-1]).sum(axis=1)
        yield opinions, each, edges


def _rewired(rng, edges, opinions):
    taken, later = set(edges), []
    for speaker, listener in edges:
        new = speaker
        if rng.random() < (DROP_SAME if opinions[speaker] == opinions[listener] else DROP_OTHER):
            while (new, listener) in taken or new == listener:
                new = int(rng.integers(len(opinions)))
            taken.add((new, listener))
        later.append((new, listener))
    return later


def tables(seeds, agents=40, sweeps=8, topics=tuple(PULLS), with_chances=False, **options):
    """Society tables of one run for each seed."""
    opinions, edges, people, runs = [], [], [], []
    for seed in seeds:
        rng, run, topic = np.random.default_rng(seed), f"run{seed}", topics[seed % len(topics)]
        tempers = rng.choice(list(CONFORMITY), agents)
        for sweep, (held, each, pairs) in enumerate(play(rng, tempers, topic, sweeps, **options)):
            opinions += [(run, sweep, agent, WORDS[own], *each[agent]) for agent, own in enumerate(held)]
            edges += [(run, sweep, *pair) for pair in pairs]
        people += [(run, agent, temper) for agent, temper in enumerate(tempers)]
        runs.append((run, topic, seed // len(topics)))
    columns = ["run", "sweep", "agent", "opinion", *(f"p_{word}" for word in WORDS)]
    return {
        "opinions": pd.DataFrame(opinions, columns=columns).iloc[:, : None if with_chances else 4],
        "edges": pd.DataFrame(edges, columns=["run", "sweep", "speaker", "listener"]),
        "agents": pd.DataFrame(people, columns=["run", "agent", "temper"]),
        "runs": pd.DataFrame(runs, columns=["run", "topic", "repeat"]),
    }
