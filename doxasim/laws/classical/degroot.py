"""DeGroot (1974): average your own opinion with the mean of those that you hear, which has the share `weight`."""

from collections.abc import Mapping

from jax import Array

from doxasim.laws.classical.textbook import Seen, Textbook
from doxasim.surrogate.readings import AVERAGES


def update(params: Mapping[str, Array], seen: Seen) -> Array:
    heard = seen.shares @ seen.options
    return seen.rounded(seen.own + params["weight"] * (heard - seen.own))


LAW = Textbook("degroot", update, AVERAGES, ("weight",))
