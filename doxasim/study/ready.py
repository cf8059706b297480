"""The fits that ship with the package, and their recipes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim.errors import InputError
from doxasim.records import files

FOLDER = Path(__file__).parents[1] / "ready"
_KEPT_PER_CHAIN = 100
_CAU = "Cau et al. 2026, doi:10.5281/zenodo.22938433, CC BY 4.0"
_HELD_OUT_NETWORKS = {"homophily": [0.25, 0.75]}


@dataclass(frozen=True)
class Source:
    law: str
    credit: str
    file: str
    where: dict[str, Any]


SOURCES = {
    name: Source("transition", _CAU, "opinion_proba_results.json", {"model": model, "aware": aware})
    for name, model, aware in [
        ("llama3.1", "llama3.1", False),
        ("llama3.1-aware", "llama3.1", True),
        ("gemma3-aware", "gemma3:4b", True),
    ]
}


def locate(source: files.PathLike | files.Stored) -> files.PathLike | files.Stored:
    """A ready fit's file for its name. Anything else, a user's file of that name too, stays as it is."""
    if isinstance(source, files.Stored) or Path(source).is_file():
        return source
    if str(source) in SOURCES:
        return FOLDER / f"{source}.nc"
    raise InputError(f"There is no file {source}, and no ready fit of that name ({', '.join(SOURCES)}).")


def catalogue(folder: Path = FOLDER) -> xr.Dataset:
    rows = []
    for name in SOURCES:
        if (folder / f"{name}.nc").exists():
            fit = files.load(folder / f"{name}.nc", "fit")
            held_out = fit["validation"].attrs
            row = {key: fit.attrs[key] for key in ("law", "source")}
            row |= {key: held_out[key] for key in ("score", "replay", "no_change", "coverage_90", "verdict", "method")}
            rows.append(xr.Dataset(row).expand_dims(model=[name]))
    return xr.concat(rows, "model")


def rebuild(published: Path, folder: Path, names: list[str], seed: int) -> None:
    """Fit all of the data, and store beside it the validation of the same recipe with data held out."""
    from doxasim.calibrate import fits, nuts, workflow
    from doxasim.calibrate.recipe import Recipe
    from doxasim.records import importers
    from doxasim.records.importers.options import Options

    paths = {name: _find(published, SOURCES[name].file) for name in names}
    for name, path in paths.items():
        source = SOURCES[name]
        data = importers.read([path], Options(), source.where)
        recipe = Recipe(source.law, effort=nuts.Effort(draws=1000), seed=seed)
        trial = workflow.calibrate(data, recipe, None, _HELD_OUT_NETWORKS)
        validation = workflow.validate(trial, data, None, 1000, seed)
        fit = fits.thinned(workflow.calibrate(data, recipe, None, {}), _KEPT_PER_CHAIN)
        validation.attrs.update(fit_identity=fit.attrs["identity"], method="at homophily 0.25 and 0.75")
        files.put(validation, "notices", [])
        fit["validation"] = validation
        fit.attrs["source"] = source.credit
        files.save(fit, folder / f"{name}.nc")


def _find(published: Path, name: str) -> Path:
    if found := sorted(published.rglob(name)):
        return found[0]
    raise InputError(f"There is no {name} under {published}. docs/data.md says where to get it.")
