"""The tuned path of the step form, for runs that list every step: `model.model`'s density with its gradient.

A position has the mean, drift and log scale of each of four rates, then the spread's log median and log scale, and
then a raw value for each rate, and the spread, in each pair. A rate that the data lack stays in it, and is not used.
"""

import math
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doxasim import compiling
from doxasim.calibrate import compiled_nuts, nuts, priors
from doxasim.calibrate.recipe import Recipe
from doxasim.laws.transition import model
from doxasim.laws.transition.evidence import Evidence
from doxasim.laws.transition.model import LARGEST_LOGIT, LEAST_SPREAD

RATES = "accept", "reject", "opponent_moves", "opponent_toward"
POOLING = (
    *(f"{rate}_{part}" for rate in RATES for part in ("mean", "drift", "scale")),
    "spread_median",
    "spread_scale",
)
_TOP = len(POOLING)
# Each row of the constants begins with its kind. The first row has the pairs' number, and whether runs can differ.
_PRIOR, _PAIR, _LISTING, _RISING = 1, 2, 3, 4
_ROW = 8
_ACCEPTED, _OTHERS, _ALL = 0, 1, 2
_LONGEST_PRODUCT = 12


def suits(evidence: Evidence, texts: Mapping[str, str]) -> bool:
    families = [priors.written(texts[name])[0] for name in POOLING]
    usual = ["HalfNormal" if name in model.POSITIVE else "Normal" for name in POOLING]
    is_plain = not (evidence.aware or evidence.has_labels) and evidence.stretches is None
    return is_plain and families == usual and bool(evidence.pairs.scale.ordered and evidence.pairs.can_step_away.any())


def sample(evidence: Evidence, texts: Mapping[str, str], recipe: Recipe) -> tuple[dict[str, NDArray], nuts.Chains]:
    size = _TOP + (len(RATES) + 1) * evidence.pairs.size
    centre = np.zeros(size)
    for place, name in enumerate(POOLING):
        first, *_ = priors.written(texts[name])[1]
        centre[place] = np.log(0.8 * first) if name in model.POSITIVE else first
    starts = np.random.default_rng(recipe.seed).normal(centre, 0.3, (recipe.effort.chains, size))
    sampler = compiled_nuts.Sampler(compiled(), constants(evidence, texts), recipe.effort.target_accept)
    chains = nuts.run(sampler, starts, np.full(size, 0.3), recipe.effort, recipe.seed)
    return values(evidence, chains.positions), chains


def constants(evidence: Evidence, texts: Mapping[str, str]) -> NDArray:
    pairs, listings, accepts = evidence.pairs, evidence.listings, evidence.accepts
    rows: list[Any] = [(0, pairs.size, evidence.runs > 1)]
    for place, name in enumerate(POOLING):
        *mean, scale = priors.written(texts[name])[1]
        rows.append((_PRIOR, place, name in model.POSITIVE, sum(mean), scale))
    rows += [(_PAIR, pair, pairs.upward[pair], *shares) for pair, shares in enumerate(model.centred_rates(evidence).T)]
    listed = zip(pairs.number[listings.discussant, listings.opponent], listings.debates, listings.possible, strict=True)
    for pair, debates, (accepted, ignored, *rejected) in listed:
        if not accepted:
            rows.append((_LISTING, pair, debates, ignored, *(rejected if evidence.mutual else rejected[:1] * 3)))
    for part, counts in enumerate([accepts.accepted, accepts.debates - accepts.accepted, accepts.debates]):
        distinct, times = np.unique(np.stack([accepts.pair, counts])[:, counts > 0], axis=1, return_counts=True)
        rows += [(_RISING, pair, part, count, often) for pair, count, often in zip(*distinct, times, strict=True)]
    return np.array([(*row, *[0] * (_ROW - len(row))) for row in rows], float)


def values(evidence: Evidence, positions: NDArray) -> dict[str, NDArray]:
    """As `Density.values` gives them."""
    pooling = {name: positions[..., place] for place, name in enumerate(POOLING)}
    pooling = {name: np.exp(draws) if name in model.POSITIVE else draws for name, draws in pooling.items()}
    *raws, of_spread = np.split(positions[..., _TOP:], len(RATES) + 1, axis=-1)
    rates = []
    for rate, raw, centred in zip(RATES, raws, model.centred_rates(evidence), strict=True):
        mean, drift, scale = (pooling[f"{rate}_{part}"][..., None] for part in ("mean", "drift", "scale"))
        centre = mean + drift * evidence.pairs.upward
        logit = centre + scale ** (1 - centred) * (raw - centred * centre)
        rates.append(1 / (1 + np.exp(-logit.clip(-LARGEST_LOGIT, LARGEST_LOGIT))))
    accept, reject, moves, toward = rates
    found = pooling | {"accept": accept, "reject": (1 - accept) * reject}
    found |= {"opponent_accept": moves * toward, "opponent_reject": moves * (1 - toward)}
    found["spread"] = pooling["spread_median"][..., None] * np.exp(pooling["spread_scale"][..., None] * of_spread)
    unused = ("opponent",) * (not evidence.mutual) + ("spread",) * (evidence.runs == 1)
    return {name: draws for name, draws in found.items() if not name.startswith(unused)}


@compiling.jit(error_model="numpy")
def _digamma(x: float) -> float:
    total = 0.0
    while x < 8:
        total, x = total - 1 / x, x + 1
    return total + math.log(x) - 1 / (2 * x) - (1 / 12 - (1 / 120 - 1 / (252 * x * x)) / (x * x)) / (x * x)


