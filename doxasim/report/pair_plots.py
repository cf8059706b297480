"""A table with one cell for each pair of opinions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from doxasim.report import marks, scale_styles
from doxasim.report.figures import INK, canvas
from doxasim.scales.scale import Scale


def table(
    scale: Scale, roles: Sequence[str], values: NDArray, meetings: NDArray, unsure: Any = False, colours: str = "Blues"
) -> Figure:
    """Draw chances or counts by the opinions of the two `roles`, and mark the `unsure` ones as `unsure_marks` says.

    NaN cells are blank. Of many choices, those with the most `meetings` are shown. On a long scale, a colour bar takes
    the place of the numbers.
    """
    shown, is_long = scale_styles.named(scale, meetings.sum(axis=0) + meetings.sum(axis=1)), scale_styles.is_long(scale)
    cells, is_small = np.ix_(shown, shown), len(shown) <= 7
    figure, axes = canvas(3.9, 3.4) if is_small else canvas(4.8, 4.2)
    top, form = (1, ".2f") if np.nanmax(values, initial=0) <= 1 else (np.nanmax(values), ".0f")
    texts = None if is_long else marks.written(values, form, unsure)[cells]
    image = marks.draw_cells(axes, values[cells], texts, colours, top, 7.5 if is_small else 6.5)
    if is_long:
        figure.colorbar(image, shrink=0.7)
        axes.scatter(*np.nonzero(unsure & ~np.isnan(values))[::-1], s=1, color=INK, linewidths=0)
    ticks = scale_styles.ticked(scale) if is_long else np.arange(len(shown))
    for axis, role in zip((axes.yaxis, axes.xaxis), roles, strict=True):
        scale_styles.set_ticks(axis, ticks, [scale.labels[index] for index in shown[ticks]])
        axis.set_label_text(f"{role.capitalize()}'s opinion")
    if len(shown) < scale.size:
        axes.set_title(f"The {len(shown)} most common of {scale.size} choices", size=8)
    axes.spines[:].set_visible(False)
    return figure


def unsure_marks(scale: Scale) -> str:
    """Name what marks the unsure cells of a table on this scale, as the first word of a sentence."""
    return "Dots" if scale_styles.is_long(scale) else "Brackets"
