import pytest

from doxasim import InputError, api
from doxasim.records import files

pytestmark = pytest.mark.slow
SOCIETY = {"agents": 200, "minority": 0.5, "homophily": 0.5, "sweeps": 20, "draws": 100}


def test_a_symmetric_law_has_no_drift():
    run = api.simulate("gemma3-aware", symmetric=True, **SOCIETY)
    assert run["mean_opinion"][:, -1].mean() == pytest.approx(3, abs=0.3)
    assert run["difference"][:, -1].quantile(0.9) < 0


def test_a_what_if_shares_its_chance_with_its_baseline():
    assert not api.simulate("llama3.1", committed=0, committed_opinion=0, **SOCIETY)["difference"].any()
    final = api.simulate("llama3.1", committed=0.01, committed_opinion=0, **SOCIETY | {"agents": 2000}).isel(sweep=-1)
    assert final["difference"].std() < 0.7 * final["mean_opinion"].std()


def test_committed_hubs_pull_harder_than_committed_others():
    def pull(place):
        run = api.simulate("llama3.1", committed=0.05, committed_opinion=0, committed_on=place, **SOCIETY)
        return run["difference"][:, -1].mean()

    assert pull("hubs") < pull("random") < 0


def test_a_mix_of_fits_is_said_to_be_an_extrapolation(tmp_path):
    run = api.simulate("llama3.1", mix={"gemma3-aware": 0.5}, **SOCIETY)
    assert "mixed-fits" in [notice.code for notice in files.notices_of(run)]
    assert "What the what-if changes" in api.report(run, output=tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("fit", "options", "cause"),
    [
        ("llama3.1", {"mix": {"gpt-4o-mini": 0.5}}, "different scales"),
        ("llama3.1", {"without": ["topic"]}, "needs a law with separate terms, and the transition law has none"),
        ("llama3.1", {"committed": 0.1}, "go together"),
        ("gpt-4o-mini", {"protocol": "mutual"}, "the dyad protocol, and not those of the mutual protocol"),
        ("gpt-4o-mini", {"topic": "tea"}, "never saw the topic tea.*climate_change"),
    ],
)
def test_options_that_do_not_suit_the_fit_are_refused(fit, options, cause):
    with pytest.raises(InputError, match=cause):
        api.simulate(fit, agents=10, **options)


@pytest.mark.xdist_group("dyads")
def test_on_a_network_a_dyad_law_is_an_extrapolation_and_its_biases_can_be_switched_off(influence_fit):
    run = api.simulate(
        influence_fit, agents=300, homophily=0.5, sweeps=6, draws=8, topic="tea", without=["topic", "agreement"]
    )
    # The biases pull toward 0.88, and the camps start at 0.8 on average.
    assert (run["mean_opinion"] - run["difference"])[:, -1].mean() == pytest.approx(0.88, abs=0.15)
    assert run["shares"][:, -1].mean("draw").max() < run["baseline_shares"][:, -1].mean("draw").max()
    assert files.notices_of(run)[0].code == "no-society-validation"
