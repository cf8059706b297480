"""A condition that changes how agents answer gets a law for each value, and one that does not changes nothing."""

import json
from functools import partial

import numpy as np
import pandas as pd
import pytest
import synthetic
import synthetic_games
import synthetic_views
from click.testing import CliRunner

from doxasim import InputError, api
from doxasim.calibrate import condition_effects
from doxasim.cli import main
from doxasim.forecast.bands import Band
from doxasim.records.experiments import Experiment
from doxasim.report import methods
from doxasim.scales.scale import Scale
from doxasim.society.scenario import Mixed, Scenario

pytestmark = pytest.mark.slow
SHORT = {"chains": 2, "warmup": 150, "draws": 200}


def joined(by_value, key="temperature"):
    """Society tables from those of each value of a condition."""
    for value, tables in by_value.items():
        tables["runs"][key] = value
    return {name: pd.concat([tables[name] for tables in by_value.values()]) for name in tables}


def leaning_game(memory, liking, pull=0.4):
    logits = np.log(synthetic_games.chances(memory, pull=pull)) + liking * np.arange(2)
    return np.exp(logits) / np.exp(logits).sum()


def leaning_view(own, shares, temper, topic, liking):
    logits = np.log(synthetic_views.chances(own, shares, "plain", "milk")) + liking * np.arange(3)
    return np.exp(logits) / np.exp(logits).sum()


def debates():
    laws = {0.2: synthetic.law(0.5, 0.2, size=3), 1.0: synthetic.law(0.2, 0.5, size=3)}

    def society(agents):
        return Scenario(Mixed(agents), shares=(1, 1, 1), scale=Scale(3))

    table = pd.concat(
        synthetic.runs(law, society(80), 5, range(10 * at, 10 * at + 6)).assign(temperature=value)
        for at, (value, law) in enumerate(laws.items())
    )
    ends = {value: synthetic.debates(law, society(4000), 4, 99).query("sweep == 3") for value, law in laws.items()}
    truths = {value: rows["discussant_opinion"].mean() for value, rows in ends.items()}
    data = api.import_data(table.drop(columns="repeat"), scale="0..2")
    return data, SHORT, {"agents": 400, "start": [1, 1, 1], "sweeps": 3}, truths


def games():
    laws = {0.2: partial(leaning_game, liking=-0.3), 1.0: partial(leaning_game, liking=1.0)}
    tables = {
        value: synthetic_games.tables(range(10 * at, 10 * at + 8), words="01", law=law)
        for at, (value, law) in enumerate(laws.items())
    }
    played = {
        value: list(synthetic_games.play(np.random.default_rng(0), 3000, 3, law=law)) for value, law in laws.items()
    }
    truths = {value: np.mean(np.array(meetings)[-3000:, 2:]) for value, meetings in played.items()}
    return api.import_data(joined(tables), scale="0..1"), {}, {"agents": 400, "sweeps": 3}, truths


def views():
    laws = {0.2: partial(leaning_view, liking=-0.4), 1.0: partial(leaning_view, liking=0.4)}
    tables = {
        value: synthetic_views.tables(range(10 * at, 10 * at + 6), sweeps=5, topics=["milk"], law=law)
        for at, (value, law) in enumerate(laws.items())
    }
    played = {
        value: list(synthetic_views.play(np.random.default_rng(0), ["plain"] * 3000, "milk", 3, law=law))
        for value, law in laws.items()
    }
    truths = {value: sweeps[-1][0].mean() for value, sweeps in played.items()}
    society = {"agents": 400, "family": "small-world", "links": 2, "rewiring": 0.3, "start": [1, 1, 1], "sweeps": 3}
    return api.import_data(joined(tables), scale=synthetic_views.WORDS), {}, society, truths


def dyads():
    """In its one round, an agent goes to 1 with the chance of its temperature, and else to -1."""
    rng, rows = np.random.default_rng(0), []
    for number, value in enumerate([0.2, 0.8] * 150):
        for role in ("initiator", "responder"):
            opinions = rng.integers(-1, 2), 2 * (rng.random() < value) - 1
            rows += [(number, round_, role, opinion, value) for round_, opinion in enumerate(opinions)]
    table = pd.DataFrame(rows, columns=["discussion", "round", "role", "opinion", "temperature"])
    data = api.import_data(table, scale="-1..1", topic="tea")
    return (
        data,
        {"law": "kernel", "members": 4},
        {"agents": 100, "start": [1, 1, 1], "sweeps": 2},
        {0.2: -0.6, 0.8: 0.6},
    )


@pytest.mark.parametrize("experiment", [debates, games, views, dyads])
def test_each_given_band_holds_its_own_truth_and_the_whole_band_spans_them(experiment, tmp_path):
    data, recipe, society, truths = experiment()
    api.calibrate(data, holdout=0.3, output=tmp_path / "fit.nc", **recipe)
    middles = []
    for value, truth in truths.items():
        run = api.simulate(tmp_path / "fit.nc", given={"temperature": value}, draws=40, **society)
        low, high = Band(40).bounds(run["mean_opinion"][:, -1])
        assert [low < other < high for other in truths.values()] == [other == truth for other in truths.values()]
        middles.append(run["mean_opinion"][:, -1].median())

    run = api.simulate(tmp_path / "fit.nc", draws=80, **society)
    low, high = Band(80).bounds(run["mean_opinion"][:, -1])
    assert all(low < middle < high for middle in middles)
    assert set(run["temperature"].values) == {f"{value:g}" for value in truths}
    # Replay takes the runs of the same temperature, so the pooled law would be far behind it.
    validation = api.validate(tmp_path / "fit.nc", data, draws=40)
    assert validation.attrs["crps"] < 1.4 * validation.attrs["crps_replay"]


