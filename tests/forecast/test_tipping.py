import math

import numpy as np
import pytest

from doxasim import api
from doxasim.records import files

CHALLENGE = {"agents": 20, "start": [1, 0], "committed_opinion": "b", "sweeps": 10, "draws": 200}


def test_the_search_gives_the_curve_that_a_dense_grid_gives(game_fit, tmp_path):
    found = api.tipping(game_fit, figure=tmp_path / "curve.svg", **CHALLENGE)
    shares = np.arange(1, 12) / 20
    dense = [float(api.simulate(game_fit, committed=share, **CHALLENGE)["flipped"].mean()) for share in shares]
    assert dense[0] < 0.1
    assert dense[-1] > 0.9
    np.testing.assert_allclose(found["flip_chance"].sel(share=shares + 1e-9, method="pad"), dense, atol=0.05)
    assert found.attrs["low"] < found.attrs["median"] < found.attrs["high"]
    assert "<svg" in (tmp_path / "curve.svg").read_text()


@pytest.mark.parametrize(("fit", "opinion"), [("llama3.1", 0), ("gpt-4o-mini", -2)])
def test_laws_of_debates_and_dyads_are_searched_too(fit, opinion, tmp_path):
    found = api.tipping(fit, committed_opinion=opinion, agents=40, homophily=0.5, minority=0.1, sweeps=30, draws=10)
    assert (np.diff(found["flip_chance"]) >= 0).all()
    assert "committed to" in api.report([found], output=tmp_path / "page.html").read_text()


def test_hubs_flip_a_network_with_fewer_agents(game_fit):
    options = CHALLENGE | {"agents": 500, "homophily": 0.5, "draws": 20}
    hubs, random = (api.tipping(game_fit, committed_on=on, **options).attrs for on in ("hubs", "random"))
    assert hubs["high"] < random["low"]


def test_where_nothing_flips_that_is_said(tmp_path):
    found = api.tipping("llama3.1", committed_opinion=0, agents=100, start=[0] * 6 + [1], sweeps=1, draws=5)
    assert math.isnan(found.attrs["median"])
    assert "no-flip" in dict(files.notices_of(found))
    assert "no share of random agents" in api.report([found], output=tmp_path / "page.html").read_text()


def test_the_committed_share_and_its_placement_are_axes_of_a_sweep(tmp_path):
    (tmp_path / "study.toml").write_text(
        "[simulate]\nfit = 'llama3.1-70b'\nagents = 100\nhomophily = 0.5\nstart = [1, 0]\ncommitted_opinion = 'Q'\n"
        "sweeps = 15\ndraws = 10\n[sweep]\ncommitted = [0, 0.08, 0.5]\ncommitted_on = ['random', 'hubs']"
    )
    swept = api.sweep(tmp_path / "study.toml").squeeze()
    flips, times = swept["flip_chance"], swept["flip_time"]
    assert times.sel(committed=0).isnull().all()
    assert (times.sel(committed=0.5) > 0).all()
    assert (flips.sel(committed=0) == 0).all()
    assert (flips.sel(committed=0.5) == 1).all()
    assert flips.sel(committed=0.08, committed_on="hubs") > flips.sel(committed=0.08, committed_on="random")
