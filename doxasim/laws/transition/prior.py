"""The prior of the transition law's step form, in NumPyro. `docs/laws.md` gives the mathematics."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import NDArray

from doxasim.calibrate import priors
from doxasim.calibrate.whole_runs import softened_logits
from doxasim.laws.transition import dynamics, own_rates
from doxasim.laws.transition.dynamics import Params
from doxasim.laws.transition.pairs import Pairs
from doxasim.libraries import dist, numpyro
from doxasim.protocols.steps import NEIGHBOURHOODS

# Each rate is a probability for each pair of opinions. The value is the prior of its mean logit.
_RATES = {
    "accept": "Normal(0, 1.5)",
    "reject": "Normal(0, 2.5)",  # among those that do not accept
    "opponent_moves": "Normal(0, 2.5)",  # after a reject
    "opponent_toward": "Normal(0, 2.5)",  # among opponents that move
    "label_kept": "Normal(2, 1.5)",  # that an accept or reject label is the decision that was applied
    "label_flipped": "Normal(0, 1.5)",  # that a label which was not kept is the opposite decision
}
# These classes of neighbourhood shift a rate, compared with a mixed one.
_SHIFTED = NEIGHBOURHOODS[:2]
DEFAULT_PRIORS = {
    **{f"{rate}_mean": prior for rate, prior in _RATES.items()},
    **{f"{rate}_drift": "Normal(0, 1.5)" for rate in _RATES},
    **{f"{rate}_scale": "HalfNormal(1)" for rate in _RATES},
    **{f"{rate}_{shift}": "Normal(0, 1.5)" for rate in ("accept", "reject") for shift in _SHIFTED},
    **{f"{rate}_{shift}_drift": "Normal(0, 0.7)" for rate in ("accept", "reject") for shift in _SHIFTED},
    **{f"{rate}_neighbourhood_scale": "HalfNormal(1)" for rate in ("accept", "reject")},
    "spread_median": "HalfNormal(0.2)",
    "spread_scale": "HalfNormal(0.7)",
    "unlisted_scale": "LogNormal(0.4, 0.2)",
    "slack": "HalfNormal(1)",
}
POSITIVE = {name for name in DEFAULT_PRIORS if not name.endswith(("_mean", "_drift", "aligned"))}

# Deviations of the classes that sum to zero, so that they do not trade off against the pair's own logit.
_CONTRASTS = np.array([[1, -1, 0], [1, 1, -2]]) / np.sqrt([[2], [6]])
_LARGEST_LOGIT, _TINY = 15.0, 1e-9
_HALF_CENTRED_AT = 30.0
# In whole runs, repeats and the mismatch leave a count this much less telling than so many independent debates.
_WORTH_OF_A_DEBATE = 0.2


class Rough(NamedTuple):
    """Each pair's logit as its own debates suggest it. This guides the sampler, and leaves the posterior as it is."""

    logit: NDArray
    precision: NDArray


