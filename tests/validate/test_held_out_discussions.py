import pytest

from doxasim import InputError, api

pytestmark = pytest.mark.xdist_group("dyads")


def test_the_influence_law_forecasts_its_own_data_with_honest_bands(influence_fit, dyad_data):
    result = api.validate(influence_fit, dyad_data, draws=100)
    assert result.attrs["crps"] < result.attrs["crps_no_change"] / 3
    assert 0.85 < result.attrs["coverage_90"] < 0.95
    assert (result["check_p"] > 0.01).all()


def test_the_verdict_names_what_a_wrong_law_gets_wrong(influence_fit, jumpy_data):
    result = api.validate(influence_fit, jumpy_data, draws=400)
    assert result.attrs["verdict"] == "fails"
    assert "spread too low" in result.attrs["reason"]


def test_few_discussions_or_an_unseen_topic_never_pass(kernel_fit, dyad_data):
    few = dyad_data.isel(discussion=slice(0, 40, 4))
    assert api.validate(kernel_fit, few, draws=20).attrs["verdict"] == "too little data"
    with pytest.raises(InputError, match=r"never saw the topic tax .* tea \(plain\)"):
        api.validate(kernel_fit, dyad_data)


def test_the_no_change_baseline_matches_the_published_reference(published):
    data = api.import_data(published / "brockers2025/raw/dolphin_mixtral", where={"repeat": list(range(20, 25))})
    fit = api.load("dolphin-mixtral")
    fit["training"] = fit["training"].to_dataset().isel(discussion=slice(0))
    assert api.validate(fit, data, draws=20).attrs["crps_no_change"] == pytest.approx(0.694, abs=0.001)


def test_the_matched_replay_gives_the_published_reference_and_a_ready_fit_gets_a_replay_too(published):
    data = api.import_data(published / "brockers2025/raw/dolphin_mixtral")
    fit, late = api.load("dolphin-mixtral"), data["repeat"].values >= 20
    fit["training"] = data.isel(discussion=~late)
    attrs = api.validate(fit, data.isel(discussion=late), draws=20).attrs
    assert attrs["crps_plain_replay"] == pytest.approx(0.135, abs=0.001)
    assert attrs["crps_replay"] == attrs["crps_matched_replay"] == pytest.approx(0.100, abs=0.002)

    fit["training"] = fit["training"].to_dataset().drop_vars("opinion")
    assert 0.09 < api.validate(fit, data.isel(discussion=late), draws=20).attrs["crps_replay"] < 0.135
