"""A study's stages in order. A stage whose options and inputs are as they were is read back and not run again."""

import json
import logging
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xarray as xr
from pydantic import TypeAdapter, ValidationError

from doxasim import notices
from doxasim.calibrate.recipe import Fitting, Recipe
from doxasim.calibrate.splits import Split
from doxasim.errors import InputError, require_choice, require_count
from doxasim.forecast.options import Options
from doxasim.laws import table
from doxasim.llm.options import LLM
from doxasim.notices import Notice
from doxasim.records import files
from doxasim.records.experiments import Experiment
from doxasim.records.files import StoredT
from doxasim.study.study_file import GIVEN_TO_COLLECTORS, Commands, Study, blamed, keys_of, picked


class Pipeline:
    """Runs a study's stages. The constructor checks every table that will be used, and does no other work."""

    def __init__(self, study: Study, commands: Commands) -> None:
        self._study, self._commands, self._tables = study, commands, study.tables
        self._record = study.folder / "stages.json"
        files.require_writable(self._record)
        # Under a finished stage's name, its key: a fingerprint of all that its result depends on. Under the name of
        # its file, the fingerprint of the file that it wrote.
        self._keys = _read_record(self._record)
        self.ran: list[str] = []
        self.has_data = "data" in self._tables or "collect" in self._tables
        self._forecasts_once = "simulate" in self._tables and "sweep" not in self._tables
        self.forecast_options = dict(self._tables.get("simulate", {}))

        if "data" in self._tables and "collect" in self._tables:
            raise InputError("A study takes [data] or [collect], not both.")
        for name in ("calibrate", "validate"):
            if name in self._tables and not self.has_data:
                raise InputError(f"[{name}] needs [data] or [collect].")
        with blamed("[simulate]"):
            # A stored fit of a user's law can be run once the law's file has been.
            laws = self.forecast_options.pop("law", [])
            for law in [laws] if isinstance(laws, str) else laws:
                table.named(law)
            if self._forecasts_once:
                Options.from_table(self.forecast_options)
        if "collect" in self._tables:
            self.collect(dry_run=True)
        if self.has_data:
            self._check_fitting()

    def results(self) -> dict[str, files.Stored]:
        """Run the study's stages: the data, the fit, the validation and the forecast. A sweep makes no forecast."""
        results = self._fitted() if self.has_data else {}
        if self._forecasts_once:
            earlier = {stage: result for stage, result in results.items() if stage != "data"}
            simulate = partial(self._commands.simulate, **self.forecast_options, **earlier, seed=self._study.seed)
            with blamed("[simulate]"):
                results["run"] = self._stage("run", simulate, "simulate", [self._keys[stage] for stage in earlier])
        return results

    def _fitted(self) -> dict[str, files.Stored]:
        """Make or read back the data, the fit and, if anything is held out, the validation."""
        if "collect" in self._tables:
            stored = self.collect()
        else:
            importing = partial(self._commands.import_data, **self._study.require("data", "sources"))
            stored = self._stage("data", importing, "data")
        data, seed = Experiment.load(stored), self._study.seed
        if self._forecasts_once:
            with blamed("[simulate]"):
                # The data give the scale, so the rest of this table can be checked before the fit is made.
                forecast = Options.from_table(self.forecast_options)
                forecast.what_if.applied_to(forecast.society.scenario(data.scale, data.protocol)[0])

        options = self._tables.get("calibrate", {})
        calibrate = partial(self._commands.calibrate, stored, **options, seed=seed)
        inputs = data.fingerprint, data.conditions.to_csv(), self._keys.get("data")
        fit = self._stage("fit", calibrate, "calibrate", inputs)
        results: dict[str, files.Stored] = {"data": stored, "fit": fit}
        if self._validates:
            validate = partial(self._commands.validate, fit, stored, **self._tables.get("validate", {}), seed=seed)
            results["validation"] = self._stage("validation", validate, "validate", self._keys["fit"])
        return results

    def _stage(self, name: str, make: Callable[..., StoredT], table_name: str, *inputs: object) -> StoredT:
        """Call `make(output=path)`, unless the stored result was made from the same table, inputs and files."""
        path, options = self._study.folder / f"{name}.nc", self._tables.get(table_name, {})
        settings = (sorted(options.items()), self._study.seed, inputs, version("doxasim"))
        key = files.fingerprint(repr(settings), *map(_stamp, self._study.files[table_name]))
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

    def collect(self, dry_run: bool = False) -> xr.Dataset:
        """Run the collection that [model] and [collect] describe. A dry run only checks their options."""
        with blamed("[model]"):
            llm = LLM(**self._study.require("model", "model"))
        options = dict(self._study.require("collect", "kind"))
        with blamed("[collect]"):
            require_choice("kind", kind := options.pop("kind"), self._commands.collect)
            collect = self._commands.collect[kind]
            for key in options:
                require_choice(f"key for {kind}", key, keys_of(collect, *GIVEN_TO_COLLECTORS))
            return collect(llm, self._study.folder / "collected", **options, seed=self._study.seed, dry_run=dry_run)

    def _check_fitting(self) -> None:
        """Refuse what is wrong in [calibrate] and [validate] before the data are made."""
        options, scoring = (self._tables.get(name, {}) for name in ("calibrate", "validate"))
        with blamed("[calibrate]"):
            self._validates = picked(Split, options).holds_out
            # Without a law, the data will choose one, so the options need to suit only one of them.
            _suited_recipe([options["law"]] if "law" in options else table.LAWS, vars(picked(Fitting, options)))
        with blamed("[validate]"):
            if "validate" in self._tables and not self._validates:
                raise InputError("Validation needs holdout or holdout_where in [calibrate].")
            require_count("draws", scoring.get("draws", 20), least=20)
            require_count("sweeps", scoring.get("sweeps", 1))
        if "fit" in self.forecast_options:
            raise InputError("The study calibrates its own fit, so [simulate] cannot name another.")

    def outputs(self) -> list[str]:
        """List the files and folders that the stages write into the study's folder."""
        written = {"data.nc": "data" in self._tables, "collected": "collect" in self._tables, "fit.nc": self.has_data}
        written |= {"validation.nc": self.has_data and self._validates, "run.nc": self._forecasts_once}
        return ["stages.json", *filter(written.get, written)]


def _read_record(path: Path) -> dict[str, str]:
    """Read the keys of the finished stages. A damaged record has none."""
    if not path.exists():
        return {}
    try:
        return TypeAdapter(dict[str, str]).validate_json(path.read_bytes())
    except ValidationError:
        notices.log([Notice("made-again", f"{path} is empty or damaged, so every stage is made again.")])
        return {}


def _suited_recipe(laws: Iterable[str], sampling: Mapping[str, Any]) -> Recipe:
    """Return the recipe of the first law that takes these options, or else raise the first law's refusal."""
    refusals = []
    for law in laws:
        try:
            return Recipe(table.named(law), **sampling)
        except InputError as error:
            refusals.append(error)
    raise refusals[0]


def _stamp(path: Path) -> str:
    """Describe a file or folder by sizes and times of change. Sources reach gigabytes, too much to read for this."""
    found = sorted(path.rglob("*")) if path.is_dir() else [path]
    return repr([(one.name, one.stat().st_size, one.stat().st_mtime_ns) for one in found if one.exists()])
