import numpy as np
import pytest
import synthetic
from hypothesis import given
from hypothesis import strategies as st

from doxasim import InputError, api
from doxasim.records import entropy, files
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import DYAD_SCALE

TIDY = """discussion,round,role,opinion
d1,0,initiator,-1.5
d1,0,responder,2
d1,1,initiator,-0.25
d1,1,responder,1.5
d2,0,initiator,1
d2,0,responder,1
d2,1,initiator,
d2,1,responder,0.5
"""
SHIFTS = """dx,x_i,H_i,delta,t,is_initiator
0.5,-1,0.3,-1,0.0,1
-0.25,2,0.1,-1,0.0,0
0.25,-0.5,0.4,-1,1.0,1
0,1.75,0.2,-1,1.0,0
"""


def imported(tmp_path, text, **options):
    (tmp_path / "dyads.csv").write_text(text, encoding="utf-8")
    return api.import_data(tmp_path / "dyads.csv", **options)


def test_a_tidy_csv_counts_failed_probes_and_keeps_their_discussions_aside(tmp_path):
    data = imported(tmp_path, TIDY, topic="tea")
    assert data["opinion"].values[0].tolist() == [[-1.5, 2], [-0.25, 1.5]]
    assert (data.attrs["observations"], data["complete"].values.tolist()) == (2, [True, False])
    assert files.notices_of(data) == [("failed-probes", "1 probes failed. Their 1 of 2 discussions are left out.")]


def test_a_tidy_csv_from_a_spreadsheet_gives_the_clean_result(tmp_path):
    saved = "\ufeff" + TIDY.upper().replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    assert imported(tmp_path, saved, topic="tea").equals(imported(tmp_path, TIDY, topic="tea"))


def test_the_order_of_rows_does_not_matter(tmp_path):
    table = synthetic.discussions(6, seed=1)
    ordered, shuffled = (
        imported(tmp_path, rows.to_csv(index=False)) for rows in (table, table.sample(frac=1, random_state=0))
    )
    assert set(ordered["fingerprint"].values) == set(shuffled["fingerprint"].values)


def test_processed_shifts_become_opinions_by_round(tmp_path):
    data = imported(tmp_path, SHIFTS, topic="tea")
    assert data["opinion"].values[0].tolist() == [[-1, 2], [-0.5, 1.75], [-0.25, 1.75]]
    assert (data["topic"].item(), data["framing"].item()) == ("tea", "negated")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (TIDY, {"topic": None}, "--topic NAME"),
        (TIDY.replace(",2\n", ",4\n"), {}, "row 3: opinion is '4'"),
        (TIDY, {"scale": "1..5"}, "row 2: opinion is '-1.5'"),
        (TIDY.replace("d2,1,responder", "d2,0,responder"), {}, "row 9: opinion.*an earlier row, 7"),
        (TIDY.replace("d1,0,initiator", "d1,0,first"), {}, "initiator or responder"),
        (SHIFTS.replace("0.25,-0.5", "0.25,-0.7"), {}, "row 4: x_i"),
        (SHIFTS.rsplit("0,1.75", 1)[0], {}, "middle of a discussion"),
    ],
)
def test_bad_tables_are_refused_by_row(tmp_path, text, options, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, text, **{"topic": "tea"} | options)


@pytest.fixture
def folder(tmp_path):
    """Two repeats of one round, in the published layout. Every probe lists the answer 4 twice."""
    path = tmp_path / "some_model" / "tea_rev"
    path.mkdir(parents=True)
    summaries = np.tile([3.5, 0.5, np.log(2)], (25, 2, 2, 2, 2, 1))
    summaries[7, 1, 1, 0, 0] = -1
    np.save(path / "all_R.npy", summaries)
    np.save(path / "all_probs.npy", np.tile([[0.25, 4], [0.5, 3], [0.25, 4], [0, 0], [0, 0]], (25, 2, 2, 2, 2, 1, 1)))
    return path


def test_a_raw_folder_gives_conditions_and_summed_answers(folder):
    data = api.import_data(folder.parent)
    (failed,) = np.flatnonzero(~data["complete"].values)
    stated = {key: coord.item() for key, coord in data.isel(discussion=failed).coords.items() if not coord.ndim}
    assert stated.items() >= {"model": "some_model", "topic": "tea", "framing": "negated", "repeat": 1}.items()
    assert (stated["initiator_level"], stated["responder_level"]) == (-1, 0)
    assert data["answers"].values[0, 0, 0].tolist() == [0, 0, 0.5, 0.5, 0]
    assert len(set(data["pattern"].values)) == 50


def test_a_missing_file_or_another_shape_is_named(folder):
    np.save(folder / "all_probs.npy", np.zeros((3, 4)))
    with pytest.raises(InputError, match=r"all_probs.npy has the shape \(3, 4\)"):
        api.import_data(folder)
    (folder / "all_R.npy").unlink()
    with pytest.raises(InputError, match=r"lacks all_R\.npy"):
        api.import_data(folder.parent)


@pytest.mark.parametrize(
    ("source", "shifts"),
    [
        ("raw/mixtral_8x7b", 37_260),
        ("raw/gpt_4o_mini/ai_dangers_rev", 6_250),
        ("processed/dolphin_mixtral_data.csv", 36_180),
        ("processed/mixtral_tuned_clim_data.csv", 12_500),
    ],
)
def test_published_dyads_have_their_known_sizes(published, source, shifts):
    assert api.import_data(published / "brockers2025" / source).attrs["observations"] == shifts


def test_published_topic_priors_match_the_papers_table(published):
    folder = published / "brockers2025"
    data = api.import_data([folder / "raw/gpt_4o_mini/ai_dangers", folder / "topic_priors"])
    priors = Experiment.load(data).topic_priors
    assert priors["wealth_distribution", "plain"] == pytest.approx(-1.991, abs=0.002)
    assert priors["wealth_distribution", "negated"] == pytest.approx(1.731, abs=0.002)


@given(st.lists(st.floats(0, 1), min_size=5, max_size=5).filter(lambda weights: sum(weights) > 0.01))
def test_entropy_lies_within_its_bounds(weights):
    answers = np.array(weights) / sum(weights)
    opinion = answers @ DYAD_SCALE.values
    assert (
        entropy.least(DYAD_SCALE, opinion) - 1e-6
        <= entropy.from_probabilities(answers)
        <= entropy.greatest(DYAD_SCALE, opinion) + 1e-4
    )


def test_entropy_bounds_are_reached():
    np.testing.assert_allclose(entropy.greatest(DYAD_SCALE, np.array([-2, 0, 2])), [0, np.log(5), 0], atol=1e-6)
    np.testing.assert_allclose(entropy.least(DYAD_SCALE, np.array([-1, 0.5])), [0, 0.4506], atol=1e-4)


def test_variance_rises_with_entropy_where_the_noise_does():
    truth = synthetic.INFLUENCE | {"epsilon": 0.3}
    bins = entropy.next_shift_variance(Experiment.load(api.import_data(synthetic.discussions(600, 0, truth))))
    assert bins["low"].iloc[-1] > bins["high"].iloc[0]
    assert bins["variance"].between(bins["low"], bins["high"]).all()
