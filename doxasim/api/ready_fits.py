"""`load` and `models`: opening stored results, and listing or rebuilding the fits that ship with the package."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim.api import inputs, notebooks
from doxasim.api.arguments import checked
from doxasim.api.fitting import calibrate
from doxasim.api.validating import validate
from doxasim.errors import InputError, require_choice, require_seed
from doxasim.forecast import trust
from doxasim.importers import dispatch
from doxasim.importers.options import Options
from doxasim.records import files
from doxasim.records.files import PathLike
from doxasim.records.ready import FOLDER, SOURCES, Source, locate
from doxasim.scales.scale import Scale


@checked
def load(source: PathLike) -> Any:
    """Open a result that doxasim has written, or a ready fit.

    Args:
        source: The path of a .nc file, or the name of a ready fit that `models` lists.

    Returns:
        The result as its function returned it: a DataTree for a fit, and a Dataset for all else. The attribute `kind`
        says what it is, and `settings` holds, as JSON, the options that made it.

    Example:
        >>> fit = api.load("llama3.1")
        >>> fit["summary"].to_dataset().to_dataframe()
    """
    return notebooks.summarised(files.load(locate(source)))


@checked
def models(
    *, rebuild: PathLike | None = None, only: Sequence[str] = (), seed: int = 0, output: PathLike | None = None
) -> xr.Dataset:
    """List the *ready fits*, which come with the package, or fit them again from the published data.

    A ready fit's name, such as "llama3.1", can be given wherever a fit is needed.

    Args:
        rebuild: A folder with the published data, from which to fit them again. `docs/data.md` says where to get those.
        only: The names of the fits to rebuild. By default, all.
        seed: The seed of the rebuilt fits and their validations.
        output: The folder to write rebuilt fits to. `rebuild` needs it.

    Returns:
        A table along `model`, of the package's fits or, after a rebuild, of those in `output`. It has each fit's `law`,
        its `scale`, the `source` of its data, and the `method` by which data were held out. `verdict`, `crps`,
        `crps_replay`, `crps_no_change` and `coverage_90` are what `validate` found on those data. `caveat` says if
        they are of another fit by the same recipe, and if those data were not untouched.

    Example:
        >>> api.models().to_dataframe()[["law", "verdict"]]
    """
    if rebuild is None:
        if output is not None or only:
            raise InputError("--only and -o go with --rebuild.")
        return _catalogue(FOLDER)
    if output is None:
        raise InputError("Rebuilding needs a folder to write to: give -o DIR.")
    for name in only:
        require_choice("ready fit", name, SOURCES)
    files.require_writable(Path(output) / "fit.nc")
    names = only or list(SOURCES)
    sources = [path for name in names for path in Path(rebuild).rglob(SOURCES[name].path)]
    files.require_apart([Path(output) / f"{name}.nc" for name in names], inputs.source_files(sources))
    # All are read first, so that a missing file is reported before the slow fits begin.
    published = {name: read(SOURCES[name], Path(rebuild)) for name in names}
    for name, data in published.items():
        files.save(_rebuilt(SOURCES[name], data, require_seed(seed)), Path(output) / f"{name}.nc")
    return _catalogue(Path(output))


def read(source: Source, published: Path) -> xr.Dataset:
    """Read a ready fit's data from a folder of published files."""
    found = sorted(published.rglob(source.path))
    if not found:
        raise InputError(f"There is no {source.path} under {published}. docs/data.md says where to get it.")
    choices, ordered = source.publication.choices, source.publication.scale
    scale = Scale.from_choices(choices) if choices else Scale.parse(ordered) if ordered else None
    return dispatch.read(found[:1], Options(source.where, scale=scale))


def held_out_validation(source: Source, data: xr.Dataset, seed: int) -> xr.Dataset:
    """Fit a ready fit's law to a part of its data, and score it on the rest."""
    chosen = source.publication
    split: dict[str, Any] = {
        "where": chosen.fitted_where,
        "holdout": chosen.holdout,
        "holdout_where": chosen.holdout_where,
        "holdout_after": chosen.holdout_after,
    }
    trial = calibrate(data, chosen.law, seed=seed, **split)
    return validate(trial, data, sweeps=source.sweeps, seed=seed).assign_attrs(method=chosen.held_out)


def _catalogue(folder: Path) -> xr.Dataset:
    """Tabulate the ready fits that lie in a folder."""
    rows = []
    for name in SOURCES:
        if (folder / f"{name}.nc").exists():
            fit = files.load(folder / f"{name}.nc", "fit")
            held_out = fit["validation"].attrs
            row = {key: fit.attrs[key] for key in ("law", "source")}
            row["scale"] = str(files.scale_of(fit))
            row |= {key: held_out[key] for key in ("crps", "crps_replay", "crps_no_change")}
            row |= {key: held_out[key] for key in ("coverage_90", "verdict", "method")}
            row["caveat"] = " ".join(trust.caveats({"method": row["method"]}))
            rows.append(xr.Dataset(row).expand_dims(model=[name]))
    return xr.concat(rows, "model")


def _rebuilt(source: Source, data: xr.Dataset, seed: int) -> xr.DataTree:
    """Fit the data, and attach the validation of the same law with some data held out."""
    from doxasim.laws import table

    fit = calibrate(data, source.publication.law, where=source.publication.fitted_where, seed=seed)
    every = max(1, table.open_fit(fit).size // source.publication.kept_draws)
    for group in {"posterior", "sample_stats"} & {*fit.children}:
        kept = fit[group].to_dataset().thin(draw=every)
        fit[group] = kept.map(lambda values: values.astype("float32") if values.dtype.kind == "f" else values)
    if fit.attrs["law"] == "kernel":
        # The published discussions are their authors' to hand out; fingerprints are enough to know them again.
        fit["training"] = table.open_fit(fit).data.to_keep(probes=False)
    validation = held_out_validation(source, data, seed).assign_attrs(fit_identity=fit.attrs["identity"])
    files.put_notices(validation, [])
    fit["validation"] = validation
    fit.attrs["source"] = source.publication.credit
    return fit
