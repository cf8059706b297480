"""One plot of a report, found by its title."""

from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from doxasim.errors import InputError
from doxasim.report import figures, overlay_section, sections
from doxasim.report.parts import Plot


def draw(results: Sequence[sections.Named], title: str | None, given: Any, style: str) -> Figure:
    if title is None:
        overlay_section.require_comparable(results)
    made: list[Figure] = []

    def noted(*shape: Any, **shared: Any) -> tuple[Figure, Any]:
        figure, axes = figures.new(*shape, **shared)
        made.append(figure)
        return figure, axes

    plot = _chosen(_plots(results, style, noted), title)
    if given is None:
        plot.figure.set_label(plot.title)
        return plot.figure

    own = np.ravel(np.array(given, dtype=object)).tolist()
    if not own or not all(isinstance(axes, Axes) for axes in own):
        raise InputError("ax must be Matplotlib axes, or a list of them.")
    panels = [axes for axes in plot.figure.axes if axes.get_label() != "<colorbar>"]
    borrowed, turns = figures.Borrowed(own, len(panels)), iter(made)

    # Plots are made in a fixed order, so the chosen one comes at the same turn again.
    def lending(size: tuple[float, float], rows: int, columns: int, **shared: Any) -> tuple[Any, Any]:
        if next(turns) is plot.figure:
            return borrowed, borrowed.subplots(rows, columns, **shared)
        return figures.new(size, rows, columns, **shared)

    with mpl.rc_context({"text.parse_math": False}):
        _plots(results, style, lending, in_own_style=False)
    return own[0].get_figure(root=True)


def _plots(results: Sequence[sections.Named], style: str, maker: Any, in_own_style: bool = True) -> list[Plot]:
    earlier = figures.maker.set(maker)
    try:
        with figures.styled() if in_own_style else mpl.rc_context():
            made = sections.of(results, style, given_first=True)
    finally:
        figures.maker.reset(earlier)
    return [plot for section in made for plot in section.plots]


def _chosen(plots: Sequence[Plot], title: str | None) -> Plot:
    wanted = (title or "").casefold()
    exact = [plot for plot in plots if plot.title.casefold() == wanted]
    if found := exact or [plot for plot in plots if wanted in plot.title.casefold()]:
        return found[0]
    if not plots:
        raise InputError("These results have no figure.")
    titles = "; ".join(dict.fromkeys(plot.title for plot in plots))
    hint = " A forecast shows its society if it was made with --keep-graph." if "societ" in wanted else ""
    raise InputError(f"No figure's title holds “{title}”.{hint} The titles are: {titles}.")
