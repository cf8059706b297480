"""Lets a killed run go on. Each batch keeps its agents, and its results so far, in a file of its own."""

import time
import zipfile
from dataclasses import replace
from pathlib import Path

import jax
import numpy as np
from numpy.typing import NDArray

from doxasim import notices
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.surrogate.batches import Batch
from doxasim.surrogate.behaviour import Tree

_SECONDS_BETWEEN_SAVES = 30


class Checkpoint:
    """The file of one batch. `name` identifies the run and the batch, so that one folder can serve many runs."""

    def __init__(self, folder: files.PathLike, name: str, keeps_ties: bool) -> None:
        self._path, self._saved, self._keeps_ties = Path(folder) / f"{name}.npz", time.monotonic(), keeps_ties
        files.require_writable(self._path)

    def restore(self, batch: Batch, results: list[NDArray]) -> list[NDArray]:
        """Put the batch back as it was saved and return the saved results, or else return the given ones."""
        if not self._path.exists():
            return results
        fresh, structure = jax.tree.flatten(self._contents(batch, results))
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file) as kept:
                arrays = [kept[f"arr_{number}"] for number in range(len(fresh))]
        except (zipfile.BadZipFile, OSError, EOFError, KeyError, ValueError, RuntimeError):
            text = f"The checkpoint {self._path} is cut off or damaged, so its draws are made again."
            notices.log([Notice("made-again", text)])
            return results
        agents, ties, results = jax.tree.unflatten(structure, arrays)
        batch.opinions, batch.kind, batch.memory, batch.tally, batch.broadcast = agents
        if ties:
            batch.use_networks([replace(one, **saved) for one, saved in zip(batch.networks, ties, strict=True)])
        return results

    @property
    def due(self) -> bool:
        return time.monotonic() - self._saved >= _SECONDS_BETWEEN_SAVES

    def save(self, batch: Batch, results: list[NDArray]) -> None:
        """Write the batch's agents and ties, and the results of its sweeps so far."""
        with files.atomic(self._path) as scratch:
            np.savez(scratch, *jax.tree.leaves(self._contents(batch, results)))
        self._saved = time.monotonic()

    def _contents(self, batch: Batch, results: list[NDArray]) -> Tree:
        networks = batch.networks if self._keeps_ties else []
        ties = [{"offsets": one.offsets, "neighbours": one.neighbours, "given": one.given} for one in networks]
        return (batch.opinions, batch.kind, batch.memory, batch.tally, batch.broadcast), ties, results
