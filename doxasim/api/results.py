"""The last step of the public functions: telling the user of notices, and saving the result and its figure."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim import notices
from doxasim.api import command_lines, notebooks
from doxasim.errors import InputError
from doxasim.records import files, tidy
from doxasim.records.files import PathLike, StoredT

FIGURES = (".png", ".svg", ".pdf")
PAGES = (".html", ".htm")
# A file of such a name would be taken for another format than the one that it has.
_FOREIGN = ".jpg .jpeg .eps .xls .ods .json .jsonl .txt .md .tex .doc .docx .gz .zip .rds .npy .npz .pkl .feather"
_FORMATS = (*FIGURES, *PAGES, *tidy.SUFFIXES, ".nc", ".graphml", ".gml", ".gexf", *_FOREIGN.split())


def require_format(output: PathLike | None, *written: str) -> None:
    """Refuse a name whose suffix stands for a format that is not among those `written`."""
    if output is not None and (suffix := Path(output).suffix.lower()) in _FORMATS and suffix not in written:
        hint = " For a figure, use `doxasim plot`." if suffix in FIGURES else ""
        raise InputError(f"Cannot write {output} as {suffix}. Its name may end in {', '.join(written)}.{hint}")


def require_output(output: PathLike | None, *inputs: object) -> None:
    """Refuse a result's output if it cannot be written, is one of the inputs, or is neither netCDF nor a table."""
    files.require_writable(output, *inputs)
    require_format(output, ".nc", *tidy.SUFFIXES)


def deliver(result: StoredT, output: PathLike | None) -> StoredT:
    """Log the result's notices, record its command, and write it to `output` if that is given."""
    result.attrs["command"] = command_lines.current()
    notices.log(files.notices_of(result))
    if output is not None and Path(output).suffix.lower() in tidy.SUFFIXES:
        tidy.write(tidy.table(result), output)
    elif output is not None:
        files.save(result, output)
        result.encoding["saved"] = str(Path(output).resolve())
    return notebooks.summarised(result)


def require_figure(figure: PathLike | None, output: PathLike | None, *inputs: object) -> None:
    """Refuse a figure's file if it cannot be written, has no figure's suffix, or is the output or an input."""
    files.require_writable(figure, *inputs)
    if figure is not None and (Path(figure).suffix.lower() not in FIGURES or figure == output):
        raise InputError(f"The figure {figure} must be a .png or .svg or .pdf file of its own.")


def draw(plot: Callable[[xr.Dataset], Any], result: xr.Dataset, figure: PathLike) -> None:
    """Plot a result in the report's style, and write the figure."""
    from doxasim.report import figures

    with figures.styled():
        figures.save(plot(result).figure, figure)
