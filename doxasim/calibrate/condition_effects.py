"""Finds the conditions that change how agents answer, and groups the units that may share a law.

Each answer is compared with the mean answer in its situation. A condition matters if those residuals differ more
between its values than between the units of one value. `docs/conditions.md` gives the method.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from doxasim.calibrate import plain_situations
from doxasim.calibrate.plain_situations import PlainSituations
from doxasim.libraries import special
from doxasim.records import conditions
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import Scale

MOST_LAWS = 12
_SIGNIFICANCE = 0.01
# Situations are told apart by a further detail only while each keeps so many answers.
_LEAST_ALIKE = 8
# The normal approximation needs this variance in a sum of residuals: that of about five rare events.
_LEAST_VARIANCE = 5.0
# The guess that units differ by chance alone counts for so many degrees of freedom.
_PRIOR_FREEDOM = 10
_LEAST_NUMBERED = 5
_RANGES = 6
# One prompt's probabilities may differ so much between batches.
_ROUNDING = 0.02


class Effects(NamedTuple):
    """The result of testing which conditions change how agents answer."""

    p_values: dict[str, float]
    """For each condition that differs between units and could change the law."""
    keys: list[str]
    """The conditions that matter."""
    law_of_unit: NDArray
    """Units with one number share a law."""


class _Habit(NamedTuple):
    """The summed residuals of one statistic of answers, such as staying, and their variance, by (unit, measure)."""

    residual: NDArray
    variance: NDArray


def find(data: Experiment, modelled: Collection[str]) -> Effects:
    """Find by forward selection the conditions that change answers, apart from those that the law has `modelled`."""
    stated = data.law_conditions
    known = list(stated.columns.intersection(list(modelled)))
    untested = [key for key in stated.columns.drop(known) if stated[key].nunique() > 1]
    p_values, keys, leaning = dict[str, float](), list[str](), np.zeros(len(stated))
    answers = plain_situations.from_experiment(data) if untested else None
    levels = pd.DataFrame({key: _levels(values) for key, values in stated.items()}, stated.index)
    while answers is not None and untested and len(answers.unit):
        parent = _numbered(levels[known + keys])
        habits = list(_habits(answers, data.scale, parent))
        tests = {key: _test(habits, parent, stated[key], levels[key].to_numpy()) for key in untested}
        p_values |= {key: p for key, (p, _) in tests.items()}
        if _are_read(data):
            p_values |= {key: 0.0 for key in untested if _changes_chances(answers, parent, levels[key].to_numpy())}
        best = min(untested, key=p_values.__getitem__)
        if p_values[best] >= _SIGNIFICANCE:
            break
        if not keys:
            leaning = tests[best][1]
        keys.append(best)
        untested.remove(best)
    return Effects(p_values, keys, _merged(_numbered(levels[keys]), leaning))


def _are_read(data: Experiment) -> bool:
    """Say whether the data hold the model's own probabilities for prompts that their situations decide."""
    answers_alone = data.protocol.seats == 1 or not data.protocol.memory.holds_opinion
    return answers_alone and all(x.origin.collection and x.answers and x.answers.chances is not None for x in data.runs)


def _changes_chances(answers: PlainSituations, parent: NDArray, levels: NDArray) -> bool:
    """Say whether a situation's probabilities are the same under one value of a condition, and differ between values.

    That needs no test, since such probabilities have no chance in them.
    """
    shown = np.column_stack([parent[answers.unit], answers.own, answers.heard, answers.details])
    situation = _numbered(pd.DataFrame(shown))
    by_value = pd.DataFrame(answers.answer).groupby([situation, levels[answers.unit]])
    if (by_value.max() - by_value.min()).max(axis=None) > _ROUNDING:
        return False
    across = by_value.mean().groupby(level=0)
    gaps = (across.max() - across.min()).max(axis=1)[across.size() > 1]
    return bool(gaps.mean() > _ROUNDING / 2)


def _numbers(values: pd.Series) -> pd.Series | None:
    """Return a condition's values as numbers, or None if it is no quantity."""
    numbers = pd.to_numeric(values, errors="coerce")
    return numbers if np.isfinite(numbers).all() and not conditions.is_name(str(values.name)) else None


