import pandas as pd
import pytest

from doxasim import InputError
from doxasim.calibrate import splits
from doxasim.calibrate.splits import Split

UNITS = pd.DataFrame({"homophily": ["0.25"] * 5 + ["0.5"] * 10, "repeat": [*range(5), *range(10)]}).astype(str)


def test_a_holdout_takes_the_last_repeats_of_every_condition():
    assert list(UNITS[Split(holdout=0.2).held_out(UNITS, 0)]["repeat"]) == ["4", "8", "9"]


def test_without_repeats_a_holdout_is_a_seeded_share():
    first, again, other = (Split(holdout=0.2).held_out(UNITS[["homophily"]], seed) for seed in (0, 0, 1))
    assert first.sum() == 3
    assert (first == again).all()
    assert (first != other).any()


def test_a_holdout_by_condition_reads_numbers_in_any_spelling():
    assert Split(holdout_where={"homophily": ["0.250"]}).held_out(UNITS, 0).sum() == 5


def test_a_holdout_of_everything_is_refused():
    with pytest.raises(InputError, match="nothing to fit"):
        Split(holdout_where={"homophily": [0.25, 0.5]}).held_out(UNITS, 0)


def test_folds_cover_each_unit_once():
    assert (sum(splits.folds(UNITS, "homophily").values()) == 1).all()
    with pytest.raises(InputError, match="only one start"):
        splits.folds(UNITS, "start")
