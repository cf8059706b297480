"""The last step of the public functions: telling the user of notices, and saving the result and its figure."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim import notices
from doxasim.errors import InputError
from doxasim.records import files
from doxasim.records.files import PathLike, StoredT

_FIGURES = (".png", ".svg")


def deliver(result: StoredT, output: PathLike | None) -> StoredT:
    """Log the result's notices, and write it to `output` if that is given."""
    notices.log(files.notices_of(result))
    if output is not None:
        files.save(result, output)
    return result


def require_figure(figure: PathLike | None, output: PathLike | None, *inputs: object) -> None:
    files.require_writable(figure, *inputs)
    if figure is not None and (Path(figure).suffix.lower() not in _FIGURES or figure == output):
        raise InputError(f"The figure {figure} must be a {' or '.join(_FIGURES)} file of its own.")


def draw(plot: Callable[[xr.Dataset], Any], result: xr.Dataset, figure: PathLike) -> None:
    from doxasim.report import parts

    with parts.styled(), files.atomic(figure) as scratch:
        scratch.write_bytes(plot(result).files()[Path(figure).suffix.lower()])
