import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import doxasim

# `of_game` is in lanes/turns.py, and compiles in a function of stepwise.py.
PAIRS = """
import numpy as np
from doxasim.surrogate.lanes import common, turns
nothing, pairs = np.empty(0, np.int32), np.zeros(6, np.uint64)
society = common.Society((0,), nothing, nothing, np.zeros(6, np.uint8), np.empty((0, 1), np.uint8), 0, np.uint64(0))
turns.of_game(society, np.uint64(1), pairs)
print(sum(turns.of_game.stats.cache_hits.values()), *pairs)
"""
COUNT = """
import numpy as np
from doxasim.netgen import loops
counts = loops.count_ends(np.array([0, 1, 2]), np.array([1, 0]), np.array([0, 1]), 1)
print(sum(loops.count_ends.stats.cache_hits.values()), *counts)
"""


@pytest.fixture
def copy(tmp_path):
    ignored = shutil.ignore_patterns("*.nb?", "*.nc")
    shutil.copytree(Path(doxasim.__file__).parent, tmp_path / "doxasim", ignore=ignored)
    return tmp_path


def run(code, folder, **variables):
    """Return whether the code came from the cache, and what it computed."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA_", "JAX_COMP"))}
    env = inherited | {"PYTHONPATH": str(folder), "XDG_CACHE_HOME": str(folder / "cache")} | variables
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    hits, *result = done.stdout.split()
    return hits != "0", result


def edit(path, old, new):
    """The file keeps its time of change, so that only its content can give the edit away."""
    before, text = path.stat(), path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    os.utime(path, (before.st_atime, before.st_mtime - 5))


def test_an_edit_to_an_inlined_file_is_compiled_and_an_edit_elsewhere_is_not(copy):
    _, first = run(PAIRS, copy)
    edit(copy / "doxasim/society/events.py", "at random", "by lot")
    assert run(PAIRS, copy) == (True, first)
    edit(copy / "doxasim/surrogate/stepwise.py", "0xBF58476D1CE4E5B9", "0xAF58476D1CE4E5B1")
    cached, edited = run(PAIRS, copy)
    assert not cached
    assert edited != first


def test_a_constant_from_another_file_is_part_of_the_key(monkeypatch):
    from doxasim import compiling
    from doxasim.surrogate import game_loop

    before = compiling.sources_digest.__wrapped__(game_loop.__name__)
    monkeypatch.setattr(game_loop, "COMMITTED", 64)
    assert compiling.sources_digest.__wrapped__(game_loop.__name__) != before


def test_a_damaged_cache_heals_itself(copy):
    assert run(COUNT, copy) == (False, ["1", "1"])
    for damage in (lambda content: content[:20], lambda content: content[:-900] + bytes(800) + content[-100:]):
        for path in copy.rglob("*.nb?"):
            path.write_bytes(damage(path.read_bytes()))
        assert run(COUNT, copy) == (False, ["1", "1"])
    assert run(COUNT, copy) == (True, ["1", "1"])


def test_without_a_writable_folder_code_is_compiled_all_the_same(copy):
    # A file in a folder's place stops the root user too.
    shutil.rmtree(copy / "doxasim/netgen/__pycache__", ignore_errors=True)
    for blocked in (copy / "doxasim/netgen/__pycache__", copy / "cache"):
        blocked.touch()
    assert run(COUNT, copy) == (False, ["1", "1"])


def test_the_commands_replace_a_damaged_entry_of_jax_without_a_warning(copy):
    code = (
        "from doxasim.cli import running; running._keep_compilations()\n"
        "import jax; print(0, jax.jit(lambda x: 2 * x)(4))"
    )
    run(code, copy, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")
    (entry,) = copy.glob("cache/doxasim/*-cache")
    entry.write_bytes(b"damaged")
    assert run(code, copy, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0")[1] == ["8"]
    assert entry.read_bytes() != b"damaged"


def test_every_cached_function_goes_through_this_cache():
    sources = Path(doxasim.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if re.search(r"numba.*cache=True", path.read_text())] == ["compiling.py"]
