"""The fitted law and its diagnostics."""

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from doxasim.calibrate import fits
from doxasim.calibrate.debate_evidence import DISCUSSANT, OPPONENT
from doxasim.records import files
from doxasim.records.scale import LEVELS
from doxasim.report import opinion_plots
from doxasim.report.parts import Plot, Section, Table

_FEW_DEBATES = 10
_RATES = {
    "accept": ("Discussant accepts", "A step toward the opponent."),
    "reject": ("Discussant rejects", "A step away, where the scale has room."),
    "opponent_accept": ("Opponent accepts", "A step toward the discussant, given a reject."),
    "opponent_reject": ("Opponent rejects", "A step away from the discussant, given a reject."),
}


def section(name: str, fit: xr.DataTree) -> Section:
    training, table = fit["training"].to_dataset(), fits.parameters(fit)
    law = fit.attrs.get("variant", "full").replace("full", "transition")
    lead = (
        f"The {law} law, fitted to {int(training['debates'].sum()):,} debates in {training.sizes['run']} runs. "
        f"The tables give posterior mean probabilities; brackets mark pairs with under {_FEW_DEBATES} debates."
    )
    if (training["discussant_steps"] != "observed").any() or (training["opponent_steps"] != "observed").any():
        lead += " The data do not list every step, so the rest are inferred from how the populations changed."
    sparse = _grid(training["pair_debates"].values) < _FEW_DEBATES
    return Section(
        f"Fit: {name}",
        lead,
        facts={
            "Protocol": fit.attrs["protocol"],
            "Sampling": fit.attrs["diagnosis"],
            **({"Data": fit.attrs["source"]} if "source" in fit.attrs else {}),
        },
        notices=files.get(fit, "notices"),
        plots=[
            Plot(
                title + f": {around} neighbourhood" * bool(around),
                caption,
                opinion_plots.pair_table(_grid(values), sparse),
            )
            for rate, (title, caption) in _RATES.items()
            for around, values in _means(fit, rate).items()
        ],
        tables=[Table("Parameters, with 94% HDIs", table.reset_index(), folded=True)],
    )


def _means(fit: xr.DataTree, rate: str) -> dict[str, NDArray]:
    """By class of neighbourhood, which is "" where the rate has none."""
    if rate not in fit["posterior"]:
        return {}
    mean = fit["posterior"].dataset[rate].mean(("chain", "draw"))
    return dict(zip(mean["neighbourhood"].values, mean.values, strict=True)) if mean.ndim > 1 else {"": mean.values}


def _grid(by_pair: NDArray) -> NDArray:
    grid = np.full((LEVELS, LEVELS), np.nan)
    grid[DISCUSSANT, OPPONENT] = by_pair
    return grid
