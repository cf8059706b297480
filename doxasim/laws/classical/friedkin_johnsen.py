"""Friedkin and Johnsen (1990): DeGroot's average, drawn back to your first opinion by the share `anchor`."""

from collections.abc import Mapping

from jax import Array

from doxasim.laws.classical.textbook import Seen, Textbook
from doxasim.surrogate.readings import AVERAGES_WITH_FIRST


def update(params: Mapping[str, Array], seen: Seen) -> Array:
    heard = seen.shares @ seen.options
    average = seen.own + params["weight"] * (heard - seen.own)
    return seen.rounded(average + params["anchor"] * (seen.first - average))


LAW = Textbook("friedkin-johnsen", update, AVERAGES_WITH_FIRST, ("weight", "anchor"))
