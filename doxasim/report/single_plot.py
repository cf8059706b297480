"""One plot of a report, found by its title, on a new figure or on a user's own axes."""

from collections.abc import Sequence
from contextvars import copy_context
from operator import attrgetter
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from doxasim.errors import InputError
from doxasim.records import files
from doxasim.report import figures, scale_styles, sections
from doxasim.report.parts import Plot

_GAP = 0.3


def draw(results: Sequence[sections.Named], title: str | None, given: Any, style: str) -> Figure:
    """Draw the plot whose title contains `title`, or else the first, on the axes `given` or a new figure."""
    scales = {name: files.scale_of(result) for name, result in results if result.attrs["kind"] == "run"}
    if title is None and len({tuple(scale.labels) for scale in scales.values()}) > 1:
        listed = "; ".join(f"{name}: {scale_styles.in_brief(scale)}" for name, scale in scales.items())
        raise InputError(f"Forecasts on different scales cannot share a figure ({listed}). Draw each on its own axes.")
    with figures.styled():
        plots = [plot for section in sections.make(results, style, given_first=True) for plot in section.plots]
    plot = _chosen(plots, title)
    if given is None:
        plot.figure.set_label(plot.title)
        return plot.figure

    own = np.ravel(np.array(given, dtype=object)).tolist()
    borrowed = _Borrowed(own, sum(axes.get_label() != "<colorbar>" for axes in plot.figure.axes))
    # Plots are made in a fixed order, so the chosen one comes at the same turn again.
    context, in_turn = copy_context(), sorted(plots, key=attrgetter("figure.serial"))
    context.run(figures.lent.set, (borrowed if one is plot else None for one in in_turn))
    with mpl.rc_context({"text.parse_math": False}):
        context.run(sections.make, results, style, given_first=True)
    return own[0].get_figure(root=True)


def _chosen(plots: Sequence[Plot], title: str | None) -> Plot:
    """Return the plot with this title, or else the first whose title contains it, ignoring case."""
    wanted = (title or "").casefold()
    exact = [plot for plot in plots if plot.title.casefold() == wanted]
    if found := exact or [plot for plot in plots if wanted in plot.title.casefold()]:
        return found[0]
    if not plots:
        raise InputError("These results have no figure.")
    titles = "; ".join(dict.fromkeys(plot.title for plot in plots))
    hint = " A forecast shows its society if it was made with --keep-graph." if "societ" in wanted else ""
    raise InputError(f"No figure's title holds “{title}”.{hint} The titles are: {titles}.")


class _Borrowed:
    """A stand-in for a plot's figure, which puts the legend and the other parts of a figure beside a user's axes."""

    def __init__(self, given: Sequence[Axes], needed: int) -> None:
        if not given or not all(isinstance(axes, Axes) for axes in given):
            raise InputError("ax must be Matplotlib axes, or a list of them.")
        if len(given) not in (1, needed):
            raise InputError(f"This figure has {needed} panels. Give one axes or {needed}, not {len(given)}.")
        self._given, self._is_divided = list(given), len(given) < needed
        self.axes = self._given

    def subplots(self, rows: int, columns: int, squeeze: bool = True, **shared: bool) -> Any:
        """Return the user's axes as a grid. If one was given for several panels, it is divided."""
        host = self._given[0]
        if self._is_divided:
            host.set_axis_off()
            width, height = 1 / (columns + _GAP * (columns - 1)), 1 / (rows + 2 * _GAP * (rows - 1))
            corners = [(x, y) for y in np.linspace(1 - height, 0, rows) for x in np.linspace(0, 1 - width, columns)]
            self.axes = [host.inset_axes((x, y, width, height)) for x, y in corners]
        # A plot removes the last panels of a grid that it does not fill.
        spare = [host.inset_axes((0, 0, 1, 1)) for _ in range(rows * columns - len(self.axes))]
        for axes in self.axes[1:]:
            for name in ("sharex", "sharey"):
                if shared.get(name) and not getattr(axes, f"get_shared_{name[-1]}_axes")().get_siblings(axes)[1:]:
                    getattr(axes, name)(self.axes[0])
        grid = np.array([*self.axes, *spare], dtype=object).reshape(rows, columns)
        return grid.squeeze()[()] if squeeze else grid

    def legend(self, *entries: Any, **_: Any) -> None:
        entries = entries or self.axes[0].get_legend_handles_labels()
        last = self._given[-1]
        if (earlier := last.get_legend()) is not None:
            last.add_artist(earlier)
        last.legend(*entries, loc="center left", bbox_to_anchor=(1, 0.5), fontsize="small", frameon=False)

    def colorbar(self, colours: Any, **options: Any) -> Any:
        options["ax"] = self._given
        return self._given[0].figure.colorbar(colours, **options)

    def supxlabel(self, label: str, **_: Any) -> None:
        self.axes[-1].set_xlabel(label)

    def supylabel(self, label: str, **_: Any) -> None:
        self.axes[0].set_ylabel(label)

    def suptitle(self, *_: Any, **__: Any) -> None:
        """Do nothing, since the user's figure has its own title."""

    def get_figwidth(self) -> float:
        return 6.0

    get_figheight = get_figwidth

    def set_figheight(self, _: float) -> None:
        """Do nothing, since the user's figure keeps its size."""
