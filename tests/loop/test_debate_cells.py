import numpy as np
import pytest

from doxasim import api
from doxasim.llm import prompts
from doxasim.loop.cells import Meeting
from doxasim.loop.debate_cells import DebateCells
from doxasim.protocols import MUTUAL


def test_probabilities_narrow_a_cell_more_than_choices_and_stay_honest(server, tmp_path):
    llm = api.LLM("stand-in", "openai", base_url=server.url, min_mass=0.01, check=False)
    data = api.collect_debates(llm, tmp_path, cells=[(0, 1)], repeats=60)
    cells = DebateCells(Meeting(MUTUAL, prompts.topic("climate_change", None, None), aware=False, rounds=1))
    given, drawn = (
        cells.rates(one, 2000, np.random.default_rng(0))["accept"][:, 0]
        for one in (data, data.assign(debate_probabilities=data["debate_probabilities"] * np.nan))
    )
    assert given.std() < drawn.std() / 2
    assert given.mean() == pytest.approx(1 / 3, abs=3 * given.std())
