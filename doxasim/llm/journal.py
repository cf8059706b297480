"""A collection's folder: one process at a time, one design, and an append-only record of finished calls."""

import json
import os
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import filelock

from doxasim.errors import InputError
from doxasim.llm import method, purse
from doxasim.llm.calls import SHARED, TRIAL, Call, Reply
from doxasim.llm.method import Method
from doxasim.notices import Notice
from doxasim.records import files, migrations

NAME = "journal.jsonl"
DESIGN = "design.json"
FILES = (NAME, DESIGN, method.NAME, purse.NAME, "data.nc", "transcripts.jsonl")
"""What every collection writes into its folder."""
PROMPTS = "prompts.nc"
TABLES = (PROMPTS, *(f"{name}.csv" for name in ("meetings", "opinions", "agents", "edges", "runs", "committed")))
"""What a collection of games or views may write there too."""
_ALWAYS_STORED = ("text", "probabilities", "tokens")
# These options concern probes alone.
_OF_PROBES = {"lead", "read_replies"}
# A design has these keys only where they were asked for.
_OPTIONAL = ("scale", "personas", "wordings", "situations")


class Journal:
    """An append-only log of a collection's replies by call id, so that a rerun repeats no finished call."""

    def __init__(self, file: BinaryIO, retry_failed: bool = False, like: Method | None = None) -> None:
        """Read the replies in `file`. `like` gives the request settings to use if the folder has none yet."""
        self._file, self._folder, self._like = file, Path(file.name).parent, like or Method()
        self.replies: dict[str, Reply] = {}
        self.calls = self.tokens = 0
        self._prompts: dict[str, str | None] = {}
        self.lent: dict[str, Reply] = {}
        """The probabilities of prompts that another folder has paid for."""
        file.seek(0)
        whole = 0
        for number, line in enumerate(file, start=1):
            if not line.endswith(b"\n"):
                break
            try:
                entry = json.loads(line)
                fields = {name: entry[name] for name in Reply._fields if name in entry or name in _ALWAYS_STORED}
                self._keep(entry["id"], entry.get("prompt"), Reply(**fields))
            except (ValueError, KeyError, TypeError, AttributeError) as error:
                raise InputError(f"{file.name}, line {number} is damaged. Delete that line to ask it again.") from error
            whole += len(line)
        # A kill in the middle of a write leaves part of a line, which was never a finished call.
        file.truncate(whole)
        if retry_failed:
            self.replies = {name: reply for name, reply in self.replies.items() if not reply.failure}
        self._saved = Method.from_folder(self._folder) if self._prompts else None
        # Work without a stored method was sampled by the server's own defaults, so the rest of it must be too.
        self.method = (self._saved or (Method(sampling={}) if self.begun else self._like)).model_copy(deep=True)

    def __contains__(self, call: Call) -> bool:
        """Say whether this very call is answered. Its name alone is not enough, since a society's course may change."""
        if call.id not in self.replies or self._prompts[call.id] not in (None, _prompt_hash(call)):
            return call.id in self.lent
        # A message that was cut off is asked for again once it has more room.
        return not 0 < self.replies[call.id].cut_at < call.max_tokens

    def reply_to(self, call: Call) -> Reply:
        """Return an answered call's reply. A lent one is copied into this journal, which then needs no lender."""
        if call.id not in self.replies:
            self.add(call, self.lent[call.id]._replace(tokens=0, discarded=0, read=0, reused=True))
        return self.replies[call.id]

    def borrow(self, folder: Path, identity: Mapping[str, Any]) -> None:
        """Take the probabilities of prompts from another folder, whose model must have this identity."""
        if folder.resolve() == self._folder.resolve() or not (begun := begun_with(folder)):
            return
        if other := [key for key, value in _as_stored(identity).items() if begun.get(key) != value]:
            raise InputError(f"The calls in {folder} cannot be reused, since they had another {other[0]}.")
        replies = _read(folder).replies.items()
        self.lent |= {name: reply for name, reply in replies if name.startswith(SHARED) and reply.probabilities}

    @property
    def fingerprints(self) -> Counter[str]:
        """How many replies came with each `system_fingerprint`."""
        return Counter(reply.fingerprint for reply in self.replies.values() if reply.fingerprint)

    @property
    def notices(self) -> list[Notice]:
        """What the replies have shown about their server."""
        sampling = Notice(
            "server-sampling",
            "Ollama takes top_k, min_p and the penalty on repeats from the Modelfile, whatever a request says. The "
            "data therefore have the condition server_sampling.",
        )
        fingerprints = Notice(
            "several-fingerprints",
            f"The server answered as one model under {len(self.fingerprints):,} system fingerprints. That is usual "
            "for a hosted model. On a server of your own, it means that its version or settings changed. "
            "journal.jsonl has the fingerprint of each reply.",
        )
        asked = [Notice("server-dialect", self.method.in_words())] if self.method.ways else []
        return asked + [sampling] * self.method.ignores_sampling + [fingerprints] * (len(self.fingerprints) > 1)

    @property
    def begun(self) -> bool:
        """Whether it holds any work beyond the trial calls."""
        return any(not name.startswith(TRIAL) for name in self._prompts)

    def add(self, call: Call, reply: Reply) -> None:
        """Append a reply to the journal. If the request settings in `method` have changed, save those first."""
        if self.method != self._saved:
            self._saved = self.method.model_copy(deep=True)
            self._saved.save(self._folder)
        self._write(call.id, _prompt_hash(call), reply)
        self._keep(call.id, _prompt_hash(call), reply)

    def _write(self, call_id: str, prompt: str | None, reply: Reply) -> None:
        stored = {name: value for name, value in reply._asdict().items() if value or name in _ALWAYS_STORED}
        self._file.write(json.dumps({"id": call_id, **stored, "prompt": prompt}).encode() + b"\n")
        self._file.flush()

    def _keep(self, name: str, prompt: str | None, reply: Reply) -> None:
        self.replies[name], self._prompts[name] = reply, prompt
        self.calls += not reply.reused
        self.tokens += reply.tokens + reply.discarded

    def forget_trials(self, keep_messages: bool = False) -> None:
        """Delete the trial calls and the request settings learnt from them, unless real calls have been made."""
        if self.begun:
            return
        self._file.truncate(0)
        self.replies = {name: reply for name, reply in self.replies.items() if keep_messages and reply.text}
        self._prompts = {name: self._prompts[name] for name in self.replies}
        if self.replies:
            self.method.ways = {kind: way for kind, way in self.method.ways.items() if kind == method.MESSAGES}
            self.method.save(self._folder)
        else:
            self.method = self._like.model_copy(deep=True)
        self._saved = None
        for name, reply in self.replies.items():
            self._write(name, self._prompts[name], reply)

    def open_to_change(self, kept: Mapping[str, Any], design: Mapping[str, Any]) -> set[str]:
        """Return the keys that may differ between `kept` and `design` without invalidating a stored reply."""
        asked = {kind for kind in self.method.ways if kind != method.MESSAGES}
        probed = asked or any(reply.probabilities is not None for reply in self.replies.values())
        could_be = {
            # Without a stored method, a written answer cannot be told from a message.
            **dict.fromkeys(_OF_PROBES, not probed and (kept.get("read_replies") is False or bool(self.method.ways))),
            # These only say which replies count. A society then takes another course, which the prompts' hashes show.
            "min_mass": not probed or None not in self._prompts.values(),
            "keep_cut_off": True,
            "max_tokens": kept.get("keep_cut_off") is False and design["max_tokens"] >= kept["max_tokens"],
            "fields": deciding(kept.get("fields")) == deciding(design.get("fields")),
            # An alias may be replaced by the name under which the model has answered.
            "model": design["model"] == self.method.models.get(""),
        }
        return {key for key, could in could_be.items() if could}

    def sync(self) -> None:
        """Wait until the replies are on the disk."""
        os.fsync(self._file.fileno())


