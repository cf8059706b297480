"""What the methods and the verdicts claim must have been done."""

from pathlib import Path

import numpy as np
import pytest

from doxasim import api
from doxasim.api.reporting import SAMPLE
from doxasim.cli import answers
from doxasim.records import files
from doxasim.report import methods, sections

pytestmark = pytest.mark.slow

STORED = Path(__file__).parents[1] / "stored"
SMALL = {"agents": 20, "sweeps": 2, "draws": 4}


def methods_of(*results, paragraph=0):
    return methods.write([("it", result) for result in results]).paragraphs[paragraph][1]


def section_of(result):
    return sections.make([("it", result)], "lines")[0]


@pytest.mark.parametrize(("family", "claimed"), [("erdos-renyi", False), ("small-world", False), ("block", True)])
def test_only_a_family_that_has_a_homophily_is_given_one(family, claimed):
    text = methods_of(api.simulate("llama3.1", family=family, minority=0.3, **SMALL))
    assert ("homophily 0.5" in text) == claimed
    assert ("rewiring 0.1" in text) == (family == "small-world")


def test_a_ready_verdict_is_of_another_fit_and_of_runs_that_were_not_untouched():
    run = api.simulate("llama3.1", **SMALL)
    assert "fitted to 29 runs" in methods_of(run)
    validation = api.load("llama3.1")["validation"].to_dataset()
    for text in methods_of(run), answers.forecast(run).text, methods_of(validation), section_of(validation).lead:
        assert "12 held-out runs" not in text
        assert "another fit by the same recipe" in text
        assert "not untouched" in text


def test_a_ready_fit_of_games_was_tested_itself():
    caveats = api.models()["caveat"]
    assert caveats.sel(model="llama3-70b") == ""
    assert "another fit" in caveats.sel(model="gpt-4o-mini").item()
    assert "untouched" not in caveats.sel(model="gpt-4o-mini").item()


def test_a_cross_validation_is_of_other_fits_and_counts_in_the_methods_of_a_forecast_beside_it():
    run = api.simulate(STORED / "v1" / "fit-transition.nc", **SMALL)
    validation = api.load(STORED / "v1" / "validation.nc").assign_attrs(method="leaving out each run in turn")
    assert "No verdict" in methods_of(run)
    assert "other fits by the same recipe" in methods_of(run, validation)


def test_a_mixture_or_a_switch_has_the_worst_verdict_whichever_fit_is_first():
    good, poor = "gemma3-aware", "llama3.1-aware"
    runs = [
        api.simulate(good, mix={poor: 0.3}, homophily=0.5, **SMALL),
        api.simulate(poor, mix={good: 0.7}, homophily=0.5, **SMALL),
        api.simulate(good, events=[f"sweep=1 switch=0.3 fit={poor}"], homophily=0.5, **SMALL),
    ]
    for run in runs:
        told = files.get(run, "trust")
        assert (told["verdict"], told["model"]) == ("too little data", "gemma3:4b and llama3.1")
        assert "verdict-too-little-data" in files.get(run, "notice_codes")
        assert "of gemma3:4b agents" in methods_of(run)
        assert "of llama3.1 agents" in methods_of(run)
    assert section_of(runs[0]).verdict == "too little data"


def test_a_mixture_passes_only_once_each_of_its_fits_has():
    own = STORED / "v1" / "fit-transition.nc"
    options = {"mix": {str(own): 0.3}, "homophily": 0.5, **SMALL}
    assert files.get(api.simulate("gemma3-aware", **options), "trust")["verdict"] is None
    passed = api.simulate("gemma3-aware", validation=STORED / "v1" / "validation.nc", **options)
    assert files.get(passed, "trust")["verdict"] == "passes"


def test_another_chance_is_not_said_to_keep_the_random_numbers():
    assert "same random numbers" not in methods_of(api.simulate("llama3.1", chance="fresh", **SMALL))
    assert "same random numbers" in methods_of(api.simulate("llama3.1", symmetric=True, **SMALL))


def test_failed_discussions_were_not_fitted():
    fit = api.load("dolphin-mixtral")
    assert f"fitted to {int(fit['training']['complete'].sum()):,} discussions" in methods_of(fit, paragraph=-1)


def test_scripted_answers_are_counted_once():
    assert section_of(api.load(SAMPLE / "view-situations.nc")).lead.startswith("326 answers")


def test_a_consensus_that_never_came_is_not_reached():
    run = api.simulate("llama3.1", agents=40, minority=0.5, homophily=1, sweeps=2, draws=4)
    assert section_of(run).facts["Median time to consensus"] == "not reached"
    plots = section_of(api.load("gun-control")["validation"].to_dataset()).plots
    panel = next(plot for plot in plots if "checks" in plot.title).figure.axes[3]
    assert ([text.get_text() for text in panel.texts], panel.get_xlabel()) == (["not reached"], "")


@pytest.mark.parametrize("name", ["run", "tipping", "validation", "sweep", "loop", "ranking", "transitions", "games"])
def test_sections_and_tables_name_the_scale(name):
    result = api.load(STORED / "v2" / f"{name}.nc")
    assert section_of(result).facts["Scale"] == str(files.scale_of(result))
    assert set(api.table(result)["opinion_scale"]) == {str(files.scale_of(result))}


@pytest.mark.parametrize("kept_in", ["group", "group_label"])
def test_groups_show_by_the_users_labels(kept_in):
    run = api.simulate("llama3.1", minority=0.3, **SMALL).assign_coords({kept_in: ("group", ["staff", "students"])})
    assert list(np.unique(api.table(run)["group"])) == ["everyone", "staff", "students"]
    assert {"Group staff", "Group students"} <= {plot.title for plot in section_of(run).plots}
    assert "(students)" in methods_of(run)


def test_the_methods_say_which_conditions_the_runs_took():
    fit = api.load(STORED / "v2" / "fit-wordings.nc")
    run = api.simulate(fit, start=[1, 1, 1, 1, 1], **SMALL)
    assert "took 2 values of wording in turn" in methods_of(run)
    wording = run["wording"].values[0]
    text = methods_of(api.simulate(fit, start=[1, 1, 1, 1, 1], given={"wording": wording}, **SMALL))
    assert f"given wording={wording}" in text
    assert "in turn" not in text
