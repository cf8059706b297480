"""`plot` and `table`, which `doxasim.api` exports."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import pandas as pd

from doxasim.api import inputs
from doxasim.api.arguments import checked
from doxasim.api.reporting import Results
from doxasim.api.results import require_figure, require_format
from doxasim.records import files, tidy
from doxasim.records.files import PathLike, Stored

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@checked
def plot(
    results: Results,
    figure: str | None = None,
    *,
    ax: "Axes | Sequence[Axes] | None" = None,
    style: str = "lines",
    output: PathLike | None = None,
) -> "Figure":
    """Draw one figure of the report with Matplotlib. Several forecasts, or several tipping points, are compared in one.

    Args:
        results: One result or several, each an object, a file or a ready fit's name. A legend shows their names.
        figure: The figure's title in the report, or a part of it, such as "society". The default is the first. A
            title that is not there is refused, with a list of those that are.
        ax: Axes of your own to draw on. A figure of several panels takes as many axes, or divides the one given.
        style: How a forecast's shares are drawn: as "lines" with bands, "stacked", or in "panels", one per opinion.
        output: A .png, .svg or .pdf file to write the figure to.

    Returns:
        The figure, or the one that holds `ax`. A new one has the title as its label, and is unknown to pyplot.

    Example:
        >>> runs = {name: api.simulate(name, agents=1000) for name in ("llama3.1", "gemma3-aware")}
        >>> api.plot(runs, output="two-models.pdf")
    """
    from doxasim.report import figures, single_plot

    named = inputs.named_results(results)
    require_figure(output, None, *inputs.fit_files(result for _, result in named))
    drawn = single_plot.draw(inputs.loaded(named), figure, ax, style)
    if output is not None:
        figures.save(drawn, output)
    return drawn


@checked
def table(result: PathLike | Stored, of: str | None = None, *, output: PathLike | None = None) -> pd.DataFrame:
    """Give a result as a tidy table, with one observation in each row and outcomes as words.

    Args:
        result: Any result, or a ready fit's name.
        of: Which of its tables. A forecast has "shares" (by draw, sweep, group and opinion), "draws", "sweeps" and, if
            it kept its graph, "agents". A fit has "parameters" and "draws". The default is the first. A name that is
            not there is refused, with a list of those that are.
        output: A .csv, .tsv, .parquet or .xlsx file to write the table to.

    Returns:
        The table.

    Example:
        >>> api.table(api.simulate("llama3.1", agents=1000), "draws")["outcome"].value_counts()
    """
    files.require_writable(output, *inputs.fit_files([result]))
    require_format(output, *tidy.SUFFIXES)
    ((_, loaded),) = inputs.loaded([("result", result)])
    rows = tidy.table(loaded, of)
    if output is not None:
        tidy.write(rows, output)
    return rows
