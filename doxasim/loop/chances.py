"""What a fitted law expects of cells and of real meetings, under each posterior draw."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from doxasim.laws import situations
from doxasim.llm import assembly
from doxasim.llm.meetings import Situation
from doxasim.loop.question import Responder
from doxasim.records.answers import UNKNOWN, Answers
from doxasim.records.experiments import Roster, Run


def in_runs(law: Responder, runs: Sequence[Run], personas: NDArray) -> NDArray:
    """Return each opinion's chance by (draw, meeting, seat, point), given the persona of each agent of the runs."""
    return situations.chances(law.rule.behaviours[0], law.rule.params[0], runs, law.personas[personas])


def in_cells(law: Responder, chosen: Sequence[Situation], answers: NDArray) -> NDArray:
    """Return each opinion's chance by (draw, cell, seat, point), if earlier seats gave these answers (cell, seat)."""
    protocol, grid = law.rule.protocol, law.rule.grid
    nobody, rows = (UNKNOWN,) * protocol.seats, []
    for place, (cell, answer) in enumerate(zip(chosen, answers.tolist(), strict=True)):
        # The first agent lives through the past that it is shown, as those did that were fitted.
        past, opinions = cell.parties[0].past, (*cell.opinions, *nobody)[: protocol.seats]
        came = [nobody, *past] if past and protocol.memory.holds_opinion else [opinions] * (len(past) + 1)
        rows += [(place, *meeting) for meeting in zip(came, [*past, answer], strict=True)]
    number, before, after = map(np.array, zip(*rows, strict=True))
    is_last = np.append(number[1:] != number[:-1], True)
    heard = np.array([cell.heard or [0] * grid.scale.size for cell in chosen], np.float32)[number] * is_last[:, None]
    around = np.array([assembly.neighbourhood(grid.scale, cell) if len(cell.parties) > 1 else 0 for cell in chosen])
    agents = protocol.seats * number[:, None] + np.arange(protocol.seats)
    listed = Answers.listed(number, agents, before * grid.per_step, after * grid.per_step, around[number], heard)
    personas = np.array([(*cell.personas, *nobody)[: protocol.seats] for cell in chosen]).ravel()
    run = Run("cells", protocol, grid.scale, {}, answers=listed, roster=Roster.numbered(0 * personas + UNKNOWN))
    # An unknown persona is any of them, in turn.
    personas = np.where(personas == UNKNOWN, np.arange(len(personas)) % len(law.personas), personas)
    return in_runs(law, [run], personas)[:, is_last]


def features(law: Responder, chosen: Sequence[Situation]) -> NDArray:
    """List by (draw, cell, feature) the chances that each draw gives to the answers in each cell.

    A later mover's chances are taken after the earlier ones stay, step up and step down. On an ordered scale, chances
    are summed from the bottom, so that an error counts by how far it would move the agent.
    """
    protocol, scale, parties = law.rule.protocol, law.rule.grid.scale, len(chosen[0].parties)
    movers = [seat for seat in protocol.mover_seats if seat < parties]
    steps = np.array([0, 1, -1] if len(movers) > 1 else [0]).repeat(len(chosen))
    cells = [*chosen] * (len(steps) // len(chosen))
    answers = np.array([cell.opinions for cell in cells]) + steps[:, None] + np.zeros(protocol.seats, int)
    chances = in_cells(law, cells, answers.clip(0, scale.top) if scale.ordered else answers % scale.size)[:, :, movers]
    chances = chances.cumsum(axis=-1) if scale.ordered else chances
    by_step = chances.reshape(len(chances), -1, len(chosen), chances[0, 0].size)
    return by_step.swapaxes(1, 2).reshape(len(chances), len(chosen), -1)
