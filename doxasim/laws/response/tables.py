"""The response law as the table that runs in lanes. Pasts are numbered by (first, previous, tenure)."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from doxasim.laws.response import terms
from doxasim.surrogate import behaviour
from doxasim.surrogate.readings import Responding


def of(responds: terms.Responds, params: terms.Params) -> Responding:
    scale, shared = responds.scale, np.asarray(params.shared)
    size, draws = scale.size, len(shared)
    blocks = {name: block.size for name, block in terms.layout(scale).items() if name not in terms.HABITS}
    named = dict(zip(blocks, np.split(shared, np.cumsum([*blocks.values()])[:-1], axis=1), strict=True))
    of_share = named["move_heard"].reshape(draws, size, size, size) + named["heard"].reshape(draws, 1, size, size)
    if "far_from_heard" in named:
        of_share += named["far_from_heard"][..., None, None] * scale.gap(*np.indices((size, size))) / scale.top

    in_silence, first, later = jax.device_get(_without_voices(responds, shared))
    of_past = in_silence.reshape(draws, -1, size, size) - named["alone"][..., None, None] * np.eye(size)
    slopes = of_past, of_share, named["voiced"], np.hstack([named["voices"], named["alone"]]), params.habits
    pasts = (np.broadcast_to(numbers.astype(np.uint16), (draws, *numbers.shape)) for numbers in (first, later))
    return Responding(*(np.asarray(one, np.float32) for one in slopes), *pasts)


@partial(jax.jit, static_argnums=0)
def _without_voices(responds: terms.Responds, shared: Array) -> tuple[Array, Array, Array]:
    """The logits of an agent without habits or neighbours, and the numbers of its first and next pasts."""
    size, options = responds.scale.size, jnp.asarray(responds.scale.values)
    shape = size, size, terms.AT_START + 1

    def number(past: terms.Past) -> Array:
        return jnp.ravel_multi_index(tuple(jnp.asarray(field, jnp.int32) for field in past), shape, mode="clip")

    def of_situation(first: Array, previous: Array, tenure: Array, own: Array) -> tuple[Array, Array]:
        view = behaviour.reading(options, own, jnp.zeros(size), terms.Past(first, previous, tenure))
        no_habits = jnp.zeros((1, len(terms.habit_of(responds.scale))))
        logits = jax.vmap(lambda drawn: responds.predict(terms.Params(no_habits, drawn), view))(shared)
        return logits, jax.vmap(lambda after: number(responds.remember(view, after)))(options)

    logits, later = jax.vmap(of_situation, out_axes=(1, 0))(*jnp.indices((*shape, size)).reshape(4, -1))
    return logits, jax.vmap(lambda opinion: number(responds.start(opinion, options)))(options), later
