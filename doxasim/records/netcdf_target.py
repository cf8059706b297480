"""A file for HDF5 to write into, which hides a full disk from it until it has finished.

HDF5 cannot close a file after a failed write: it prints tracebacks and may crash the process. Making the whole file in
memory first would avoid that too, but would double the memory that a large result takes.
"""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# HDF5 may read its own bookkeeping back, which comes in small blocks. It never reads a large array back.
_LARGEST_BLOCK_KEPT = 2**20


class _Target(io.FileIO):
    """A file that notes its first failed write, and from then on only pretends to write."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "w+")
        self.failure: BaseException | None = None
        self._unwritten: list[tuple[int, bytes]] = []

    def write(self, block: Any) -> int:
        content = memoryview(block).cast("B")
        start = self.tell()
        written = 0
        while self.failure is None and written < len(content):
            try:
                written += super().write(content[written:])
            except (OSError, KeyboardInterrupt) as error:
                self.failure = error.with_traceback(None)
        if self.failure is not None and len(content) <= _LARGEST_BLOCK_KEPT:
            self._unwritten.append((start, bytes(content)))
        return len(content)

    def readinto(self, block: Any) -> int:
        content = memoryview(block).cast("B")
        start = self.tell()
        found = super().readinto(content) or 0
        content[found:] = bytes(len(content) - found)
        for offset, kept in self._unwritten:
            low = max(start, offset)
            high = min(start + len(content), offset + len(kept))
            if low < high:
                content[low - start : high - start] = kept[low - offset : high - offset]
        return len(content)

    def truncate(self, size: int | None = None) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.failure = self.failure or error
            return size or 0


@contextmanager
def opened(path: Path) -> Iterator[io.FileIO]:
    """Yield a new file for HDF5 to write to. The error of any failed write is raised only after the block ends."""
    with _Target(path) as target:
        yield target
    if target.failure is not None:
        raise target.failure
