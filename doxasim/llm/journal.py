"""A collection's folder: one process at a time, one design, and an append-only record of finished calls."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from doxasim.errors import InputError
from doxasim.llm.calls import Reply
from doxasim.records import files

NAME = "journal.jsonl"
DESIGN = "design.json"
FILES = (NAME, DESIGN, "data.nc", "transcripts.jsonl")
"""All that a collection writes into its folder."""


class Journal:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self.replies: dict[str, Reply] = {}
        file.seek(0)
        whole = 0
        for number, line in enumerate(file, start=1):
            if not line.endswith(b"\n"):
                break
            try:
                entry = json.loads(line)
                self.replies[entry["id"]] = Reply(*(entry[name] for name in Reply._fields))
            except (ValueError, KeyError, TypeError) as error:
                raise InputError(f"{file.name}, line {number} is damaged. Delete that line to ask it again.") from error
            whole += len(line)
        # A kill in the middle of a write leaves part of a line, which was never a finished call.
        file.truncate(whole)

    def add(self, call: str, reply: Reply) -> None:
        self._file.write(json.dumps({"id": call, **reply._asdict()}).encode() + b"\n")
        self._file.flush()
        self.replies[call] = reply

    def sync(self) -> None:
        os.fsync(self._file.fileno())


@contextmanager
def opened(folder: Path, design: Mapping[str, Any]) -> Iterator[Journal]:
    """Lock a folder and open its journal. `design` is everything that decides the calls and their replies."""
    with held(folder), (folder / NAME).open("a+b") as file:
        journal = Journal(file)
        keep_design(folder, design, begun=bool(journal.replies))
        yield journal


def spent(folder: Path) -> tuple[int, int]:
    """The finished calls, and the tokens that they wrote."""
    if not (folder / NAME).exists():
        return 0, 0
    with held(folder), (folder / NAME).open("a+b") as file:
        replies = Journal(file).replies.values()
    return len(replies), sum(reply.tokens for reply in replies)


@contextmanager
def held(folder: Path) -> Iterator[None]:
    """Lock a folder against other processes."""
    files.require_writable(folder / NAME)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(folder / ".lock").acquire(blocking=False)
    except filelock.Timeout as error:
        raise InputError(f"Another process is working in {folder}.") from error
    with lock, files.needing_room(folder):
        yield


def keep_design(folder: Path, design: Mapping[str, Any], begun: bool) -> None:
    """Once work in a folder has begun, it keeps the design that it began with."""
    path = folder / DESIGN
    # Tuples become lists, as they are in the stored design.
    design = json.loads(json.dumps(design))
    if not begun:
        with files.atomic(path) as scratch:
            scratch.write_text(json.dumps({"format_version": files.FORMAT_VERSION, **design}, indent=2))
        return
    try:
        kept = json.loads(path.read_text())
        format_version = int(kept.pop("format_version"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is missing or damaged, so the work beside it cannot be resumed.") from error
    if format_version > files.FORMAT_VERSION:
        raise InputError(f"{path.parent} was begun by a newer doxasim. Upgrade doxasim.")
    changes = [
        f"{key} was {str(kept.get(key))[:60]!r} and is now {str(design.get(key))[:60]!r}"
        # A later doxasim may have more prompts or options, which the work so far cannot have used.
        for key in kept
        if kept.get(key) != design.get(key)
    ]
    if changes:
        raise InputError(f"{path.parent} holds other work: {'; '.join(changes)}. Use a new folder.")