@pytest.fixture(scope="module")
def two_models(tmp_path_factory):
    laws = {"firm": partial(leaning_game, liking=-0.4, pull=1.3), "mild": partial(leaning_game, liking=0.8, pull=1.3)}
    tables = {
        name: synthetic_games.tables(range(20 * at, 20 * at + 10), law=law)
        for at, (name, law) in enumerate(laws.items())
    }
    tables = joined(tables, "model")
    tables["runs"]["lab"] = ["north", "south"] * 10
    path = tmp_path_factory.mktemp("models") / "fit.nc"
    api.calibrate(api.import_data(tables, choices="a,b"), output=path)
    return path


def test_each_model_has_its_own_tipping_point_in_the_output(two_models):
    command = f"tipping {two_models} --committed-opinion b --agents 60 --start 1,0 --sweeps 8 --draws 40 --json"
    both, firm = (
        json.loads(CliRunner().invoke(main, (command + more).split()).stdout) for more in ("", " --given model=firm")
    )
    assert both["by_model"]["firm"]["mean"] > both["by_model"]["mild"]["mean"] + 0.05
    assert both["by_model"]["firm"]["low"] < firm["threshold"]["median"] < both["by_model"]["firm"]["high"]
    assert (both["trust"]["model"], firm["trust"]["model"]) == ("firm, mild", "firm")
    assert "by_lab" not in both


def test_the_methods_describe_the_laws_that_were_used(two_models):
    both, firm = (api.simulate(two_models, agents=20, draws=2, given=given) for given in ({}, {"model": "firm"}))
    assert "fitted to 20 runs" in methods.write([("it", both)]).text
    assert "fitted to 10 runs of firm agents" in methods.write([("it", firm)]).text


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"model": "bold"}, "The data have: firm, mild"),
        ({"modle": "firm"}, "Did you mean"),
        ({"agents": 20}, "society"),
    ],
)
def test_a_condition_that_the_fit_lacks_is_refused(two_models, given, cause):
    with pytest.raises(InputError, match=cause):
        api.simulate(two_models, agents=20, given=given)


def test_a_mixed_in_fit_keeps_its_conditions_apart_too(two_models, game_fit):
    run = api.simulate(game_fit, agents=200, sweeps=2, draws=40, mix={two_models: 1})
    firm, mild = (run["shares"][start::2, -1, 1] for start in (0, 1))
    assert firm.max() < 0.5 < mild.median()


def test_every_topic_takes_its_turn_unless_one_is_given(view_fit):
    society = {"agents": 300, "family": "small-world", "start": [1, 1, 1], "sweeps": 4, "draws": 12}
    by_topic = api.simulate(view_fit, **society)["mean_opinion"][:, -1].groupby("topic").mean()
    assert by_topic.sel(topic="coffee") + 0.3 < by_topic.sel(topic="milk") < by_topic.sel(topic="tea") - 0.3
    assert api.simulate(view_fit, topic="tea", **society).equals(
        api.simulate(view_fit, given={"topic": "tea"}, **society)
    )


def games_that_differ_by_chance(seed, spread):
    """Twenty runs, each with a liking of its own, and conditions that have nothing to do with it."""
    rng = np.random.default_rng(seed)
    runs = {
        number: synthetic_games.tables([100 * seed + number], sweeps=4, law=partial(leaning_game, liking=liking))
        for number, liking in enumerate(rng.normal(0, spread, 20))
    }
    tables = joined(runs, "ticket")
    tables["runs"] = tables["runs"].assign(host=rng.choice(["a", "b", "c"], 20), job=[f"job{n}" for n in range(20)])
    return tables


@pytest.mark.parametrize("spread", [0, 0.5])
def test_conditions_that_make_no_difference_or_number_the_runs_get_no_laws(spread):
    for seed in range(4):
        tables = games_that_differ_by_chance(seed, spread)
        data = api.import_data(tables, choices="a,b", columns={"ticket": "ticket", "job": "job"})
        effects = condition_effects.find(Experiment.load(data), ())
        assert set(effects.p_values) == {"ticket", "host", "job"}
        assert not effects.keys


def test_a_quantity_with_another_value_in_each_run_is_found_by_its_trend():
    heats = np.linspace(0, 1, 20).round(2)
    runs = {heat: synthetic_games.tables([n], law=partial(leaning_game, liking=heat)) for n, heat in enumerate(heats)}
    effects = condition_effects.find(Experiment.load(api.import_data(joined(runs, "heat"), choices="a,b")), ())
    assert effects.keys == ["heat"]
    assert (np.diff(effects.law_of_unit) >= 0).all()
    assert effects.law_of_unit.max() == 5
