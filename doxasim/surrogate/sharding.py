"""One network's adjacency lists, split over devices. They are most of a run's memory; opinions stay whole on each.

Agents are dealt out in turn, since the oldest agents of a grown network hold most of its edges.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from numpy.typing import NDArray

_SPLIT = PartitionSpec("part")
_USABLE_MEMORY = 0.5
Partners = tuple[Array, ...]


class Adjacency(NamedTuple):
    """The arrays of a `Network` that say who is linked to whom."""

    offsets: Array | NDArray
    neighbours: Array | NDArray


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sharded:
    parts: Adjacency
    """The first axis of its arrays is the device."""
    mesh: Mesh = field(metadata={"static": True})

    def map(self, choose: Callable[[Adjacency, Array, Array], Partners], streams: Array, agents: int) -> Partners:
        """`choose(lists, streams, their agents)` on each device, gathered in the agents' order."""

        def on_device(part: Adjacency, streams: Array) -> Partners:
            agent = jnp.arange(part.offsets.shape[1] - 1, dtype=jnp.int32) * self.mesh.size + jax.lax.axis_index("part")
            chosen = choose(Adjacency(part.offsets[0], part.neighbours[0]), streams, agent)
            return jax.lax.all_gather(chosen, "part", axis=1)

        whole = PartitionSpec()
        gather = jax.shard_map(on_device, mesh=self.mesh, in_specs=(_SPLIT, whole), out_specs=whole, check_vma=False)
        return tuple(partner.ravel()[:agents] for partner in gather(self.parts, streams))

    def summed(self, look: Callable[..., Array], agents: Array, *shared: Any) -> Array:
        """The sum over devices of `look(lists, rows, *shared)`. The row is -1 for an agent of another device."""

        def on_device(part: Adjacency, agents: Array, shared: Any) -> Array:
            rows = jnp.where(agents % self.mesh.size == jax.lax.axis_index("part"), agents // self.mesh.size, -1)
            return jax.lax.psum(look(Adjacency(part.offsets[0], part.neighbours[0]), rows, *shared), "part")

        whole = PartitionSpec()
        specs = _SPLIT, whole, whole
        total = jax.shard_map(on_device, mesh=self.mesh, in_specs=specs, out_specs=whole, check_vma=False)
        return total(self.parts, agents, shared)


def needed(links: Adjacency) -> bool:
    """Whether the lists would crowd one accelerator, and there are others."""
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", np.inf)
    return jax.device_count() > 1 and links.offsets.nbytes + links.neighbours.nbytes > _USABLE_MEMORY * limit


def split(links: Adjacency) -> Sharded:
    """Over the devices of all processes. Each process copies only its own devices' parts."""
    mesh = Mesh(np.array(jax.devices()), ("part",))
    degree = np.diff(links.offsets)
    rows = math.ceil(len(degree) / mesh.size)
    ends = max(int(degree[part :: mesh.size].sum()) for part in range(mesh.size))

    def offsets(part: int) -> NDArray:
        own = np.cumsum(degree[part :: mesh.size], dtype=np.int32)
        return np.pad(np.pad(own, (1, 0)), (0, rows - len(own)), mode="edge")

    def neighbours(part: int) -> NDArray:
        own = links.neighbours[: links.offsets[-1]][np.repeat(np.arange(len(degree)) % mesh.size == part, degree)]
        return np.pad(own, (0, ends - len(own)))

    def placed(make: Callable[[int], NDArray], length: int) -> Array:
        sharding = NamedSharding(mesh, _SPLIT)
        return jax.make_array_from_callback((mesh.size, length), sharding, lambda at: make(at[0].start or 0)[None])  # type: ignore[index]

    return Sharded(Adjacency(placed(offsets, rows + 1), placed(neighbours, ends)), mesh)
