"""A limit on the size of files fails a write as a full disk does. A subprocess bears it, and any crash."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest
import xarray as xr

from doxasim.records import files

pytest.importorskip("resource")

LIMITED = """
import resource
def limit(size):
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
"""
SAVES = """
from pathlib import Path
import numpy as np, xarray as xr
from doxasim import InputError, api
from doxasim.records import files

path = Path("old.nc")
for result in api.load("llama3.1"), xr.Dataset({"large": ("x", np.arange(2e6)), "packed": ("y", np.arange(9e5))}):
    limit(resource.RLIM_INFINITY)
    files.save(result, path)
    old = path.read_bytes()
    for size in 0, 3000, len(old) // 2, len(old) - 1:
        limit(size)
        try:
            files.save(result, path)
        except InputError:
            print("refused", path.read_bytes() == old)
"""


def limited(folder, code):
    return subprocess.run([sys.executable, "-c", LIMITED + code], cwd=folder, capture_output=True, text=True)


@pytest.mark.slow
def test_the_old_file_stays_wherever_the_room_ends(tmp_path):
    done = limited(tmp_path, SAVES)
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "refused True\n" * 8)
    assert [path.name for path in tmp_path.iterdir()] == ["old.nc"]


@pytest.mark.parametrize("name", ["old.nc", "old.csv"])
@pytest.mark.slow
def test_a_command_says_so_in_one_line(tmp_path, name):
    (tmp_path / name).write_text("old")
    command = f"from doxasim.cli import main; limit(200_000); main('network --agents 3e4 -o {name}'.split())"
    done = limited(tmp_path, command)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith(f"Error: Cannot write {name}")
    assert (tmp_path / name).read_text() == "old"


def test_saving_makes_no_copy_of_a_large_result(tmp_path):
    result = xr.Dataset({"large": ("x", np.arange(1e7))})
    files.save(result.isel(x=[0]), tmp_path / "small.nc")
    tracemalloc.start()
    files.save(result, tmp_path / "large.nc")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < result.nbytes / 4
