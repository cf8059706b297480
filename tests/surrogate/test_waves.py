"""Waves give exactly what one meeting after another gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from doxasim.netgen import RandomNetwork
from doxasim.surrogate import luck
from doxasim.surrogate.general import waves
from doxasim.surrogate.links import from_networks
from doxasim.surrogate.turns import pick_links

AGENTS = 40
NOBODY = pick_links(from_networks([]), 0)


def played(packed, movers, heard):
    """Give each mover a hash of all that its meeting reads. A wave reads what the one before it left."""
    values = list(range(AGENTS + 1))
    for numbers in np.split(packed.order, packed.starts[1:]):
        before = [*values[:-1], AGENTS]
        for seats in packed.turns[numbers]:
            around = heard.neighbours[slice(*heard.offsets[seats[0] :][:2])] if len(heard.offsets) else []
            for seat in movers:
                values[seats[seat]] = hash((seat, *(before[agent] for agent in [*seats, *around])))
    return values[:-1]


@given(st.integers(0, 999), st.sampled_from([(0,), (0, 1), (1,)]), st.booleans(), st.sampled_from([1, 4, 64]))
def test_waves_give_the_sequential_result_and_a_plain_cut_does_not(seed, movers, hears, width):
    rng = np.random.default_rng(seed)
    heard = pick_links(from_networks([RandomNetwork(AGENTS, 2).generate(rng)]), 0) if hears else NOBODY
    turns = np.column_stack([rng.permutation(AGENTS), rng.integers(AGENTS + 1, size=AGENTS)]).astype(np.uint32)
    packed, exact = waves.packed(turns, movers, heard, width), played(waves.in_order(turns, 1), movers, heard)
    assert played(packed, movers, heard) == exact
    assert np.diff(packed.starts).max() <= width
    assert played(waves.in_order(turns, AGENTS), movers, heard) != exact


@pytest.mark.parametrize(("partners", "width"), [(np.zeros(5000), 1), (np.arange(5000) ^ 1, 1024)])
def test_a_star_gets_narrow_waves_and_couples_wide_ones(partners, width):
    assert waves.width_for(np.column_stack([np.arange(5000), partners]).astype(np.uint32), (0, 1), NOBODY) == width


@given(st.integers(0, 2**32 - 1), st.integers(0, 2**32 - 1))
def test_the_high_half_of_a_product_needs_no_wider_numbers(one, other):
    assert luck.high_half(np.uint32([one]), np.uint32([other])) == one * other >> 32
