"""Fits how a platform chose the posts that it showed. `docs/laws.md` gives the likelihood."""

from collections import defaultdict
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import fit_files, modes
from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.notices import Notice
from doxasim.records import conditions, files, ties
from doxasim.records.answers import UNKNOWN
from doxasim.records.experiments import Experiment, Run
from doxasim.society import feeds
from doxasim.society.feeds import Leanings

NAMES = [f"feed_{name}" for name in Leanings._fields]
# A log does not say in which order a feed's posts were drawn, so its likelihood is a mean over so many orders.
_ORDERS, _DRAWS = 8, 500
_MOST_FEEDS, _MOST_POSTS, _PRIOR_SPREAD = 4000, 20, 4.0
_NEVER = 1e-9


class _Feeds(NamedTuple):
    """What single agents were shown in single sweeps. The first axis of each field is such a feed."""

    scores: NDArray
    """(feed, opinion, score)"""
    followed: NDArray
    crowd: NDArray
    posts: NDArray
    """(feed, post): its opinion, or `UNKNOWN` past the last."""
    is_followed: NDArray
    """(feed, post): 1 or 0, or `UNKNOWN` if the log names no source."""


class Platform(NamedTuple):
    """How the feed of some runs chose posts, and how many."""

    leanings: Leanings
    """By draw."""
    reads: int
    notices: list[Notice]

    def add_to(self, tree: xr.DataTree) -> None:
        shape = tree["posterior"].sizes["chain"], tree["posterior"].sizes["draw"]
        drawn = {
            name: (("chain", "draw"), np.resize(own, shape)) for name, own in zip(NAMES, self.leanings, strict=True)
        }
        fit_files.add_draws(tree, xr.Dataset(drawn))
        tree.attrs["reads"] = self.reads
        files.put_notices(tree, files.notices_of(tree) + self.notices)


def fit(data: Experiment, seed: int) -> Platform | None:
    """Return the runs' commonest feed, if they had any: by their exposures or else by their conditions."""
    by_feed, rng = defaultdict[str, list[Run]](list), np.random.default_rng([seed, 5])
    for run in data.runs:
        by_feed[conditions.show(run.conditions.get("feed"))] += [run] * (not run.scripted)
    runs, kinds = max(by_feed.values(), key=len), sum(map(bool, by_feed.values()))
    text = f"The runs had {kinds} feeds. A plain forecast has that of the run {runs and runs[0].name}, the commonest."
    notices = [Notice("several-feeds", text)] * (kinds > 1)
    if logged := [run for run in runs if run.exposures is not None]:
        shown = _Feeds._make(map(np.concatenate, zip(*map(_feeds, logged), strict=True)))
        counts = pd.concat([pd.DataFrame(run.exposures).groupby(["sweep", "agent"]).size() for run in logged])
        chosen = rng.permutation(len(shown.posts))[:_MOST_FEEDS]
        # Agents who follow few may be shown fewer than the platform would.
        reads = logged[0].reads or int(counts.quantile(0.75, "nearest"))
        return Platform(_posterior(_Feeds._make(part[chosen] for part in shown), rng), reads, notices)
    if runs and (stated := feeds.from_conditions(runs[0].conditions)):
        return Platform(stated.leanings, int(runs[0].conditions["reads"]), notices)
    return None


def from_fit(fit: Fit, draws: Draws) -> Leanings | None:
    """Return the leanings of the fitted runs' feed by draw, or None if they had none."""
    if NAMES[0] not in fit.posterior:
        return None
    drawn = fit.draws(draws.number, draws.seed)
    return Leanings._make(drawn[name].astype(np.float32) for name in NAMES)


