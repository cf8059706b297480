"""A study's stages in order. A stage whose options and inputs are as they were is read back and not run again."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr
from pydantic import TypeAdapter, ValidationError

from doxasim import notices
from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_choice, require_count
from doxasim.forecast.options import Options
from doxasim.laws import table
from doxasim.llm.options import LLM
from doxasim.notices import Notice
from doxasim.records import files, units
from doxasim.records.files import StoredT
from doxasim.study import study_file
from doxasim.study.study_file import Study, blamed

_HOLDOUT = ("holdout", "holdout_where", "holdout_after", "holdout_agents")


class Commands(NamedTuple):
    """The public functions whose options a study's tables hold."""

    import_data: Callable[..., xr.Dataset]
    collect: Mapping[str, Callable[..., xr.Dataset]]
    calibrate: Callable[..., xr.DataTree]
    validate: Callable[..., xr.Dataset]


class Pipeline:
    """Runs a study's stages. The constructor checks every table that will be used, and does no other work."""

    def __init__(self, study: Study, commands: Commands) -> None:
        self._study = study
        self._commands = commands
        self._tables = study.tables
        self._record = study.folder / "stages.json"
        files.require_writable(self._record)
        # Under a finished stage's name, its key: a fingerprint of all that its result depends on. Under the name of
        # its file, the fingerprint of the file that it wrote.
        self._keys = _read_record(self._record)
        self.ran: list[str] = []
        self.has_data = "data" in self._tables or "collect" in self._tables
        self._forecasts_once = "simulate" in self._tables and "sweep" not in self._tables

        if "data" in self._tables and "collect" in self._tables:
            raise InputError("A study takes [data] or [collect], not both.")
        for name in ("calibrate", "validate"):
            if name in self._tables and not self.has_data:
                raise InputError(f"[{name}] needs [data] or [collect].")
        if "collect" in self._tables:
            self._collect(dry_run=True)
        if self.has_data:
            self._check_fitting()

    def fitted(self) -> dict[str, files.Stored]:
        """Run the stages up to the forecast: the data, the fit and, if anything is held out, the validation."""
        seed = self._study.seed
        if "collect" in self._tables:
            loaded = self._collect()
        else:
            given = self._study.require("data", "sources")
            loaded = self.stage("data", partial(self._commands.import_data, **given), given)
        if self._forecasts_once:
            with blamed("[simulate]"):
                # The data give the scale, so the rest of this table can be checked before the fit is made.
                forecast = Options.of(self._tables["simulate"])
                scenario, _ = forecast.society.scenario(files.scale_of(loaded), units.protocol_of(loaded))
                forecast.what_if.applied_to(scenario)

        options = self._tables.get("calibrate", {})
        content = files.fingerprint(repr(loaded.coords), *loaded["fingerprint"].values)
        calibrate = partial(self._commands.calibrate, loaded, **options, seed=seed)
        fit = self.stage("fit", calibrate, options, (content, self._keys.get("data")))
        results: dict[str, files.Stored] = {"data": loaded, "fit": fit}
        if options.keys() & _HOLDOUT:
            scoring = self._tables.get("validate", {})
            validate = partial(self._commands.validate, fit, loaded, **scoring, seed=seed)
            results["validation"] = self.stage("validation", validate, scoring, self._keys["fit"])
        return results

    def stage(self, name: str, make: Callable[..., StoredT], options: Mapping[str, Any], *inputs: object) -> StoredT:
        """Call `make(output=path)`, unless the stored result was made from the same options, inputs and files."""
        path = self._study.folder / f"{name}.nc"
        settings = (sorted(options.items()), self._study.seed, inputs, version("doxasim"))
        file_stamps = [_stamp(file) for file in study_file.files_in(options)]
        key = files.fingerprint(repr(settings), *file_stamps)
        if self._keys.get(name) == key and path.is_file():
            if self._keys.get(path.name) == files.file_fingerprint(path):
                logging.getLogger("doxasim").warning(f"Reusing {path}.")
                return files.load(path)
            text = f"{path} is not the file that this study recorded, so it is made again."
            notices.log([Notice("made-again", text)])
        result = make(output=path)
        self._keys |= {name: key, path.name: files.file_fingerprint(path)}
        with files.atomic(self._record) as scratch:
            scratch.write_text(json.dumps(self._keys))
        self.ran.append(name)
        return result

    def key_of(self, *stages: str) -> list[str]:
        return [self._keys[name] for name in stages]

    def _collect(self, dry_run: bool = False) -> xr.Dataset:
        with blamed("[model]"):
            llm = LLM(**self._study.require("model", "model"))
        given = self._study.require("collect", "kind")
        kind = given["kind"]
        options = {key: value for key, value in given.items() if key != "kind"}
        with blamed("[collect]"):
            require_choice("kind", kind, self._commands.collect)
            collect = self._commands.collect[kind]
            for key in options:
                require_choice(f"key for {kind}", key, study_file.keys_of(collect, "llm", "folder", "dry_run"))
            return collect(llm, self._study.folder / "collected", **options, seed=self._study.seed, dry_run=dry_run)

    def _check_fitting(self) -> None:
        options = self._tables.get("calibrate", {})
        with blamed("[calibrate]"):
            if "holdout" in options and not 0 < options["holdout"] < 1:
                raise InputError(f"holdout must lie between 0 and 1, not {options['holdout']}.")
            sampling = {key: value for key, value in options.items() if key not in (*_HOLDOUT, "law", "where")}
            # Without a law, the data will choose one, so the options need to suit only one of them.
            _require_suits_any([options["law"]] if "law" in options else table.LAWS, sampling)
        with blamed("[validate]"):
            if "validate" in self._tables and not options.keys() & _HOLDOUT:
                raise InputError("Validation needs holdout or holdout_where in [calibrate].")
            scoring = self._tables.get("validate", {})
            if "draws" in scoring:
                require_count("draws", scoring["draws"], least=20)
            if "sweeps" in scoring:
                require_count("sweeps", scoring["sweeps"])
        if "fit" in self._tables.get("simulate", {}):
            raise InputError("The study calibrates its own fit, so [simulate] cannot name another.")
        if self._forecasts_once:
            with blamed("[simulate]"):
                Options.of(self._tables["simulate"])


def _read_record(path: Path) -> dict[str, str]:
    if not path.exists():
        return {}
    try:
        return TypeAdapter(dict[str, str]).validate_json(path.read_bytes())
    except ValidationError:
        notices.log([Notice("made-again", f"{path} is empty or damaged, so every stage is made again.")])
        return {}


def _require_suits_any(laws: Iterable[str], sampling: Mapping[str, Any]) -> None:
    """Raise the first law's refusal, unless one of the laws takes these options."""
    refusals = []
    for law in laws:
        try:
            Recipe.of(table.named(law), sampling)
        except InputError as error:
            refusals.append(error)
        else:
            return
    raise refusals[0]


def _stamp(path: Path) -> str:
    """Describe a file or folder by sizes and times of change. Sources reach gigabytes, too much to read for this."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return repr([(one.name, one.stat().st_size, one.stat().st_mtime_ns) for one in found if one.exists()])
