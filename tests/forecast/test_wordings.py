"""The stand-in leans to the option that is listed first, so its orders are two different laws."""

import json

import numpy as np
import pandas as pd
import pytest
from llm.faulty_server import conformist

from doxasim import InputError, api
from doxasim.forecast import by_condition

SOCIETY = {"agents": 20, "family": "small-world", "links": 2, "start": [1] * 5}


@pytest.mark.slow
def test_each_wording_is_fitted_scored_and_forecast_and_the_report_shows_it(server, tmp_path):
    server.respond = conformist
    llm = api.LLM("stand-in", "openai", base_url=server.url, orders="listed,reversed")
    statement = "<b>Cats</b> rule & $5 {x}"
    data = api.collect_view(llm, tmp_path, statement=statement, sweeps=4, repeats=4, **SOCIETY)
    api.calibrate(data, holdout=0.5, output=tmp_path / "fit.nc")
    run = api.simulate(tmp_path / "fit.nc", sweeps=4, draws=800, **SOCIETY)
    assert run["wording"].values[:4].tolist() == ["listed", "reversed"] * 2

    # By the stand-in's rule, a mean m becomes (0.75 + 3 m + half of the first option) / 3.75.
    (finding,) = by_condition.findings(run)
    np.testing.assert_allclose(finding.table["mean"], [2.21, 3.79], atol=0.2)
    assert 0.5 < finding.share < 0.98
    assert "does not hold where wording is" in finding.in_words()
    # A band of the pooled law would miss both.
    assert api.validate(tmp_path / "fit.nc", data, draws=40).attrs["coverage_90"] > 0.7

    page = api.report([run, data], output=tmp_path / "report.html").read_text()
    assert "Each wording by itself" in page
    assert "What the wording reversed changes" in page
    assert "Kept its opinion (one of" in page
    assert "<b>Cats" not in page
    assert "&lt;b&gt;Cats&lt;/b&gt; rule &amp; $5 {x}" in page


def test_wordings_that_change_nothing_make_none_of_the_band():
    rng = np.random.default_rng(0)
    assert np.isnan(by_condition._share_between(pd.Series([0.2, 1.9]), np.arange(2)))
    shares = [by_condition._share_between(pd.Series(rng.normal(size=40)), np.arange(40) % 8) for _ in range(200)]
    assert np.mean(shares) < 0.06


def test_an_order_moves_the_options_of_a_debate_and_not_their_meaning(server, tmp_path):
    (tmp_path / "wordings.toml").write_text('[plain]\n[blunt]\nargue = "Shout."\norder = "reversed"')
    llm = api.LLM("stand-in", "openai", base_url=server.url, min_mass=0.01, wordings=tmp_path / "wordings.toml")
    data = api.collect_debates(llm, tmp_path / "out", cells=[(1, 5)], repeats=3)
    assert data["wording"].values.tolist() == ["plain", "blunt"]
    asked = json.dumps(server.requests)
    assert "one word: accept, reject or ignore" in asked
    assert "one word: ignore, reject or accept" in asked
    assert data["decision"].values.tolist() == ["accept", "reject", "ignore"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('argue = "Shout."', "a table for each wording"),
        ('[a]\n[b]\nview = "Say $options."', "the same prompts"),
        ('[a]\norder = "upside"', "Unknown order"),
    ],
)
def test_a_bad_file_of_wordings_is_refused(server, tmp_path, text, cause):
    (tmp_path / "wordings.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        api.collect_debates(api.LLM("x", "openai", base_url=server.url, wordings=tmp_path / "wordings.toml"), tmp_path)
