"""Lets a killed run go on. Each batch keeps its state, and its counts so far, in a file of its own."""

import time
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from doxasim.records import files
from doxasim.surrogate.orders import State

_SECONDS_BETWEEN_SAVES = 30


class Checkpoint:
    """`name` identifies the run and the batch, so that one folder can serve many runs."""

    def __init__(self, folder: files.PathLike, name: str) -> None:
        self._path, self._saved = Path(folder) / f"{name}.npz", time.monotonic()
        files.require_writable(self._path)

    def load(self) -> tuple[State, NDArray] | None:
        if not self._path.exists():
            return None
        with np.load(self._path) as kept:
            return State(kept["opinions"], kept.get("tally")), kept["counts"]

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved >= _SECONDS_BETWEEN_SAVES

    def save(self, state: State, counts: NDArray) -> None:
        with files.atomic(self._path) as scratch:
            np.savez(scratch, counts=counts, **{name: x for name, x in state._asdict().items() if x is not None})
        self._saved = time.monotonic()