@dataclass(frozen=True)
class Prior:
    """Draws the rates inside a NumPyro model: the discussant's by (class, pair), and the opponent's by pair."""

    texts: Mapping[str, str]
    pairs: Pairs
    mutual: bool
    aware: bool
    own: own_rates.Law | None = None
    """A user's formula for the rates. Without one they are a free table, whose sparse cells borrow from the others."""

    def sample(self, name: str, shape: tuple[int, ...] = ()) -> Array:
        """Draw a parameter from the prior of its name."""
        return numpyro.sample(name, priors.parse(self.texts[name]).expand(shape))

    def standard_normal(self, name: str, *lead: int) -> Array:
        """Draw a standard normal number for each pair."""
        return numpyro.sample(f"{name}_raw", dist.Normal().expand((*lead, self.pairs.size)))

    def for_debates(self, rough: Sequence[Rough]) -> Params:
        """Draw the rates for a fit to single debates, which gave a rough estimate of each."""
        by_rate = dict(zip(_RATES, rough, strict=False))
        return self._rates(lambda rate: self._logits(rate, by_rate[rate]) + self._shifts(rate, by_pair=True))

    def for_whole_runs(self, debates: NDArray) -> tuple[Array, Array]:
        """Draw a table of outcomes and its features, for runs in which each pair had so many debates.

        The rates that no run lists share one scale, since whole runs say little of each. The features are each move's
        chance by pair, over the classes, and how far each class differs from that by direction.
        """
        scale = 0 if self.own else self.sample("unlisted_scale")

        def logits(rate: str) -> Array:
            if rate == "accept":
                return self._partly_centred(rate, _WORTH_OF_A_DEBATE * debates) + self._shifts(rate)
            typical = self._by_direction(f"{rate}_mean", f"{rate}_drift")
            return typical + scale * self.standard_normal(rate) + self._shifts(rate)

        law = self.record(self._rates(logits))
        moves = [law.accept, law.reject, law.reject * law.opponent_accept, law.reject * law.opponent_reject]
        by_class = softened_logits(jnp.stack(moves))
        features = [by_class.mean(axis=1).ravel()]
        if self.aware:
            apart = by_class[:2, :2] - by_class[:2, 2:]
            features += [apart.mean(axis=-1).ravel(), (apart * self.pairs.upward).mean(axis=-1).ravel()]
        return dynamics.table(law)[:, self.pairs.number], jnp.concatenate(features)

    def applied(self) -> Array:
        """Draw the probability that a debate with each label was truly an accept or a reject, for each pair."""
        unseen = np.zeros((2, self.pairs.size))
        kept = _probability(self._logits("label_kept", Rough(unseen, unseen)))
        flipped = (1 - kept) * _probability(self._logits("label_flipped", Rough(unseen, unseen)))
        return jnp.array([[kept[0], flipped[0]], [flipped[1], kept[1]], unseen])

    def record(self, law: Params) -> Params:
        """Record the rates as sites of the NumPyro model, so that a fit holds their draws."""
        for name, value in law._asdict().items():
            numpyro.deterministic(name, value if self.aware else value.ravel())
        return law

    def _rates(self, logits: Callable[[str], Array]) -> Params:
        """Return the four rates, from the user's formula if there is one, and otherwise from `logits(rate)`."""
        pairs, none = self.pairs, jnp.zeros(self.pairs.size)
        if self.own:
            params, values = {name: self.sample(name) for name in self.own.priors}, pairs.scale.values
            given = self.own.evaluate(params, values[pairs.discussant], values[pairs.opponent])
            accept, reject, *opponent = (jnp.clip(rate, _TINY, 1 - 2 * _TINY) for rate in given)
            classes = jnp.ones((len(NEIGHBOURHOODS) if self.aware else 1, 1))
            return Params(classes * accept, classes * reject, *opponent)
        accept = _probability(logits("accept"))
        reject = (1 - accept) * (_probability(logits("reject")) if self.mutual or pairs.can_step_away.any() else 0)
        if not self.mutual:
            return Params(accept, reject, none, none)
        moves, toward = _probability(logits("opponent_moves"))[0], _probability(logits("opponent_toward"))[0]
        return Params(accept, reject, moves * toward, moves * (1 - toward))

    def _logits(self, rate: str, rough: Rough) -> Array:
        """Draw one logit for each pair, normal around a mean that depends on the direction.

        NUTS moves each logit in units of its posterior, as the rough estimate and the current scale imply it. So there
        is no funnel, whether the pairs have one rate or differ widely, and however many debates there are.
        """
        shape = (*rough.logit.shape[:-1], 1) if rough.logit.ndim > 1 else ()
        centre, scale = self._by_direction(f"{rate}_mean", f"{rate}_drift", shape), self.sample(f"{rate}_scale", shape)
        narrowing = jnp.sqrt(1 + rough.precision * scale**2)
        at_centre = rough.precision * scale * (centre - rough.logit) / narrowing
        raw = numpyro.sample(f"{rate}_raw", dist.Normal(at_centre, narrowing))
        return centre + scale * (raw - at_centre) / narrowing

    def _partly_centred(self, rate: str, debates: NDArray) -> Array:
        """Draw the logits of `_logits` for an ensemble, which wants those of many debates centred and the rest not."""
        centred = debates**2 / (debates**2 + _HALF_CENTRED_AT**2)
        centre, scale = self._by_direction(f"{rate}_mean", f"{rate}_drift"), self.sample(f"{rate}_scale")
        raw = numpyro.sample(f"{rate}_raw", dist.Normal(centred * centre, scale**centred))
        return centre + scale ** (1 - centred) * (raw - centred * centre)

    def _by_direction(self, mean: str, drift: str | None, shape: tuple[int, ...] = ()) -> Array:
        """Draw a value for each pair. On an ordered scale, it differs by the `drift` between steps up and down."""
        slope = self.sample(drift, shape) if drift and self.pairs.scale.ordered else 0
        return self.sample(mean, shape) + slope * self.pairs.upward

    def _shifts(self, rate: str, by_pair: bool = False) -> Array:
        """Draw how a neighbourhood shifts a logit, by (class, pair). That differs `by_pair`, or else by direction."""
        if not self.aware or rate.startswith("opponent"):
            return jnp.zeros((1, 1))
        shifted = (self._by_direction(f"{rate}_{x}", None if by_pair else f"{rate}_{x}_drift") for x in _SHIFTED)
        shifts = jnp.stack([*shifted, jnp.zeros(self.pairs.size)])
        if by_pair:
            raw = self.standard_normal(f"{rate}_neighbourhood", len(_CONTRASTS))
            shifts += self.sample(f"{rate}_neighbourhood_scale") * _CONTRASTS.T @ raw
        return shifts - shifts.mean(axis=0)


def _probability(logit: Array) -> Array:
    return jax.nn.sigmoid(jnp.clip(logit, -_LARGEST_LOGIT, _LARGEST_LOGIT))
