"""The majority rule: take the opinion that you hear most. With one partner, it is the voter."""

from collections.abc import Mapping

from jax import Array

from doxasim.laws.classical.textbook import Seen, Textbook
from doxasim.surrogate.readings import FOLLOWS_MOST


def update(params: Mapping[str, Array], seen: Seen) -> Array:
    leads = seen.shares >= seen.shares.max() - 1e-6
    return leads / leads.sum()


LAW = Textbook("majority", update, FOLLOWS_MOST)
