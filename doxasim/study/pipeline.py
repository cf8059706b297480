"""A study's stages in order. A stage whose options and inputs are as they were is read back and not run again."""

import json
import logging
from collections.abc import Callable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import xarray as xr

from doxasim.calibrate.recipe import Recipe
from doxasim.errors import InputError, require_choice, require_count
from doxasim.forecast.options import Options
from doxasim.laws import table
from doxasim.llm.options import LLM
from doxasim.records import files
from doxasim.study import study_file
from doxasim.study.study_file import Study, blamed

_HOLDOUT = ("holdout", "holdout_where")


class Commands(NamedTuple):
    """The public functions whose options a study's tables hold."""

    import_data: Callable[..., xr.Dataset]
    collect: Mapping[str, Callable[..., xr.Dataset]]
    calibrate: Callable[..., xr.DataTree]
    validate: Callable[..., xr.Dataset]


class Pipeline:
    """Making one checks every table that it will use, and does no other work."""

    def __init__(self, study: Study, commands: Commands) -> None:
        self._study, self._commands = study, commands
        self._tables = study.tables
        self._record = study.folder / "stages.json"
        self.ran: list[str] = []
        files.require_writable(self._record)
        self._keys: dict[str, str] = json.loads(self._record.read_text()) if self._record.exists() else {}
        self.has_data = bool(self._tables.keys() & {"data", "collect"})
        if {"data", "collect"} <= self._tables.keys():
            raise InputError("A study takes [data] or [collect], not both.")
        if not self.has_data and (idle := sorted(self._tables.keys() & {"calibrate", "validate"})):
            raise InputError(f"[{idle[0]}] needs [data] or [collect].")
        if "collect" in self._tables:
            self._collect(dry_run=True)
        if self.has_data:
            self._check_fitting()

    def fitted(self) -> dict[str, Any]:
        """The data, the fit and, if anything is held out, the validation."""
        seed, options = self._study.seed, self._tables.get("calibrate", {})
        if "collect" in self._tables:
            loaded = self._collect()
        else:
            given = self._study.require("data", "sources")
            loaded = self.stage("data", partial(self._commands.import_data, **given), given)
        if "simulate" in self._tables and "sweep" not in self._tables:
            with blamed("[simulate]"):
                # The data give the scale, so the rest of this table can be checked before the fit is made.
                forecast = Options.of(self._tables["simulate"])
                forecast.what_if.applied_to(forecast.society.scenario(files.scale_of(loaded))[0])
        content = files.fingerprint(repr(loaded.coords), *loaded["fingerprint"].values), self._keys.get("data")
        fit = self.stage("fit", partial(self._commands.calibrate, loaded, **options, seed=seed), options, content)
        results = {"data": loaded, "fit": fit}
        if options.keys() & _HOLDOUT:
            scoring = self._tables.get("validate", {})
            validate = partial(self._commands.validate, fit, loaded, **scoring, seed=seed)
            results["validation"] = self.stage("validation", validate, scoring, self._keys["fit"])
        return results

    def stage(self, name: str, make: Callable[..., Any], options: Mapping[str, Any], *inputs: Any) -> Any:
        path, named = self._study.folder / f"{name}.nc", map(_stamp, study_file.files_in(options))
        key = files.fingerprint(repr((sorted(options.items()), self._study.seed, inputs, version("doxasim"))), *named)
        if self._keys.get(name) == key and path.exists():
            logging.getLogger("doxasim").warning(f"Reusing {path}.")
            return files.load(path)
        self._keep(name, "")
        result = make(output=path)
        self._keep(name, key)
        self.ran.append(name)
        return result

    def key_of(self, *stages: str) -> list[str]:
        return [self._keys[name] for name in stages]

    def _keep(self, name: str, key: str) -> None:
        self._keys[name] = key
        if key or self._record.exists():
            with files.atomic(self._record) as scratch:
                scratch.write_text(json.dumps(self._keys))

    def _collect(self, dry_run: bool = False) -> xr.Dataset:
        with blamed("[model]"):
            llm = LLM(**self._study.require("model", "model"))
        given = self._study.require("collect", "kind")
        kind, options = given["kind"], {key: value for key, value in given.items() if key != "kind"}
        with blamed("[collect]"):
            require_choice("kind", kind, self._commands.collect)
            collect = self._commands.collect[kind]
            for key in options:
                require_choice(f"key for {kind}", key, study_file.keys_of(collect, "llm", "folder", "dry_run"))
            return collect(llm, self._study.folder / "collected", **options, seed=self._study.seed, dry_run=dry_run)

    def _check_fitting(self) -> None:
        options = self._tables.get("calibrate", {})
        with blamed("[calibrate]"):
            if not 0 < options.get("holdout", 0.5) < 1:
                raise InputError(f"holdout must lie between 0 and 1, not {options['holdout']}.")
            sampling = {key: value for key, value in options.items() if key not in (*_HOLDOUT, "law", "where")}
            refusals = []
            # Without a law, the data will choose one, so the options need to suit only one of them.
            for law in [options["law"]] if "law" in options else table.LAWS:
                try:
                    Recipe.of(table.named(law), sampling)
                    break
                except InputError as error:
                    refusals.append(error)
            else:
                raise refusals[0]
        with blamed("[validate]"):
            if "validate" in self._tables and not options.keys() & _HOLDOUT:
                raise InputError("Validation needs holdout or holdout_where in [calibrate].")
            require_count("draws", self._tables.get("validate", {}).get("draws", 20), least=20)
            require_count("sweeps", self._tables.get("validate", {}).get("sweeps", 1))
        if "fit" in self._tables.get("simulate", {}):
            raise InputError("The study calibrates its own fit, so [simulate] cannot name another.")
        with blamed("[simulate]"):
            if "simulate" in self._tables and "sweep" not in self._tables:
                Options.of(self._tables["simulate"])


def _stamp(path: Path) -> str:
    """Sizes and times stand for contents, since sources reach gigabytes."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return repr([(one.name, one.stat().st_size, one.stat().st_mtime_ns) for one in found if one.exists()])
