"""The engine's meaning in plain, slow Python. Tests compare each order with it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from doxasim.protocols.steps import Neighbourhood, leanings, neighbourhood_of, settled
from doxasim.scales.scale import DEBATE_SCALE, Scale
from doxasim.society.events import COMMITTED
from doxasim.society.scenario import Agents


class Debate(NamedTuple):
    sweep: int
    discussant_opinion: int
    opponent_opinion: int
    discussant_step: int
    opponent_step: int
    neighbourhood: int
    discussant: int
    opponent: int


def debates(
    table: NDArray,
    society: Agents,
    sweeps: int,
    rng: np.random.Generator,
    *,
    mutual: bool,
    synchronous: bool,
    scale: Scale = DEBATE_SCALE,
    frozen: bool = False,
) -> Iterator[Debate]:
    """Yield each debate, changing `society.opinions` as they happen. `table` has the chance of each `steps.Outcome`."""
    network, _, opinions, kind = society
    discussant_after, opponent_after = settled(scale)
    committed, law = np.divmod(np.zeros(len(opinions), int) if kind is None else kind, COMMITTED)
    cumulative = np.cumsum(table, axis=-1)[..., :-1]
    cumulative = np.broadcast_to(cumulative, (law.max() + 1, law.max() + 1, len(Neighbourhood), *cumulative.shape[-3:]))
    aware = table.ndim > 3 and table.shape[-4] == len(Neighbourhood)
    luck: dict[tuple, float] = {}
    for sweep in range(sweeps):
        visible = opinions.copy() if synchronous else opinions
        for agent in rng.permutation(len(opinions)):
            if network is None:
                around: NDArray = np.delete(np.arange(len(opinions)), agent)
            else:
                around = network.neighbours[network.offsets[agent] : network.offsets[agent + 1]]
            if not len(around):
                continue
            other = around[rng.integers(len(around))]
            mine, theirs = int(visible[agent]), int(visible[other])
            neighbourhood = neighbourhood_of(leanings(scale)[mine, theirs][visible[around]].sum())
            bounds = cumulative[law[agent], law[other], neighbourhood, mine, theirs]
            chance = rng.random()
            if frozen:
                shown = sorted(visible[around]) if aware else ()
                chance = luck.setdefault((agent, other, mine, theirs, *shown), chance)
            outcome = bounds.searchsorted(chance, side="right")
            step = 0 if committed[agent] else discussant_after[mine, theirs, outcome] - mine
            answer = opponent_after[mine, theirs, outcome] - theirs if mutual and not committed[other] else 0
            opinions[agent] = mine + step
            if mutual:
                opinions[other] = theirs + answer
            yield Debate(sweep, mine, theirs, step, answer, neighbourhood, agent, other)
