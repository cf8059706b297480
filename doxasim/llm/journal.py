"""A collection's folder: one process at a time, one design, and an append-only record of finished calls."""

import json
import os
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from doxasim.errors import InputError
from doxasim.llm.calls import TRIAL, Call, Reply
from doxasim.records import files

NAME = "journal.jsonl"
DESIGN = "design.json"
FILES = (NAME, DESIGN, "data.nc", "transcripts.jsonl")
"""What every collection writes into its folder."""
TABLES = tuple(f"{name}.csv" for name in ("meetings", "opinions", "agents", "edges", "runs"))
"""What a collection of games or views may write there too."""
_ALWAYS_STORED = ("text", "probabilities", "tokens")
# These options concern probes alone.
_OF_PROBES = ("lead", "read_replies", "min_mass")
# A design has these keys only where they were asked for.
_OPTIONAL = ("scale", "personas", "wordings", "situations")


class Journal:
    def __init__(self, file: BinaryIO, retry_failed: bool = False) -> None:
        self._file = file
        self.replies: dict[str, Reply] = {}
        self.calls = self.tokens = 0
        self._prompts: dict[str, str | None] = {}
        file.seek(0)
        whole = 0
        for number, line in enumerate(file, start=1):
            if not line.endswith(b"\n"):
                break
            try:
                entry = json.loads(line)
                later = entry.get("thoughts", ""), entry.get("failure", "")
                self._keep(
                    entry["id"], entry.get("prompt"), Reply._make([*map(entry.__getitem__, _ALWAYS_STORED), *later])
                )
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise InputError(f"{file.name}, line {number} is damaged. Delete that line to ask it again.") from error
            whole += len(line)
        # A kill in the middle of a write leaves part of a line, which was never a finished call.
        file.truncate(whole)
        if retry_failed:
            self.replies = {name: reply for name, reply in self.replies.items() if not reply.failure}

    def __contains__(self, call: Call) -> bool:
        """A failed call that succeeds later changes a society's course, and with it what a call of some name asks."""
        return call.id in self.replies and self._prompts[call.id] in (None, _prompt_hash(call))

    @property
    def begun(self) -> bool:
        """Whether it holds any work beyond the trial calls."""
        return any(not name.startswith(TRIAL) for name in self._prompts)

    def add(self, call: Call, reply: Reply) -> None:
        stored = {name: value for name, value in reply._asdict().items() if value or name in _ALWAYS_STORED}
        self._file.write(json.dumps({"id": call.id, **stored, "prompt": _prompt_hash(call)}).encode() + b"\n")
        self._file.flush()
        self._keep(call.id, _prompt_hash(call), reply)

    def _keep(self, name: str, prompt: str | None, reply: Reply) -> None:
        self.replies[name], self._prompts[name] = reply, prompt
        self.calls += 1
        self.tokens += reply.tokens

    def forget_trials(self) -> None:
        """Unless work rests on them."""
        if not self.begun:
            self._file.truncate(0)
            self.replies.clear()
            self._prompts.clear()

    def sync(self) -> None:
        os.fsync(self._file.fileno())


def _prompt_hash(call: Call) -> str:
    return files.fingerprint(json.dumps(call.messages))[:8]


@contextmanager
def opened(folder: Path, design: Mapping[str, Any], retry_failed: bool = False) -> Iterator[Journal]:
    """Lock a folder and open its journal. `design` is everything that decides the calls and their replies."""
    with held(folder), (folder / NAME).open("a+b") as file:
        journal = Journal(file, retry_failed)
        if journal.calls and not journal.begun and _kept(folder) != _as_stored(design):
            journal.forget_trials()
        probed = any(reply.probabilities is not None for reply in journal.replies.values())
        unprobed = journal.begun and not probed and _kept(folder).get("read_replies") is False
        keep_design(folder, design, journal.begun, _OF_PROBES if unprobed else ())
        yield journal


def spent(folder: Path) -> tuple[int, int]:
    """The finished calls, and the tokens that they wrote."""
    if not (folder / NAME).exists():
        return 0, 0
    with held(folder), (folder / NAME).open("a+b") as file:
        journal = Journal(file)
    return journal.calls, journal.tokens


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


def keep_design(folder: Path, design: Mapping[str, Any], begun: bool, unused: Collection[str] = ()) -> None:
    """Once work in a folder has begun, it keeps the design that it began with, but for the keys still `unused`."""
    design = _as_stored(design)
    if begun:
        kept = _kept(folder)
        # A later doxasim may have more prompts or options, which the work so far cannot have used.
        changed = [key for key in dict.fromkeys([*kept, *_OPTIONAL]) if kept.get(key) != design.get(key)]
        changes = [
            f"{key} was {str(kept.get(key))[:60]!r} and is now {str(design.get(key))[:60]!r}"
            for key in changed
            if key not in unused
        ]
        if changes:
            raise InputError(f"{folder} holds other work: {'; '.join(changes)}. Use a new folder.")
        if not changed:
            return
    with files.atomic(folder / DESIGN) as scratch:
        scratch.write_text(json.dumps({"format_version": files.FORMAT_VERSION, **design}, indent=2))


def _as_stored(design: Mapping[str, Any]) -> dict[str, Any]:
    """Tuples become lists."""
    return json.loads(json.dumps(design))


def _kept(folder: Path) -> dict[str, Any]:
    try:
        kept = json.loads((folder / DESIGN).read_text())
        format_version = int(kept.pop("format_version"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"{folder / DESIGN} is missing or damaged, so the work beside it cannot be resumed."
        ) from error
    if format_version > files.FORMAT_VERSION:
        raise InputError(f"{folder} was begun by a newer doxasim. Upgrade doxasim.")
    return kept
