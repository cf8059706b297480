"""Where readers depart from the smooth terms of the response law, so that it can converge to any response.

A *cell* is an agent's opinion with its count of neighbours at each opinion. A *bin* is all cells whose shares are
alike. Each has an effect of its own on every answer. One that the data never had gets a random effect in each draw.
A move may also get a *step* at each tenth of the neighbours who hold its target. Each step has a spread of its own, so
one can be large while the others stay near 0.
"""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate import choices, roots
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.laws.response.factors import RUN
from doxasim.laws.response.terms import AT_START, Past, Responds
from doxasim.laws.situations import Situations
from doxasim.libraries import sparse, special
from doxasim.notices import Notice
from doxasim.surrogate import luck
from doxasim.surrogate.behaviour import Behaviour, Situation, Tree

NOTICE = Notice("departures", "The answers are no smooth function of what agents hear, so the law has further terms.")
LEVELS = ("bin", "cell")
# The shares of a bin agree to about so many parts, over all opinions but one.
_PARTS = 10
_MOST_EFFECTS, _GUESS, _STEP_GUESS = 1500, 0.15, 0.2
# Departures are fitted if they are this sure, and would gain this much log-likelihood for each answer.
_SIGNIFICANCE, _LEAST_GAIN = 1e-4, 0.005
# In logits, for each factor of e by which an opinion has more voices than any fitted agent read.
_BEYOND = 0.5
_MARKS = np.random.default_rng(1).integers(2**32, size=4, dtype=np.uint32)


class Fitted(NamedTuple):
    """A multinomial logit with its posterior."""

    made: choices.Choices
    groups: choices.Groups
    posterior: choices.Posterior
    listed: NDArray = np.empty(0, np.uint32)
    """The keys of the bins and cells that have effects."""

    @property
    def log_chances(self) -> NDArray:
        return self.made.log_chances(self.posterior.mode)


class Listed(NamedTuple):
    """Numbers for some situations, in the order of their keys."""

    keys: Any
    values: Any
    """(key, option)"""

    def find(self, key: Array) -> tuple[Array, Array]:
        """Say whether a key is listed, and return its numbers if so."""
        place = jnp.minimum(jnp.searchsorted(self.keys, key), len(self.keys) - 1)
        return self.keys[place] == key, self.values[place]


class Params(NamedTuple):
    plain: Tree
    beyond: Any
    """(option, opinion): the slopes on the log of voices past `most`."""
    most: Any
    effects: Listed | None = None
    spread: Any = None
    """For each of `LEVELS`, the spread of the effects that are not listed."""
    stream: Any = None
    steps: Any = None
    """(own opinion, option, tenth)"""
    read: Listed | None = None
    """The logits of the situations whose probabilities were read from the model."""
    personas: Any = None
    """A hash of each persona."""


@dataclass(frozen=True)
class Departs(Behaviour):
    """Adds a reader's departures to the logits of `plain`."""

    plain: Responds

    def predict(self, params: Params, view: Situation) -> Array:
        logits = self.plain.predict(params.plain, view)
        logits += params.beyond @ jnp.maximum(jnp.log1p(view.heard) - jnp.log1p(params.most), 0)
        if params.effects is None:
            return logits
        own, options = view.own - view.options[0], jnp.arange(len(logits), dtype=jnp.uint32)
        for key, spread in zip(_keys(own, view.heard), params.spread, strict=True):
            is_listed, effect = params.effects.find(key)
            chance = luck.uniform(luck.bits(tuple(params.stream), luck.fold(key, options)))
            logits += jnp.where(is_listed, effect, spread * jax.scipy.special.ndtri(chance.clip(1e-4, 1 - 1e-4)))
        if params.steps is not None:
            logits += (params.steps[own.round().astype(int)] * _passed(view.heard)).sum(axis=-1)
        if params.read is None:
            return logits
        is_read, read = params.read.find(_prompt_key(own, view.heard, view.state, params.personas[view.persona]))
        return jnp.where(is_read, read, logits)

    start, remember = (property(attrgetter(f"plain.{name}")) for name in ("start", "remember"))  # type: ignore[assignment]


