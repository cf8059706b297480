"""Made-up agents who answer a crowd in turn, in plain NumPy, and the tables that a lab would keep of them."""

import numpy as np
import pandas as pd
from scipy.special import expit

TOPICS = {"parks": 0.0, "tolls": 0.6, "curfew": -3.2}
"""Each topic's pull toward yes, in logits."""
RAMP = pd.DataFrame({"sweep": np.arange(0, 122, 2.0)})
_PRESSURE = 30 - np.abs(2 * RAMP.index.to_numpy() - 60)
RAMP = RAMP.assign(committed_no=(-_PRESSURE).clip(0), committed_yes=_PRESSURE.clip(0))


def chance_of_yes(no, yes, pull=0.0, fades=False):
    """If it `fades`, the slope halves for each factor of ten by which the crowd exceeds 50."""
    slope = 4.0 * (((no + yes) / 50) ** -0.3 if fades else 1)
    return expit(pull + slope * (yes - no) / (no + yes))


def probes(topics=TOPICS, sizes=(50,), answers=100, seed=0, fades=False):
    rng, rows = np.random.default_rng(seed), []
    for topic, pull in topics.items():
        for size in sizes:
            for yes in np.unique((size * np.array([0, 0.04, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.96, 1])).round()):
                chose = rng.binomial(answers, chance_of_yes(size - yes, yes, pull, fades))
                rows.append((topic, size - int(yes), int(yes), answers - chose, chose))
    return pd.DataFrame(rows, columns=["topic", "heard_no", "heard_yes", "chose_no", "chose_yes"])


def course(start, times, pull=0.0, schedule=None, agents=50, draws=1, seed=0):
    """Return the share of yes by (draw, time). One random agent at a time hears all others and the joiners."""
    rng, yes, seen = np.random.default_rng(seed), np.full(draws, round(start * agents)), {}
    listed = np.zeros((1, 3)) if schedule is None else schedule[["sweep", "committed_no", "committed_yes"]].to_numpy()
    for step in range(round(max(times) * agents) + 1):
        seen[step], begun = yes / agents, listed[listed[:, 0] * agents <= step + 1e-9]
        beside = begun[-1, 1:] if len(begun) else (0, 0)
        others = yes - (rng.random(draws) < yes / agents)
        yes = others + (rng.random(draws) < chance_of_yes(agents - 1 - others + beside[0], others + beside[1], pull))
    return np.column_stack([seen[round(time * agents)] for time in times])


def tables(topics=TOPICS, repeats=2, every=4.0, seed=0):
    """Probes of each topic, and ramps of 50 agents whose shares are kept every so many sweeps."""
    times, runs, shares = np.arange(0, 120.1, every), [], []
    for number, (topic, pull) in enumerate(topics.items()):
        for repeat, yes in enumerate(course(0, times, pull, RAMP, draws=repeats, seed=[seed, number]), start=1):
            runs.append({"run": f"{topic}-{repeat}", "topic": topic, "agents": 50})
            shares.append(pd.DataFrame({"run": runs[-1]["run"], "sweep": times, "share_no": 1 - yes, "share_yes": yes}))
    made = {"probes": probes(topics, seed=seed), "runs": pd.DataFrame(runs), "committed": RAMP}
    return made | {"shares": pd.concat(shares, ignore_index=True).round(4)}
