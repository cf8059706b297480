import pytest

from doxasim import InputError, api

pytestmark = pytest.mark.xdist_group("dyads")


def test_the_influence_law_forecasts_its_own_data_with_honest_bands(influence_fit, dyad_data):
    result = api.validate(influence_fit, dyad_data, draws=100)
    assert result.attrs["score"] < result.attrs["no_change"] / 3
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
    assert api.validate(fit, data, draws=20).attrs["no_change"] == pytest.approx(0.694, abs=0.001)