def _keys(own: Any, heard: Any) -> tuple[Any, Any]:
    """Hash the bin and the cell of situations, in NumPy or JAX."""
    marks, parts = luck.MARKS[: heard.shape[-1]], max(2, _PARTS // (heard.shape[-1] - 1))
    counts = heard.round().astype("uint32")
    shares = parts * counts // counts.sum(axis=-1, keepdims=True, dtype="uint32").clip(1)
    own = own.round().astype("uint32") * _MARKS[0]
    of_bin, cell = ((values * marks).sum(axis=-1, dtype="uint32") for values in (shares, counts))
    return own + of_bin + _MARKS[1], own + cell


def _passed(heard: Any) -> Any:
    """Say by (..., opinion, tenth) whether at least so many tenths of the neighbours hold the opinion."""
    return _PARTS * heard[..., None] >= np.arange(1, _PARTS + 1) * heard.sum(axis=-1).clip(1)[..., None, None]


def _prompt_key(own: Any, heard: Any, state: Tree, persona: Any) -> Any:
    """Hash all that a prompt shows of situations, which is at most the agent's last two answers."""
    earlier = ((state.previous + 1) * (state.tenure != AT_START)).astype("uint32") if isinstance(state, Past) else 0
    return _keys(own, heard)[1] + persona + earlier * _MARKS[2]


def hashed(personas: pd.DataFrame) -> NDArray:
    """Hash each persona by its traits and its topic."""
    rows = personas.drop(columns=RUN).sort_index(axis=1).to_numpy(str).tolist()
    return np.array([zlib.crc32(json.dumps(row).encode()) for row in rows], np.uint32)


def _own(found: Situations) -> NDArray:
    return found.seen.own - found.grid.values[0]


def prompt_keys(found: Situations, personas: pd.DataFrame) -> NDArray:
    """Hash the prompt of each answer."""
    return _prompt_key(_own(found), found.seen.heard, found.seen.state, hashed(personas)[found.seen.persona])


def are_needed(distinct: Situations, log_chances: NDArray) -> bool:
    """Say whether the bins lie further from the smooth law than chance explains, and far enough to count."""
    if distinct.grid.size**2 * _PARTS > _MOST_EFFECTS:
        return False
    binned = pd.factorize(_keys(_own(distinct), distinct.seen.heard)[0])[0]
    expected = distinct.weights.sum(axis=1, keepdims=True) * np.exp(log_chances)
    real, expected = (pd.DataFrame(counts).groupby(binned).sum().to_numpy() for counts in (distinct.weights, expected))
    gain, freedom = special.xlogy(real, real / expected).sum(), expected.size - len(expected)
    return special.chdtrc(freedom, 2 * gain) < _SIGNIFICANCE and gain - freedom / 2 > _LEAST_GAIN * real.sum()


def refitted(smooth: Fitted, distinct: Situations, fitter: Callable[..., choices.Posterior]) -> Fitted:
    """Fit the law again, with the effects of the commonest bins and cells and then the steps appended to its own."""
    made, groups = smooth.made, smooth.groups
    size, keys = distinct.grid.size, np.column_stack(_keys(_own(distinct), distinct.seen.heard))
    answers = pd.Series(distinct.weights.sum(axis=1).repeat(len(LEVELS))).groupby(keys.ravel()).sum()
    listed = np.sort(answers.nlargest(_MOST_EFFECTS // size).index.to_numpy(np.uint32))
    places = np.searchsorted(listed, keys).clip(max=len(listed) - 1)
    numbers = places[:, None] * size + np.arange(size)[:, None]
    values = np.broadcast_to((listed[places] == keys)[:, None], numbers.shape).astype(float)
    own, option = _own(distinct).round().astype(int)[:, None, None], np.arange(size)[:, None]
    steps = (own * size + option) * _PARTS + np.arange(_PARTS), 1.0 * _passed(distinct.seen.heard) * (own != option)
    parts = [choices.design_of(numbers, values, len(listed) * size), choices.design_of(*steps, size**2 * _PARTS)]
    group = np.append(np.isin(listed, keys[:, 1]).repeat(size), len(LEVELS) + np.arange(size**2 * _PARTS))
    guesses = np.repeat([_GUESS, _STEP_GUESS], [len(LEVELS), size**2 * _PARTS])
    more = len(groups.spread) + group, guesses, guesses > 0, np.full(len(group), roots.SHARED)
    loadings = sparse.block_diag([made.loadings, sparse.eye_array(len(group))], format="csr")
    made = made._replace(design=sparse.hstack([made.design, *parts], format="csr"), loadings=loadings)
    groups = choices.Groups(*map(np.append, groups, more))
    return Fitted(made, groups, fitter(made, groups, "Fitting the departures from it"), listed)


def kept(fitted: Fitted, drawn: NDArray, first_group: int) -> tuple[xr.Dataset, xr.Dataset]:
    """Label the draws of the effects that `refitted` has appended. Return them, and the spreads of `LEVELS`."""
    size, listed, spread = fitted.made.counts.shape[1], fitted.listed, fitted.posterior.spread[first_group:]
    effects, steps = np.split(drawn.astype(np.float32), [len(listed) * size], axis=1)
    variables = {
        "departure": (("draw", "situation", "answer"), effects.reshape(len(drawn), -1, size)),
        "step": (("draw", "held", "answer", "tenth"), steps.reshape(len(drawn), size, size, -1)),
    }
    return xr.Dataset(variables, {"situation": listed}), xr.Dataset({"departure_spread": ("by", spread[: len(LEVELS)])})


def read(found: Situations, keys: NDArray, log_chances: NDArray) -> xr.Dataset:
    """Return the constants of a fit to probabilities that were read: those, and how far the smooth law is off."""
    listed, first = np.unique(keys, return_index=True)
    logs = np.log(found.weights[first])
    variance = (logs - log_chances[first]).var(axis=1, ddof=1).mean()
    variables = {"read": (("prompt", "point"), logs), "departure_spread": ("by", np.full(2, np.sqrt(variance / 2)))}
    return xr.Dataset(variables, {"prompt": listed})


def around(plain: Responds, params: Tree, fit: Fit, draws: Draws, personas: pd.DataFrame) -> tuple[Behaviour, Tree]:
    """Add a fit's departures to the behaviour of its readers, and to their parameters."""
    size, constants, streams = fit.grid.size, fit.constants, np.random.default_rng([draws.seed, 5]).spawn(2)

    def each(values: Any) -> NDArray:
        return np.repeat(np.asarray(values)[None], draws.number, axis=0)

    beyond = _BEYOND * streams[0].standard_normal((draws.number, size, size), np.float32)
    made = Params(params, beyond, each(np.float32(fit.tree.attrs["most_neighbours"])))
    if "departure_spread" not in constants:
        return Departs(plain), made
    effects = Listed(each([_MARKS[3]]), each(np.zeros((1, size), np.float32)))
    if "departure" in fit.posterior:
        drawn = fit.draws(draws.number, draws.seed)
        effects = Listed(each(fit.posterior["situation"].values.astype(np.uint32)), drawn["departure"])
        made = made._replace(steps=drawn["step"])
    stream = streams[1].integers(2**32, size=(draws.number, 2), dtype=np.uint32)
    made = made._replace(effects=effects, spread=each(constants["departure_spread"].astype(np.float32)), stream=stream)
    if "read" in constants:
        # Fits of about as many prompts then share their compiled code.
        rows = np.arange(1 << max(8, constants.sizes["prompt"].bit_length())).clip(max=constants.sizes["prompt"] - 1)
        known = Listed(constants["prompt"].values.astype(np.uint32), constants["read"].values.astype(np.float32))
        made = made._replace(read=Listed(*(each(one[rows]) for one in known)), personas=each(hashed(personas)))
    return Departs(plain), made
