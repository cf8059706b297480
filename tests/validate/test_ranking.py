import json

import numpy as np
import pytest
from click.testing import CliRunner

from doxasim import InputError, api
from doxasim.cli import main
from doxasim.records import files


def test_laws_are_ranked_on_the_runs_that_validate_scores(view_data, view_fit, tmp_path):
    files.save(view_data, tmp_path / "data.nc")
    options = "--laws voter,response --holdout 0.4 --chains 2 --warmup 100 --draws 500 --json"
    words = f"compare {tmp_path}/data.nc {options} -o {tmp_path}/r.nc --figure {tmp_path}/r.png"
    answer = json.loads(CliRunner().invoke(main, words.split(), catch_exceptions=False).stdout)
    assert answer["ranking"] == ["response", "voter"]
    assert answer["laws"]["response"]["crps"] == pytest.approx(api.validate(view_fit, view_data).attrs["crps"])

    assert (tmp_path / "r.png").stat().st_size > 1000
    ranking = api.load(tmp_path / "r.nc")
    gaps = (ranking["unit_crps"][1] - ranking["unit_crps"][0]).values
    assert answer["laws"]["voter"]["behind"] == pytest.approx(gaps.mean())
    assert answer["laws"]["voter"]["behind_se"] == pytest.approx(gaps.std(ddof=1) / np.sqrt(12))
    assert gaps.mean() > 3 * answer["laws"]["voter"]["behind_se"]
    assert "response forecasts best" in api.report(ranking, output=tmp_path / "report.html").read_text()


@pytest.mark.slow
def test_a_law_that_cannot_be_fitted_is_left_out_with_its_reason(view_data):
    partnered = api.AgentLaw(
        "partnered", {"a": "Normal(0, 1)"}, lambda p, view: p["a"] * (view.options == view.others[0])
    )
    reading = api.AgentLaw("reading", {"a": "Normal(0, 1)"}, lambda p, view: p["a"] * view.heard)
    ranking = api.compare(view_data.isel(run=slice(6)), laws=[partnered, reading], chains=2, warmup=100, draws=50)
    assert ranking["law"].values.tolist() == ["reading"]
    assert "partnered is left out" in ranking.attrs["notices"]
    assert "view.heard" in ranking.attrs["notices"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "give --laws"),
        ({"holdout": 0.2}, "need --laws"),
        ({"laws": "voter,voter"}, "List each once"),
        ({"laws": "voter,kernel"}, "needs two agents who discuss"),
        ({"laws": "votter"}, "Did you mean 'voter'"),
        ({"laws": "voter", "priors": {"anchor": "Beta(1, 2)"}}, "Unknown parameter"),
    ],
)
def test_bad_options_are_refused_before_any_fit(view_data, options, message):
    with pytest.raises(InputError, match=message):
        api.compare(view_data, **options)
