"""The fits that ship with the package, and their recipes."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim.errors import InputError, require_choice, require_seed
from doxasim.records import files, importers
from doxasim.records.files import PathLike
from doxasim.records.importers.options import Options

FOLDER = Path(__file__).parents[1] / "ready"
_KEPT_PER_CHAIN = 100
_CAU = "Cau et al. 2026, doi:10.5281/zenodo.22938433, CC BY 4.0"
_BROCKERS = "Brockers, Ehrlich and Priesemann 2025, github.com/Priesemann-Group/llm_opinion_dynamics, BSD-3-Clause"
# For each law: the share and the conditions that its validation holds out, and those in words.
_HELD_OUT: dict[str, tuple[float | None, dict[str, Any], str]] = {
    "transition": (None, {"homophily": [0.25, 0.75]}, "at homophily 0.25 and 0.75"),
    "kernel": (0.2, {}, "in the last fifth of the repeats"),
}


@dataclass(frozen=True)
class Source:
    law: str
    credit: str
    path: str
    where: dict[str, Any] = field(default_factory=dict)

    def read(self, published: Path) -> xr.Dataset:
        if not (found := sorted(published.rglob(self.path))):
            raise InputError(f"There is no {self.path} under {published}. docs/data.md says where to get it.")
        return importers.read(found[:1], Options(), self.where)


_COUNTS = "opinion_proba_results.json"
SOURCES = {
    "llama3.1": Source("transition", _CAU, _COUNTS, {"model": "llama3.1", "aware": False}),
    "llama3.1-aware": Source("transition", _CAU, _COUNTS, {"model": "llama3.1", "aware": True}),
    "gemma3-aware": Source("transition", _CAU, _COUNTS, {"model": "gemma3:4b", "aware": True}),
    "gpt-4o-mini": Source("kernel", _BROCKERS, "raw/gpt_4o_mini"),
    "mixtral-8x7b": Source("kernel", _BROCKERS, "raw/mixtral_8x7b"),
    "dolphin-mixtral": Source("kernel", _BROCKERS, "raw/dolphin_mixtral"),
}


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
    for name, data in {name: SOURCES[name].read(Path(rebuild)) for name in only or SOURCES}.items():
        files.save(_rebuilt(SOURCES[name], data, require_seed(seed)), Path(output) / f"{name}.nc")
    return _catalogue(Path(output))


def locate(source: PathLike | files.Stored) -> PathLike | files.Stored:
    """A ready fit's file for its name. Anything else, a user's file of that name too, stays as it is."""
    if isinstance(source, files.Stored) or Path(source).is_file():
        return source
    if Path(source).suffix == ".nc":
        raise InputError(f"There is no file {source}.")
    require_choice("file or ready fit", str(source), SOURCES)
    return FOLDER / f"{source}.nc"


def held_out_validation(source: Source, data: xr.Dataset, seed: int) -> xr.Dataset:
    from doxasim.calibrate import workflow
    from doxasim.calibrate.recipe import Recipe

    share, where, words = _HELD_OUT[source.law]
    trial = workflow.calibrate(data, Recipe(source.law, seed=seed), share, where)
    return workflow.validate(trial, data, None, 400, seed).assign_attrs(method=words)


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
    from doxasim.calibrate import fits, workflow
    from doxasim.calibrate.recipe import Recipe

    fit = fits.thinned(workflow.calibrate(data, Recipe(source.law, seed=seed), None, {}), _KEPT_PER_CHAIN)
    # The published discussions are their authors' to hand out; fingerprints are enough to know them again.
    fit["training"] = fit["training"].to_dataset().drop_vars(["opinion", "entropy"], errors="ignore")
    validation = held_out_validation(source, data, seed).assign_attrs(fit_identity=fit.attrs["identity"])
    files.put(validation, "notices", [])
    fit["validation"] = validation
    fit.attrs["source"] = source.credit
    return fit
