from itertools import product

import numpy as np
import pandas as pd
import plain_runs
import pytest

from doxasim import InputError, api, protocols
from doxasim.calibrate.recipe import Recipe
from doxasim.laws.table import named, open_fit
from doxasim.llm import prompts
from doxasim.records import files, identity, origins
from doxasim.records.experiments import Experiment


def imported(folder, name, table, **options):
    table.to_csv(folder / f"{name}.csv", index=False)
    return api.import_data(folder / f"{name}.csv", **options)


def debates(step):
    rows = product(range(3), range(7), range(7))
    table = pd.DataFrame(rows, columns=["sweep", "discussant_opinion", "opponent_opinion"])
    toward = np.sign(table["opponent_opinion"] - table["discussant_opinion"])
    return table.assign(discussant_step=step * toward, opponent_step=0)


def discussions(seed, count=60, whole_numbers=False, **stated):
    """Nobody moves in every third discussion."""
    rng, rows = np.random.default_rng(seed), []
    for number in range(count):
        opinions = rng.uniform(-2, 2, (3, 2)) if number % 3 else np.full((3, 2), 2.0)
        for (round_, role), opinion in np.ndenumerate(opinions.round() if whole_numbers else opinions):
            rows.append((number, round_, ["initiator", "responder"][role], opinion))
    return pd.DataFrame(rows, columns=["discussion", "round", "role", "opinion"]).assign(**{"topic": "tea"} | stated)


def seen(training, data):
    return recognised(training, data)[0]


def recognised(training, data):
    return identity.recognise(identity.traces(Experiment.load(training)), Experiment.load(data))


def overlapping(training, data):
    return identity.overlapping(Experiment.load(training), Experiment.load(data))


def fingerprint(data):
    return Experiment.load(data).fingerprint


def collected(server, folder, **options):
    llm = api.LLM(
        "stand-in", "openai", base_url=server.url, min_mass=0.01, check=False, prompts=options.pop("file", None)
    )
    return api.collect_debates(llm, folder, cells=[(1, 5), (4, 2)], **{"repeats": 2} | options)


def test_runs_that_differ_only_in_their_moves_are_told_apart(tmp_path):
    always, never = imported(tmp_path, "always", debates(1)), imported(tmp_path, "never", debates(0))
    recipe, always, never = Recipe(named("transition")), Experiment.load(always), Experiment.load(never)
    assert recipe.released_identity(always) == recipe.released_identity(never)
    assert recipe.identity(always) != recipe.identity(never)
    assert not seen(always, never).any()


def test_a_run_is_known_under_another_name_and_with_fewer_columns(tmp_path):
    data = imported(tmp_path, "first", debates(1))
    renamed = imported(tmp_path, "second", debates(1), stated={"model": "other"})
    assert fingerprint(renamed) == fingerprint(data)
    assert seen(data, imported(tmp_path, "third", debates(1).drop(columns="opponent_step"))).all()


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_a_copy_or_a_part_is_recognised(tmp_path, whole_numbers):
    table = discussions(0, whole_numbers=whole_numbers)
    data = imported(tmp_path, "first", table)
    assert seen(data, imported(tmp_path, "copy", table[::-1].assign(topic="renamed"))).all()
    assert seen(data, imported(tmp_path, "part", table.query("discussion > 40"))).all()
    assert seen(data, data.isel(discussion=[9, 3])).all()


@pytest.mark.parametrize("whole_numbers", [False, True])
def test_a_fresh_batch_keeps_the_discussions_in_which_nobody_moved(tmp_path, whole_numbers):
    data, fresh = (imported(tmp_path, f"batch{n}", discussions(n, whole_numbers=whole_numbers)) for n in (0, 1))
    mask, (notice,) = recognised(data, fresh)
    assert not mask.any()
    assert notice.code == "look-alikes"
    assert notice.text.startswith("20 of")


def test_a_file_may_hold_both_a_copy_and_fresh_discussions(tmp_path):
    old, new = discussions(0), discussions(1, topic="coffee")
    mixed = pd.concat([new.assign(discussion=new["discussion"] + 100), old.query("discussion < 30")])
    both = imported(tmp_path, "both", mixed)
    assert seen(imported(tmp_path, "old", old), both).tolist() == (both["topic"] == "tea").values.tolist()


def test_another_topic_of_the_same_file_is_fresh(tmp_path):
    new = discussions(1, topic="coffee")
    table = pd.concat([discussions(0), new.assign(discussion=new["discussion"] + 100)])
    tea, coffee = (imported(tmp_path, "all", table, where={"topic": topic}) for topic in ("tea", "coffee"))
    assert not seen(tea, coffee).any()


