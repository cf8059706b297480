"""The transition law's own plots: its rates by pair of opinions and, in the jump form, the moves in its data."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from doxasim.calibrate.fit import Fit
from doxasim.protocols import steps
from doxasim.report import marks, pair_plots
from doxasim.report.figures import SERIES, canvas
from doxasim.report.marks import Measure
from doxasim.report.parts import Plot, Section
from doxasim.scales.scale import Scale

_FEW_DEBATES = 10
_NEVER = 1e-6
_ROLES = ("discussant", "opponent")
# Each rate's mover, as an index into `_ROLES`, and whether it accepts.
_RATES = {"accept": (0, True), "reject": (0, False), "opponent_accept": (1, True), "opponent_reject": (1, False)}
_RATES |= {"opponent_toward": (1, True), "opponent_away": (1, False)}


def describe(fit: Fit) -> Section:
    """Describe a fit of the transition law by tables of its rates."""
    marked = f"{pair_plots.unsure_marks(fit.scale)} mark pairs with under {_FEW_DEBATES} debates."
    lead = f"The tables give posterior mean probabilities. {marked}"
    if fit.law.inferred(fit):
        lead += " Blue rates are measured. Orange ones are inferred from how populations changed."
    jumps = fit.tree.attrs.get("form") == "jumps"
    plots = list(_rates(fit, jumps))
    # Between two opinions there is only one move to make, which needs no plot.
    for role in fit.protocol.movers if jumps and fit.scale.size > 2 else ():
        plots.append(_moves(fit.scale, role, fit.constants[f"{role}_moves"].values.sum(axis=0)))
    return Section(lead, plots)


def _rates(fit: Fit, jumps: bool) -> Iterator[Plot]:
    """Plot each rate that is not always zero. An aware law has a table for each class of neighbourhood."""
    debates = np.nan_to_num(_square(fit.scale, np.asarray(fit.tree["training/pair_debates"])))
    for rate in filter(fit.posterior.__contains__, _RATES):
        (seat, accepts), mean = _RATES[rate], fit.posterior[rate].mean(("chain", "draw"))
        note, colours = (" (inferred)", "Oranges") if rate in fit.law.inferred(fit) else ("", "Blues")
        classes = [f": {x} neighbourhood" for x in mean.indexes.get("neighbourhood", [])] or [""]
        caption = _move_in_words(fit.scale, _ROLES[1 - seat], accepts, jumps)
        caption += " This is given a reject." if seat and not jumps else ""
        for around, means in zip(classes, np.atleast_2d(mean), strict=True):
            if means.max() > _NEVER:
                title = f"{_ROLES[seat].capitalize()} {'accepts' if accepts else 'rejects'}{around}{note}"
                cells = _square(fit.scale, means), debates, debates < _FEW_DEBATES
                yield Plot(title, caption, pair_plots.table(fit.scale, _ROLES, *cells, colours))


def _move_in_words(scale: Scale, other: str, accepts: bool, jumps: bool) -> str:
    if scale.ordered:
        return f"{'A move of any size' if jumps else 'A step'} {'toward' if accepts else 'away from'} the {other}."
    if accepts:
        return f"It adopts the {other}'s choice."
    return "It takes a choice that neither held." if jumps else "It keeps its own choice."


def _square(scale: Scale, by_pair: NDArray) -> NDArray:
    """Spread the values of the unequal pairs over (discussant, opponent), with NaN between equals."""
    square = np.full((scale.size, scale.size), np.nan)
    square[~np.eye(scale.size, dtype=bool)] = by_pair
    return square


def _moves(scale: Scale, role: str, counts: NDArray) -> Plot:
    """Plot how far a role moved, and which way. `counts` is by (own opinion, other's opinion, opinion afterwards)."""
    (figure, axes), shares, (own, other, after) = canvas(), counts / counts.sum(), np.indices(counts.shape)
    size, toward = scale.gap(own, after), steps.seen_step(scale, own, other, after) == steps.STEPS.index("toward")
    ways = ("toward", "away") if scale.ordered else ("to the other's", "to a third")
    kinds = {ways[0]: toward, ways[1]: ~toward & (own != other), "between equals": own == other}
    sizes = np.arange(1, size[shares > 0].max(initial=1) + 1)
    for index, kind in enumerate(kinds.values()):
        heights = [shares[kind & (size == one)].sum() for one in sizes]
        axes.bar(sizes + marks.offset(index, len(kinds)), heights, 0.22, color=SERIES[index])
    marks.label(axes, Measure("Steps moved", "whole"), Measure("Share of debates", "percent", 0))
    axes.xaxis.set_visible(scale.ordered)
    marks.name_series(figure, kinds)
    caption = f"Counted in the {counts.sum():,} fitted debates. It stays in {shares[size == 0].sum():.0%} of them."
    return Plot(f"How far the {role} moves" if scale.ordered else f"Where the {role} goes", caption, figure)
