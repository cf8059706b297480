import base64
import re

import pandas as pd

from doxasim import api
from doxasim.report.parts import Table

HOSTILE = "<script>alert(1)</script> {{ 7*7 }} $x^$"


def test_a_page_of_every_kind_is_offline_and_keeps_text_as_text(debate_data, debate_fit, tmp_path):
    data = debate_data.assign_coords(run=[f"{HOSTILE} {index}" for index in range(10)])
    results = [
        data,
        api.network(agents=200),
        debate_fit,
        api.validate(debate_fit, data),
        api.simulate(debate_fit, agents=500, start=[1] * 7, sweeps=5, draws=4),
    ]
    html = api.report(results, output=tmp_path / "report.html").read_text()
    assert re.findall(r"<h2>(\w+)", html) == ["Forecast", "Validation", "Fit", "Data", "Network", "Methods"]
    assert "<script" not in html
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7*7 }} $x^$" in html
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', html))
    assert "agents 500 (validated: 140)" in html
    assert ">4 held-out runs<" in html


def test_a_forecast_without_its_validation_says_so(debate_fit, tmp_path):
    run = api.simulate(debate_fit, agents=50, sweeps=2, draws=2)
    assert "No validation of this fit" in api.report([run, "llama3.1"], output=tmp_path / "report.html").read_text()


def test_exported_cells_cannot_be_formulas():
    uri = Table("t", pd.DataFrame({"name": ["=1+1"], "value": [-2]})).uri
    assert base64.b64decode(uri.split(",")[1]).decode("utf-8-sig").split() == ["name,value", "'=1+1,-2"]