@compiling.jit(error_model="numpy")
def _log_rising(weight: float, count: float) -> tuple[float, float]:
    """With its derivative by the weight."""
    if count > _LONGEST_PRODUCT or count != int(count):
        return math.lgamma(weight + count) - math.lgamma(weight), _digamma(weight + count) - _digamma(weight)
    product, slope = 1.0, 0.0
    for more in range(int(count)):
        product, slope = product * (weight + more), slope * (weight + more) + product
    return math.log(product), slope / product


@compiling.jit(error_model="numpy")
def _likelihood(rates: NDArray, slopes: NDArray, rows: NDArray) -> float:
    """`rates` has the four rates and the concentration, by pair. This adds the derivatives by them to `slopes`."""
    total = 0.0
    for row in range(len(rows)):
        pair = int(rows[row, 1])
        accept, reject, moves, toward = rates[0, pair], rates[1, pair], rates[2, pair], rates[3, pair]
        if rows[row, 0] == _LISTING:
            debates, ignored, stayed, came, went = rows[row, 2], rows[row, 3], rows[row, 4], rows[row, 5], rows[row, 6]
            moved = toward * came + (1 - toward) * went
            rejected = (1 - moves) * stayed + moves * moved
            listed = (1 - reject) * ignored + reject * rejected
            total += debates * math.log(listed)
            slopes[1, pair] += debates / listed * (rejected - ignored)
            slopes[2, pair] += debates / listed * reject * (moved - stayed)
            slopes[3, pair] += debates / listed * reject * moves * (came - went)
        else:
            part, concentration = rows[row, 2], rates[4, pair]
            share, sign = (accept, 1) if part == _ACCEPTED else (1 - accept, -1) if part == _OTHERS else (1.0, 0)
            value, slope = _log_rising(concentration * share, rows[row, 3])
            times = -rows[row, 4] if part == _ALL else rows[row, 4]
            total += times * value
            slopes[0, pair] += times * slope * concentration * sign
            slopes[4, pair] += times * slope * share
    return total


def _density(position: NDArray, gradient: NDArray, rows: NDArray) -> float:
    pairs, runs_differ, total = int(rows[0, 1]), rows[0, 2], 0.0
    for place in range(_TOP):
        is_positive, mean, scale = rows[1 + place, 2], rows[1 + place, 3], rows[1 + place, 4]
        standard = (math.exp(position[place]) if is_positive else position[place] - mean) / scale
        total += is_positive * position[place] - standard**2 / 2
        gradient[place] = 1 - standard**2 if is_positive else -standard / scale

    of_pairs, raw, by_raw = rows[1 + _TOP :], position[_TOP:].reshape(5, pairs), gradient[_TOP:].reshape(5, pairs)
    work = np.zeros((5, 5, pairs))
    rates, slopes, stretch, standards, steepness = work[0], work[1], work[2], work[3], work[4]
    for rate in range(4):
        mean, drift, log_scale = position[3 * rate], position[3 * rate + 1], position[3 * rate + 2]
        scale = math.exp(log_scale)
        for pair in range(pairs):
            centre, centred = mean + drift * of_pairs[pair, 2], of_pairs[pair, 3 + rate]
            stretch[rate, pair] = math.exp(-centred * log_scale) if centred else 1.0
            standards[rate, pair] = (raw[rate, pair] - centred * centre) * stretch[rate, pair]
            total -= standards[rate, pair] ** 2 / 2 + centred * log_scale
            logit = centre + scale * standards[rate, pair]
            rates[rate, pair] = 1 / (1 + math.exp(-min(max(logit, -LARGEST_LOGIT), LARGEST_LOGIT)))
            steepness[rate, pair] = rates[rate, pair] * (1 - rates[rate, pair]) * (abs(logit) < LARGEST_LOGIT)
    spread_scale = math.exp(position[_TOP - 1])
    for pair in range(pairs):
        variance = runs_differ * math.exp(2 * (position[_TOP - 2] + spread_scale * raw[4, pair]))
        rates[4, pair] = 1 / (variance + LEAST_SPREAD**2)
        steepness[4, pair] = -2 * variance * rates[4, pair] ** 2
        total -= raw[4, pair] ** 2 / 2

    total += _likelihood(rates, slopes, of_pairs[pairs:])

    for rate in range(4):
        scale = math.exp(position[3 * rate + 2])
        for pair in range(pairs):
            centred, standard = of_pairs[pair, 3 + rate], standards[rate, pair]
            by_logit = slopes[rate, pair] * steepness[rate, pair]
            by_standard = by_logit * scale - standard
            by_raw[rate, pair] = by_standard * stretch[rate, pair]
            by_centre = by_logit - centred * by_raw[rate, pair]
            gradient[3 * rate] += by_centre
            gradient[3 * rate + 1] += by_centre * of_pairs[pair, 2]
            gradient[3 * rate + 2] += standard * (by_logit * scale - centred * by_standard) - centred
    for pair in range(pairs):
        by_log_spread = slopes[4, pair] * steepness[4, pair]
        by_raw[4, pair] = by_log_spread * spread_scale - raw[4, pair]
        gradient[_TOP - 2] += by_log_spread
        gradient[_TOP - 1] += by_log_spread * spread_scale * raw[4, pair]
    return total


@cache
def compiled() -> Any:
    return compiling.callback(_density, compiled_nuts.SIGNATURE, error_model="numpy")
