"""Compiled code is kept between processes, and the cache is never stale and never stops a run."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import doxasim
from doxasim import compiling
from doxasim.netgen import loops

PACKAGE = Path(doxasim.__file__).parent
# A package of three modules, in which `outer` compiles in a function of `inner`.
MODULES = {
    "__init__": "from doxasim import unrelated\n",
    "unrelated": "WORD = 'tea'\n",
    "inner": "import numba\n@numba.njit\ndef doubled(x):\n    return 2 * x\n",
    "outer": "from doxasim import compiling, inner\n@compiling.jit()\ndef answer(x): return inner.doubled(x) + 1\n",
}
ANSWER = "from doxasim.outer import answer; result = answer(4); print(len(answer.stats.cache_hits), result)"


@pytest.fixture
def copy(tmp_path):
    (tmp_path / "doxasim").mkdir()
    shutil.copy(PACKAGE / "compiling.py", tmp_path / "doxasim")
    for name, text in MODULES.items():
        (tmp_path / "doxasim" / f"{name}.py").write_text(text)
    for path in (tmp_path / "doxasim").iterdir():
        # The start of a process is known only roughly, and a file that seems younger counts as edited since.
        os.utime(path, (0, path.stat().st_mtime - 60))
    return tmp_path


def run(code, folder, **variables):
    """Return whether the code came from the cache, and what it computed."""
    inherited = {key: value for key, value in os.environ.items() if not key.startswith(("NUMBA_", "JAX_COMP"))}
    env = inherited | {"PYTHONPATH": str(folder), "XDG_CACHE_HOME": str(folder / "cache")} | variables
    done = subprocess.run([sys.executable, "-c", code], cwd=folder, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    hits, result = done.stdout.split()
    return hits != "0", result


def edit(path, old, new):
    """The file does not get younger, so that only its content can give the edit away."""
    before, text = path.stat(), path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))
    os.utime(path, (before.st_atime, before.st_mtime - 5))


@pytest.mark.slow
def test_an_edit_to_an_inlined_file_is_compiled_and_an_edit_elsewhere_is_not(copy):
    assert run(ANSWER, copy) == (False, "9")
    edit(copy / "doxasim/unrelated.py", "tea", "tax")
    assert run(ANSWER, copy) == (True, "9")
    edit(copy / "doxasim/inner.py", "2 * x", "3 * x")
    assert run(ANSWER, copy) == (False, "13")


def test_the_value_of_a_constant_is_part_of_the_key(monkeypatch):
    """The source alone would miss a constant that comes from another file."""
    before = compiling.sources_digest.__wrapped__(loops.__name__)
    assert compiling.sources_digest.__wrapped__(loops.__name__) == before
    monkeypatch.setattr(loops, "_AHEAD", 32)
    assert compiling.sources_digest.__wrapped__(loops.__name__) != before


@pytest.mark.slow
def test_a_damaged_cache_heals_itself(copy):
    assert run(ANSWER, copy) == (False, "9")
    for damage in (lambda content: content[:20], lambda content: content[:-900] + bytes(800) + content[-100:]):
        (path,) = copy.rglob("*.nb?")
        path.write_bytes(damage(path.read_bytes()))
        assert run(ANSWER, copy) == (False, "9")
    assert run(ANSWER, copy) == (True, "9")


@pytest.mark.slow
def test_without_a_writable_folder_code_is_compiled_all_the_same(copy):
    # A file in a folder's place stops the root user too.
    for blocked in (copy / "doxasim/__pycache__", copy / "cache"):
        blocked.touch()
    assert run(ANSWER, copy) == (False, "9")


@pytest.mark.slow
def test_the_commands_replace_a_damaged_entry_of_jax_without_a_warning(tmp_path):
    code = "from doxasim.cli import running; running.set_up_jax(); import jax; print(0, jax.jit(lambda x: 2 * x)(4))"
    variables = {"PYTHONPATH": str(PACKAGE.parent), "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}
    run(code, tmp_path, **variables)
    (entry,) = tmp_path.glob("cache/doxasim/*-cache")
    entry.write_bytes(b"damaged")
    assert run(code, tmp_path, **variables)[1] == "8"
    assert entry.read_bytes() != b"damaged"


def test_every_cached_function_goes_through_this_cache():
    sources = PACKAGE.rglob("*.py")
    assert [path.name for path in sources if re.search(r"numba.*cache=True", path.read_text())] == ["compiling.py"]