@pytest.mark.slow
def test_what_was_held_out_stays_unseen_however_it_comes_back(tmp_path):
    data = imported(tmp_path, "data", discussions(0, count=150))
    api.calibrate(data, "kernel", holdout=0.3, members=2, output=tmp_path / "fit.nc")
    fit = open_fit(tmp_path / "fit.nc")
    fitted = np.isin(data["discussion"], fit.training["discussion"])
    assert fit.has_seen(Experiment.load(data))[0].tolist() == fitted.tolist()
    for mask in fitted, ~fitted:
        files.save(data.isel(discussion=mask), tmp_path / "part.nc")
        table = discussions(0, count=150)
        resaved = imported(tmp_path, "part", table[mask[table["discussion"]]])
        for part in resaved, api.import_data(tmp_path / "part.nc"):
            assert fit.has_seen(Experiment.load(part))[0].tolist() == fitted[mask].tolist()


def test_the_packaged_prompts_are_the_default():
    design = {f"prompt {name}": text for name, text in prompts.load(None).items()}
    assert {origins.prompt_of(design, protocol) for protocol in protocols.BUILT_IN.values()} == {"default"}
    assert origins.prompt_of(design | {"prompt probe": "Well?"}, protocols.MUTUAL) == "default"
    assert origins.prompt_of(design | {"prompt probe": "Well?"}, protocols.DYAD) != "default"


def test_two_prompts_are_two_values_of_a_condition(server, tmp_path):
    (tmp_path / "own.toml").write_text('argue = "Be rude."')
    collected(server, tmp_path / "a")
    own = collected(server, tmp_path / "b", file=tmp_path / "own.toml")["prompt"].item()
    both = api.import_data([tmp_path / "a", tmp_path / "b"])
    assert Experiment.load(both).law_conditions["prompt"].tolist() == ["default", own]
    assert len(Experiment.load(both, {"prompt": own})) == 1


@pytest.mark.parametrize(
    ("options", "key"), [({"topic": "ai_dangers"}, "statement"), ({"statement": "Dogs rule."}, "full_statement")]
)
def test_two_statements_differ_in_a_condition_even_under_one_name(server, tmp_path, options, key):
    collected(server, tmp_path / "a", statement="Cats rule.")
    collected(server, tmp_path / "b", repeats=3, **options)
    stated = Experiment.load(api.import_data([tmp_path / "a", tmp_path / "b"])).law_conditions
    assert stated.columns[stated.nunique() > 1].tolist() == ["statement_id", key]


def test_a_collection_is_its_design_and_not_its_folder(server, tmp_path):
    first, elsewhere = collected(server, tmp_path / "a"), collected(server, tmp_path / "b")
    longer, reseeded = collected(server, tmp_path / "a", repeats=3), collected(server, tmp_path / "c", seed=1)
    assert fingerprint(first) == fingerprint(elsewhere)
    assert first["source_collection"].item() == longer["source_collection"].item()
    assert first["source_collection"].item() != reseeded["source_collection"].item()
    assert seen(first, elsewhere).all()
    assert not seen(first, reseeded).any()


def test_a_ready_fit_tells_its_discussions_from_another_batch(published):
    data = api.import_data(published / "brockers2025" / "processed" / "dolphin_mixtral_data.csv")
    mask, _ = open_fit("dolphin-mixtral").has_seen(Experiment.load(data))
    assert mask.tolist() == (data["framing"] == "plain").values.tolist()


def test_a_new_topic_of_the_published_data_loses_no_discussion(published):
    data = api.import_data(published / "brockers2025" / "raw" / "gpt_4o_mini")
    new = (data["topic"] == "climate_change").values
    mask, (notice,) = recognised(data.isel(discussion=~new), data.isel(discussion=new))
    assert not mask.any()
    assert notice.text.startswith("100 of these 1,250")


@pytest.mark.parametrize("kept", ["sweep >= 2", "sweep < 4", "1 <= sweep < 5"])
def test_a_run_is_known_without_some_of_its_sweeps(kept, tmp_path):
    fitted, fresh = (plain_runs.table(plain_runs.step_toward, np.arange(70) % 7, 6, 8, seed=seed) for seed in (0, 1))
    training = imported(tmp_path, "fitted", fitted)
    assert overlapping(training, imported(tmp_path, "cut", fitted.query(kept))).all()
    assert not overlapping(training, imported(tmp_path, "fresh", fresh.query(kept))).any()


def test_runs_that_stand_still_alike_are_no_copies(tmp_path):
    still = imported(tmp_path, "still", plain_runs.table(plain_runs.step_toward, [6] * 20, 6, 2))
    assert not overlapping(still, still).any()


@pytest.mark.slow
def test_one_run_under_many_names_is_one_held_out_run(tmp_path):
    run = plain_runs.table(plain_runs.step_toward, np.arange(35) % 7, 4, 1)
    copies = imported(tmp_path, "copies", pd.concat([run.assign(run=name) for name in "abcdef"]))
    validation = api.validate("llama3.1", api.import_data(tmp_path / "copies.csv", stated={"protocol": "mutual"}))
    assert (copies.sizes["run"], validation.attrs["units"]) == (6, 1)
    assert "copies" in [notice.code for notice in files.notices_of(validation)]


def test_prompts_that_share_a_run_are_not_pooled_in_silence(tmp_path):
    both = pd.concat([debates(1).assign(prompt="kind"), debates(0).assign(prompt="curt")])
    with pytest.raises(InputError, match="the prompt changes within a run"):
        imported(tmp_path, "both", both)
