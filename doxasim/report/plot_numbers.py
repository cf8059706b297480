"""Reads the numbers of any plot back from its marks, so that a reader can have them as a table."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.patches import Patch, Rectangle, StepPatch
from matplotlib.ticker import FixedLocator

Mark = tuple[str, Any, dict[str, Any]]
"""The kind of a mark, its colour, and its columns."""


def table(figure: Figure) -> pd.DataFrame:
    """Return a row for each point. A mark's series is the legend's name for its colour, or else that colour."""
    names, parts = dict[str, str](), []
    for legend in filter(None, [*figure.legends, *(axes.get_legend() for axes in figure.axes)]):
        for key, text in zip(legend.legend_handles, legend.get_texts(), strict=True):
            if isinstance(key, Patch) or hasattr(key, "get_color"):
                colour = key.get_facecolor() if isinstance(key, Patch) else key.get_color()  # type: ignore[union-attr]
                names.setdefault(to_hex(colour), text.get_text())
    for number, axes in enumerate((x for x in figure.axes if x.get_label() != "<colorbar>"), start=1):
        panel = {"panel": axes.get_title() or number, "x_axis": axes.get_xlabel(), "y_axis": axes.get_ylabel()}
        for place, (kind, colour, columns) in enumerate(_marks(axes), start=1):
            series = "" if colour is None else names.get(to_hex(colour), to_hex(colour))
            named = {
                f"{x}_name": _tick_names(axis, columns[x])
                for x, axis in (("x", axes.xaxis), ("y", axes.yaxis))
                if x in columns
            }
            parts.append(pd.DataFrame(panel | {"series": series, "mark": f"{kind} {place}"} | columns | named))
    if not parts:
        return pd.DataFrame({"mark": []})
    rows = pd.concat(parts).dropna(axis=1, how="all").round(6)
    # What all rows share is left out, or goes into a header.
    shared = [name for name in ("panel", "x_axis", "y_axis") if rows[name].nunique() == 1]
    headers = {x: f"{x}: {rows[f'{x}_axis'].iloc[0]}".removesuffix(": ") for x in "xy" if f"{x}_axis" in shared}
    return rows.drop(columns=shared).rename(columns=headers)


def _marks(axes: Axes) -> Iterator[Mark]:
    for line in axes.lines:
        x, y = np.asarray(line.get_xydata(), float).T
        if line.get_transform() is axes.transData:
            yield "points" if line.get_linestyle() == "None" else "line", line.get_color(), {"x": x, "y": y}
        else:
            is_upright = line.get_transform() is axes.get_xaxis_transform()
            yield "rule", line.get_color(), {"x": x[:1]} if is_upright else {"y": y[:1]}
    for collection in axes.collections:
        yield from _of_collection(collection)
    for patch in axes.patches:
        if isinstance(patch, StepPatch):
            values, edges, low = patch.get_data()
            yield "steps", patch.get_edgecolor(), {"x": edges[:-1], "x_end": edges[1:], "y": values, "y_low": low}
        elif isinstance(patch, Rectangle):
            left, low, right, top = patch.get_bbox().extents
            yield "bar", patch.get_facecolor(), {"x": [left], "x_end": [right], "y": [top], "y_low": [low]}
    for image in axes.images:
        cells = np.ma.masked_array(image.get_array(), dtype=float).filled(np.nan)
        rows, columns = np.indices(cells.shape[:2]).reshape(2, -1)
        # Cells that are coloured directly have their numbers as text.
        written = {text.get_position(): text.get_text() for text in axes.texts}
        shown = cells.ravel() if cells.ndim == 2 else [written.get(place) for place in zip(columns, rows, strict=True)]
        yield "cells", None, {"x": columns, "y": rows, "value": shown}


def _of_collection(collection: Any) -> Iterator[Mark]:
    colour = next(iter(collection.get_facecolor()), None)
    if isinstance(collection, PathCollection):
        x, y = np.asarray(collection.get_offsets()).T
        yield "points", colour, {"x": x, "y": y}
    elif isinstance(collection, LineCollection):
        ends = np.reshape([own[[0, -1]] for own in collection.get_segments() if len(own)], (-1, 4))
        yield "segments", collection.get_color()[0], dict(zip(("x", "y", "x_end", "y_end"), ends.T, strict=True))
    elif paths := collection.get_paths():
        edges = pd.DataFrame(np.vstack([path.vertices for path in paths])).groupby(0)[1].agg(["min", "max"])
        yield (
            "band",
            colour,
            {"x": edges.index.to_numpy(), "y_low": edges["min"].to_numpy(), "y_high": edges["max"].to_numpy()},
        )


def _tick_names(axis: Axis, values: Any) -> Any:
    """Return the name of the tick at each value, where an axis lists names."""
    if not isinstance(axis.get_major_locator(), FixedLocator):
        return None
    places = axis.get_majorticklocs()
    names = dict(zip(places, axis.get_major_formatter().format_ticks(list(places)), strict=True))
    are_words = any(any(map(str.isalpha, name)) for name in names.values())
    return [names.get(round(value)) if np.isfinite(value) else None for value in values] if are_words else None
