"""Friedkin and Johnsen (1990): DeGroot's average, drawn back to your first opinion by the share `anchor`."""

from collections.abc import Mapping

from jax import Array

from doxasim.laws.classical.textbook import Seen, Textbook


def update(params: Mapping[str, Array], seen: Seen) -> Array:
    heard = seen.shares @ seen.options
    average = seen.own + params["weight"] * (heard - seen.own)
    return seen.rounded(average + params["anchor"] * (seen.first - average))


LAW = Textbook("friedkin-johnsen", update, ("weight", "anchor"), averages=True, anchored=True)
