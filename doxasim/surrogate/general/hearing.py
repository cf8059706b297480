"""Counts in JAX the opinions that many agents hear from their neighbours, on one device or split over several."""

import math
from dataclasses import dataclass, field

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

from doxasim.society.feeds import Offer
from doxasim.surrogate import behaviour, luck
from doxasim.surrogate.links import Links

_SPLIT, _WHOLE = PartitionSpec("part"), PartitionSpec()
_USABLE_MEMORY = 0.5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sharded:
    """One society's links, split over devices. They are most of a run's memory, and opinions stay whole on each.

    Agents are dealt out in turn, since the oldest agents of a grown network hold most of its edges.
    """

    parts: Links
    """The first axis of its arrays is the device."""
    mesh: Mesh = field(metadata={"static": True})


def lookup(values: Array | NDArray, index: Array) -> Array:
    """Return `values[index]` without the bounds checks and negative-index wrapping that indexing compiles to."""
    return jnp.asarray(values).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def heard(links: Links | Sharded, opinions: Array, agents: Array, size: int) -> Array:
    """Return the weight of each agent's neighbours at each opinion, by (agent, lane, opinion)."""
    if isinstance(links, Links):
        return _heard(links, opinions, agents, size)
    devices = links.mesh.size

    def on_device(part: Links, opinions: Array, agents: Array) -> Array:
        rows = jnp.where(agents % devices == jax.lax.axis_index("part"), agents // devices, len(opinions))
        return jax.lax.psum(_heard(Links(*(array[0] for array in part)), opinions, rows, size), "part")

    specs = _SPLIT, _WHOLE, _WHOLE
    summed = jax.shard_map(on_device, mesh=links.mesh, in_specs=specs, out_specs=_WHOLE, check_vma=False)
    return summed(links.parts, opinions, agents)


def _heard(links: Links, opinions: Array, rows: Array, size: int) -> Array:
    """Sum each row's neighbours by opinion on one device. Degrees vary widely, so edges are read in equal chunks."""
    first, last = (lookup(links.offsets, jnp.minimum(row, len(links.offsets) - 1)) for row in (rows, rows + 1))
    ends, piece, lanes = jnp.cumsum(last - first), max(len(rows), 8), opinions.shape[1]

    def read(number: Array, sums: Array) -> Array:
        slot = number * piece + jnp.arange(piece)
        begun = jnp.zeros(piece, jnp.int32).at[jnp.maximum(ends - number * piece, 0)].add(1, mode="drop")
        row = jnp.minimum(jnp.cumsum(begun), len(rows) - 1)
        edge = jnp.minimum(slot + lookup(last - ends, row), len(links.neighbours) - 1)
        weight = (slot < ends[-1]) * (lookup(links.weights, edge) if len(links.weights) else jnp.float32(1))
        held = lookup(opinions, lookup(links.neighbours, edge))
        return sums.at[(row[:, None] * lanes + np.arange(lanes)) * size + held].add(weight[:, None])

    nothing = jnp.zeros(len(rows) * lanes * size, jnp.float32)
    return jax.lax.fori_loop(0, -(-ends[-1] // piece), read, nothing).reshape(-1, lanes, size)


def at_most(most: int, voices: Array, stream: tuple, index: Array) -> Array:
    """Subsample one agent's counts of neighbours by opinion to at most `most` neighbours, without replacement."""

    def draw(number: Array, read: Array) -> Array:
        chance = luck.uniform(luck.bits(stream, luck.fold(index, number.astype(jnp.uint32))))
        return read + jax.nn.one_hot(behaviour.pick(jnp.maximum(voices - read, 0), chance), len(voices))

    return jnp.where(voices.sum().round() > most, jax.lax.fori_loop(0, most, draw, jnp.zeros_like(voices)), voices)


def through_feed(offer: Offer, own: Array, most: int, voices: Array, stream: tuple, index: Array) -> Array:
    """Count the posts that a feed shows one agent, as `feeds.read` describes it."""

    def draw(number: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
        (left, shown), word = state, luck.bits(stream, luck.fold(index, number.astype(jnp.uint32)))
        is_far = (luck.uniform(luck.bits(stream, word)) < offer.beyond) | (left.sum() < 0.5)
        masses = offer.weights[own] * jnp.where(is_far, offer.crowd, left)
        post = jax.nn.one_hot(behaviour.pick(masses, luck.uniform(word)), len(voices))
        return (left - post * ~is_far).clip(0), shown + post * (~is_far | (offer.beyond > 0))

    return jax.lax.fori_loop(0, most, draw, (voices, jnp.zeros_like(voices)))[1]


def crowds_a_device(links: Links) -> bool:
    """Say whether there are several devices, and the links would take over half of one's memory."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", np.inf)
    return jax.device_count() > 1 and sum(array.nbytes for array in links) > _USABLE_MEMORY * limit


def split(links: Links) -> Sharded:
    """Split one society's links over the devices of all processes. Each process copies only its own devices' parts."""
    mesh, degree = Mesh(np.array(jax.devices()), ("part",)), np.diff(links.offsets)
    ends = max(1, *(int(degree[part :: mesh.size].sum()) for part in range(mesh.size)))
    lengths = math.ceil(len(degree) / mesh.size) + 1, ends, ends * bool(len(links.weights))

    def placed(array: int) -> Array:
        """Return the field of `links` with this index as one array that is sharded over the devices."""

        def of_device(index: tuple[slice, ...] | None) -> NDArray:
            part = index[0].start or 0 if index else 0
            if not array:
                own = np.append(np.int32(0), np.cumsum(degree[part :: mesh.size], dtype=np.int32))
                return np.pad(own, (0, lengths[0] - len(own)), mode="edge")[None]
            is_own = np.repeat(np.arange(len(degree)) % mesh.size == part, degree)[: len(links[array])]
            own = links[array][: len(is_own)][is_own]
            return np.pad(own, (0, lengths[array] - len(own)))[None]

        return jax.make_array_from_callback((mesh.size, lengths[array]), NamedSharding(mesh, _SPLIT), of_device)

    return Sharded(Links(*map(placed, range(len(links)))), mesh)
