import contextlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from doxasim import InputError, api
from doxasim.forecast import outcomes
from doxasim.protocols import steps
from doxasim.records import files
from doxasim.scales.grid import Grid
from doxasim.scales.scale import Scale

ranges = st.builds(Scale, st.integers(2, 41), st.integers(-50, 50))
HEADER = "discussant_opinion,opponent_opinion,discussant_after,opponent_after"


def imported(tmp_path, *lines, **options):
    (tmp_path / "debates.csv").write_text("\n".join(lines))
    return api.import_data(tmp_path / "debates.csv", **options)


def codes(result):
    return [notice.code for notice in files.notices_of(result)]


@given(ranges)
def test_a_range_survives_being_written_and_stored(scale):
    assert Scale.parse(str(scale)) == scale == Scale.from_json(scale.to_json())
    assert [scale.index_of(label, "It") for label in scale.labels] == list(range(scale.size))
    assert len(set(scale.colours)) == scale.size


@given(st.text("0123456789.,- a", max_size=8))
def test_any_text_is_a_scale_or_a_refusal(text):
    with contextlib.suppress(InputError):
        assert 2 <= Scale.parse(text).size <= 41


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("5..1", "not a rising range"),
        ("1-5", "range such as 1..5"),
        ("2..2", "not a rising range"),
        ("a,A", "repeated"),
    ],
)
def test_bad_scales_are_named(text, cause):
    with pytest.raises(InputError, match=cause):
        Scale.parse(text)


@given(ranges, st.integers(0, 99))
def test_the_distance_is_wassersteins(scale, seed):
    one, other = np.random.default_rng(seed).dirichlet(np.ones(scale.size), 2)
    assert scale.distance(one, other) == pytest.approx(
        stats.wasserstein_distance(scale.values, scale.values, one, other)
    )


def test_choices_are_equally_far_apart_and_to_accept_is_to_adopt():
    scale = Scale.from_choices("a,b,c")
    assert scale.distance(np.eye(3)[0], np.eye(3)).tolist() == [0, 1, 1]
    assert steps.settle(scale, 0, 2, steps.Outcome.ACCEPT) == (2, 2)
    assert [steps.STEPS[steps.seen_step(scale, 0, 2, after)] for after in range(3)] == ["stayed", "away", "toward"]


@given(ranges)
def test_a_fine_grid_counts_each_point_for_its_nearest_opinion(scale):
    grid = Grid.fine(scale)
    points = np.arange(grid.size)
    assert np.abs(scale.values[grid.stance_of(points)] - grid.values).max() <= 0.5 + 1e-9
    assert (grid.point_of(grid.to_axis(grid.values)) == points).all()


@pytest.mark.parametrize(
    ("scale", "shares", "outcome"),
    [
        (Scale(2), [0.5, 0.5], "polarisation"),
        (Scale(2), [0.02, 0.98], "consensus"),
        (Scale(3), [0.5, 0.5, 0], "fragmentation"),
        (Scale(4), [0, 0.5, 0.5, 0], "fragmentation"),
        (Scale(11), [0] * 4 + [0.3, 0.4, 0.3] + [0] * 4, "consensus"),
        (Scale.from_choices("a,b,c"), [0.5, 0.5, 0], "polarisation"),
        (Scale.from_choices("a,b,c"), [0, 1, 0], "consensus"),
        (Scale.from_choices("a,b,c"), [0.3, 0.4, 0.3], "fragmentation"),
    ],
)
def test_outcomes_come_from_the_scale(scale, shares, outcome):
    assert outcomes.OUTCOMES[outcomes.classify(scale, np.array(shares))] == outcome


def test_opinions_afterwards_give_the_same_data_as_steps(tmp_path):
    as_steps = ["discussant_opinion,opponent_opinion,discussant_step,opponent_step", "-3,3,2,0", "1,0,1,1"]
    after = imported(tmp_path, HEADER, "-3,3,-1,3", "1,0,2,1", scale="-3..3")
    assert after.equals(imported(tmp_path, *as_steps, scale="-3..3"))
    assert after["opinion"].values.tolist() == [-3, -2, -1, 0, 1, 2, 3]


def test_words_are_read_in_any_letter_case(tmp_path):
    data = imported(tmp_path, HEADER, "LOW, High ,middle,high", scale="low,middle,high")
    assert data["log_after"].values.tolist() == [[1, 2]]
    assert data["opinion"].values.tolist() == ["low", "middle", "high"]


def test_data_on_a_part_of_the_default_scale_get_a_notice_that_names_the_option(tmp_path):
    (notice,) = files.notices_of(imported(tmp_path, HEADER, "1,5,2,5"))
    assert notice.code == "part-of-scale"
    assert "--scale 1..5" in notice.text
    assert (
        codes(imported(tmp_path, HEADER, "0,6,1,6")) == codes(imported(tmp_path, HEADER, "1,4,2,4", scale="1..5")) == []
    )


def test_a_name_in_two_spellings_is_noticed(tmp_path):
    lines = f"{HEADER},discussant,opponent,sweep", "0,6,0,6,ann,bob,0", "6,0,6,0,bob,Ann,0"
    assert "more-names-than-agents" in codes(imported(tmp_path, *lines))


def test_a_filter_selects_before_the_scale_is_checked(tmp_path):
    lines = f"{HEADER},names", "M,Q,Q,Q,mq", "F,J,J,J,fj"
    assert imported(tmp_path, *lines, choices="M,Q", where={"names": "mq"}).attrs["observations"] == 1
    with pytest.raises(InputError, match=r"Nothing has names=xy\. The data have: fj, mq"):
        imported(tmp_path, *lines, choices="M,Q", where={"names": "xy"})


@pytest.mark.parametrize(
    ("lines", "options", "cause"),
    [
        ([HEADER, "1,5,6,5"], {"scale": "1..5"}, r"row 2: discussant_after is '6'.* scale 1\.\.5"),
        ([HEADER, "M,Q,F,Q"], {"choices": "M,Q"}, "row 2: discussant_after is 'F'.* scale M,Q"),
        ([HEADER, "M,Q,Q,Q"], {}, r"'M'.* scale 0\.\.6.*--choices"),
        ([HEADER, "1,2,1,2", "1,2,1,"], {}, "row 3: opponent_after is ''"),
        ([HEADER + ",discussant_step", "1,5,2,5,0"], {}, "row 2: discussant_step is '0'"),
        (["discussant_opinion,opponent_opinion,discussant_step", "M,Q,1"], {"choices": "M,Q"}, "Give discussant_after"),
        (["discussion,round,role,opinion", "1,0,initiator,M"], {"choices": "M,Q"}, "needs an ordered scale"),
        ([HEADER, "1,2,1,2"], {"scale": "1..2", "choices": "1,2"}, "not both"),
    ],
)
def test_an_opinion_off_the_scale_is_refused_with_its_row_and_the_scale(tmp_path, lines, options, cause):
    with pytest.raises(InputError, match=cause):
        imported(tmp_path, *lines, **options)


def test_sources_on_different_scales_are_not_merged(tmp_path):
    imported(tmp_path, HEADER, "1,5,2,5", scale="1..5", output=tmp_path / "five.nc")
    with pytest.raises(InputError, match=r"different scales: 1\.\.5 and 0\.\.6"):
        api.import_data([tmp_path / "five.nc", tmp_path / "debates.csv"])
