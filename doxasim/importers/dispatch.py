"""Finds what there is to read in the user's sources, and hands each part to the reader of its format."""

import difflib
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd
import xarray as xr

from doxasim import protocols
from doxasim.errors import InputError, require_choice
from doxasim.importers import assembly, brockers, cells, columns, companions, tables, tidy_tables, unpacking
from doxasim.importers.options import Found, Options
from doxasim.notices import Notice
from doxasim.records import conditions, files
from doxasim.records.experiments import Experiment
from doxasim.scales.scale import ANSWERS

_IN_FOLDERS = ("*_shifts.json", "*.jsonl", "opinion_proba_results.json", "priors_*.npy", *brockers.FILES)

Source: TypeAlias = Path | pd.DataFrame | Mapping[str, Path | pd.DataFrame]
"""A mapping holds a main table and its companions by their names."""


def read(sources: Sequence[Source], options: Options) -> xr.Dataset:
    """Read all sources into one stored experiment, which records its options, inputs and notices."""
    if options.protocol and options.protocol.name in protocols.DEBATES:
        # Whether opponents may move is a condition of each run of debates.
        options.stated["protocol"] = options.protocol.name
    parts = _parts(sources, options)
    found = [_read(part, options) for part in parts]
    if not any(source.runs for source in found):
        if options.passed_over:
            # This refuses the filter, and says which values the tables have.
            conditions.matching(pd.concat(options.passed_over).fillna(""), options.where)
        hint = " Topic priors are imported together with their model's discussions." * any(x.priors for x in found)
        names = ", ".join(str(path) for source in sources for path in files_of(source))
        raise InputError(f"No debates, discussions or society tables were found in: {names}.{hint}")
    data = assembly.assemble(found, options)
    _require_heeded(options, data)
    notices = options.notices + options.scale_notices() + data.failure_notices
    settings: dict[str, Any] = {
        "where": options.where,
        "set": options.stated,
        "scale": options.scale and str(options.scale),
        "topic": options.topic,
    }
    if options.columns or options.ignored:
        settings |= {"columns": options.columns, "ignore_columns": options.ignored}
    if options.rows:
        data.attrs["rows"] = sum(options.rows)
        files.put(data.stored, "unused_columns", list(dict.fromkeys(options.unused)))
    settings |= {key: value for key in ("wide", "missing", "sweep_length") if (value := getattr(options, key))}
    read = (file for part in parts for path in files_of(part) for file in _parquet_parts(path) or [path])
    inputs = {_shown(path): files.file_fingerprint(path) for path in read}
    return files.stamp(data.stored, data.attrs["kind"], settings=settings, inputs=inputs, notices=notices)


def _require_heeded(options: Options, data: Experiment) -> None:
    """Refuse an option that these sources have no use for."""
    if options.scale and data.scale not in (options.scale, ANSWERS):
        raise InputError(
            f"The scale {options.scale} was asked for, but these sources are on the scale {data.scale}. Published "
            "formats and stored files keep their own scales, so leave out --scale and --choices."
        )
    asked, held = options.protocol, data.protocol
    if asked and asked != held and not {asked.name, held.name} <= protocols.DEBATES.keys():
        raise InputError(
            f"The {asked.name} protocol was asked for, but the sources hold {data.attrs['kind']} ({held.name})."
        )
    if options.network and not any(run.ties for run in (*data.listed, *data.societies)):
        raise InputError("--network gives the graph of tables or of .jsonl logs, and these sources are neither.")
    if options.start_round and not data.protocol.memory.lasts_rounds:
        raise InputError("--start-round is for tables of dyads. In society tables, the agents' `start` is sweep 0.")
    for name in (*options.columns.values(), *options.ignored):
        require_choice("column", name, sorted(options.columns_seen))


def _parts(sources: Sequence[Source], options: Options) -> list[Source]:
    """Split the sources into distinct parts to read: a file, a DataFrame, or a main table with its companions."""
    parts: dict[object, Source] = {}
    listed = [source for source in sources if isinstance(source, Path) and source.is_file()]
    for source in sources:
        if not isinstance(source, Path):
            parts[id(source)] = source
        elif named := _society_in(source):
            others = [path.name for path in _tables(source.iterdir()) if path not in named.values()]
            options.notices.extend(_not_read(source, others, named))
            parts[source.resolve()] = named
        elif len(named := _society(x for x in listed if x.parent == source.parent)) > 1 and source in named.values():
            parts[source.parent.resolve()] = named
        else:
            parts |= {path.resolve(): path for path in expand(source)}
    return list(parts.values())


def _tables(paths: Iterable[Path]) -> list[Path]:
    """Return the paths that have the suffix of a table, other than .txt, in sorted order."""
    return sorted(path for path in set(paths) if unpacking.plain_name(path).suffix in set(cells.SUFFIXES) - {".txt"})


def _society(paths: Iterable[Path]) -> dict[str, Path]:
    """Return the society tables among some files by their names, if they include a main one."""
    stems = {path: unpacking.plain_name(path).stem.lower() for path in _tables(paths)}
    named: dict[str, Path] = {}
    for path, stem in stems.items() if set(stems.values()) & {*tidy_tables.MAIN} else ():
        if stem in tidy_tables.NAMES and named.setdefault(stem, path) != path:
            raise InputError(f"Both {named[stem]} and {path} hold the {stem}. Name the files to import.")
    return named


def _society_in(source: Path) -> dict[str, Path]:
    """Return a folder's society tables. One that also holds published files or a collection is read for those."""
    return _society(source.iterdir()) if source.is_dir() and not _published_in(source) else {}


