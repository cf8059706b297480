"""The engine's meaning in plain, slow Python. Tests compare each order with it."""

from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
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
    agents, (discussant_after, opponent_after) = len(opinions), (after.tolist() for after in settled(scale))
    committed, law = np.divmod(np.zeros(agents, int) if kind is None else kind, COMMITTED)
    cumulative = np.cumsum(table, axis=-1)[..., :-1]
    cumulative = np.broadcast_to(cumulative, (law.max() + 1, law.max() + 1, len(Neighbourhood), *cumulative.shape[-3:]))
    aware, leaning = table.ndim > 3 and table.shape[-4] == len(Neighbourhood), leanings(scale).tolist()
    committed, law, now, luck = committed.tolist(), law.tolist(), opinions.tolist(), {}
    if network is not None:
        ends = network.neighbours.tolist()
        lists = [ends[first:last] for first, last in pairwise(network.offsets.tolist())]
    for sweep in range(sweeps):
        visible = now.copy() if synchronous else now
        census = Counter(visible)
        for agent in rng.permutation(agents).tolist():
            mine = visible[agent]
            if network is None:
                other = int(rng.integers(agents - 1))
                other += other >= agent
                around = census - Counter([mine])
            elif lists[agent]:
                other = lists[agent][rng.integers(len(lists[agent]))]
                around = Counter([visible[one] for one in lists[agent]])
            else:
                continue
            theirs = visible[other]
            neighbourhood = neighbourhood_of(sum(leaning[mine][theirs][held] * count for held, count in around.items()))
            chance = rng.random()
            if frozen:
                shown = sorted(around.items()) if aware else ()
                chance = luck.setdefault((agent, other, mine, theirs, *shown), chance)
            outcome = bisect(cumulative[law[agent], law[other], neighbourhood, mine, theirs].tolist(), chance)
            step = 0 if committed[agent] else discussant_after[mine][theirs][outcome] - mine
            answer = opponent_after[mine][theirs][outcome] - theirs if mutual and not committed[other] else 0
            for mover, before, moved in [(agent, mine, step), (other, theirs, answer)][: 1 + mutual]:
                opinions[mover] = now[mover] = before + moved
                if not synchronous:
                    census[before] -= 1
                    census[before + moved] += 1
            yield Debate(sweep, mine, theirs, step, answer, neighbourhood, agent, other)
