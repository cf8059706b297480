"""`report` and `demo`, which `doxasim.api` exports."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import xarray as xr

from doxasim.api import fitting, forecasting, inputs, validating
from doxasim.api.arguments import checked
from doxasim.api.results import PAGES, require_format
from doxasim.errors import InputError
from doxasim.records import files, ready
from doxasim.records.files import PathLike, Stored

Results = PathLike | Stored | Sequence[PathLike | Stored] | Mapping[str, PathLike | Stored]
SAMPLE = Path(__file__).parents[1] / "sample"
_SAMPLE_NAME = "SmolLM2-1.7B"
_COMMUTE: dict[str, Any] = {"homophily": 0.9, "group_start": {"majority": "bike", "minority": "car"}}
_SMALL: dict[str, Any] = {"agents": 500, "links": 2, "homophily": 0.75, "sweeps": 5, "draws": 40, "keep_graph": True}
_EVIDENCE = {
    "Llama 3 70B, fitted on 24 agents, forecasts 200": "llama3-70b",
    "Llama 3.1 70B, fitted with nobody committed, forecasts tipping": "llama3.1-70b",
}


@checked
def report(
    results: Results,
    *,
    output: PathLike,
    export: PathLike | None = None,
    style: str = "lines",
    title: str | None = None,
) -> Path:
    """Write one HTML page with the figures, tables and notices of any results. It opens without a network connection.

    Args:
        results: One result or a list of them, each an object, a file or a ready fit's name. To choose the names that
            the page shows, give a mapping from each name to its result.
        output: The page to write (.html).
        export: A folder that also gets every figure as SVG and PNG, the numbers of each figure and table as CSV,
            and the methods as
            `methods.txt` and `references.bib`.
        style: How forecasts' shares are drawn: as "lines" with bands, "stacked", or in "panels", one for each opinion.
        title: The name of the study, as the page's title. By default it is that of the first result.

    Returns:
        The path of the page.

    Example:
        >>> run = api.simulate("llama3.1", agents=1000, homophily=0.75)
        >>> api.report({"Forecast": run, "Fit": "llama3.1"}, output="report.html")
    """
    from doxasim.report import page

    named = inputs.named_results(results)
    sources = inputs.fit_files(result for _, result in named)
    files.require_writable(output, *sources)
    require_format(output, *PAGES)
    if export is not None:
        files.require_writable(Path(export) / "figure.svg")
        files.require_apart(_exported(Path(export)), sources)
        if Path(export).resolve().is_relative_to(Path(output).resolve()):
            raise InputError(f"{output} cannot be both the page and a folder for --export.")
    page.write(inputs.loaded(named), Path(output), export, style=style, title=title)
    return Path(output)


@checked
def demo(output: PathLike, *, agents: int = 1_000_000, sweeps: int = 10, draws: int = 40, seed: int = 0) -> xr.Dataset:
    """Show what doxasim does, with no data or model of your own.

    The demo fits real runs of 24 SmolLM2 agents, and forecasts a million. Its report begins with that forecast, and
    with real runs of a million over their own forecasts. Then come real games of large models beside their forecasts,
    and a small real study of the loop: the demo fits the situations that it bought, and scores that fit on whole
    networks.

    Args:
        output: The folder for `report.html`, `run.nc`, `sample-fit.nc` and `sample-validation.nc`.
        agents: The number of agents in the forecast.
        sweeps: The length of each simulated run.
        draws: The number of simulated runs.
        seed: The same seed gives the same results.

    Returns:
        The forecast, as `simulate` returns it.

    Example:
        >>> run = api.demo("demo", agents=10_000)
    """
    from doxasim.report import page

    folder = Path(output)
    asked, audit, loop = (SAMPLE / f"view-{part}.nc" for part in ("situations", "audit", "loop"))
    small_runs, checked_at_size = SAMPLE / "commute-small.nc", SAMPLE / "commute-validation.nc"
    written = [folder / name for name in ("report.html", "run.nc", "sample-fit.nc", "sample-validation.nc")]
    for path in written:
        files.require_writable(path, *SAMPLE.iterdir(), *inputs.fit_files(list(_EVIDENCE.values())))
    commuters, size = fitting.calibrate(small_runs, seed=seed), {"agents": agents, "sweeps": sweeps, "draws": draws}
    run = forecasting.simulate(commuters, **_COMMUTE | size, validation=checked_at_size, seed=seed, output=written[1])
    evidence: dict[str, Any] = {
        "a million commuters": run,
        f"{_SAMPLE_NAME}, fitted on 24 agents, forecasts a million": checked_at_size,
    }
    evidence |= {"runs of 24 commuters": commuters}
    evidence |= {title: files.load(ready.locate(name))["validation"].to_dataset() for title, name in _EVIDENCE.items()}

    fit = fitting.calibrate(asked, seed=seed, output=written[2])
    validation = validating.validate(fit, audit, seed=seed, output=written[3])
    small = forecasting.simulate(fit, **_SMALL, validation=validation, seed=seed)
    of_study = {"": fit, " study": loop, " agents": small, ", held out": validation, " situations": asked}
    results = evidence | {_SAMPLE_NAME + part: result for part, result in of_study.items()}
    page.write(
        inputs.loaded(results.items()),
        written[0],
        None,
        leading=list(evidence),
        title="A million LLM commuters, forecast from runs of 24",
    )
    return run


def _exported(folder: Path) -> list[Path]:
    """List the files in a folder that an export might replace."""
    numbered = [path for path in folder.glob("[0-9]*-[0-9]*-*") if path.suffix in (".svg", ".png", ".csv")]
    return [*numbered, folder / "methods.txt", folder / "references.bib"]
