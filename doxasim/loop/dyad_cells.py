"""The loop's cells for dyads: the initiator's and the responder's stance, on one topic. Each knows where both end."""

from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.calibrate.law import Draws
from doxasim.calibrate.recipe import Recipe
from doxasim.calibrate.workflow import calibrate
from doxasim.laws.discussions import free_runs
from doxasim.laws.discussions.starts import Subject
from doxasim.laws.kernel.law import Kernel
from doxasim.llm import plans
from doxasim.llm.agents import Setting
from doxasim.loop import audit
from doxasim.loop.cells import Meeting
from doxasim.loop.pair_cells import Beliefs, PairCells, matched_dirichlet, posterior
from doxasim.records import dyads
from doxasim.scales.scale import DYAD_SCALE
from doxasim.surrogate.rules import Discussed

_START_DRAWS = 50
_ENDS = 64


class DyadCells(PairCells):
    law = Kernel()

    def __init__(self, meeting: Meeting, start: Fit | None = None) -> None:
        super().__init__(meeting, start)
        self._scale = meeting.scale
        self._grid = meeting.protocol.grid(self._scale)
        subject = Subject(meeting.topic.name)
        self.names = [",".join([*pair, *subject]) for pair in product(self._scale.labels, repeat=2)]
        self.opinions = np.indices((self._scale.size, self._scale.size)).reshape(2, -1)
        self.conditions = {}
        # By (role, cell, point of the grid).
        self._priors = np.zeros((2, len(self.names), self._grid.size))
        if start is not None:
            ends = free_runs.ends(start, subject, Draws(min(_START_DRAWS, start.size), 0))
            # Those ends pool both roles, so each role gets half of their weight.
            pooled = matched_dirichlet((ends[..., None] == np.arange(self._grid.size)).mean(axis=-2)) / 2
            self._priors[:] = np.reshape([pooled, pooled.swapaxes(0, 1)], self._priors.shape)
        self.weight = self._priors[0].sum(axis=1)

    def of(self, data: xr.Dataset) -> NDArray:
        initiator, responder = dyads.levels(data).T - self._scale.low
        return initiator * self._scale.size + responder

    def plan(self, design: Sequence[tuple[int, int]], settings: Sequence[Setting]) -> plans.Plan:
        levels = DYAD_SCALE.values[self.opinions.T].tolist()
        talks = [plans.Talk(repeat, self._meeting.topic, "plain", tuple(levels[cell])) for repeat, cell in design]
        return plans.of_dyads(talks, self._meeting.rounds, settings, priors=False, scale=self._scale)

    def draw(self, data: xr.Dataset, draws: int, rng: np.random.Generator) -> Beliefs:
        done, grid = dyads.complete(data), self._grid
        ends = np.eye(grid.size)[grid.point_of(grid.to_axis(done["opinion"].values[:, -1]))]
        by_role = [
            posterior(self.of(done), ends[:, role], self.opinions[role], self._priors[role], draws, rng)
            for role in (0, 1)
        ]
        initiator, responder = (one.reshape(draws, self._scale.size, self._scale.size, -1) for one in by_role)
        # The engine's table of ends holds evenly spaced quantiles of the end in either role.
        below = np.cumsum(initiator + responder.swapaxes(1, 2), axis=-1)[..., None, :-1] / 2
        table = (below < ((np.arange(_ENDS) + 0.5) / _ENDS)[:, None]).sum(axis=-1, dtype=np.uint8)
        moments = np.concatenate([one @ np.column_stack([grid.axis, grid.axis**2]) for one in by_role], axis=-1)
        return Beliefs(Discussed(table[:, None], grid), moments, np.ones(len(self.names)))

    def fit(self, data: xr.Dataset, seed: int) -> Fit:
        """A start that keeps no discussions, or had another prompt, guides the choice of calls but is not fitted."""
        if self._start is not None and "opinion" in self._start.training and _one_prompt(self._start.training, data):
            items = [*dyads.from_dataset(self._start.training), *dyads.from_dataset(data)]
            discussions = [item for item in items if isinstance(item, dyads.Discussion)]
            data = dyads.to_dataset(discussions).assign_attrs(data.attrs)
        return calibrate(data, Recipe(self.law, seed=seed))

    def audit(self, fit: Fit, runs: xr.Dataset) -> pd.DataFrame:
        return audit.of_discussions(fit, runs)


def _one_prompt(*sets: xr.Dataset) -> bool:
    stated = {prompt for data in sets if "prompt" in data.coords for prompt in dyads.labels(data, "prompt")}
    return len(stated - {""}) <= 1
