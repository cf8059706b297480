"""Lists the files that the public functions read, so that no output may replace one, and opens results by name."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from doxasim.errors import InputError
from doxasim.importers import brockers, dispatch
from doxasim.llm import journal
from doxasim.llm.options import LLM
from doxasim.records import experiments, files, ready
from doxasim.records.files import PathLike, Stored


def source_files(sources: Iterable[PathLike]) -> list[Path]:
    """List the files that an import reads, and those that belong to them, such as a collection's journal."""
    found = [path for source in map(Path, sources) if source.exists() for path in dispatch.expand(source)]
    companions = []
    for path in found:
        if path.name in brockers.FILES:
            companions += [path.with_name(name) for name in brockers.FILES]
        elif path.with_name(journal.NAME).exists():
            companions += [path.with_name(name) for name in journal.FILES]
    return found + companions


def fit_files(fits: Iterable[object]) -> list[object]:
    """List the fits, with each ready fit's file in place of its name."""
    names = {name: ready.locate(name) for name in ready.SOURCES}
    return [names.get(str(fit), fit) if isinstance(fit, str | os.PathLike) else fit for fit in fits]


def named_results(results: Any) -> list[tuple[str, Any]]:
    """Pair each result with a name to show. They are given as one result, a list, or a mapping from their names."""
    if isinstance(results, Mapping) and not isinstance(results, Stored):
        named = [(str(name), result) for name, result in results.items()]
    else:
        listed = [results] if isinstance(results, str | os.PathLike | Stored) else results
        named = [(_name(result, index), result) for index, result in enumerate(listed, start=1)]
    if not named:
        raise InputError("Give at least one result.")
    return named


def loaded(named: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    """Open each named result, which may be a file or a ready fit's name."""
    return [(name, experiments.settled(files.load(ready.locate(result)))) for name, result in named]


def _name(result: PathLike | Stored, index: int) -> str:
    """Name a result after its file or, if it is an object in memory, after its place in the list."""
    return f"result {index}" if isinstance(result, Stored) else Path(result).name.removesuffix(".nc")


def society_files(society: Mapping[str, Any]) -> list[object]:
    """List the options of a society that may name files."""
    return [society.get(key) for key in ("network", "groups", "opinions", "traits")]


def llm_files(llm: LLM) -> list[object]:
    """List the options of an LLM that may name files or folders."""
    design = None if llm.adapters is None else Path(llm.adapters) / journal.DESIGN
    return [llm.model, llm.prompts, llm.wordings, llm.adapters, design]
