"""The files that the public functions read, so that no output may replace one."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from doxasim.errors import InputError
from doxasim.importers import dispatch, dyad_arrays
from doxasim.llm import journal
from doxasim.llm.options import LLM
from doxasim.records import files, ready, units
from doxasim.records.files import PathLike, Stored


def of_sources(sources: Iterable[PathLike]) -> list[Path]:
    """What an import reads, with the files that belong to those: a topic's other array and a collection's journal."""
    found = []
    for source in map(Path, sources):
        if source.exists():
            found += dispatch.expand(source)
    companions = []
    for path in found:
        if path.name in dyad_arrays.FILES:
            companions += [path.with_name(name) for name in dyad_arrays.FILES]
        elif path.with_name(journal.NAME).exists():
            companions += [path.with_name(name) for name in journal.FILES]
    return found + companions


def of_fits(fits: Iterable[object]) -> list[object]:
    """Each ready fit's file in place of its name."""
    return [ready.locate(fit) if _names_ready_fit(fit) else fit for fit in fits]  # type: ignore[arg-type]


def _names_ready_fit(fit: object) -> bool:
    return isinstance(fit, str | os.PathLike) and str(fit) in ready.SOURCES


def named_results(results: Any) -> list[tuple[str, Any]]:
    """From one result, a list of them, or a mapping from their names."""
    if isinstance(results, Mapping) and not isinstance(results, Stored):
        named = [(str(name), result) for name, result in results.items()]
    else:
        listed = [results] if isinstance(results, str | os.PathLike | Stored) else results
        named = [(_name(result, index), result) for index, result in enumerate(listed, start=1)]
    if not named:
        raise InputError("Give at least one result.")
    return named


def loaded(named: Iterable[tuple[str, Any]]) -> list[tuple[str, Any]]:
    return [(name, units.settled(files.load(ready.locate(result)))) for name, result in named]


def _name(result: PathLike | Stored, index: int) -> str:
    return f"result {index}" if isinstance(result, Stored) else Path(result).name.removesuffix(".nc")


def of_society(society: Mapping[str, Any]) -> list[object]:
    return [society.get(key) for key in ("network", "groups", "opinions", "traits")]


def of_llm(llm: LLM) -> list[object]:
    design = None if llm.adapters is None else Path(llm.adapters) / journal.DESIGN
    return [llm.model, llm.prompts, llm.wordings, llm.adapters, design]