def deciding(fields: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the fields of a request that can change how the model behaves. A provider is checked in each reply."""
    return {
        name: value
        for name, value in (fields or {}).items()
        if name != "provider" and (name, value) not in (("seed", None), ("seed", "null")) and str(value)[:1] != "@"
    }


def _prompt_hash(call: Call) -> str:
    return files.fingerprint(json.dumps(call.messages))[:8]


@contextmanager
def opened(
    folder: Path, design: Mapping[str, Any], retry_failed: bool = False, like: Method | None = None
) -> Iterator[Journal]:
    """Lock a folder and open its journal. `design` is everything that decides the calls and their replies."""
    with held(folder), (folder / NAME).open("a+b") as file:
        journal, design, unused = Journal(file, retry_failed, like), _as_stored(design), set[str]()
        if journal.calls or journal.begun:
            kept = _kept(folder)
            unused = journal.open_to_change(kept, design)
            changed = {key for key in {*kept, *design} if kept.get(key) != design.get(key)}
            # Before any work, another provider may be chosen as well.
            providers = [(one.get("fields") or {}).get("provider") for one in (kept, design)]
            if changed - unused or providers[0] != providers[1]:
                journal.forget_trials(keep_messages=changed <= _OF_PROBES and kept.get("read_replies") is False)
        keep_design(folder, design, journal.begun, unused)
        yield journal


def begun_with(folder: Path) -> dict[str, Any]:
    """Return the design of the work in a folder, or an empty one if there is none beyond the trial calls."""
    if not (folder / NAME).is_file():
        return {}
    with (folder / NAME).open("rb") as file:
        begun = any(line.endswith(b"\n") and not line.startswith(f'{{"id": "{TRIAL}'.encode()) for line in file)
    return _kept(folder) if begun else {}


def spent(folder: Path) -> tuple[int, int]:
    """Count a folder's finished calls, and the tokens that they wrote."""
    if not (folder / NAME).exists():
        return 0, 0
    journal = _read(folder)
    return journal.calls, journal.tokens


def _read(folder: Path) -> Journal:
    with held(folder), (folder / NAME).open("a+b") as file:
        return Journal(file)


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
    """Store a folder's design. Once work has `begun`, refuse a change in any key but those still `unused`."""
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
    """Return the design as it would be read back from its file, with lists in place of tuples."""
    return json.loads(json.dumps(design))


def _kept(folder: Path) -> dict[str, Any]:
    """Read the design that a folder has stored."""
    try:
        kept = json.loads((folder / DESIGN).read_text())
        format_version = int(kept.pop("format_version"))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{folder / DESIGN} is missing or damaged, so its work cannot be resumed.") from error
    if format_version > files.FORMAT_VERSION:
        raise InputError(f"{folder} was begun by a newer doxasim. Upgrade doxasim.")
    return migrations.design_to_current(kept)
