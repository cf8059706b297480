import re
from pathlib import Path

import pandas as pd
import pytest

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
        api.simulate(debate_fit, agents=500, homophily=0.5, start=[1] * 7, sweeps=5, draws=4),
    ]
    html = api.report(results, output=tmp_path / "report.html").read_text()
    assert re.findall(r"<h2>(\w+)", html) == ["Forecast", "Validation", "Fit", "Data", "Network", "Methods"]
    assert html.count("<script") == 1, "only the page's own"
    assert "&lt;script&gt;alert(1)&lt;/script&gt; {{ 7*7 }} $x^$" in html
    assert all(link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', html))
    assert "the network BA-homophily (validated: mixed)" in html
    assert "adds no new situations" in html
    assert ">4 held-out runs<" in html


def test_a_forecast_without_its_validation_says_so(debate_fit, tmp_path):
    run = api.simulate(debate_fit, agents=50, sweeps=2, draws=2)
    assert "No validation of this fit" in api.report([run, "llama3.1"], output=tmp_path / "report.html").read_text()


def test_exported_cells_cannot_be_formulas():
    written = Table("t", pd.DataFrame({"name": ["=1+1"], "value": [-2]})).csv()
    assert written.decode("utf-8-sig").split() == ["name,value", "'=1+1,-2"]


@pytest.mark.slow
def test_the_source_of_a_users_law_is_shown_as_text_in_the_methods(tmp_path):
    source = f"def predict(params, view):\n    return view.own < 3  # {HOSTILE}\n"
    fit = api.load(Path(__file__).parents[1] / "stored" / "v2" / "fit-own.nc")
    fit.attrs["law_source"] = source
    html = api.report(fit, output=tmp_path / "report.html", export=tmp_path).read_text()
    assert "    return view.own &lt; 3  # &lt;script&gt;" in html
    assert html.count("<script") == 1, "only the page's own"
    assert source in (tmp_path / "methods.txt").read_text()


def test_the_methods_say_how_many_runs_shared_a_network(tmp_path):
    run = api.simulate("llama3.1", agents=100_000, homophily=0.5, sweeps=1, draws=2)
    assert "Sets of up to 32 runs shared one network" in api.report(run, output=tmp_path / "page.html").read_text()


def test_the_numbers_of_a_plot_are_those_of_its_result(tmp_path):
    run = api.simulate("llama3.1", agents=100, minority=0.3, sweeps=4, draws=20)
    api.report(run, output=tmp_path / "page.html", export=tmp_path)
    rows = pd.read_csv(tmp_path / "1-1-opinion-shares-over-time.csv")
    top = rows[rows["series"].str.startswith("6") & rows["mark"].str.startswith("line")]
    assert top["y: Share of agents"].tolist() == pytest.approx(run["shares"][..., 6].mean("draw").values, abs=1e-6)
