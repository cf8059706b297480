"""Synthetic debates from a known law, played by the plain reference."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from surrogate import reference

from doxasim.protocols.steps import NEIGHBOURHOODS

DISCUSSANT, OPPONENT = np.indices((7, 7))
UPWARD = OPPONENT > DISCUSSANT


class Rates(NamedTuple):
    """Chances by ([neighbourhood,] discussant, opponent). The opponent decides only after a reject."""

    accept: np.ndarray
    reject: np.ndarray
    opponent_accept: np.ndarray
    opponent_reject: np.ndarray


def law(accept_up=0.45, accept_down=0.25, reject=0.25, opponent_accept=0.5, opponent_reject=0.1, size=7):
    """The transition law on a scale of `size` opinions."""
    discussant, opponent = np.indices((size, size))
    rates = np.where(opponent > discussant, accept_up, accept_down), reject, opponent_accept, opponent_reject
    return Rates(*(np.broadcast_to(rate, (size, size)) for rate in rates))


def aware_law(size=7):
    """Discussants accept most in an aligned neighbourhood, and least in a misaligned one."""
    plain = law(size=size)
    return plain._replace(accept=plain.accept + np.array([0.25, -0.15, 0])[:, None, None])


def table(params):
    """The chance of each of `steps.Outcome`, along the last axis."""
    accept, reject, opponent_accept, opponent_reject = (np.asarray(rate, float) for rate in params)
    after_reject = 1 - opponent_accept - opponent_reject, opponent_accept, opponent_reject
    outcomes = accept, 1 - accept - reject, *(reject * chance for chance in after_reject)
    return np.stack(np.broadcast_arrays(*outcomes), axis=-1).clip(0)


def debates(params, scenario, sweeps, seed, mutual=True, frozen=False, named=False):
    """A table of one run's debates. Its opinions are indices on the scenario's scale."""
    rng = np.random.default_rng(seed)
    society = scenario.realise(rng)
    played = reference.debates(
        table(params), society, sweeps, rng, mutual=mutual, synchronous=not mutual, scale=scenario.scale, frozen=frozen
    )
    rows = pd.DataFrame(played).drop(columns=[] if named else ["discussant", "opponent"])
    around = np.take(NEIGHBOURHOODS, rows.pop("neighbourhood"))
    return rows.assign(neighbourhood=around) if np.ndim(params.accept) > 2 else rows


def runs(params, scenario, sweeps, seeds, **options):
    """A tidy table of several runs."""
    return pd.concat(
        debates(params, scenario, sweeps, seed, **options).assign(run=f"run{seed}", repeat=seed) for seed in seeds
    )


INFLUENCE = {
    "alpha": 0.5,
    "tau": 0.8,
    "beta_topic": 0.15,
    "b_topic": np.array([1.0, -0.8]),
    "beta_agree": 0.1,
    "b_agree": 0.7,
    "beta_anchor": 0.05,
    "sigma_0": 0.05,
    "gamma": 0.3,
    "epsilon": 0.05,
}


def discussions(count, seed, truth=INFLUENCE, rounds=4):
    """A tidy table of dyads under the influence law, written out apart from the package's own."""
    rng = np.random.default_rng(seed)
    topic, framing = np.arange(count) % 2, np.where(np.arange(count) % 4 < 2, 1, -1)
    level = rng.integers(-2, 3, (count, 2))
    opinion, entropy = [0.7 * level + rng.normal(0, 0.1, (count, 2))], rng.uniform(0, 1.2, (rounds + 1, count, 2))
    for t in range(1, rounds + 1):
        x = opinion[-1]
        mean = truth["alpha"] * np.exp(-t / truth["tau"]) * (x[:, ::-1] - x)
        mean += truth["beta_topic"] * ((framing * truth["b_topic"][topic])[:, None] - x)
        mean += truth["beta_agree"] * (truth["b_agree"] - x)
        mean[:, 1] += truth["beta_anchor"] * (opinion[0][:, 0] - x[:, 1])
        sd = truth["sigma_0"] + truth["gamma"] * mean**2 + truth["epsilon"] * entropy[t - 1] * (t > 1)
        opinion.append(np.clip(x + rng.normal(mean, sd), -2, 2))
    round_, index, role = np.indices(entropy.shape).reshape(3, -1)
    columns = {"discussion": index, "round": round_, "role": np.array(["initiator", "responder"])[role]}
    columns |= {"opinion": np.ravel(opinion), "entropy": entropy.ravel(), "level": level[index, role]}
    framings = np.where(framing > 0, "plain", "negated")
    return pd.DataFrame(columns | {"topic": np.array(["tea", "tax"])[topic[index]], "framing": framings[index]})


def jumpy_discussions(count, seed):
    """A tidy table of dyads that sit on whole numbers, jump rarely to their partner, and go back to their start."""
    rng = np.random.default_rng(seed)
    start = rng.integers(-2, 3, (count, 2))
    opinion = [start]
    for _ in range(3):
        now, chance = opinion[-1], rng.random((count, 2))
        from_start = np.where(chance < 0.15, now[:, ::-1], now)
        from_elsewhere = np.where(chance < 0.7, start, now)
        opinion.append(np.where(now == start, from_start, from_elsewhere))
    round_, index, role = np.indices(np.shape(opinion)).reshape(3, -1)
    roles = np.take(["initiator", "responder"], role)
    return pd.DataFrame({"discussion": index, "round": round_, "role": roles, "opinion": np.ravel(opinion)})
