"""The likelihood of a user's law under the view protocol."""

from collections.abc import Sequence

import jax
from jax import Array
from numpy.typing import NDArray

from doxasim.errors import InputError
from doxasim.laws import listed_answers
from doxasim.laws.own.dynamics import OwnBehaviour
from doxasim.laws.own.evidence import Evidence
from doxasim.notices import Notice
from doxasim.records.runs import SocietyRun
from doxasim.surrogate.behaviour import Tree, reading


def of(behaviour: OwnBehaviour, runs: Sequence[SocietyRun]) -> tuple[Evidence, list[Notice]]:
    answers, notices = listed_answers.of(behaviour, runs)
    seen, which, chosen = answers.tallied()

    def log_chances(params: Tree) -> Array:
        def of_one(own: Array, heard: Array, state: Tree) -> Array:
            return jax.nn.log_softmax(behaviour.predict(params, reading(behaviour.options, own, heard, state)))

        try:
            return jax.vmap(of_one)(*seen).ravel()
        except IndexError as error:
            raise InputError(
                f"The law {behaviour.law.name} fails with “{error}”. Under the view protocol `view.others` is empty, "
                "and `view.heard` counts the neighbours at each opinion."
            ) from error

    observed: NDArray = which * behaviour.grid.size + answers.after
    return Evidence(log_chances, chosen.ravel(), observed), notices
