"""A *feed* chooses which of the available posts an agent reads. Each agent has one post, which is its opinion."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.errors import InputError, require_choice, require_share
from doxasim.scales.scale import Scale

KINDS = ("chronological", "popular", "alike", "opposed", "extreme")
STRENGTH, _STRONGEST = 3.0, 30


class Leanings(NamedTuple):
    """How a platform chooses, as numbers or as arrays by draw. The first three weigh the scores of `scores`."""

    alike: Any = 0.0
    extreme: Any = 0.0
    popular: Any = 0.0
    beyond: Any = 0.0
    """The share of posts that come from all agents, and not only from those who are followed."""


class Offer(NamedTuple):
    """What a feed goes by in one sweep. Any leading axis is the draw."""

    weights: Any
    """(reader's opinion, post's opinion): how much the feed favours a post."""
    crowd: Any
    """The share of all agents at each opinion."""
    beyond: Any


@dataclass(frozen=True)
class Feed:
    """A feed as a user names it. The post that it favours most is e to the `strength` times as likely as the least."""

    kind: str
    strength: float = STRENGTH
    beyond: float = 0.0

    def __post_init__(self) -> None:
        require_choice("feed", self.kind, KINDS)
        require_share("A feed's share of posts from beyond", self.beyond)
        if not 0 <= self.strength <= _STRONGEST:
            raise InputError(f"A feed's strength must be from 0 to {_STRONGEST}, not {self.strength}.")

    @property
    def leanings(self) -> Leanings:
        of_kind = {"chronological": {}, "opposed": {"alike": -self.strength}}.get(self.kind, {self.kind: self.strength})
        return Leanings(**of_kind, beyond=self.beyond)

    @property
    def conditions(self) -> dict[str, Any]:
        """The conditions by which a run states this feed."""
        return {"feed": self.kind, "feed_strength": self.strength, "feed_beyond": self.beyond}

    def in_words(self) -> str:
        strength = "" if self.kind == "chronological" else f" of strength {self.strength:g}"
        beyond = f", with {self.beyond:.0%} of the posts from beyond those followed" * bool(self.beyond)
        return f"the feed “{self.kind}”{strength}{beyond}"


def from_options(kind: str | None, strength: float | None, beyond: float | None) -> Feed | None:
    """Return the feed that --feed, --feed-strength and --feed-beyond describe."""
    if kind is None and (strength, beyond) != (None, None):
        raise InputError("--feed-strength and --feed-beyond go with --feed.")
    return None if kind is None else Feed(kind, STRENGTH if strength is None else strength, beyond or 0.0)


def from_conditions(stated: dict[str, Any]) -> Feed | None:
    """Return the feed that a run states in full. A mere name, other than chronological, leaves it to the fit."""
    kind, strength = stated.get("feed"), stated.get("feed_strength")
    is_stated = "reads" in stated and (kind == "chronological" or (kind in KINDS and strength is not None))
    return from_options(kind, strength, stated.get("feed_beyond")) if is_stated else None


def scores(scale: Scale, crowd: NDArray) -> NDArray:
    """Say by (..., reader's opinion, post's opinion, score) how alike, extreme and popular a post is, from 0 to 1.

    A post is as popular as its opinion is common among all agents, beside the commonest.
    """
    own, post = np.indices((scale.size, scale.size))
    alike, extreme = (
        1 - scale.gap(own, post) / scale.gap(0, scale.top),
        np.abs(2 * post / scale.top - 1) * scale.ordered,
    )
    popular = (crowd / crowd.max(axis=-1, keepdims=True))[..., None, :]
    return np.stack(np.broadcast_arrays(alike, extreme, popular), axis=-1)


def offer(scale: Scale, leanings: Leanings, counts: NDArray) -> Offer:
    """Return what a feed goes by, from the agents' counts by (..., opinion)."""
    crowd, by_score = counts / counts.sum(axis=-1, keepdims=True), np.stack(np.broadcast_arrays(*leanings[:3]), -1)
    logits = (scores(scale, crowd) * by_score[..., None, None, :]).sum(axis=-1)
    made = (
        np.exp(logits - logits.max(axis=-1, keepdims=True)),
        crowd,
        np.broadcast_to(leanings.beyond, crowd.shape[:-1]),
    )
    return Offer._make(np.array(part, np.float32) for part in made)


def read(offered: Offer, own: NDArray, followed: NDArray, reads: int, rng: np.random.Generator) -> NDArray:
    """Count by (agent, opinion) the posts that agents read, from their own opinions and the counts that they follow.

    A followed post is read at most once. If any posts come from beyond, those fill up a feed that has run out.
    """
    left, shown, agents = followed.astype(np.int32), np.zeros(followed.shape, np.int32), np.arange(len(own))
    for _ in range(reads):
        is_far = (rng.random(len(own)) < offered.beyond) | ~left.any(axis=1)
        below = (offered.weights[own] * np.where(is_far[:, None], offered.crowd, left)).cumsum(axis=1)
        post = (below[:, :-1] <= rng.random((len(own), 1)) * below[:, -1:]).sum(axis=1)
        shown[agents, post] += ~is_far | (offered.beyond > 0)
        left[agents, post] -= ~is_far
    return shown


def shown(
    feed: Feed | None, reads: int | None, scale: Scale, held: NDArray, followed: NDArray, rng: np.random.Generator
) -> NDArray:
    """Count what each agent of a whole society reads: by the feed or, without one, at most `reads` posts at random."""
    if not (feed and reads):
        return at_most(reads, followed, rng) if reads else followed
    return read(offer(scale, feed.leanings, np.bincount(held, minlength=scale.size)), held, followed, reads, rng)


def at_most(reads: int, voices: NDArray, rng: np.random.Generator) -> NDArray:
    """Keep at most `reads` of the voices in each row, drawn without replacement."""
    crowded, kept = np.flatnonzero(voices.sum(axis=1) > reads), voices.copy()
    others, left = voices[crowded].sum(axis=1), np.full(len(crowded), reads)
    for opinion, number in enumerate(voices[crowded].T):
        others -= number
        kept[crowded, opinion] = drawn = rng.hypergeometric(number, others, left)
        left -= drawn
    return kept