def _feeds(run: Run) -> _Feeds:
    """List the feeds that followed a survey, when it is known what was available."""
    held, along, size = run.opinions(), run.ties_by_sweep(), run.scale.size
    posts, listed = pd.DataFrame(run.exposures), []
    for sweep, own in posts[run.surveyed[posts["sweep"]]].groupby("sweep"):
        now, tied = held[sweep], along and along[sweep + 1].one_way()
        own = own.assign(opinion=own["opinion"].mask(own["opinion"] == UNKNOWN, now[own["source"]]))
        own = own[(own["opinion"] != UNKNOWN) & (now[own["agent"]] != UNKNOWN)]
        codes = own["source"].to_numpy(np.int64) << 32 | own["agent"].to_numpy()
        is_followed = np.where(own["source"] == UNKNOWN, UNKNOWN, np.isin(codes, tied.codes()) if tied else 1)
        (row, readers), place = pd.factorize(own["agent"]), own.groupby("agent").cumcount().to_numpy()
        by_post, kept = np.full((2, len(readers), _MOST_POSTS), UNKNOWN), place < _MOST_POSTS
        by_post[:, row[kept], place[kept]] = own["opinion"][kept], is_followed[kept]
        crowd = np.bincount(now[now != UNKNOWN], minlength=size) / (now != UNKNOWN).sum()
        assert not isinstance(tied, list)
        followed, scores = ties.heard_along(now, tied, size)[readers], feeds.scores(run.scale, crowd)[now[readers]]
        listed.append(_Feeds(scores, followed, np.tile(crowd, (len(readers), 1)), *by_post))
    nothing = _Feeds(np.empty((0, size, 3)), *np.empty((2, 0, size)), *np.empty((2, 0, _MOST_POSTS), int))
    return _Feeds._make(map(np.concatenate, zip(nothing, *listed, strict=True)))


def _posterior(shown: _Feeds, rng: np.random.Generator) -> Leanings:
    """Draw from a normal approximation at the mode. Unless some post must have come from beyond, none does."""
    is_post = shown.posts != UNKNOWN
    unheld = np.take_along_axis(shown.followed, shown.posts, axis=1) == 0
    has_beyond = bool((is_post & ((shown.is_followed == 0) | ((shown.is_followed == UNKNOWN) & unheld))).any())
    order = (rng.random((_ORDERS, *is_post.shape)) - is_post).argsort(axis=-1)[
        ..., : is_post.sum(axis=1).max(initial=1)
    ]
    by_turn = [np.moveaxis(np.take_along_axis(x[None], order, -1), -1, 0) for x in (shown.posts, shown.is_followed)]

    def log_density(position: jax.Array) -> jax.Array:
        weights, beyond = jnp.exp(shown.scores @ (_PRIOR_SPREAD * position[:3])), _beyond(position[3]) * has_beyond
        from_all = weights * shown.crowd / (weights * shown.crowd).sum(axis=-1, keepdims=True)

        def draw(left: jax.Array, turn: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
            post, is_followed = jax.nn.one_hot(turn[0], left.shape[-1]), turn[1]
            total = (weights * left).sum(axis=-1)
            share = jnp.where(total > _NEVER, 1 - beyond, 0)
            near = share * (post * weights * left).sum(axis=-1) / total.clip(_NEVER) * (is_followed != 0)
            far = (1 - share) * (post * from_all).sum(axis=-1) * (is_followed != 1) + _NEVER
            return (left - post * (near / (near + far))[..., None]).clip(0), jnp.log(near + far) * (turn[0] != UNKNOWN)

        logs = jax.lax.scan(draw, jnp.tile(shown.followed, (_ORDERS, 1, 1)), jax.device_put(tuple(by_turn)))[1].sum(
            axis=0
        )
        return jax.nn.logsumexp(logs, axis=0).sum() - position @ position / 2

    with jax.enable_x64():
        mode = modes.highest(log_density, [np.zeros(4)])
    *leanings, beyond = np.moveaxis(rng.multivariate_normal(mode.point, mode.covariance, _DRAWS), -1, 0)
    return Leanings._make([*(_PRIOR_SPREAD * one for one in leanings), np.asarray(_beyond(beyond)) * has_beyond])


def _beyond(position: NDArray | jax.Array) -> jax.Array:
    return jax.nn.sigmoid(2 * position - 1)
