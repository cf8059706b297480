"""Made-up groups that deliberate on questions with four options, under rules that are not the fitted law's."""

import numpy as np
import pandas as pd

OPTIONS = np.array(list("ABCD"))


def questions(number, seed=0):
    """Return each question's chances of a first answer, with the right one first. Hard ones have a strong lure."""
    rng = np.random.default_rng(seed)
    right, lure = rng.beta(1.0, 0.8, number), rng.uniform(0.4, 0.95, number)
    return np.column_stack([right, *((1 - right) * share for share in (lure, (1 - lure) / 2, (1 - lure) / 2))])


def _drawn(chances, rng):
    return (
        chances.cumsum(axis=-1)[..., :-1] < rng.random((*chances.shape[:-1], 1)) * chances.sum(-1, keepdims=True)
    ).sum(-1)


def conformist(own, heard, known):
    """Keeps its answer, or takes the commonest that it hears, or thinks again."""
    leads = heard == heard.max(axis=-1, keepdims=True)
    return 0.5 * own + 0.4 * leads / leads.sum(axis=-1, keepdims=True) + 0.1 * known


def persuadable(own, heard, known):
    """Follows the share of each answer, and that of the right one more."""
    return np.exp(2 * own + [4.0, 2.5, 2.5, 2.5] * heard / heard.sum(axis=-1, keepdims=True)) * known**0.3


def play(chances, rule, agents=5, rounds=3, ring=False, stubborn=0, seed=0):
    """Return the answers by (round, question, agent). The first `stubborn` agents keep to the lure."""
    rng, known = np.random.default_rng(seed), chances[:, None].repeat(agents, axis=1)
    course, is_free = [], np.arange(agents) >= stubborn
    for _ in range(rounds + 1):
        own = np.eye(4)[course[-1]] if course else None
        heard = own is not None and (
            np.roll(own, 1, 1) + np.roll(own, -1, 1) if ring else own.sum(1, keepdims=True) - own
        )
        course.append(np.where(is_free, _drawn(rule(own, heard, known) if course else known, rng), 1))
    return np.array(course)


def accuracy(chances, rule, repeats=50, **design):
    counts = np.eye(4)[play(np.tile(chances, (repeats, 1)), rule, **design)[-1]].sum(axis=1)
    leads = counts == counts.max(axis=1, keepdims=True)
    return (leads[:, 0] / leads.sum(axis=1)).mean()


def log(chances, rule, seed=0, **design):
    """Return one table as a lab would keep it, in which each question has its options in an order of its own."""
    course = play(chances, rule, seed=seed, **design)
    letters = np.random.default_rng(seed).permuted(np.tile(OPTIONS, (len(chances), 1)), axis=1)
    round_, question, agent = np.indices(course.shape).reshape(3, -1)
    rows = {"question": np.char.add("q", question.astype(str)), "round": round_, "agent": agent}
    table = pd.DataFrame(rows | {"answer": letters[question, course.ravel()], "truth": letters[question, 0]})
    return table.iloc[np.lexsort((agent, round_, question))].reset_index(drop=True)
