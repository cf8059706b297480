"""Plots of the moves that agents made in debates: how far they went or, among choices, where to."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, PercentFormatter
from numpy.typing import NDArray

from doxasim.report.parts import SERIES, Plot, canvas
from doxasim.scales.scale import Scale

_LEAST_STEPS_SHOWN = 2


def of_role(scale: Scale, role: str, counts: NDArray) -> Plot:
    """`counts` is by (own opinion, other's opinion, opinion afterwards)."""
    figure, axes = canvas(4.2, 2.8)
    shares = counts / counts.sum()
    caption = f"Counted in the {counts.sum():,} debates that were fitted."
    if not scale.ordered:
        _destinations(axes, shares)
        return Plot(f"Where the {role} goes", caption, figure)
    _sizes(axes, shares)
    stayed = np.einsum("iji", shares).sum()
    return Plot(f"How far the {role} moves", f"{caption} It stays in {stayed:.0%} of them.", figure)


def _sizes(axes: Axes, shares: NDArray) -> None:
    own, other, after = np.indices(shares.shape)
    size, direction = np.abs(after - own), np.sign(after - own) * np.sign(other - own)
    steps = np.arange(1, size[shares > 0].max(initial=_LEAST_STEPS_SHOWN) + 1)
    kinds = {"toward the other": direction > 0, "away": direction < 0, "between equals": own == other}
    stacked = np.zeros(len(steps))
    for colour, (label, of_kind) in zip(SERIES, kinds.items(), strict=False):
        heights = np.array([shares[of_kind & (size == step)].sum() for step in steps])
        axes.bar(steps, heights, bottom=stacked, color=colour, label=label)
        stacked += heights
    axes.set(xlabel="Steps moved", ylabel="Share of debates", ylim=(0, None))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(loc="lower center", bbox_to_anchor=(0.45, 1), ncols=3, fontsize=7, columnspacing=1)


def _destinations(axes: Axes, shares: NDArray) -> None:
    own, other, after = np.indices(shares.shape)
    moved = after != own
    kinds = {
        "Keeps its choice": ~moved,
        "Adopts the other's": moved & (after == other),
        "Takes one that\nneither held": moved & (after != other),
    }
    bars = axes.barh(list(kinds), [shares[of_kind].sum() for of_kind in kinds.values()], color=SERIES[0], height=0.6)
    axes.bar_label(bars, fmt="{:.1%}", padding=3)
    axes.invert_yaxis()
    axes.set(xlabel="Share of debates", xlim=(0, 1))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
