"""The commands that take stored results: to compare them, and to write reports, figures and tables."""

from pathlib import Path
from typing import Any

from doxasim import InputError, api
from doxasim.api.spellings import Spelling, words
from doxasim.cli import answers
from doxasim.cli.commands import command_for
from doxasim.cli.running import Answer


@command_for("demo")
def demo(**given: Any) -> Answer:
    """Forecast a million agents beside real runs of that size, and write a report."""
    text, fields, run = answers.forecast(api.demo(**given))
    page = str(Path(given["output"]) / "report.html")
    return Answer(f"{text}\nOpen {page} in a browser", fields | {"report": page}, run)


@command_for("report")
def report(results: tuple[str, ...], **given: Any) -> Answer:
    """Write one offline page for any results."""
    page = api.report(_named_files(results), **given)
    return Answer(f"A report on {', '.join(results)}", {"report": str(page)})


def _named_files(given: tuple[str, ...]) -> list[str] | dict[str, str]:
    """Read files that may each be written as NAME=FILE, to show them under that name."""
    pairs = [
        one.rsplit("=", 1) if "=" in one and not Path(one).exists() else [Path(one).name.removesuffix(".nc"), one]
        for one in given
    ]
    if all(file == one for (_, file), one in zip(pairs, given, strict=True)):
        return list(given)
    if len(named := {pair[0]: pair[1] for pair in pairs}) < len(pairs):
        raise InputError("Two results have one name.")
    return named


@command_for("plot", required=["output"], without=["ax"])
def plot(results: tuple[str, ...], **given: Any) -> Answer:
    """Draw one figure of the report. Several forecasts are compared in one."""
    title = api.plot(_named_files(results), **given).get_label()
    return Answer(f"Drew “{title}”", {"figure": given["output"], "title": title})


@command_for("table", required=["output"])
def table(**given: Any) -> Answer:
    """Write a tidy table of a result, for R, pandas or a spreadsheet."""
    rows = api.table(**given)
    fields = {"rows": len(rows), "columns": list(rows.columns)}
    return Answer(f"{len(rows):,} rows of {', '.join(rows.columns)}", fields)


@command_for("contrast", between=Spelling(metavar="AXIS=A,B", parse=words))
def contrast(results: tuple[str, ...], **given: Any) -> Answer:
    """Find how much two forecasts, or cells of a sweep, differ in an outcome."""
    from doxasim.forecast import comparison_words

    result = api.contrast(_named_files(results), **given)
    fields = {"outcome": result.attrs["outcome"], "difference": result["difference"].mean().item()}
    for name in "interval", "single_run":
        fields[name] = dict(zip(("low", "high"), result[name].values, strict=True), level=result.attrs["level"])
    return Answer(
        comparison_words.of_contrast(result), fields | {"means": result["mean"].to_series().to_dict()}, result
    )


@command_for("robustness", fits=Spelling("--fit", "FIT"))
def robustness(**given: Any) -> Answer:
    """Find which conclusions of a forecast hold at other sizes, and under other laws and assumptions."""
    from doxasim.forecast import comparison_words

    result = api.robustness(**given)
    names = comparison_words.labels(result)
    table = result[["mean", "low", "high"]].to_dataframe().join(result["chance"].to_pandas()).set_axis(names)
    against = result["overturns"].to_pandas().set_axis(names)
    fields = {
        "variants": table.to_dict("index"),
        "overturned_by": {x: list(own.index[own]) for x, own in against.items()},
    }
    text = f"{comparison_words.of_robustness(result)}\n{table.to_string(float_format='{:.2f}'.format)}"
    return Answer(text, fields, result)
