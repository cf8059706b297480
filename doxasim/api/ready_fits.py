"""`load` and `models`: opening stored results, and listing or rebuilding the fits that ship with the package."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim.api.fitting import calibrate, validate
from doxasim.errors import InputError, require_choice, require_seed
from doxasim.records import files, importers
from doxasim.records.files import PathLike
from doxasim.records.importers.options import Options
from doxasim.records.ready import FOLDER, SOURCES, Source, locate

_KEPT_PER_CHAIN = 100


def load(source: PathLike) -> Any:
    """Open a stored file, or a ready fit by its name. A fit is a DataTree; all else is a Dataset."""
    return files.load(locate(source))


def models(
    *, rebuild: PathLike | None = None, only: Sequence[str] = (), seed: int = 0, output: PathLike | None = None
) -> xr.Dataset:
    """The ready fits with their held-out scores. `rebuild` refits them from published data into `output`."""
    if rebuild is None:
        return _catalogue(FOLDER)
    if output is None:
        raise InputError("Rebuilding needs a folder to write to: give -o DIR.")
    for name in only:
        require_choice("ready fit", name, SOURCES)
    files.require_writable(Path(output) / "fit.nc")
    for name, data in {name: read(SOURCES[name], Path(rebuild)) for name in only or SOURCES}.items():
        files.save(_rebuilt(SOURCES[name], data, require_seed(seed)), Path(output) / f"{name}.nc")
    return _catalogue(Path(output))


def read(source: Source, published: Path) -> xr.Dataset:
    """A ready fit's data, from a folder of published files."""
    found = sorted(published.rglob(source.path))
    if not found:
        raise InputError(f"There is no {source.path} under {published}. docs/data.md says where to get it.")
    return importers.read(found[:1], Options(source.where))


def held_out_validation(source: Source, data: xr.Dataset, seed: int) -> xr.Dataset:
    chosen = source.publication
    trial = calibrate(data, chosen.law, holdout=chosen.holdout, holdout_where=chosen.holdout_where, seed=seed)
    return validate(trial, data, seed=seed).assign_attrs(method=chosen.held_out)


def _catalogue(folder: Path) -> xr.Dataset:
    rows = []
    for name in SOURCES:
        if (folder / f"{name}.nc").exists():
            fit = files.load(folder / f"{name}.nc", "fit")
            held_out = fit["validation"].attrs
            row = {key: fit.attrs[key] for key in ("law", "source")}
            row |= {key: held_out[key] for key in ("score", "replay", "no_change", "coverage_90", "verdict", "method")}
            rows.append(xr.Dataset(row).expand_dims(model=[name]))
    return xr.concat(rows, "model")


def _rebuilt(source: Source, data: xr.Dataset, seed: int) -> xr.DataTree:
    """A fit of all of the data, which carries the validation of the same recipe with data held out."""
    from doxasim.calibrate import fit_files

    fit = fit_files.thinned(calibrate(data, source.publication.law, seed=seed), _KEPT_PER_CHAIN)
    # The published discussions are their authors' to hand out; fingerprints are enough to know them again.
    fit["training"] = fit["training"].to_dataset().drop_vars(["opinion", "entropy"], errors="ignore")
    validation = held_out_validation(source, data, seed).assign_attrs(fit_identity=fit.attrs["identity"])
    files.put_notices(validation, [])
    fit["validation"] = validation
    fit.attrs["source"] = source.publication.credit
    return fit
