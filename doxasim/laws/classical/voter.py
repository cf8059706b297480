"""The voter model (Holley and Liggett 1975): copy one of those that you hear, picked at random."""

from collections.abc import Mapping

from jax import Array

from doxasim.laws.classical.textbook import Seen, Textbook
from doxasim.surrogate.readings import COPIES


def update(params: Mapping[str, Array], seen: Seen) -> Array:
    return seen.shares


LAW = Textbook("voter", update, COPIES)
