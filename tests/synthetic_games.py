"""Synthetic games, played in plain Python. Opinions count from 0, and a memory lists (said, heard), the latest last."""

from collections import deque

import numpy as np
import pandas as pd


def chances(memory, size=2, pull=1.3):
    """A mild liking for the first word, and a pull to what was heard, the more so if lately or in agreement."""
    logits = 0.4 * (np.arange(size) == 0)
    for age, (said, heard) in enumerate(reversed(memory)):
        logits[heard] += pull * 0.7**age * (1 + (said == heard))
    return np.exp(logits) / np.exp(logits).sum()


def play(rng, agents, sweeps, length=2, law=chances, start=None, committed=(), graph=None):
    """Meetings as (agent, partner, opinion, partner's opinion). `committed` agents always say 1."""
    memories = [deque([] if start is None else [(start, start)] * length, length) for _ in range(agents)]
    for _ in range(agents * sweeps):
        one = rng.integers(agents)
        other = (one + rng.integers(1, agents)) % agents if graph is None else rng.choice(list(graph[one]))
        said = [1 if who in committed else np.argmax(rng.multinomial(1, law(memories[who]))) for who in (one, other)]
        memories[one].append((said[0], said[1]))
        memories[other].append((said[1], said[0]))
        yield one, other, *said


def tables(seeds, agents=20, sweeps=8, length=2, words="ab", start=None, committed=(), **options):
    """Society tables of one run for each seed."""
    meetings, people = [], []
    for seed in seeds:
        played = play(np.random.default_rng(seed), agents, sweeps, length, start=start, committed=committed, **options)
        for step, (one, other, said, heard) in enumerate(played):
            meetings.append((f"run{seed}", step, f"p{one}", f"p{other}", words[said], words[heard]))
        for one in range(agents):
            past = None if start is None else words[start]
            people.append((f"run{seed}", f"p{one}", past, words[1] if one in committed else None))
    return {
        "meetings": pd.DataFrame(meetings, columns=["run", "step", "agent", "partner", "opinion", "partner_opinion"]),
        "agents": pd.DataFrame(people, columns=["run", "agent", "start", "committed"]),
        "runs": pd.DataFrame({"run": [f"run{seed}" for seed in seeds], "memory": length}),
    }