def _not_read(holder: Path, others: Sequence[str], read: Collection[str]) -> list[Notice]:
    """Return a notice of the files or sheets that were skipped. Refuse one that seems a misnamed companion table."""
    for other in others:
        stem, dot, suffix = other.partition(".")
        for meant in difflib.get_close_matches(stem.lower(), {*companions.NAMES} - {*read}, cutoff=0.8):
            raise InputError(f"{holder} has {other} and no {meant}{dot}{suffix}. Rename it, or move it away.")
    text = f"{holder.name}: these are no society tables, and were not read: {', '.join(others)}."
    return [Notice("unused-files", text)] if others else []


def _published_in(folder: Path) -> list[Path]:
    """Find the published files and collections anywhere below a folder."""
    found = (path for pattern in _IN_FOLDERS for path in folder.rglob(pattern))
    return sorted(path for path in found if path.stem.lower() not in tidy_tables.NAMES)


def _parquet_parts(folder: Path) -> list[Path]:
    return sorted(path for suffix in cells.PARQUET for path in folder.rglob(f"*{suffix}") if path.is_file())


def _is_table(path: Path) -> bool:
    """Say whether a source is a table. JSON Lines are one, unless they are a log of Cau et al.'s debates."""
    if path.suffix.lower() == ".jsonl" and path.is_file():
        with path.open("rb") as file:
            first = file.readline()
        return bool(first) and not re.search(rb'"(status|interacting_agents)"\s*:\s*\{', first)
    return unpacking.plain_name(path).suffix in cells.SUFFIXES or path.is_dir()


def files_of(source: Source) -> list[Path]:
    """Return the files that a source names."""
    return [part for part in (source.values() if isinstance(source, Mapping) else [source]) if isinstance(part, Path)]


def _shown(path: Path) -> str:
    """Name an input. Every topic's arrays have the same names, so their model's and topic's folders are added."""
    return "/".join(path.resolve().parts[-3:]) if path.name in brockers.FILES else path.resolve().name


def expand(source: Path) -> list[Path]:
    """Return the files to read from a file or folder. A topic folder of Brockers et al. appears as its all_R.npy."""
    if not source.exists():
        raise InputError(f"There is no file or folder {source}.")
    paths = [*_published_in(source), *_society_in(source).values()] if source.is_dir() else [source]
    paths = paths or [source] * bool(_parquet_parts(source))
    collections = [path.parent for path in paths if path.name == "journal.jsonl"]
    paths = [path for path in paths if path.parent not in collections] + [folder / "data.nc" for folder in collections]
    return [path.with_name(brockers.FILES[0]) if path.name in brockers.FILES else path for path in paths]


def _read(source: Source, options: Options) -> Found:
    """Read one part with the reader of its format."""
    if not isinstance(source, Path) or _is_table(source):
        sheets = {name: columns.renamed(*table, options) for name, table in _tables_of(source, options).items()}
        if "" in sheets and sheets[""].rows.columns.isin(brockers.COLUMNS).sum() > len(brockers.COLUMNS) / 2:
            return Found(brockers.read_shifts(*sheets[""], options))
        return tidy_tables.read(sheets, options)
    if source.name in brockers.FILES:
        return Found(brockers.read_folder(source.parent))
    if source.exists() and not source.stat().st_size:
        raise InputError(f"{source} is empty.")
    match source.suffix.lower():
        case ".json" | ".jsonl":
            from doxasim.importers import cau, cau_logs  # They need pydantic, which is slow to load.

            return Found((cau if source.suffix.lower() == ".json" else cau_logs).read(source, options))
        case ".nc":
            data = Experiment.load(source)
            # Failed probes are counted anew, among the discussions that are kept.
            options.notices.extend(notice for notice in data.notices if notice.code != "failed-probes")
            return Found(data.listed, data.societies_by_number, data.priors)
        case ".npy":
            return Found([], priors=brockers.read_priors(source))
    raise InputError(
        f"{source} is not a format that doxasim imports: give .csv, .xlsx, .parquet, .jsonl, .dta, .sav, .json, .npy, "
        ".nc or a folder. A graph goes with --network."
    )


def _tables_of(source: Source, options: Options) -> dict[str, tuple[Path, pd.DataFrame]]:
    """Read a source's tables by their names, which is "" for a table that stands alone."""
    known = {*tidy_tables.known_columns(options), *brockers.COLUMNS}
    if not isinstance(source, Path) or unpacking.plain_name(source).suffix not in cells.WORKBOOKS:
        if options.sheet is not None:
            raise InputError("--sheet is for a single .xlsx file, and a source is none.")
        named = source if isinstance(source, Mapping) else {"": source}
        return {name: tables.from_file_or_frame(table, name or "DataFrame", known) for name, table in named.items()}
    found = cells.sheets(source)
    titles = {title.strip().lower(): title for title in found}
    if options.sheet is not None or len(found) == 1 or not titles.keys() & tidy_tables.MAIN:
        return {"": (source, tables.headed(source, cells.chosen(source, found, known, options.sheet), known))}
    options.notices.extend(_not_read(source, [name for name in titles if name not in tidy_tables.NAMES], titles))
    shown = {name: source.with_name(f"{source.name} [{titles[name]}]") for name in tidy_tables.NAMES if name in titles}
    return {name: (x, tables.headed(x, cells.computed(x, found[titles[name]]), known)) for name, x in shown.items()}
