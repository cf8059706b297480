"""Lets a killed run go on. Each batch keeps its state, and its counts so far, in a file of its own."""

import time
import zipfile
from pathlib import Path

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim import notices
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.surrogate.orders import State

_SECONDS_BETWEEN_SAVES = 30


class Checkpoint:
    """`name` identifies the run and the batch, so that one folder can serve many runs."""

    def __init__(self, folder: files.PathLike, name: str) -> None:
        self._path, self._saved = Path(folder) / f"{name}.npz", time.monotonic()
        files.require_writable(self._path)

    def load(self, state: State, kind: NDArray | None) -> tuple[tuple[State, NDArray | None], NDArray] | None:
        """Return the saved state and kinds of agents, in the shapes of these, and the counts, or else None."""
        like = state, kind
        if not self._path.exists():
            return None
        fresh, structure = jax.tree.flatten(like)
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file) as kept:
                saved = [kept[name].reshape(leaf.shape) for name, leaf in zip(_names(like), fresh, strict=True)]
                return jax.tree.unflatten(structure, saved), kept["counts"]
        except (zipfile.BadZipFile, OSError, EOFError, KeyError, ValueError, RuntimeError):
            text = f"The checkpoint {self._path} is cut off or damaged, so its draws are made again."
            notices.log([Notice("made-again", text)])
            return None

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved >= _SECONDS_BETWEEN_SAVES

    def save(self, state: State, kind: NDArray | None, counts: NDArray) -> None:
        kept = state, kind
        with files.atomic(self._path) as scratch:
            np.savez(scratch, counts=counts, **dict(zip(_names(kept), jax.tree.leaves(kept), strict=True)))
        self._saved = time.monotonic()


def _names(state: tuple) -> list[str]:
    """A name for each array of the state, such as "0/opinions" or "0/memory/0"."""
    return [jax.tree_util.keystr(path, simple=True, separator="/") for path, _ in jax.tree.leaves_with_path(state)]