def _levels(values: pd.Series) -> NDArray:
    """Number a condition's values. A quantity with too many for a law each is cut into ranges."""
    numbers = _numbers(values)
    if numbers is None or numbers.nunique() <= MOST_LAWS:
        return pd.factorize(values)[0]
    return ((numbers.rank(method="dense") - 1) * _RANGES // numbers.nunique()).to_numpy(int)


def _numbered(columns: pd.DataFrame) -> NDArray:
    """Number the distinct rows, in the order of their first appearance."""
    number = np.zeros(len(columns), dtype=np.int64)
    for _, column in columns.items():
        number = _refined(number, column.to_numpy())
    return number


def _refined(number: NDArray, detail: NDArray) -> NDArray:
    """Number the distinct pairs of a number and a detail."""
    codes, distinct = pd.factorize(detail)
    return pd.factorize(number * len(distinct) + codes)[0]


def _strata(answers: PlainSituations, parent: NDArray) -> NDArray:
    """Assign each answer to a stratum of similar situations, split as finely as leaves enough answers in each."""
    finest = stratum = _refined(_refined(parent[answers.unit], answers.own), answers.heard)
    for detail in answers.details.T:
        finest = _refined(finest, detail)
        common = np.bincount(finest)[finest] >= _LEAST_ALIKE
        stratum = pd.factorize(np.where(common, -1 - finest, stratum))[0]
    return stratum


def _habits(answers: PlainSituations, scale: Scale, parent: NDArray) -> Iterator[_Habit]:
    """Yield each unit's residuals in staying, approaching, staying at each opinion, each answer, and its value."""
    stratum, options = _strata(answers, parent), np.arange(scale.size)
    total = np.bincount(stratum)

    def habit(values: NDArray, measure: NDArray | int = 0) -> _Habit:
        residual = values - (np.bincount(stratum, values) / total)[stratum]
        variance = (np.bincount(stratum, residual**2) / total)[stratum]
        measures = int(np.max(measure)) + 1
        cell = answers.unit * measures + measure
        sums = (np.bincount(cell, part, len(parent) * measures) for part in (residual, variance))
        return _Habit(*(part.reshape(len(parent), measures) for part in sums))

    own, heard = answers.own[:, None], answers.heard[:, None]
    stays = (answers.answer * (options == own)).sum(axis=1)
    yield habit(stays)
    yield habit((answers.answer * (scale.gap(options, heard) < scale.gap(own, heard))).sum(axis=1))
    yield habit(stays, _refined(answers.own + 1, np.sign(answers.heard - answers.own)))
    yield _Habit(*map(np.hstack, zip(*(habit(column) for column in answers.answer.T), strict=True)))
    if scale.ordered:
        yield habit(answers.answer @ options)


def _test(habits: list[_Habit], parent: NDArray, values: pd.Series, levels: NDArray) -> tuple[float, NDArray]:
    """Return a condition's Bonferroni-corrected p-value, and each unit's residual in the most significant measure."""
    numbers, cell = _numbers(values), _refined(parent, levels)
    # A value for each of many units cannot be told from the units' own differences, except by a trend.
    only_numbers = values.is_unique and len(values) >= _LEAST_NUMBERED and not conditions.sets_llm(str(values.name))
    best, leaning = 1.0, np.zeros(len(parent))
    for habit in habits:
        tests = [] if only_numbers else [_p_values(habit, _explained(habit, parent), _explained(habit, cell))]
        if numbers is not None and numbers.nunique() > 2:
            tests.append(_trend(habit, parent, numbers.rank().to_numpy()))
        for p in tests:
            if (corrected := float(p.min()) * len(p) * len(tests) * len(habits)) < best:
                residual, variance = (part[:, p.argmin()] for part in habit)
                best, leaning = corrected, residual / np.maximum(variance, 1e-12)
    return best, leaning


def _explained(habit: _Habit, group: NDArray) -> tuple[NDArray, NDArray]:
    """Return by measure the sum of squares that the groups' means explain, and the number of groups with data."""
    residual, variance = (pd.DataFrame(part).groupby(group).sum().to_numpy() for part in habit)
    return (residual**2 / np.maximum(variance, 1e-12)).sum(axis=0), (variance > 1e-9).sum(axis=0)


def _trend(habit: _Habit, parent: NDArray, rank: NDArray) -> NDArray:
    """Return by measure the p-value of a linear trend in the units' ranks."""
    weight = pd.DataFrame(habit.variance)
    mean = weight.mul(rank, axis=0).groupby(parent).transform("sum") / weight.groupby(parent).transform("sum")
    centred = np.nan_to_num(rank[:, None] - mean.to_numpy())
    information = (habit.variance * centred**2).sum(axis=0)
    squares, effects = _explained(habit, parent)
    gain = (habit.residual * centred).sum(axis=0) ** 2 / np.maximum(information, 1e-9)
    return _p_values(habit, (squares, effects), (squares + gain, effects + (information > 1e-9)))


def _p_values(habit: _Habit, without: tuple[NDArray, NDArray], including: tuple[NDArray, NDArray]) -> NDArray:
    """Return by measure the p-value of an F test between the models `without` and `including` a condition."""
    squares, effects = _explained(habit, np.arange(len(habit.residual)))
    freedom, spare = including[1] - without[1], effects - including[1] + _PRIOR_FREEDOM
    scatter = np.maximum(1, (squares - including[0] + _PRIOR_FREEDOM) / spare)
    ratio = np.maximum(including[0] - without[0], 0) / np.maximum(freedom, 1) / scatter
    enough = (freedom > 0) & (habit.variance.sum(axis=0) >= _LEAST_VARIANCE)
    return np.where(enough, special.fdtrc(np.maximum(freedom, 1), spare, ratio), 1)


def _merged(cell: NDArray, leaning: NDArray) -> NDArray:
    """Return each unit's law number. Past `MOST_LAWS` combinations of conditions, similar ones share a law."""
    if cell.max() < MOST_LAWS:
        return cell
    rank = pd.Series(leaning).groupby(cell).mean().rank(method="first").to_numpy(int) - 1
    return (rank * MOST_LAWS // len(rank))[cell]
