import pytest
import xarray as xr

from doxasim import InputError, api
from doxasim.records import files


def test_data_open_whole_in_plain_xarray_with_empty_settings(debate_data, tmp_path):
    files.save(debate_data, tmp_path / "data.nc")
    assert xr.load_dataset(tmp_path / "data.nc").equals(debate_data)
    assert files.get(api.load(tmp_path / "data.nc"), "settings")["scale"] is None


def test_newer_truncated_and_foreign_files_are_refused(debate_data, tmp_path):
    path = tmp_path / "data.nc"
    files.save(debate_data.assign_attrs(format_version=files.FORMAT_VERSION + 1), path)
    with pytest.raises(InputError, match="Upgrade doxasim"):
        api.load(path)
    path.write_bytes(path.read_bytes()[:3000])
    with pytest.raises(InputError, match="cut off"):
        api.load(path)
    files.save(xr.Dataset({"rain": 1.0}), path)
    with pytest.raises(InputError, match="not made by doxasim"):
        api.load(path)


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "kept.txt"
    path.write_text("old")

    def fail():
        with files.atomic(path) as scratch:
            scratch.write_text("half")
            raise OSError("disk full")

    with pytest.raises(OSError, match="disk full"):
        fail()
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [("kept.txt", "old")]
