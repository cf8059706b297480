"""Hands a batch to a device, and keeps it there for several sweeps. The host packs a sweep while the last one runs."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim.records.joiners import Joiners
from doxasim.surrogate import turns
from doxasim.surrogate.batches import Batch, Step, on_all_cores
from doxasim.surrogate.general import hearing, sweeps, waves
from doxasim.surrogate.general.answering import Lane, Tabled
from doxasim.surrogate.general.sweeps import State, Timetable, World
from doxasim.surrogate.general.waves import Waves
from doxasim.surrogate.lanes.running import census
from doxasim.surrogate.links import Links, from_networks
from doxasim.surrogate.rules import Rule
from doxasim.surrogate.states import States
from doxasim.surrogate.tables import MeetingTable, Table

# A smaller society holds one meeting at a time, since its many draws fill the device.
_LEAST_PACKED = 4096
# Synchronous meetings go in pieces, since a law's terms for all of them at once would take most of a run's memory.
_LARGEST_PIECE = 2**14
# Up to so many links, arrays are padded to a few sizes, so that like networks share their compiled code.
_MOST_PADDED = 2**16
_MEETINGS_PER_STEP = 10**8


def advance(
    rule: Rule,
    states: States | None,
    table: Table | None,
    batch: Batch,
    timetable: Timetable,
    numbers: range,
    singly: bool,
    device: Any,
    joiners: Joiners | None = None,
) -> Iterator[Step]:
    """Run the sweeps with these numbers and yield counts, for each sweep if `singly`.

    If `device` is None, the links are sharded over all devices.
    """
    is_heard = bool(batch.networks) and (rule.aware or rule.alone)
    is_split = is_heard and len(batch.turn_keys) == 1 and (device is None or hearing.crowds_a_device(batch.links))
    world, tabled = _world(rule, table, batch, is_heard and not is_split), states and table and _tabled(states, table)
    if joiners is not None:
        # From half a turn before its time, so that rounding never puts off a change.
        listed = np.append(-1, joiners.sweep - 0.5 / batch.agents), np.pad(joiners.agents, ((1, 0), (0, 0)))
        world = world._replace(
            joiners=tuple(np.repeat(x[None], len(batch.turn_keys), 0).astype(np.float32) for x in listed)
        )
    state = State(*jax.tree.map(batch.by_lane, (batch.opinions, batch.memory, batch.tally)))
    if is_split:
        world = world._replace(links=hearing.split(Links(*(array[0] for array in batch.links))))
    else:
        world, tabled, state = jax.device_put((world, tabled, state), device)

    packer, stride = _Packer(rule, batch, timetable.at_once), _MEETINGS_PER_STEP // batch.opinions.size
    stride, timetable = 1 if singly else max(stride, 1), timetable._replace(width=packer.width)
    for first in numbers[::stride]:
        counts = []
        for sweep in range(first, min(first + stride, numbers.stop)):
            packed = packer.sweep(sweep)
            if batch.feed:
                offer = jax.tree.map(lambda x: x.reshape(-1, batch.lanes, *x.shape[1:]), batch.offer(census(batch)))
                world = world._replace(lanes=world.lanes._replace(offer=offer))
            count = np.int32((packed.starts < batch.agents).sum(axis=1).max())
            state, counted = sweeps.run(timetable, tabled, np.uint32(sweep), count, world, packed, state)
            counts.append(counted)
        batch.opinions, batch.memory, batch.tally = jax.tree.map(lambda x: batch.by_draw(np.array(x)), state[:3])
        yield Step.from_lanes(batch, np.stack(counts, axis=1))


class _Packer:
    """Draws the turns of a batch's societies, and packs them into waves of one width."""

    def __init__(self, rule: Rule, batch: Batch, at_once: bool) -> None:
        self._calling = batch.calling(rule.protocol, "synchronous" if at_once else "sequential")
        self._batch, self._movers, hears = batch, rule.movers, rule.aware or rule.alone
        self._heard = batch.links if hears else from_networks([])
        # In a fully mixed population, an agent who hears its neighbours depends on every earlier meeting.
        self._packs = not at_once and batch.agents >= _LEAST_PACKED and (bool(batch.networks) or not hears)
        self.width = min(batch.agents, _LARGEST_PIECE // batch.lanes) if at_once else 1
        if self._packs:
            self.width = waves.width_for(self._turns(0, 0), self._movers, turns.pick_links(self._heard, 0))

    def sweep(self, number: int) -> Waves:
        """Return the waves of one sweep, with the society as the first axis of each array."""

        def of_society(society: int) -> Waves:
            drawn, heard = self._turns(society, number), turns.pick_links(self._heard, society)
            return (
                waves.packed(drawn, self._movers, heard, self.width)
                if self._packs
                else waves.in_order(drawn, self.width)
            )

        each = on_all_cores(of_society, range(len(self._calling.keys)), self._batch.agents)
        return Waves(*map(np.stack, zip(*each, strict=True)))

    def _turns(self, society: int, sweep: int) -> NDArray:
        drawn = np.empty((self._batch.agents, len(self._calling.seats)), np.uint32)
        turns.draw(self._calling, society, sweep, drawn)
        return drawn


def _world(rule: Rule, table: Table | None, batch: Batch, with_links: bool) -> World:
    """Arrange what meetings do not change by society. Groups, personas and links are reused if there are too few."""
    societies = len(batch.turn_keys)

    def by_society(array: NDArray) -> NDArray:
        return array if len(array) == societies else array[np.arange(societies) % len(array)]

    params, firsts = () if isinstance(table, MeetingTable) else rule.params, table and table.thresholds.firsts
    own = replace(rule, params=params, rewiring=None, most_fitted=0, feed=None)
    lanes = Lane(own, batch.keys, None if firsts is None else firsts.astype(np.int32))
    lanes = jax.tree.map(lambda leaf: leaf.reshape(societies, batch.lanes, *leaf.shape[1:]), lanes)
    links = Links(*map(by_society, _padded(batch.links))) if with_links else None
    return World(lanes, by_society(batch.group), by_society(batch.persona), batch.by_lane(batch.kind), links)


def _tabled(states: States, table: Table) -> Tabled:
    """Gather the parts of a table and of its states that JAX looks up."""
    arrays = table.thresholds.values, states.later
    if isinstance(table, MeetingTable):
        return Tabled(*arrays, None, None, table.lookups, states.lookups, None)
    return Tabled(*arrays, states.trees, table.binomials, (table.lookup,), states.lookups, table.form)


def _padded(links: Links) -> Links:
    """Pad a small network's arrays to a power of two."""
    length = links.neighbours.shape[1]
    if length > _MOST_PADDED:
        return links
    more = (0, 0), (0, (1 << length.bit_length()) - length)
    return Links(links.offsets, *(np.pad(x, more) if x.shape[1] == length else x for x in links[1:]))
